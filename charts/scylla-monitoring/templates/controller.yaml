{{/* The start of the names of the roles that stacks are bound to. scylla-operator's have colons. */}}
{{- define "scylla-monitoring.stackRole" -}}
{{ include "quintet.qualifiedName" (dict "root" . "component" "stack") }}
{{- end -}}

{{- define "scylla-monitoring.rules" -}}
managed:
  # list and watch fill its cache, get confirms one before an orphan is tied to it, and patch writes the status, and
  # the finalizer that it has while it adopts.
  - {apiGroups: [{{ .Values.apiGroup }}], resources: [scylladbmonitorings], verbs: [get, list, watch, patch]}
  - {apiGroups: [{{ .Values.apiGroup }}], resources: [scylladbmonitorings/status], verbs: [patch]}
  # The children of a stack.
  - apiGroups: [""]
    resources: [serviceaccounts, services, configmaps, secrets]
    verbs: &write {{ include "quintet.childVerbs" . }}
  - {apiGroups: [apps], resources: [deployments], verbs: *write}
  - {apiGroups: [networking.k8s.io], resources: [ingresses], verbs: *write}
  - {apiGroups: [policy], resources: [poddisruptionbudgets], verbs: *write}
  - {apiGroups: [rbac.authorization.k8s.io], resources: [rolebindings], verbs: *write}
  - {apiGroups: [monitoring.coreos.com], resources: [prometheuses, servicemonitors, prometheusrules], verbs: *write}
  # bind gives each Prometheus and Grafana its role.
  - apiGroups: [rbac.authorization.k8s.io]
    resources: [clusterroles]
    resourceNames: [{{ include "scylla-monitoring.stackRole" . }}-prometheus, {{ include "scylla-monitoring.stackRole" . }}-grafana]
    verbs: [bind]
{{- if eq .Values.apiGroup "scylla.scylladb.com" }}
cluster:
  # list and watch show that scylla-operator runs, so that its stacks are left alone.
  - {apiGroups: [coordination.k8s.io], resources: [leases], resourceNames: [scylla-operator-lock], verbs: [list, watch]}
{{- end }}
{{- end -}}

{{- define "scylla-monitoring.extra" -}}
args:
  - --api-group={{ .Values.apiGroup }}
  - --grafana-image={{ .Values.grafanaImage }}
  - --prometheus-version={{ .Values.prometheusVersion }}
  {{- with .Values.prometheusImage }}
  - --prometheus-image={{ . }}
  {{- end }}
{{- end -}}

{{ include "quintet.rbac" (dict "root" . "rules" (include "scylla-monitoring.rules" .)) }}
---
{{ include "quintet.deployment" (dict "root" . "extra" (include "scylla-monitoring.extra" .)) }}
{{- range list "prometheus" "grafana" }}
---
# Bound to each stack's ServiceAccount, in its own namespace.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
{{ include "quintet.metadata" (dict "root" $ "component" . "namespace" "" "name" (printf "%s-%s" (include "scylla-monitoring.stackRole" $) .)) }}
rules:
  # On OpenShift, use lets it run as a fixed user that is not root.
  - {apiGroups: [security.openshift.io], resources: [securitycontextconstraints], resourceNames: [nonroot-v2], verbs: [use]}
  {{- if eq . "prometheus" }}
  # get, list and watch discover its targets.
  - {apiGroups: [""], resources: [services, endpoints, pods], verbs: [get, list, watch]}
  - {apiGroups: [discovery.k8s.io], resources: [endpointslices], verbs: [get, list, watch]}
  {{- end }}
{{- end }}

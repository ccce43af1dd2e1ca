{{- if not (has .Values.apiGroup (list "scylla.scylladb.com" "quintet.dev")) -}}
{{- fail "apiGroup must be scylla.scylladb.com or quintet.dev" -}}
{{- end -}}

{{/* The start of the names of the roles that stacks are bound to. scylla-operator's have colons. */}}
{{- define "stack.role" -}}
{{ .Release.Namespace }}-{{ include "quintet.instance" . }}-stack
{{- end -}}

{{- define "controller.rules" -}}
managed:
  # get confirms a resource before an orphan is tied to it.
  - {apiGroups: [{{ .Values.apiGroup }}], resources: [scylladbmonitorings], verbs: [get, list, watch]}
  - {apiGroups: [{{ .Values.apiGroup }}], resources: [scylladbmonitorings/status], verbs: [patch]}
  # The children of a stack.
  - apiGroups: [""]
    resources: [serviceaccounts, services, configmaps, secrets]
    verbs: &write [get, list, watch, create, patch, delete]
  - {apiGroups: [apps], resources: [deployments], verbs: *write}
  - {apiGroups: [networking.k8s.io], resources: [ingresses], verbs: *write}
  - {apiGroups: [policy], resources: [poddisruptionbudgets], verbs: *write}
  - {apiGroups: [rbac.authorization.k8s.io], resources: [rolebindings], verbs: *write}
  - {apiGroups: [monitoring.coreos.com], resources: [prometheuses, servicemonitors, prometheusrules], verbs: *write}
  # To give each Prometheus and Grafana its role.
  - apiGroups: [rbac.authorization.k8s.io]
    resources: [clusterroles]
    resourceNames: [{{ include "stack.role" . }}-prometheus, {{ include "stack.role" . }}-grafana]
    verbs: [bind]
{{- if eq .Values.apiGroup "scylla.scylladb.com" }}
cluster:
  # To see that scylla-operator runs, and leave its stacks alone.
  - {apiGroups: [coordination.k8s.io], resources: [leases], resourceNames: [scylla-operator-lock], verbs: [list, watch]}
{{- end }}
{{- end -}}

{{- define "controller.extra" -}}
args:
  - --api-group={{ .Values.apiGroup }}
  - --grafana-image={{ .Values.grafanaImage }}
  - --prometheus-version={{ .Values.prometheusVersion }}
  {{- with .Values.prometheusImage }}
  - --prometheus-image={{ . }}
  {{- end }}
{{- end -}}

{{ include "quintet.rbac" (dict "root" . "rules" (include "controller.rules" .)) }}
---
{{ include "quintet.deployment" (dict "root" . "extra" (include "controller.extra" .)) }}
{{- range list "prometheus" "grafana" }}
---
# Bound to each stack's ServiceAccount, in its own namespace.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: {{ include "stack.role" $ }}-{{ . }}
  labels: {{- include "quintet.labels" (dict "root" $ "component" .) | nindent 4 }}
rules:
  # On OpenShift, to run as a fixed user that is not root.
  - {apiGroups: [security.openshift.io], resources: [securitycontextconstraints], resourceNames: [nonroot-v2], verbs: [use]}
  {{- if eq . "prometheus" }}
  # To discover its targets.
  - {apiGroups: [""], resources: [services, endpoints, pods], verbs: [get, list, watch]}
  - {apiGroups: [discovery.k8s.io], resources: [endpointslices], verbs: [get, list, watch]}
  {{- end }}
{{- end }}

{{/* What the Roles of a stack allow. */}}
{{- define "scylla-monitoring.stackRules" -}}
# On OpenShift, use lets a pod run as a fixed user that is not root.
- {apiGroups: [security.openshift.io], resources: [securitycontextconstraints], resourceNames: [nonroot-v2], verbs: [use]}
# With get, list and watch, Prometheus discovers its targets and its Alertmanager.
- {apiGroups: [""], resources: [services, endpoints, pods], verbs: [get, list, watch]}
- {apiGroups: [discovery.k8s.io], resources: [endpointslices], verbs: [get, list, watch]}
{{- end -}}

{{- define "scylla-monitoring.rules" -}}
own:
  - {{ include "quintet.releaseRule" . }}
managed:
  # list and watch fill its cache, get confirms one before an orphan is tied to it, and patch writes the status, and
  # the finalizer and owner reference that it has while it adopts. OpenShift asks for delete to write that reference.
  - {apiGroups: [{{ .Values.apiGroup }}], resources: [scylladbmonitorings], verbs: [get, list, watch, patch, delete]}
  - {apiGroups: [{{ .Values.apiGroup }}], resources: [scylladbmonitorings/status], verbs: [patch]}
  # The children of a stack.
  - apiGroups: [""]
    resources: [serviceaccounts, services, configmaps, secrets]
    verbs: &write {{ include "quintet.childVerbs" . }}
  - {apiGroups: [apps], resources: [deployments], verbs: *write}
  - {apiGroups: [networking.k8s.io], resources: [ingresses, networkpolicies], verbs: *write}
  - {apiGroups: [policy], resources: [poddisruptionbudgets], verbs: *write}
  - {apiGroups: [rbac.authorization.k8s.io], resources: [roles, rolebindings], verbs: *write}
  - {apiGroups: [monitoring.coreos.com], resources: [prometheuses, servicemonitors, prometheusrules], verbs: *write}
  # We can grant a stack only what we hold ourselves.
  {{- include "scylla-monitoring.stackRules" . | nindent 2 }}
{{- if eq .Values.apiGroup "scylla.scylladb.com" }}
cluster:
  # list and watch show that scylla-operator runs, so that its stacks are left alone.
  - {apiGroups: [coordination.k8s.io], resources: [leases], resourceNames: [scylla-operator-lock], verbs: [list, watch]}
{{- end }}
{{- end -}}

{{ include "quintet.rbac" (dict "root" . "rules" (include "scylla-monitoring.rules" .)) }}
---
# For users to bind in the namespace of an Alertmanager.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
{{- $name := include "quintet.qualifiedName" (dict "root" . "component" "stack-prometheus") }}
{{ include "quintet.metadata" (dict "root" . "component" "prometheus" "namespace" "" "name" $name) }}
rules: {{- include "scylla-monitoring.stackRules" . | nindent 2 }}

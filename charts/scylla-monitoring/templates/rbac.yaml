{{/* The controller's rules in the managed namespaces. Takes the root context. */}}
{{- define "scylla-monitoring.managedRules" -}}
# list and watch fill the cache, get confirms that a ScyllaDBMonitoring exists before it adopts an orphan.
# patch writes the status, and the finalizer and owner reference that a ScyllaDBMonitoring has during an adoption.
# OpenShift requires delete to write that owner reference.
- {apiGroups: [{{ .Values.apiGroup }}], resources: [scylladbmonitorings], verbs: [get, list, watch, patch, delete]}
- {apiGroups: [{{ .Values.apiGroup }}], resources: [scylladbmonitorings/status], verbs: [patch]}
# The child objects of a stack.
- apiGroups: [""]
  resources: [serviceaccounts, services, configmaps, secrets]
  verbs: {{ include "quintet.childVerbs" . }}
- {apiGroups: [apps], resources: [deployments], verbs: {{ include "quintet.childVerbs" . }}}
- {apiGroups: [networking.k8s.io], resources: [ingresses, networkpolicies], verbs: {{ include "quintet.childVerbs" . }}}
- {apiGroups: [policy], resources: [poddisruptionbudgets], verbs: {{ include "quintet.childVerbs" . }}}
- {apiGroups: [rbac.authorization.k8s.io], resources: [roles, rolebindings], verbs: {{ include "quintet.childVerbs" . }}}
- {apiGroups: [monitoring.coreos.com], resources: [prometheuses, servicemonitors, prometheusrules], verbs: {{ include "quintet.childVerbs" . }}}
# The controller can grant a stack only the rights that the controller itself holds.
{{ include "scylla-monitoring.stackRules" . }}
{{ include "quintet.eventRule" . }}
{{- end -}}

{{/* The controller's rules in the release's namespace. Takes the root context. */}}
{{- define "scylla-monitoring.ownRules" -}}
{{ include "quintet.releaseRule" . }}
{{ include "quintet.leaderElectionRules" . }}
{{- end -}}

{{/* The controller's cluster-wide rules. Takes the root context. */}}
{{- define "scylla-monitoring.clusterRules" -}}
{{- if eq .Values.apiGroup "scylla.scylladb.com" -}}
# list and watch show that scylla-operator runs, so that its stacks are left alone.
- {apiGroups: [coordination.k8s.io], resources: [leases], resourceNames: [scylla-operator-lock], verbs: [list, watch]}
{{- end }}
{{- end -}}

{{/* The rules that the controller grants to the pods of a monitoring stack. Takes no arguments. */}}
{{- define "scylla-monitoring.stackRules" -}}
# On OpenShift, use lets a pod run as a fixed user that is not root.
- {apiGroups: [security.openshift.io], resources: [securitycontextconstraints], resourceNames: [nonroot-v2], verbs: [use]}
# With get, list and watch, Prometheus discovers its targets and its Alertmanager.
- {apiGroups: [""], resources: [services, endpoints, pods], verbs: [get, list, watch]}
- {apiGroups: [discovery.k8s.io], resources: [endpointslices], verbs: [get, list, watch]}
{{- end -}}

{{ include "quintet.rbac" (dict
  "root" .
  "managedRules" (include "scylla-monitoring.managedRules" .)
  "ownRules" (include "scylla-monitoring.ownRules" .)
  "clusterRules" (include "scylla-monitoring.clusterRules" .)
) }}
---
# Users bind this role to a stack's Prometheus in the namespace of an Alertmanager.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
{{- $name := include "quintet.qualifiedName" (dict "root" . "component" "stack-prometheus") }}
metadata: {{- include "quintet.metadata" (dict "root" . "component" "prometheus" "namespace" "" "name" $name) | nindent 2 }}
rules: {{- include "scylla-monitoring.stackRules" . | nindent 2 }}

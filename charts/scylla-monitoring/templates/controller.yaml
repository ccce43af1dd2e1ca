{{- define "controller.rules" -}}
managed:
  - {apiGroups: [scylla.scylladb.com], resources: [scylladbmonitorings], verbs: [list, watch]}
  - {apiGroups: [scylla.scylladb.com], resources: [scylladbmonitorings/status], verbs: [patch]}
  # The children of a stack.
  - apiGroups: [""]
    resources: [serviceaccounts, services, configmaps, secrets]
    verbs: &write [get, list, watch, create, patch, delete]
  - {apiGroups: [apps], resources: [deployments], verbs: *write}
  - {apiGroups: [networking.k8s.io], resources: [ingresses], verbs: *write}
  - {apiGroups: [rbac.authorization.k8s.io], resources: [rolebindings], verbs: *write}
  - {apiGroups: [monitoring.coreos.com], resources: [prometheuses, servicemonitors, prometheusrules], verbs: *write}
  # To give each Prometheus the role below.
  - apiGroups: [rbac.authorization.k8s.io]
    resources: [clusterroles]
    resourceNames: [{{ .Release.Namespace }}-{{ include "quintet.instance" . }}-prometheus]
    verbs: [bind]
{{- end -}}

{{- define "controller.extra" -}}
args:
  - --grafana-image={{ .Values.grafanaImage }}
  - --prometheus-version={{ .Values.prometheusVersion }}
{{- end -}}

{{ include "quintet.rbac" (dict "root" . "rules" (include "controller.rules" .)) }}
---
{{ include "quintet.deployment" (dict "root" . "extra" (include "controller.extra" .)) }}
---
# Bound in its own namespace to each managed Prometheus, which discovers its targets with it.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: {{ .Release.Namespace }}-{{ include "quintet.instance" . }}-prometheus
  labels: {{- include "quintet.labels" (dict "root" . "component" "prometheus") | nindent 4 }}
rules:
  - {apiGroups: [""], resources: [services, endpoints, pods], verbs: [get, list, watch]}
  - {apiGroups: [discovery.k8s.io], resources: [endpointslices], verbs: [get, list, watch]}

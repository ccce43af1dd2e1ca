{{- define "controller.rules" -}}
managed:
  # Our resource; patch is for the finalizer.
  - {apiGroups: [quintet.dev], resources: [deploymentsplits], verbs: [list, watch, patch]}
  - {apiGroups: [quintet.dev], resources: [deploymentsplits/status], verbs: [patch]}
  # Templates are only read.
  - {apiGroups: [apps], resources: [deployments], verbs: [get, list, watch]}
own:
  # The members' kubeconfigs.
  - {apiGroups: [""], resources: [secrets], verbs: [get, list, watch]}
cluster:
  # The members, and the Events about them, which belong in the namespace `default`.
  - {apiGroups: [workload.kcp.dev], resources: [synctargets], verbs: [list, watch]}
  - {apiGroups: [workload.kcp.dev], resources: [synctargets/status], verbs: [patch]}
  - {apiGroups: [""], resources: [events], verbs: [create, patch]}
{{- end -}}

{{- define "controller.extra" -}}
args:
  - --hub-id={{ .Values.hubId }}
{{- end -}}

{{ include "quintet.rbac" (dict "root" . "rules" (include "controller.rules" .)) }}
---
{{ include "quintet.deployment" (dict "root" . "extra" (include "controller.extra" .)) }}

{{- define "controller.rules" -}}
managed:
  # Our resource; patch is for the finalizer.
  - {apiGroups: [quintet.dev], resources: [deploymentsplits], verbs: [list, watch, patch]}
  - {apiGroups: [quintet.dev], resources: [deploymentsplits/status], verbs: [patch]}
  # Templates, and what follows them, are only read.
  - {apiGroups: [apps], resources: [deployments], verbs: [get, list, watch]}
  - {apiGroups: [""], resources: [configmaps, serviceaccounts{{ if .Values.copySecrets }}, secrets{{ end }}], verbs: [get, list, watch]}
  {{- if .Values.splitRoots }}
  # Leaves, a root's finalizer, and the status of both.
  - {apiGroups: [apps], resources: [deployments], verbs: [create, patch, delete]}
  - {apiGroups: [apps], resources: [deployments/status], verbs: [patch]}
  {{- end }}
own:
  # The members' kubeconfigs.
  - {apiGroups: [""], resources: [secrets], verbs: [get, list, watch]}
  # The pre-delete hook stops the controller.
  - {{ include "quintet.releaseRule" . }}
cluster:
  # The Pod Security labels of a namespace that a member is to get.
  - {apiGroups: [""], resources: [namespaces], verbs: [get]}
  # The members, and the Events about them, which belong in the namespace `default`.
  - {apiGroups: [workload.kcp.dev], resources: [synctargets], verbs: [list, watch]}
  - {apiGroups: [workload.kcp.dev], resources: [synctargets/status], verbs: [patch]}
  - {apiGroups: [""], resources: [events], verbs: [create, patch]}
{{- end -}}

{{- define "controller.extra" -}}
args:
  - --hub-id={{ .Values.hubId }}
  - --failover-after={{ .Values.failoverAfter }}
  - --failback-after={{ .Values.failbackAfter }}
  - --spill-after={{ .Values.spillAfter }}
  {{- range $flag, $on := dict "copy-secrets" .Values.copySecrets "split-roots" .Values.splitRoots "trust-kubeconfigs" .Values.trustKubeconfigs }}
  {{- if $on }}
  - --{{ $flag }}
  {{- end }}
  {{- end }}
{{- end -}}

{{ include "quintet.rbac" (dict "root" . "rules" (include "controller.rules" .)) }}
---
{{ include "quintet.deployment" (dict "root" . "extra" (include "controller.extra" .)) }}
---
{{ include "quintet.releaseJob" (dict "root" . "extra" (include "controller.extra" .)) }}

{{- define "deployment-splitter.extra" -}}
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

{{ include "quintet.deployment" (dict "root" . "extra" (include "deployment-splitter.extra" .)) }}

{{- $podLabels := include "virtualservice.podLabels" . | fromYaml -}}
{{ include "quintet.releaseJob" (dict "root" . "flags" (include "virtualservice.flags" .) "podLabels" $podLabels) }}

{{- define "scylla-monitoring.extra" -}}
args:
  - --api-group={{ .Values.apiGroup }}
  - --grafana-image={{ .Values.grafanaImage }}
  - --prometheus-version={{ .Values.prometheusVersion }}
  {{- with .Values.prometheusImage }}
  - --prometheus-image={{ . }}
  {{- end }}
{{- end -}}

{{ include "quintet.deployment" (dict "root" . "extra" (include "scylla-monitoring.extra" .)) }}

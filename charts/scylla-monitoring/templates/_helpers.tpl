{{/* The controller's flags, as items of args for the Deployment and the release Job. Takes the root context. */}}
{{- define "scylla-monitoring.flags" -}}
{{ include "quintet.commonFlags" (dict "root" .) }}
- {{ print "--api-group=" .Values.apiGroup | quote }}
- {{ print "--grafana-image=" .Values.grafanaImage | quote }}
- {{ print "--prometheus-version=" .Values.prometheusVersion | quote }}
{{- with .Values.prometheusImage }}
- {{ print "--prometheus-image=" . | quote }}
{{- end }}
{{- range .Values.extraArgs }}
- {{ quote . }}
{{- end }}
{{- end -}}

{{- define "scale-to-zero.extra" -}}
args:
  {{- with .Values.prometheusAddress }}
  - {{ printf "--prometheus-address=%s" . | quote }}
  {{- end }}
  {{- with .Values.prometheusAllowedAddresses }}
  - {{ join "," . | printf "--prometheus-allowed-addresses=%s" | quote }}
  {{- end }}
  - --polling-interval={{ .Values.pollingInterval }}
  - --settle-time={{ .Values.settleTime }}
  {{- if .Values.resolver.routeHeader }}
  - --route-by-header
  {{- end }}
{{- if .Values.prometheusAuthorization.secretName }}
env:
  - name: PROMETHEUS_TRIGGER_AUTHORIZATION_HEADER
    valueFrom:
      secretKeyRef:
        name: {{ .Values.prometheusAuthorization.secretName | quote }}
        key: {{ .Values.prometheusAuthorization.key | quote }}
{{- end }}
{{- end -}}

{{ include "quintet.deployment" (dict "root" . "extra" (include "scale-to-zero.extra" .)) }}

{{/* The controller's flags, as items of args for the Deployment and the release Job. Takes the root context. */}}
{{- define "scale-to-zero.flags" -}}
{{ include "quintet.commonFlags" (dict "root" .) }}
{{- with .Values.prometheusAddress }}
- {{ print "--prometheus-address=" . | quote }}
{{- end }}
{{- with .Values.prometheusAllowedAddresses }}
- {{ print "--prometheus-allowed-addresses=" (join "," .) | quote }}
{{- end }}
- {{ print "--polling-interval=" .Values.pollingInterval | quote }}
- {{ print "--settle-time=" .Values.settleTime | quote }}
{{- if .Values.resolver.routeHeader }}
- --route-by-header
{{- end }}
{{- if .Values.observer.enabled }}
- --observers
{{- end }}
{{- range .Values.extraArgs }}
- {{ quote . }}
{{- end }}
{{- end -}}

{{/* The controller's flags, as items of args for the Deployment and the release Job. Takes the root context. */}}
{{- define "virtualservice.flags" -}}
{{- if and .Values.logMissesOnly (or .Values.forgetAfter .Values.lazyRoutes) -}}
{{- fail "logMissesOnly rules out forgetAfter and lazyRoutes" -}}
{{- end -}}
{{ include "quintet.commonFlags" (dict "root" .) }}
- {{ print "--root-namespace=" .Values.rootNamespace | quote }}
- {{ print "--cluster-domain=" .Values.clusterDomain | quote }}
- {{ print "--silence-after=" .Values.silenceAfter | quote }}
{{- with .Values.istioNamespace }}
- {{ print "--istio-namespace=" . | quote }}
{{- end }}
{{- if not .Values.firstCall }}
- --first-call=none
{{- end }}
{{- if .Values.lazyRoutes }}
- --lazy-routes
{{- end }}
{{- with .Values.forgetAfter }}
- {{ print "--forget-after=" . | quote }}
{{- end }}
{{- if .Values.logMissesOnly }}
- --log-misses-only
{{- end }}
{{- if .Values.prometheusAddress }}
- {{ print "--prometheus-address=" .Values.prometheusAddress | quote }}
- {{ print "--prometheus-window=" .Values.prometheusWindow | quote }}
{{- if .Values.prometheusAuthorization.secretName }}
- --prometheus-authorization-file=/etc/prometheus-client/authorization
{{- end }}
{{- if or .Values.prometheusCa.secretName .Values.prometheusCa.configMapName }}
- --prometheus-ca-file=/etc/prometheus-client/ca.crt
{{- end }}
{{- end }}
{{- range .Values.extraArgs }}
- {{ quote . }}
{{- end }}
{{- end -}}

{{/* The sources of the volume with Prometheus' credential and CA, if there are any. Takes the root context. */}}
{{- define "virtualservice.prometheusSources" -}}
{{- $authorization := .Values.prometheusAuthorization -}}
{{- $ca := .Values.prometheusCa -}}
{{- if and $ca.secretName $ca.configMapName -}}
{{- fail "prometheusCa takes secretName or configMapName, not both" -}}
{{- end -}}
{{- with $authorization.secretName }}
- secret: {name: {{ quote . }}, items: [{key: {{ quote $authorization.key }}, path: authorization}]}
{{- end }}
{{- with $ca.secretName }}
- secret: {name: {{ quote . }}, items: [{key: {{ quote $ca.key }}, path: ca.crt}]}
{{- end }}
{{- with $ca.configMapName }}
- configMap: {name: {{ quote . }}, items: [{key: {{ quote $ca.key }}, path: ca.crt}]}
{{- end }}
{{- end -}}

{{/*
The labels that keep the chart's pods out of the mesh, since a proxy in front of the controller would hide the address
that a log stream comes from. Callers parse them, to merge them with the value podLabels. Takes no arguments.
*/}}
{{- define "virtualservice.podLabels" -}}
sidecar.istio.io/inject: "false"
istio.io/dataplane-mode: none
{{- end -}}

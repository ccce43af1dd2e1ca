{{/* The controller's flags, as items of args for the Deployment and the release Job. Takes the root context. */}}
{{- define "virtualservice.flags" -}}
{{- if and .Values.logMissesOnly .Values.forgetAfter -}}
{{- fail "logMissesOnly rules out forgetAfter" -}}
{{- end -}}
{{ include "quintet.commonFlags" (dict "root" .) }}
- {{ print "--root-namespace=" .Values.rootNamespace | quote }}
- {{ print "--cluster-domain=" .Values.clusterDomain | quote }}
- {{ print "--silence-after=" .Values.silenceAfter | quote }}
{{- with .Values.istioNamespace }}
- {{ print "--istio-namespace=" . | quote }}
{{- end }}
{{- with .Values.firstCall }}
- {{ print "--first-call=" . | quote }}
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
{{- end }}
{{- range .Values.extraArgs }}
- {{ quote . }}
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

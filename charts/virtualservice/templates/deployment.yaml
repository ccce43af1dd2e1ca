{{- define "virtualservice.extra" -}}
{{- if and .Values.logMissesOnly .Values.forgetAfter }}{{ fail "logMissesOnly rules out forgetAfter" }}{{ end -}}
args:
  - --root-namespace={{ .Values.rootNamespace }}
  - --cluster-domain={{ .Values.clusterDomain }}
  - --silence-after={{ .Values.silenceAfter }}
  {{- with .Values.istioNamespace }}
  - --istio-namespace={{ . }}
  {{- end }}
  {{- with .Values.firstCall }}
  - --first-call={{ . }}
  {{- end }}
  {{- with .Values.forgetAfter }}
  - --forget-after={{ . }}
  {{- end }}
  {{- if .Values.logMissesOnly }}
  - --log-misses-only
  {{- end }}
  {{- with .Values.prometheusAddress }}
  - {{ printf "--prometheus-address=%s" . | quote }}
  - --prometheus-window={{ $.Values.prometheusWindow }}
  {{- end }}
ports:
  - {name: grpc-als, containerPort: 9090}
# A proxy in front of us would hide the address that a log stream comes from.
labels: {sidecar.istio.io/inject: "false", istio.io/dataplane-mode: none}
{{- end -}}

{{ include "quintet.deployment" (dict "root" . "extra" (include "virtualservice.extra" .)) }}

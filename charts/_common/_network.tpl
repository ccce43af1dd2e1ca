{{/* Opens the `ports` on which a component serves other people's pods. It may have `egress` of its own. */}}
{{- define "quintet.trafficPolicy" -}}
{{- if .root.Values.networkPolicy.enabled -}}
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
{{ include "quintet.metadata" (merge (dict "name" (printf "%s-traffic" (include "quintet.instance" .root))) .) }}
spec:
  podSelector:
    matchLabels: {{- include "quintet.selector" . | nindent 6 }}
  ingress:
    - ports: {{- toYaml .ports | nindent 8 }}
      {{- with .root.Values.networkPolicy.trafficFrom }}
      from: {{- toYaml . | nindent 8 }}
      {{- end }}
  {{- with .egress }}
  egress: {{- toYaml . | nindent 4 }}
  {{- end }}
{{- end -}}
{{- end -}}

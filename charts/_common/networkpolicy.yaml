{{- if .Values.networkPolicy.enabled }}
# Closes every port of the release's pods but the admin port. A chart's own networkpolicy.yaml opens others.
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata: {{- include "quintet.metadata" (dict "root" .) | nindent 2 }}
spec:
  podSelector:
    matchLabels: {{- include "quintet.releaseSelector" . | nindent 6 }}
  policyTypes: [Ingress, Egress]
  ingress:
    - ports: [{port: admin}]
      {{- with .Values.networkPolicy.metricsFrom }}
      from: {{- toYaml . | nindent 8 }}
      {{- end }}
  {{- with .Values.networkPolicy.egress }}
  egress: {{- toYaml . | nindent 4 }}
  {{- end }}
{{- end }}

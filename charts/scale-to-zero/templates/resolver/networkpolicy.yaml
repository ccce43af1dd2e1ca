{{- if .Values.networkPolicy.enabled }}
{{- $resolver := dict "root" . "component" "resolver" "name" (print (include "quintet.instance" .) "-traffic") }}
# Lets clients reach the resolver, and the resolver reach the workloads.
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata: {{- include "quintet.metadata" $resolver | nindent 2 }}
spec:
  podSelector:
    matchLabels: {{- include "quintet.selector" $resolver | nindent 6 }}
  ingress:
    - ports:
        # Services are given ports from this range while the resolver runs.
        - {port: 10000, endPort: 29999}
        - {port: 8012}
      {{- with .Values.networkPolicy.trafficFrom }}
      from: {{- toYaml . | nindent 8 }}
      {{- end }}
  egress:
    # A Service's pods may be in any namespace.
    - to:
        - namespaceSelector: {}
{{- end }}

{{- if .Values.networkPolicy.enabled }}
{{- $controller := dict "root" . "name" (print (include "quintet.instance" .) "-traffic") }}
# Lets sidecars send their access logs to the controller.
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata: {{- include "quintet.metadata" $controller | nindent 2 }}
spec:
  podSelector:
    matchLabels: {{- include "quintet.selector" $controller | nindent 6 }}
  ingress:
    - ports:
        - port: grpc-als
      {{- with .Values.networkPolicy.trafficFrom }}
      from: {{- toYaml . | nindent 8 }}
      {{- end }}
{{- end }}

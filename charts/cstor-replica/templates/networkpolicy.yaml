{{- if and .Values.networkPolicy.enabled (or .Values.engine.lockFile (eq (include "cstor-replica.mode" .) "sidecar")) }}
# The controller's pod has the engine too.
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata: {{- include "quintet.metadata" (dict "root" . "component" "engine") | nindent 2 }}
spec:
  podSelector:
    matchLabels: {{- include "quintet.selector" (dict "root" .) | nindent 6 }}
  policyTypes: [Ingress]
  ingress:
    # The volumes' targets, and the other pools' engines during a rebuild.
    - ports: [{port: 3232}, {port: 3233}]
    # OpenEBS's exporter.
    - ports: [{port: 9500}]
      {{- with .Values.networkPolicy.metricsFrom }}
      from: {{- toYaml . | nindent 8 }}
      {{- end }}
{{- end }}

{{- with .Values.serviceMonitor }}
{{- if .enabled }}
{{- $metrics := dict "root" $ "component" "metrics" }}
apiVersion: v1
kind: Service
metadata: {{- include "quintet.metadata" $metrics | nindent 2 }}
spec:
  selector: {{- include "quintet.releaseSelector" $ | nindent 4 }}
  ports:
    - {name: http-metrics, port: 8080, targetPort: admin}
---
apiVersion: monitoring.coreos.com/v1
kind: ServiceMonitor
metadata: {{- include "quintet.metadata" (dict "root" $ "labels" .labels) | nindent 2 }}
spec:
  selector:
    matchLabels: {{- include "quintet.selector" $metrics | nindent 6 }}
  endpoints:
    - port: http-metrics
      {{- with .interval }}
      interval: {{ . }}
      {{- end }}
      # A series about an object keeps that object's namespace.
      honorLabels: true
      relabelings:
        - {action: replace, sourceLabels: [__meta_kubernetes_pod_label_app_kubernetes_io_component], targetLabel: component}
        - {action: replace, targetLabel: job, replacement: {{ include "quintet.scrapeJob" $ }}}
{{- end }}
{{- end }}

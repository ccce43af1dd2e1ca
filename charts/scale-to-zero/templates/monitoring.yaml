{{/* The chart's own alerts, in the form of quintet.commonAlerts. Takes no arguments. */}}
{{- define "scale-to-zero.alerts" -}}
- name: QuintetResolverDown
  severity: critical
  for: 2m
  query: absent(up{JOB, component="resolver"} == 1)
  summary: No resolver answers, so no request is held and nothing sleeps. Look at its pods.
- name: QuintetHeldRequestsRefused
  severity: warning
  for: 5m
  query: sum by (namespace, source) (rate(elasti_resolver_incoming_requests_count{JOB, error=~"timeout|queue full"}[5m])) > 0
  summary: Requests for a Service time out or find the queue full. Its ElastiService says why it does not wake.
{{- end -}}

{{/* The chart's own dashboard panels, in the form of quintet.commonPanels. Takes no arguments. */}}
{{- define "scale-to-zero.panels" -}}
- row: Savings
- title: Time asleep, as a share
  unit: percentunit
  query: max by (workload) (rate(quintet_asleep_seconds_total{JOB}[$__rate_interval]))
- title: Wake-ups an hour
  query: max by (workload) (increase(quintet_wake_ups_total{JOB}[1h]))
- title: CPU hours saved
  query: sum(max by (workload) (quintet_saved_cpu_core_seconds_total{JOB})) / 3600
- title: GiB hours of memory saved
  query: sum(max by (workload) (quintet_saved_memory_byte_seconds_total{JOB})) / 2^30 / 3600
- row: Requests and the controller
- title: Services that sleep
  query: sum(max by (crd_name) (elasti_operator_mode{JOB}))
- title: Held requests
  query: sum by (namespace, source) (elasti_resolver_queued_count{JOB})
- title: Cold start, p99
  unit: s
  query: histogram_quantile(0.99, sum by (le) (rate(quintet_cold_start_seconds_bucket{JOB}[$__rate_interval])))
{{- end -}}

{{ include "quintet.monitoring" (dict "root" . "alerts" (include "scale-to-zero.alerts" .) "panels" (include "scale-to-zero.panels" .)) }}

{{/* The chart's own alerts, in the form of quintet.commonAlerts. Takes no arguments. */}}
{{- define "virtualservice.alerts" -}}
- name: QuintetCallerSilent
  severity: warning
  for: 15m
  query: max by (caller) (virtualservice_caller_silent{JOB}) == 1
  summary: A caller sends no access log, so its new calls are not learned.
- name: QuintetSidecarStale
  severity: warning
  for: 5m
  query: max by (caller) (virtualservice_caller_stale{JOB}) == 1
  summary: A recommended Sidecar lacks an import, so calls may fail or lose mTLS.
{{- end -}}

{{/* The chart's own dashboard panels, in the form of quintet.commonPanels. Takes no arguments. */}}
{{- define "virtualservice.panels" -}}
- title: Restricted callers
  query: sum(max by (caller) (virtualservice_caller_restricted{JOB}))
- title: Access-log entries
  unit: ops
  query: sum by (pod) (rate(virtualservice_log_entries_total{JOB}[$__rate_interval]))
{{- end -}}

{{ include "quintet.monitoring" (dict "root" . "alerts" (include "virtualservice.alerts" .) "panels" (include "virtualservice.panels" .)) }}

{{- define "virtualservice.monitoring" -}}
alerts:
  - name: QuintetCallerSilent
    severity: warning
    for: 15m
    query: max by (caller) (virtualservice_caller_silent{JOB}) == 1
    summary: A caller sends no access log, so its new calls are not learned.
panels:
  - title: Restricted callers
    query: sum(max by (caller) (virtualservice_caller_restricted{JOB}))
  - title: Access-log entries
    unit: ops
    query: sum by (pod) (rate(virtualservice_log_entries_total{JOB}[$__rate_interval]))
{{- end -}}

{{ include "quintet.monitoring" (dict "root" . "extra" (include "virtualservice.monitoring" .)) }}

{{/* The chart's own alerts, in the form of quintet.commonAlerts. Takes no arguments. */}}
{{- define "cstor-replica.alerts" -}}
- name: QuintetPoolUnavailable
  severity: critical
  for: 5m
  query: max(cstor_replica_pool_available{JOB}) == 0
  summary: The engine does not answer or lacks the pool, so its replicas are offline.
- name: QuintetReplicaNotHealthy
  severity: warning
  for: 1h
  query: max by (replica) (cstor_replica_phase{JOB, phase!="Healthy"}) == 1
  summary: A replica has not been Healthy for an hour. Its status.message says why.
{{- end -}}

{{/* The chart's own dashboard panels, in the form of quintet.commonPanels. Takes no arguments. */}}
{{- define "cstor-replica.panels" -}}
- title: Replicas
  query: sum by (phase) (cstor_replica_phase{JOB})
- title: Backups and restores
  unit: Bps
  query: sum by (direction) (rate(cstor_replica_transferred_bytes_total{JOB}[$__rate_interval]))
- title: Engine calls
  unit: ops
  query: sum by (command) (rate(cstor_replica_engine_calls_total{JOB}[$__rate_interval]))
{{- end -}}

{{ include "quintet.monitoring" (dict "root" . "alerts" (include "cstor-replica.alerts" .) "panels" (include "cstor-replica.panels" .)) }}

{{/* The chart's own alerts, in the form of quintet.commonAlerts. Takes no arguments. */}}
{{- define "deployment-splitter.alerts" -}}
- name: QuintetSplitStalled
  severity: warning
  for: 1m
  query: max by (namespace, split) (quintet_split_stalled{JOB}) == 1
  summary: A split's rollout has failed, or its spec cannot be used. `deployment-splitter status` says which.
- name: QuintetSplitShortOfReplicas
  severity: critical
  for: 15m
  query: |-
    max by (namespace, split) (quintet_split_available_replicas{JOB})
    < max by (namespace, split) (quintet_split_desired_replicas{JOB})
  summary: Some replicas of a split are available in no member. `deployment-splitter status` says why.
- name: QuintetSplitBlocked
  severity: warning
  for: 15m
  query: max by (namespace, split) (quintet_split_blocked{JOB}) == 1
  summary: A split cannot be placed, or a member refuses it. Its Ready condition says what to mend.
- name: QuintetSplitMetricsMissing
  severity: warning
  for: 15m
  query: max by (namespace, split) (quintet_split_missing_metrics{JOB}) == 1
  summary: An autoscaled split lacks metrics, so it is not scaled down. Its status.autoscaling names the member.
- name: QuintetMemberNotReady
  severity: critical
  for: 5m
  query: max by (member) (quintet_member_ready{JOB}) == 0
  summary: The controller cannot use a member. Its SyncTarget says why.
- name: QuintetMemberLacksRights
  severity: warning
  for: 15m
  query: max by (member) (quintet_member_permitted{JOB}) == 0
  summary: Services and the like are not copied to a member. Run `deployment-splitter join` for it.
- name: QuintetMemberCredentialExpiring
  severity: warning
  for: 1m
  query: max by (member) (quintet_member_credential_valid{JOB}) == 0
  summary: A member's credential ends soon, or could not be renewed. Its SyncTarget says when.
{{- end -}}

{{/* The chart's own dashboard panels, in the form of quintet.commonPanels. Takes no arguments. */}}
{{- define "deployment-splitter.panels" -}}
- row: Splits and members
- title: Shares, by member
  query: sum by (member) (max by (namespace, split, member) (quintet_split_member_share{JOB}))
- title: Ready replicas, by member
  query: sum by (member) (max by (namespace, split, member) (quintet_split_member_ready_replicas{JOB}))
- title: Splits that are not Ready
  query: max by (namespace, split) (1 - quintet_split_ready{JOB}) > 0
- title: Time until each credential ends
  unit: s
  query: max by (member) (quintet_member_credential_expiry_timestamp_seconds{JOB}) - time()
- row: The controller
{{- end -}}

{{ include "quintet.monitoring" (dict "root" . "alerts" (include "deployment-splitter.alerts" .) "panels" (include "deployment-splitter.panels" .)) }}

{{/* The `job` label of the release's series. Takes the root context. */}}
{{- define "quintet.scrapeJob" -}}
{{ .Release.Namespace }}/{{ include "quintet.instance" . }}
{{- end -}}

{{/*
The PrometheusRule and the dashboard about the controller itself, each if enabled. Takes `root`, and optionally the
chart's own `alerts` and `panels`: YAML lists in the form of quintet.commonAlerts and quintet.commonPanels.
In a query, JOB stands for the label matcher that selects the release's series.
*/}}
{{- define "quintet.monitoring" -}}
{{- $values := .root.Values -}}
{{- if and (or $values.alerts.enabled $values.dashboard.enabled) (not $values.serviceMonitor.enabled) -}}
{{- fail "alerts and dashboard need serviceMonitor.enabled, which gives the series the labels that they select" -}}
{{- end -}}
{{- $matcher := printf "job=%q" (include "quintet.scrapeJob" .root) -}}
{{- if $values.alerts.enabled }}
{{- /* The list is parsed so that alerts.disabled can be checked against the names, and can filter by them. */}}
{{- $alerts := print (include "quintet.commonAlerts" .) "\n" (.alerts | default "") | replace "JOB" $matcher | fromYamlArray }}
---
{{ include "quintet.prometheusRule" (dict "root" .root "alerts" $alerts) }}
{{- end }}
{{- if $values.dashboard.enabled }}
{{- /* The list is parsed so that each panel's id and position can follow from its index. */}}
{{- $panels := print (.panels | default "") "\n" (include "quintet.commonPanels" .) | replace "JOB" $matcher | fromYamlArray }}
---
{{ include "quintet.dashboardConfigMap" (dict "root" .root "panels" $panels) }}
{{- end }}
{{- end -}}

{{/* The list of alerts that every controller has. Takes no arguments. */}}
{{- define "quintet.commonAlerts" -}}
- name: QuintetControllerDown
  severity: critical
  for: 5m
  query: absent(up{JOB, component="controller"} == 1)
  summary: No replica of the controller answers. Look at its pods.
- name: QuintetNoLeader
  severity: critical
  for: 5m
  query: absent(leader_election_master_status{JOB} == 1)
  summary: No replica leads, so nothing is worked on. Their /readyz and logs say why.
- name: QuintetApiCallsFailing
  severity: warning
  for: 15m
  query: |-
    sum by (host) (rate(rest_client_requests_total{JOB, code=~"<error>|401|429|5.."}[5m]))
    / sum by (host) (rate(rest_client_requests_total{JOB}[5m])) > 0.25
  summary: Over a quarter of the calls to an API server get no answer, or an error of its own.
- name: QuintetPassesFailing
  severity: warning
  for: 30m
  query: sum by (controller) (increase(controller_runtime_reconcile_errors_total{JOB}[10m])) > 0
  summary: Reconciles keep failing. The Warning Events name the objects.
- name: QuintetPassPanicked
  severity: warning
  for: 0m
  query: sum by (controller) (increase(controller_runtime_reconcile_panics_total{JOB}[1h])) > 0
  summary: A reconcile has panicked, which is a bug. The log names the object.
- name: QuintetFallingBehind
  severity: warning
  for: 15m
  query: sum by (controller) (workqueue_depth{JOB, priority!="-100"} * on (instance) group_left () leader_election_master_status{JOB}) > 10
  summary: Changes wait for a worker. Raise --workers, or divide the namespaces between releases.
{{- end -}}

{{/*
The list of dashboard panels that every controller has. `unit` is optional. Takes no arguments.
In a chart's own list, an item with only `row` is a heading, and must follow an even number of panels.
*/}}
{{- define "quintet.commonPanels" -}}
- title: Leader
  query: max by (pod) (leader_election_master_status{JOB})
- title: Reconciles
  unit: ops
  query: sum by (controller, result) (rate(controller_runtime_reconcile_total{JOB}[$__rate_interval]))
- title: Length of a reconcile, p99
  unit: s
  query: histogram_quantile(0.99, sum by (controller, le) (rate(controller_runtime_reconcile_time_seconds_bucket{JOB}[$__rate_interval])))
- title: Keys that wait for a worker
  query: sum by (pod, controller) (workqueue_depth{JOB})
- title: API calls
  unit: reqps
  query: sum by (method, code) (rate(rest_client_requests_total{JOB}[$__rate_interval]))
- title: Resident memory
  unit: bytes
  query: max by (pod) (process_resident_memory_bytes{JOB})
- title: CPU cores
  query: sum by (pod) (rate(process_cpu_seconds_total{JOB}[$__rate_interval]))
{{- end -}}

{{/* A PrometheusRule with the alerts that are not disabled. Takes `root`, and `alerts`: the parsed list. */}}
{{- define "quintet.prometheusRule" -}}
{{- $values := .root.Values.alerts -}}
{{- $names := list -}}
{{- range .alerts }}{{ $names = append $names .name }}{{ end -}}
{{- range $values.disabled -}}
{{- if not (has . $names) }}{{ fail (printf "alerts.disabled has %s, but the alerts are %s" . (join ", " $names)) }}{{ end -}}
{{- end -}}
apiVersion: monitoring.coreos.com/v1
kind: PrometheusRule
metadata: {{- include "quintet.metadata" (dict "root" .root "labels" $values.labels) | nindent 2 }}
spec:
  groups:
    - name: {{ include "quintet.scrapeJob" .root }}
      rules:
        {{- range .alerts }}
        {{- if not (has .name ($values.disabled | default list)) }}
        - alert: {{ .name }}
          expr: {{ .query | quote }}
          for: {{ .for }}
          labels:
            severity: {{ .severity }}
            job: {{ include "quintet.scrapeJob" $.root }}
            {{- if not (contains "(namespace" .query) }}
            namespace: {{ $.root.Release.Namespace | quote }}
            {{- end }}
          annotations:
            summary: {{ .summary | quote }}
        {{- end }}
        {{- end }}
{{- end -}}

{{/* The ConfigMap that holds the dashboard. Takes `root`, and `panels`: the parsed list. */}}
{{- define "quintet.dashboardConfigMap" -}}
apiVersion: v1
kind: ConfigMap
metadata: {{- include "quintet.metadata" (dict "root" .root "component" "dashboard" "labels" .root.Values.dashboard.labels) | nindent 2 }}
data:
  {{- /* Grafana reads JSON, so the dashboard's YAML is converted. */}}
  {{ include "quintet.qualifiedName" . }}.json: |
    {{- include "quintet.dashboard" . | fromYaml | toPrettyJson | nindent 4 }}
{{- end -}}

{{/* The Grafana dashboard as YAML, with two panels side by side. Takes `root`, and `panels`: the parsed list. */}}
{{- define "quintet.dashboard" -}}
{{- $job := include "quintet.scrapeJob" .root -}}
uid: quintet-{{ sha256sum $job | trunc 16 }}
title: {{ printf "Quintet: %s" $job | quote }}
tags: [quintet]
schemaVersion: 39
time: {from: now-6h, to: now}
refresh: 1m
templating:
  list:
    - {name: datasource, label: Data source, type: datasource, query: prometheus}
panels:
  {{- $isRight := false }}
  {{- $top := 0 }}
  {{- range $index, $panel := .panels }}
  - id: {{ add1 $index }}
    {{- if $panel.row }}
    type: row
    title: {{ $panel.row | quote }}
    collapsed: false
    panels: []
    gridPos: {x: 0, "y": {{ $top }}, w: 24, h: 1}
    {{- $top = add1 $top }}
    {{- continue }}
    {{- end }}
    type: timeseries
    title: {{ $panel.title | quote }}
    datasource: {type: prometheus, uid: "${datasource}"}
    gridPos:
      x: {{ ternary 12 0 $isRight }}
      # Unquoted, YAML would read this key as true.
      "y": {{ $top }}
      w: 12
      h: 8
    {{- $top = add $top (ternary 8 0 $isRight) }}
    {{- $isRight = not $isRight }}
    fieldConfig:
      defaults:
        unit: {{ $panel.unit | default "short" }}
        min: 0
      overrides: []
    targets:
      - refId: A
        expr: {{ $panel.query | quote }}
        legendFormat: __auto
        # Grafana takes rates over four scrape intervals. Prometheus' default interval is a minute.
        interval: {{ $.root.Values.serviceMonitor.interval | default "1m" | quote }}
  {{- end }}
{{- end -}}

{{/* Alerts and a dashboard for the controller itself. Each chart adds its own to the common ones. */}}

{{- define "quintet.scrapeJob" -}}
{{ .Release.Namespace }}/{{ include "quintet.instance" . }}
{{- end -}}

{{/* `extra` is YAML with `alerts` and `panels` like those below. In a query, JOB picks this release's series. */}}
{{- define "quintet.monitoring" -}}
{{- $job := printf "job=%q" (include "quintet.scrapeJob" .root) -}}
{{- $ours := include "quintet.commonMonitoring" . | replace "JOB" $job | fromYaml -}}
{{- $its := .extra | default "" | replace "JOB" $job | fromYaml -}}
{{- with $its.Error }}{{ fail . }}{{ end -}}
{{- if and (or .root.Values.alerts.enabled .root.Values.dashboard.enabled) (not .root.Values.serviceMonitor.enabled) -}}
{{- fail "alerts and dashboard need serviceMonitor.enabled, which gives the series the labels that they select" -}}
{{- end -}}
{{- if .root.Values.alerts.enabled }}
---
{{ include "quintet.alerts" (dict "root" .root "alerts" (concat $ours.alerts ($its.alerts | default list))) }}
{{- end }}
{{- if .root.Values.dashboard.enabled }}
---
{{ include "quintet.dashboard" (dict "root" .root "panels" (concat ($its.panels | default list) $ours.panels)) }}
{{- end }}
{{- end -}}

{{- define "quintet.commonMonitoring" -}}
alerts:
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
    summary: Passes keep failing. The Warning Events name the objects.
  - name: QuintetPassPanicked
    severity: warning
    for: 0m
    query: sum by (controller) (increase(controller_runtime_reconcile_panics_total{JOB}[1h])) > 0
    summary: A pass has panicked, which is a bug. The log names the object.
  - name: QuintetFallingBehind
    severity: warning
    for: 15m
    query: sum by (controller) (workqueue_depth{JOB, priority!="-100"} * on (instance) group_left () leader_election_master_status{JOB}) > 10
    summary: Changes wait for a worker. Raise --workers, or divide the namespaces between releases.
panels:
  - title: Leader
    query: max by (pod) (leader_election_master_status{JOB})
  - title: Passes
    unit: ops
    query: sum by (controller, result) (rate(controller_runtime_reconcile_total{JOB}[$__rate_interval]))
  - title: Length of a pass, p99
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

{{- define "quintet.alerts" -}}
{{- $values := .root.Values.alerts -}}
{{- $names := list -}}
{{- range .alerts }}{{ $names = append $names .name }}{{ end -}}
{{- range $values.disabled -}}
{{- if not (has . $names) }}{{ fail (printf "alerts.disabled has %s, but the alerts are %s" . (join ", " $names)) }}{{ end -}}
{{- end -}}
apiVersion: monitoring.coreos.com/v1
kind: PrometheusRule
{{ include "quintet.metadata" (dict "root" .root "labels" $values.labels) }}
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

{{- define "quintet.dashboard" -}}
{{- $source := dict "type" "prometheus" "uid" "${datasource}" -}}
{{- /* Grafana takes rates over four of these. Prometheus' own default is a minute. */ -}}
{{- $interval := .root.Values.serviceMonitor.interval | default "1m" -}}
{{- $panels := list -}}
{{- range $number, $panel := .panels -}}
  {{- $panels = append $panels (dict
    "id" (add1 $number) "type" "timeseries" "title" .title "datasource" $source
    "gridPos" (dict "x" (mul (mod $number 2) 12) "y" (mul (div $number 2) 8) "w" 12 "h" 8)
    "fieldConfig" (dict "defaults" (dict "unit" (.unit | default "short") "min" 0) "overrides" list)
    "targets" (list (dict "refId" "A" "expr" .query "legendFormat" "__auto" "interval" $interval))
  ) -}}
{{- end -}}
{{- $job := include "quintet.scrapeJob" .root -}}
{{- $dashboard := dict
  "uid" (printf "quintet-%s" (sha256sum $job | trunc 16)) "title" (printf "Quintet: %s" $job) "tags" (list "quintet")
  "schemaVersion" 39 "time" (dict "from" "now-6h" "to" "now") "refresh" "1m" "panels" $panels
  "templating" (dict "list" (list (dict "name" "datasource" "label" "Data source" "type" "datasource" "query" "prometheus")))
-}}
apiVersion: v1
kind: ConfigMap
{{ include "quintet.metadata" (dict "root" .root "component" "dashboard" "labels" .root.Values.dashboard.labels) }}
data:
  {{ include "quintet.qualifiedName" . }}.json: | {{- toPrettyJson $dashboard | nindent 4 }}
{{- end -}}

{{- define "scale-to-zero.resolverExtra" -}}
{{- /* Helm can read a duration only by adding it to a date. */ -}}
{{- $start := toDate "2006" "2000" -}}
{{- $hold := sub (mustDateModify .Values.resolver.holdTimeout $start | unixEpoch) (unixEpoch $start) -}}
{{- if le (int64 .Values.resolver.terminationGracePeriodSeconds) $hold -}}
{{- fail "resolver.terminationGracePeriodSeconds must exceed resolver.holdTimeout, or a shutdown could lose held requests" -}}
{{- end -}}
args:
  - --settle-time={{ .Values.settleTime }}
  {{- with .Values.resolver }}
  - --hold-timeout={{ .holdTimeout }}
  - --max-held={{ int .maxHeld }}
  - --max-held-per-service={{ int .maxHeldPerService }}
  - --early-release={{ .earlyRelease }}
  - --dial={{ .dial }}
  {{- with .routeHeader }}
  - --route-header={{ . }}
  {{- end }}
  {{- end }}
container:
  ports:
    - {name: admin, containerPort: 30999}
    {{- if .Values.resolver.routeHeader }}
    - {name: http-proxy, containerPort: 8012}
    {{- end }}
spec:
  strategy:
    rollingUpdate: {maxUnavailable: 0}
pod:
  terminationGracePeriodSeconds: {{ int .Values.resolver.terminationGracePeriodSeconds }}
env:
  - {name: QUINTET_POD_NAME, valueFrom: {fieldRef: {fieldPath: metadata.name}}}
  - {name: QUINTET_POD_UID, valueFrom: {fieldRef: {fieldPath: metadata.uid}}}
  - {name: QUINTET_POD_IPS, valueFrom: {fieldRef: {fieldPath: status.podIPs}}}
{{- end -}}

{{ include "quintet.deployment" (dict "root" . "component" "resolver" "extra" (include "scale-to-zero.resolverExtra" .)) }}

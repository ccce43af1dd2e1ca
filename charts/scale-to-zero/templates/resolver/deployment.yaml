{{- $values := .Values.resolver -}}
{{- $resolver := dict "root" . "component" "resolver" "values" $values -}}

{{- /* Helm can read a duration only by adding it to a date. */ -}}
{{- $start := toDate "2006" "2000" -}}
{{- $holdSeconds := sub (mustDateModify $values.holdTimeout $start | unixEpoch) (unixEpoch $start) -}}
{{- if le (int64 $values.terminationGracePeriodSeconds) $holdSeconds -}}
{{- fail "resolver.terminationGracePeriodSeconds must exceed resolver.holdTimeout, or a shutdown could lose held requests" -}}
{{- end -}}

apiVersion: apps/v1
kind: Deployment
metadata: {{- include "quintet.metadata" $resolver | nindent 2 }}
spec:
  replicas: {{ int $values.replicas }}
  strategy:
    rollingUpdate: {maxUnavailable: 0}
  selector:
    matchLabels: {{- include "quintet.selector" $resolver | nindent 6 }}
  template:
    metadata: {{- include "quintet.podMetadata" $resolver | nindent 6 }}
    spec:
      serviceAccountName: {{ include "quintet.name" $resolver }}
      terminationGracePeriodSeconds: {{ int $values.terminationGracePeriodSeconds }}
      securityContext: {{- include "quintet.podSecurityContext" . | nindent 8 }}
      {{- include "quintet.commonPodFields" $resolver | nindent 6 }}
      {{- with $values.affinity }}
      affinity: {{- toYaml . | nindent 8 }}
      {{- end }}
      {{- if $values.topologySpreadConstraints }}
      topologySpreadConstraints: {{- include "quintet.topologySpreadConstraints" $resolver | trim | nindent 8 }}
      {{- end }}
      {{- with $values.extraVolumes }}
      volumes: {{- toYaml . | nindent 8 }}
      {{- end }}
      containers:
        - name: resolver
          image: {{ include "quintet.image" . | quote }}
          imagePullPolicy: {{ .Values.image.pullPolicy }}
          args:
            - resolver
            {{- include "quintet.commonFlags" $resolver | nindent 12 }}
            - {{ print "--settle-time=" .Values.settleTime | quote }}
            - {{ print "--hold-timeout=" $values.holdTimeout | quote }}
            - --max-held={{ int $values.maxHeld }}
            - --max-held-per-service={{ int $values.maxHeldPerService }}
            - --early-release={{ $values.earlyRelease }}
            - --dial={{ $values.dial }}
            {{- with $values.routeHeader }}
            - {{ print "--route-header=" . | quote }}
            {{- end }}
            {{- range $values.extraArgs }}
            - {{ quote . }}
            {{- end }}
          env:
            - {name: QUINTET_POD_NAME, valueFrom: {fieldRef: {fieldPath: metadata.name}}}
            - {name: QUINTET_POD_UID, valueFrom: {fieldRef: {fieldPath: metadata.uid}}}
            - {name: QUINTET_POD_IPS, valueFrom: {fieldRef: {fieldPath: status.podIPs}}}
            {{- with $values.extraEnv }}
            {{- toYaml . | nindent 12 }}
            {{- end }}
          ports:
            - {name: admin, containerPort: 30999}
            {{- if $values.routeHeader }}
            - {name: http-proxy, containerPort: 8012}
            {{- end }}
          {{- include "quintet.probes" . | nindent 10 }}
          {{- with $values.extraVolumeMounts }}
          volumeMounts: {{- toYaml . | nindent 12 }}
          {{- end }}
          resources: {{- $values.resources | default dict | toYaml | nindent 12 }}
          securityContext: {{- include "quintet.containerSecurityContext" . | nindent 12 }}

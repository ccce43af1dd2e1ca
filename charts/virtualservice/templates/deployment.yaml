{{- $podLabels := include "virtualservice.podLabels" . | fromYaml -}}
{{- $controller := dict "root" . "values" .Values -}}
{{- $volumes := .Values.extraVolumes | default list -}}
{{- $mounts := .Values.extraVolumeMounts | default list -}}
{{- with include "virtualservice.prometheusSources" . | fromYamlArray -}}
{{- $volumes = append $volumes (dict "name" "prometheus-client" "projected" (dict "sources" .)) -}}
{{- $mounts = append $mounts (dict "name" "prometheus-client" "mountPath" "/etc/prometheus-client" "readOnly" true) -}}
{{- end -}}
apiVersion: apps/v1
kind: Deployment
metadata: {{- include "quintet.metadata" $controller | nindent 2 }}
spec:
  replicas: {{ int .Values.replicas }}
  selector:
    matchLabels: {{- include "quintet.selector" $controller | nindent 6 }}
  template:
    metadata: {{- include "quintet.podMetadata" (dict "root" . "values" .Values "labels" $podLabels) | nindent 6 }}
    spec:
      serviceAccountName: {{ include "quintet.name" $controller }}
      # Leaves the controller time to release in place before it shuts down.
      terminationGracePeriodSeconds: 60
      securityContext: {{- include "quintet.podSecurityContext" . | nindent 8 }}
      {{- include "quintet.commonPodFields" $controller | nindent 6 }}
      {{- with .Values.affinity }}
      affinity: {{- toYaml . | nindent 8 }}
      {{- end }}
      {{- if .Values.topologySpreadConstraints }}
      topologySpreadConstraints: {{- include "quintet.topologySpreadConstraints" $controller | trim | nindent 8 }}
      {{- end }}
      {{- with $volumes }}
      volumes: {{- toYaml . | nindent 8 }}
      {{- end }}
      containers:
        - name: controller
          image: {{ include "quintet.image" . | quote }}
          imagePullPolicy: {{ .Values.image.pullPolicy }}
          args:
            - run
            {{- include "virtualservice.flags" . | nindent 12 }}
          {{- with .Values.extraEnv }}
          env: {{- toYaml . | nindent 12 }}
          {{- end }}
          ports:
            - {name: admin, containerPort: 8080}
            - {name: grpc-als, containerPort: 9090}
          {{- include "quintet.probes" . | nindent 10 }}
          {{- with $mounts }}
          volumeMounts: {{- toYaml . | nindent 12 }}
          {{- end }}
          resources: {{- .Values.resources | default dict | toYaml | nindent 12 }}
          securityContext: {{- include "quintet.containerSecurityContext" . | nindent 12 }}

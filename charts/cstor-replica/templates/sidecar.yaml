{{/*
The fields that `take-over` adds to the pod template of OpenEBS's Deployment. OpenEBS's operator sets none of them, and
so leaves them alone. Takes the root context.
*/}}
{{- define "cstor-replica.sidecarTemplate" -}}
{{- $controller := dict "root" . "values" .Values -}}
metadata: {{- include "quintet.podMetadata" $controller | nindent 2 }}
spec:
  volumes:
    - {name: program, emptyDir: {}}
    {{- with .Values.extraVolumes }}
    {{- toYaml . | nindent 4 }}
    {{- end }}
  {{- with .Values.imagePullSecrets }}
  imagePullSecrets: {{- toYaml . | nindent 4 }}
  {{- end }}
  initContainers:
    {{- include "cstor-replica.installContainer" . | nindent 4 }}
  containers:
    - name: cstor-pool-mgmt
      command:
        - /quintet/cstor-replica
        - run
        {{- include "quintet.commonFlags" $controller | nindent 8 }}
        - --replaces-sidecar
        # A pool has one pod at a time, and OpenEBS's account may not patch a Lease.
        - --leader-elect=false
        - --resync-interval={{ int .Values.resyncInterval }}
        {{- range .Values.extraArgs }}
        - {{ quote . }}
        {{- end }}
      env:
        - {name: QUINTET_NODE, valueFrom: {fieldRef: {fieldPath: spec.nodeName}}}
        {{- with .Values.extraEnv }}
        {{- toYaml . | nindent 8 }}
        {{- end }}
      volumeMounts:
        - {name: program, mountPath: /quintet, readOnly: true}
        {{- with .Values.extraVolumeMounts }}
        {{- toYaml . | nindent 8 }}
        {{- end }}
      ports:
        - {name: admin, containerPort: 8080, protocol: TCP}
      {{- include "quintet.probes" . | nindent 6 }}
{{- end -}}

{{/* A hook that runs `command` on the pool's Deployment. Takes `root`, `command`, and `hook`, the moments at which it runs. */}}
{{- define "cstor-replica.sidecarJob" -}}
{{- $values := .root.Values -}}
{{- $hook := dict "helm.sh/hook" .hook "helm.sh/hook-delete-policy" "before-hook-creation,hook-succeeded" "helm.sh/hook-output-log-policy" "hook-failed" -}}
{{- $pod := dict "root" .root "component" .command "values" $values -}}
apiVersion: batch/v1
kind: Job
metadata: {{- include "quintet.metadata" (dict "root" .root "component" .command "annotations" $hook) | nindent 2 }}
spec:
  backoffLimit: 0
  # Longer than `take-over` waits, and shorter than Helm does.
  activeDeadlineSeconds: 290
  template:
    metadata: {{- include "quintet.podMetadata" $pod | nindent 6 }}
    spec:
      restartPolicy: Never
      serviceAccountName: {{ include "quintet.instance" .root }}
      securityContext: {{- include "quintet.podSecurityContext" . | nindent 8 }}
      {{- include "quintet.commonPodFields" $pod | nindent 6 }}
      containers:
        - name: {{ .command }}
          image: {{ include "quintet.image" .root | quote }}
          imagePullPolicy: {{ $values.image.pullPolicy }}
          args:
            - {{ .command }}
            - {{ print .root.Release.Namespace "/" $values.pool.deployment | quote }}
            {{- if $values.pool.allowOutage }}
            - --allow-outage
            {{- end }}
            {{- if eq .command "take-over" }}
            {{- /* The kubelet would expand $(NAME) in this pod, and not in the pool's. */}}
            - {{ print "--template=" (include "cstor-replica.sidecarTemplate" .root | fromYaml | toJson | replace "$" "$$") | quote }}
            {{- end }}
          resources: {{- $values.resources | default dict | toYaml | nindent 12 }}
          securityContext: {{- include "quintet.containerSecurityContext" . | nindent 12 }}
{{- end -}}

{{- if eq (include "cstor-replica.mode" .) "sidecar" }}
{{- if or .Values.engine.lockFile .Values.engine.socketFolder }}
{{- fail "pool.deployment uses the engine of OpenEBS's pod, and so rules out engine.lockFile and engine.socketFolder" }}
{{- end }}
{{ include "cstor-replica.sidecarJob" (dict "root" . "command" "take-over" "hook" "post-install,post-upgrade,post-rollback") }}
{{- /* A plain `helm template` leaves this Job out, as it does quintet.releaseJob. */}}
{{- if .Capabilities.APIVersions.Has "batch/v1/Job" }}
---
{{ include "cstor-replica.sidecarJob" (dict "root" . "command" "hand-back" "hook" "pre-delete") }}
{{- end }}
{{- end }}

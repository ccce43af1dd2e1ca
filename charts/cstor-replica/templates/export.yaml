{{- if eq (include "cstor-replica.mode" .) "export" }}
{{- include "cstor-replica.validate" . }}
{{- $export := .Values.export }}
{{- if not (and $export.volume $export.claim) }}
{{- fail "set both export.volume and export.claim" }}
{{- end }}
{{- if .Values.checkOnly }}
{{- fail "checkOnly changes nothing, and so rules out export" }}
{{- end }}
{{- $volumeMode := $export.volumeMode }}
{{- if not $volumeMode }}
{{- $volumeMode = lookup "v1" "PersistentVolumeClaim" .Release.Namespace $export.claim | dig "spec" "volumeMode" "" }}
{{- end }}
{{- if not $volumeMode }}
{{- fail (printf "there is no claim %s in the namespace %s; create it first, or without a cluster set export.volumeMode" $export.claim .Release.Namespace) }}
{{- end }}
{{- $isBlock := eq $volumeMode "Block" }}
{{- $job := dict "root" . "component" "export" "values" .Values "name" (include "cstor-replica.jobName" .) }}
# Runs in place of the controller, and copies a volume into a claim. The claim is the user's, and outlasts the release.
apiVersion: batch/v1
kind: Job
metadata: {{- include "quintet.metadata" $job | nindent 2 }}
spec:
  backoffLimit: 0
  template:
    metadata: {{- include "quintet.podMetadata" $job | nindent 6 }}
    spec:
      restartPolicy: Never
      {{- include "cstor-replica.podFields" . | nindent 6 }}
      volumes:
        {{- include "cstor-replica.volumes" . | nindent 8 }}
        - {name: claim, persistentVolumeClaim: {claimName: {{ $export.claim | quote }}}}
        {{- if not $isBlock }}
        # A loop device that is made after the pod has started shows only in the node's /dev.
        - {name: loop-devices, hostPath: {path: /dev, type: Directory}}
        {{- end }}
      initContainers:
        {{- include "cstor-replica.installContainer" . | nindent 8 }}
      containers:
        - name: export
          image: {{ .Values.engine.image | quote }}
          imagePullPolicy: {{ .Values.image.pullPolicy }}
          command: [/quintet/cstor-replica]
          args:
            - export
            - {{ ternary "--output=/dev/claim" "--files=/claim" $isBlock }}
            {{- if $export.force }}
            - --force
            {{- end }}
            {{- if $export.overwrite }}
            - --overwrite
            {{- end }}
            {{- range .Values.extraArgs }}
            - {{ quote . }}
            {{- end }}
            - --
            - {{ $export.volume | quote }}
          {{- with .Values.extraEnv }}
          env: {{- toYaml . | nindent 12 }}
          {{- end }}
          resources: {{- .Values.resources | default dict | toYaml | nindent 12 }}
          volumeMounts:
            - {name: engine, mountPath: /var/tmp/sock}
            - {name: program, mountPath: /quintet, readOnly: true}
          {{- if $isBlock }}
          volumeDevices:
            - {name: claim, devicePath: /dev/claim}
          securityContext: {{- include "quintet.containerSecurityContext" . | nindent 12 }}
          {{- else }}
            - {name: claim, mountPath: /claim}
            - {name: loop-devices, mountPath: /dev}
          # The volume's file system is mounted, and its files keep their owners.
          securityContext: {privileged: true}
          {{- end }}
{{- end }}

{{- if eq (include "cstor-replica.mode" .) "check" }}
{{- include "cstor-replica.validate" . }}
{{- $check := dict "root" . "component" "check" "values" .Values "name" (include "cstor-replica.jobName" .) }}
# Runs in place of the Deployment, and logs what the controller would do with each replica.
apiVersion: batch/v1
kind: Job
metadata: {{- include "quintet.metadata" $check | nindent 2 }}
spec:
  backoffLimit: 0
  # Shorter than Helm waits.
  activeDeadlineSeconds: 280
  template:
    metadata: {{- include "quintet.podMetadata" $check | nindent 6 }}
    spec:
      restartPolicy: Never
      {{- include "cstor-replica.podFields" . | nindent 6 }}
      volumes: {{- include "cstor-replica.volumes" . | nindent 8 }}
      initContainers:
        {{- include "cstor-replica.installContainer" . | nindent 8 }}
      containers:
        - name: check
          args: [check]
          {{- include "cstor-replica.containerFields" . | nindent 10 }}
{{- end }}

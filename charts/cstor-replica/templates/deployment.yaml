{{- if eq (include "cstor-replica.mode" .) "own" }}
{{- include "cstor-replica.validate" . }}
{{- $controller := dict "root" . "values" .Values }}
apiVersion: apps/v1
kind: Deployment
metadata: {{- include "quintet.metadata" $controller | nindent 2 }}
spec:
  replicas: 1
  strategy: {type: Recreate}
  selector:
    matchLabels: {{- include "quintet.selector" $controller | nindent 6 }}
  template:
    metadata: {{- include "quintet.podMetadata" $controller | nindent 6 }}
    spec:
      {{- include "cstor-replica.podFields" . | nindent 6 }}
      volumes: {{- include "cstor-replica.volumes" . | nindent 8 }}
      initContainers:
        {{- include "cstor-replica.installContainer" . | nindent 8 }}
        {{- if .Values.engine.lockFile }}
        # The engine is a sidecar, so that it stops only after the controller has taken the replicas offline.
        - name: engine
          restartPolicy: Always
          image: {{ .Values.engine.image | quote }}
          imagePullPolicy: {{ .Values.image.pullPolicy }}
          command: [zrepl]
          resources: {{- toYaml .Values.engine.resources | nindent 12 }}
          securityContext: {privileged: true}
          volumeMounts:
            {{- include "cstor-replica.volumeMounts" . | nindent 12 }}
            - {name: lock, mountPath: /tmp/zrepl.lock}
          # Restarts an engine whose pool hangs, on OpenEBS's schedule.
          livenessProbe:
            exec:
              command:
                - /quintet/cstor-replica
                - probe
                - {{ print "--cspi-id=" .Values.pool.cspiId | quote }}
                - {{ print "--pool-name=" .Values.pool.name | quote }}
                - {{ print "--cstor-id=" .Values.pool.cstorId | quote }}
            initialDelaySeconds: 300
            periodSeconds: 60
            timeoutSeconds: 150
            failureThreshold: 3
        {{- end }}
      containers:
        - name: controller
          args:
            - run
            {{- include "quintet.commonFlags" $controller | nindent 12 }}
            - --resync-interval={{ int .Values.resyncInterval }}
            {{- with .Values.engine.deviceFolders }}
            - {{ print "--import-from=" (join "," .) | quote }}
            {{- end }}
            {{- range .Values.extraArgs }}
            - {{ quote . }}
            {{- end }}
          ports:
            - {name: admin, containerPort: 8080}
          {{- include "quintet.probes" . | nindent 10 }}
          {{- include "cstor-replica.containerFields" . | nindent 10 }}
{{- end }}

{{- if .Values.observer.enabled }}
{{- $values := .Values.observer -}}
{{- $observer := dict "root" . "component" "observer" "values" $values }}
apiVersion: apps/v1
kind: DaemonSet
metadata: {{- include "quintet.metadata" $observer | nindent 2 }}
spec:
  # While a node has no observer, its pods merely stay awake.
  updateStrategy:
    rollingUpdate: {maxUnavailable: 25%}
  selector:
    matchLabels: {{- include "quintet.selector" $observer | nindent 6 }}
  template:
    metadata: {{- include "quintet.podMetadata" $observer | nindent 6 }}
    spec:
      serviceAccountName: {{ include "quintet.name" $observer }}
      securityContext:
        # Kubernetes gives capabilities only to root.
        runAsUser: 0
        seccompProfile: {type: RuntimeDefault}
      {{- include "quintet.commonPodFields" $observer | nindent 6 }}
      {{- with $values.affinity }}
      affinity: {{- toYaml . | nindent 8 }}
      {{- end }}
      volumes:
        - name: namespaces
          hostPath: {path: {{ quote $values.namespacesFolder }}, type: DirectoryOrCreate}
        {{- with $values.extraVolumes }}
        {{- toYaml . | nindent 8 }}
        {{- end }}
      containers:
        - name: observer
          image: {{ include "quintet.image" . | quote }}
          imagePullPolicy: {{ .Values.image.pullPolicy }}
          args:
            - observer
            {{- include "quintet.commonFlags" $observer | nindent 12 }}
            - --namespaces-folder=/netns
            {{- range $values.extraArgs }}
            - {{ quote . }}
            {{- end }}
          env:
            - {name: QUINTET_POD_NAME, valueFrom: {fieldRef: {fieldPath: metadata.name}}}
            - {name: QUINTET_POD_UID, valueFrom: {fieldRef: {fieldPath: metadata.uid}}}
            - {name: QUINTET_NODE_NAME, valueFrom: {fieldRef: {fieldPath: spec.nodeName}}}
            {{- with $values.extraEnv }}
            {{- toYaml . | nindent 12 }}
            {{- end }}
          ports:
            - {name: admin, containerPort: 8080}
          {{- include "quintet.probes" . | nindent 10 }}
          volumeMounts:
            - {name: namespaces, mountPath: /netns, readOnly: true, mountPropagation: HostToContainer}
            {{- with $values.extraVolumeMounts }}
            {{- toYaml . | nindent 12 }}
            {{- end }}
          resources: {{- $values.resources | default dict | toYaml | nindent 12 }}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            # To enter a pod's network namespace takes SYS_ADMIN. To read its sockets takes nothing.
            capabilities: {drop: [ALL], add: [SYS_ADMIN]}
{{- end }}

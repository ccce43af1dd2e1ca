{{/* A Job cannot be changed or run again, so each upgrade makes a new one. */}}
{{- define "cstor-replica.checkName" -}}
{{ include "quintet.instance" . }}-check-{{ .Release.Revision }}
{{- end -}}

{{- define "cstor-replica.extra" -}}
{{- $engine := .Values.engine -}}
{{- $image := required "engine.image must name an image with the engine's programs" $engine.image -}}
{{- if eq (empty $engine.socketFolder) (empty $engine.lockFile) -}}
{{- fail "set either engine.socketFolder, to attach to an engine, or engine.lockFile, to run one" -}}
{{- else if and $engine.lockFile (or .Values.checkOnly (empty $engine.deviceFolders)) -}}
{{- fail "engine.lockFile needs engine.deviceFolders, and cannot be used with checkOnly" -}}
{{- end -}}
{{- if not (ternary .Values.pool.cstorId .Values.pool.name (empty .Values.pool.cspiId)) -}}
{{- fail "name the pool, with pool.cspiId and pool.name, or with pool.cstorId" -}}
{{- end -}}
{{- $mounts := list (dict "name" "engine" "mountPath" "/var/tmp/sock") -}}
{{- range $number, $folder := $engine.deviceFolders -}}
{{- $mounts = append $mounts (dict "name" (printf "devices-%d" $number) "mountPath" $folder) -}}
{{- end -}}
{{- $withProgram := append $mounts (dict "name" "program" "mountPath" "/quintet" "readOnly" true) -}}
args:
  - --resync-interval={{ .Values.resyncInterval }}
  {{- with $engine.deviceFolders }}
  - {{ join "," . | printf "--import-from=%s" | quote }}
  {{- end }}
# As variables, so that `kubectl exec … check` has them too.
env:
  - {name: QUINTET_NODE, value: {{ .Values.pool.node | quote }}}
  - {name: OPENEBS_IO_CSPI_ID, value: {{ .Values.pool.cspiId | quote }}}
  - {name: OPENEBS_IO_POOL_NAME, value: {{ .Values.pool.name | quote }}}
  - {name: OPENEBS_IO_CSTOR_ID, value: {{ .Values.pool.cstorId | quote }}}
  - {name: QUINTET_WATCH_NAMESPACES, value: {{ include "quintet.watchNamespaces" . | quote }}}
spec:
  replicas: 1
  strategy: {type: Recreate}
# The engine's image has the programs and their libraries, so our binary is copied into it.
container:
  image: {{ $image | quote }}
  command: [/quintet/cstor-replica]
  volumeMounts: {{ toJson $withProgram }}
  {{- if $engine.deviceFolders }}
  # zpool reads the devices' labels itself.
  securityContext: {privileged: true, readOnlyRootFilesystem: true}
  {{- end }}
pod:
  # Unlike nodeName, this heeds a cordon.
  affinity:
    nodeAffinity:
      requiredDuringSchedulingIgnoredDuringExecution:
        nodeSelectorTerms:
          - matchFields:
              - {key: metadata.name, operator: In, values: [{{ required "pool.node must name the node of the pool" .Values.pool.node | quote }}]}
  # The engine's socket belongs to root.
  securityContext:
    runAsUser: 0
    seccompProfile: {type: RuntimeDefault}
  initContainers:
    - name: install
      image: {{ include "quintet.image" . | quote }}
      imagePullPolicy: {{ .Values.image.pullPolicy }}
      args: [install, /quintet]
      resources: {{ toJson .Values.resources }}
      securityContext: {{- include "quintet.containerSecurity" . | nindent 8 }}
      volumeMounts:
        - {name: program, mountPath: /quintet}
    {{- if $engine.lockFile }}
    # A sidecar, so that it stops only after the controller has taken the replicas offline.
    - name: engine
      restartPolicy: Always
      image: {{ $image | quote }}
      imagePullPolicy: {{ .Values.image.pullPolicy }}
      command: [zrepl]
      resources: {{ toJson $engine.resources }}
      securityContext: {privileged: true}
      volumeMounts: {{ append $withProgram (dict "name" "lock" "mountPath" "/tmp/zrepl.lock") | toJson }}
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
  volumes:
    - {name: program, emptyDir: {}}
    {{- if $engine.lockFile }}
    - {name: engine, emptyDir: {}}
    # It must exist: a new file would lock nobody out.
    - {name: lock, hostPath: {path: {{ $engine.lockFile | quote }}, type: File}}
    {{- else }}
    - {name: engine, hostPath: {path: {{ $engine.socketFolder | quote }}, type: DirectoryOrCreate}}
    {{- end }}
    {{- range $number, $folder := $engine.deviceFolders }}
    - {name: devices-{{ $number }}, hostPath: {path: {{ $folder | quote }}, type: Directory}}
    {{- end }}
{{- end -}}

{{- $workload := dict "root" . "extra" (include "cstor-replica.extra" .) }}
{{- if .Values.checkOnly }}
{{ include "quintet.job" (merge (dict "component" "check" "name" (include "cstor-replica.checkName" .) "args" (list "check")) $workload) }}
{{- else }}
{{ include "quintet.deployment" $workload }}
{{- end }}

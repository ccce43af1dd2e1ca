{{/* The parts that the controller's Deployment and the check Job share. */}}

{{/* Renders nothing, but fails if the pool and engine values cannot work. Takes the root context. */}}
{{- define "cstor-replica.validate" -}}
{{- $engine := .Values.engine -}}
{{- if not $engine.image -}}
{{- fail "engine.image must name an image with the engine's programs" -}}
{{- end -}}
{{- if eq (empty $engine.socketFolder) (empty $engine.lockFile) -}}
{{- fail "set either engine.socketFolder, to attach to an engine, or engine.lockFile, to run one" -}}
{{- else if and $engine.lockFile (or .Values.checkOnly (empty $engine.deviceFolders)) -}}
{{- fail "engine.lockFile needs engine.deviceFolders, and cannot be used with checkOnly" -}}
{{- end -}}
{{- if not (ternary .Values.pool.cstorId .Values.pool.name (empty .Values.pool.cspiId)) -}}
{{- fail "name the pool, with pool.cspiId and pool.name, or with pool.cstorId" -}}
{{- end -}}
{{- if not .Values.pool.node -}}
{{- fail "pool.node must name the node of the pool" -}}
{{- end -}}
{{- end -}}

{{/* The check Job's name. A Job cannot be changed or run again, so each revision has its own. Takes the root context. */}}
{{- define "cstor-replica.checkName" -}}
{{ include "quintet.instance" . }}-check-{{ .Release.Revision }}
{{- end -}}

{{/* The fields of the pod's spec, apart from containers and volumes. Takes the root context. */}}
{{- define "cstor-replica.podFields" -}}
serviceAccountName: {{ include "quintet.instance" . }}
{{ include "quintet.commonPodFields" (dict "root" . "values" .Values) }}
# Unlike nodeName, an affinity respects a cordon.
affinity:
  nodeAffinity:
    requiredDuringSchedulingIgnoredDuringExecution:
      nodeSelectorTerms:
        - matchFields:
            - {key: metadata.name, operator: In, values: [{{ .Values.pool.node | quote }}]}
# The engine's socket belongs to root.
securityContext:
  runAsUser: 0
  seccompProfile: {type: RuntimeDefault}
{{- end -}}

{{/*
The init container that copies the controller's binary to a volume, as a list item. The binary has to run in the
engine's image, which has the engine's programs and their libraries. Takes the root context.
*/}}
{{- define "cstor-replica.installContainer" -}}
- name: install
  image: {{ include "quintet.image" . | quote }}
  imagePullPolicy: {{ .Values.image.pullPolicy }}
  args: [install, /quintet]
  resources: {{- toYaml .Values.resources | nindent 4 }}
  securityContext: {{- include "quintet.containerSecurityContext" . | nindent 4 }}
  volumeMounts:
    - {name: program, mountPath: /quintet}
{{- end -}}

{{/* The fields of the container that runs the binary, apart from name, args, ports and probes. Takes the root context. */}}
{{- define "cstor-replica.containerFields" -}}
image: {{ .Values.engine.image | quote }}
imagePullPolicy: {{ .Values.image.pullPolicy }}
command: [/quintet/cstor-replica]
# These are variables and not flags, so that `kubectl exec … check` has them too.
env:
  - {name: QUINTET_NODE, value: {{ .Values.pool.node | quote }}}
  - {name: OPENEBS_IO_CSPI_ID, value: {{ .Values.pool.cspiId | quote }}}
  - {name: OPENEBS_IO_POOL_NAME, value: {{ .Values.pool.name | quote }}}
  - {name: OPENEBS_IO_CSTOR_ID, value: {{ .Values.pool.cstorId | quote }}}
  - {name: QUINTET_WATCH_NAMESPACES, value: {{ include "quintet.watchNamespaces" . | quote }}}
  {{- with .Values.extraEnv }}
  {{- toYaml . | nindent 2 }}
  {{- end }}
volumeMounts:
  {{- include "cstor-replica.volumeMounts" . | nindent 2 }}
  {{- with .Values.extraVolumeMounts }}
  {{- toYaml . | nindent 2 }}
  {{- end }}
resources: {{- .Values.resources | default dict | toYaml | nindent 2 }}
{{- if .Values.engine.deviceFolders }}
# zpool reads the devices' labels itself.
securityContext: {privileged: true, readOnlyRootFilesystem: true}
{{- else }}
securityContext: {{- include "quintet.containerSecurityContext" . | nindent 2 }}
{{- end }}
{{- end -}}

{{/* The items of volumeMounts that the controller and the engine both have. Takes the root context. */}}
{{- define "cstor-replica.volumeMounts" -}}
- {name: engine, mountPath: /var/tmp/sock}
{{- range $index, $folder := .Values.engine.deviceFolders }}
- {name: devices-{{ $index }}, mountPath: {{ quote $folder }}}
{{- end }}
- {name: program, mountPath: /quintet, readOnly: true}
{{- end -}}

{{/* The items of the pod's volumes. Takes the root context. */}}
{{- define "cstor-replica.volumes" -}}
{{- $engine := .Values.engine -}}
- {name: program, emptyDir: {}}
{{- if $engine.lockFile }}
- {name: engine, emptyDir: {}}
# The lock file must exist already: a new file would not lock out another engine.
- {name: lock, hostPath: {path: {{ $engine.lockFile | quote }}, type: File}}
{{- else }}
- {name: engine, hostPath: {path: {{ $engine.socketFolder | quote }}, type: DirectoryOrCreate}}
{{- end }}
{{- range $index, $folder := $engine.deviceFolders }}
- {name: devices-{{ $index }}, hostPath: {path: {{ $folder | quote }}, type: Directory}}
{{- end }}
{{- with .Values.extraVolumes }}
{{ toYaml . }}
{{- end }}
{{- end -}}

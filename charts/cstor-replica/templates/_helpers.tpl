{{/* The parts that the controller's Deployment and the Jobs share. */}}

{{/*
What the release does. Takes the root context.
  export   copies a volume, in a Job
  check    says what the controller would do, in a Job
  sidecar  runs the controller in OpenEBS's pod
  own      runs the controller in a pod of its own
*/}}
{{- define "cstor-replica.mode" -}}
{{- if or .Values.export.volume .Values.export.claim -}}export
{{- else if .Values.checkOnly -}}check
{{- else if .Values.pool.deployment -}}sidecar
{{- else -}}own
{{- end -}}
{{- end -}}

{{/* Renders nothing, but fills the empty pool and engine values from the pod of pool.deployment. Takes the root context. */}}
{{- define "cstor-replica.discover" -}}
{{- $pool := .Values.pool -}}
{{- $engine := .Values.engine -}}
{{- range (lookup "v1" "Pod" .Release.Namespace "").items -}}
{{- $labels := .metadata.labels | default dict -}}
{{- $owner := or (get $labels "openebs.io/cstor-pool-instance") (get $labels "openebs.io/cstor-pool") -}}
{{- if and (eq $owner $pool.deployment) (eq .status.phase "Running") (not .metadata.deletionTimestamp) -}}
{{- $socket := printf "%s/pods/%s/volumes/kubernetes.io~empty-dir/sockfile" $engine.kubeletFolder .metadata.uid -}}
{{- $_ := set $engine "socketFolder" ($engine.socketFolder | default $socket) -}}
{{- $_ = set $pool "node" ($pool.node | default .spec.nodeName) -}}
{{- $_ = set $.Values "tolerations" ($.Values.tolerations | default .spec.tolerations) -}}
{{- $_ = set $.Values "imagePullSecrets" (concat $.Values.imagePullSecrets (.spec.imagePullSecrets | default list) | uniq) -}}
{{- range .spec.containers -}}
{{- if eq .name "cstor-pool-mgmt" -}}
{{- $_ = set $engine "image" ($engine.image | default .image) -}}
{{- range $variable := .env -}}
{{- with get (dict "OPENEBS_IO_CSPI_ID" "cspiId" "OPENEBS_IO_POOL_NAME" "name" "OPENEBS_IO_CSTOR_ID" "cstorId") $variable.name -}}
{{- $_ = set $pool . (get $pool . | default $variable.value) -}}
{{- end -}}
{{- end -}}
{{- end -}}
{{- end -}}
{{- end -}}
{{- end -}}
{{- if not $engine.socketFolder -}}
{{- fail (printf "the pool %s has no running pod in the namespace %s; install the release in OpenEBS's namespace, with Helm itself" $pool.deployment .Release.Namespace) -}}
{{- end -}}
{{- end -}}

{{/* Renders nothing, but fails if the pool and engine values cannot work for a pod of the chart's. Takes the root context. */}}
{{- define "cstor-replica.validate" -}}
{{- $engine := .Values.engine -}}
{{- $mode := include "cstor-replica.mode" . -}}
{{- if .Values.pool.deployment -}}
{{- include "cstor-replica.discover" . -}}
{{- else if not (or $engine.image .Values.pool.node) -}}
{{- fail "pool.deployment must name the pool's Deployment, which has the name of its CStorPoolInstance" -}}
{{- end -}}
{{- if not $engine.image -}}
{{- fail "engine.image must name an image with the engine's programs" -}}
{{- end -}}
{{- if eq (empty $engine.socketFolder) (empty $engine.lockFile) -}}
{{- fail "set either engine.socketFolder, to attach to an engine, or engine.lockFile, to run one" -}}
{{- else if and $engine.lockFile (or (ne $mode "own") (empty $engine.deviceFolders)) -}}
{{- fail "engine.lockFile needs engine.deviceFolders, and cannot be used with checkOnly or export" -}}
{{- end -}}
{{- if and (ne $mode "export") (not (ternary .Values.pool.cstorId .Values.pool.name (empty .Values.pool.cspiId))) -}}
{{- fail "name the pool, with pool.cspiId and pool.name, or with pool.cstorId" -}}
{{- end -}}
{{- if not .Values.pool.node -}}
{{- fail "pool.node must name the node of the pool" -}}
{{- end -}}
{{- end -}}

{{/* The name of the check or export Job. A Job cannot be changed or run again, so each revision has its own. Takes the root context. */}}
{{- define "cstor-replica.jobName" -}}
{{ include "quintet.instance" . }}-{{ include "cstor-replica.mode" . }}-{{ .Release.Revision }}
{{- end -}}

{{/* The fields of the pod's spec, apart from containers and volumes. Takes the root context. */}}
{{- define "cstor-replica.podFields" -}}
{{- if eq (include "cstor-replica.mode" .) "export" -}}
automountServiceAccountToken: false
{{- else -}}
serviceAccountName: {{ include "quintet.instance" . }}
{{- end }}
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
# zpool and blkid read the devices themselves.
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
{{- if .Values.engine.deviceFolders }}
- {name: udev, mountPath: /run/udev, readOnly: true}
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
{{- if $engine.deviceFolders }}
# zpool partitions a whole disk, and then waits until udev knows the partition.
- {name: udev, hostPath: {path: /run/udev, type: DirectoryOrCreate}}
{{- end }}
{{- with .Values.extraVolumes }}
{{ toYaml . }}
{{- end }}
{{- end -}}

{{- define "controller.rules" -}}
managed:
  # Neither API has a status subresource, so patch covers the status, the id and the finalizer.
  - {apiGroups: [cstor.openebs.io, openebs.io], resources: [cstorvolumereplicas], verbs: [get, list, watch, patch]}
{{- end -}}

{{- define "controller.extra" -}}
args:
  - --cspi-id={{ .Values.pool.cspiId }}
  - --pool-name={{ .Values.pool.name }}
  - --cstor-id={{ .Values.pool.cstorId }}
  - --resync-interval={{ .Values.resyncInterval }}
spec:
  replicas: 1
  strategy: {type: Recreate}
# The engine's image has the programs and their libraries, so our binary is copied into it.
container:
  image: {{ required "engine.image must name an image with the engine's zfs and zpool" .Values.engine.image | quote }}
  command: [/quintet/cstor-replica]
  volumeMounts:
    - {name: program, mountPath: /quintet, readOnly: true}
    - {name: engine, mountPath: /var/tmp/sock}
pod:
  nodeName: {{ required "pool.node must name the node of the pool" .Values.pool.node | quote }}
  # The engine's socket belongs to root, in a folder of the node.
  securityContext:
    runAsUser: 0
    seccompProfile: {type: RuntimeDefault}
  initContainers:
    - name: install
      image: {{ include "quintet.image" . | quote }}
      imagePullPolicy: {{ .Values.image.pullPolicy }}
      args: [install, /quintet]
      securityContext: {{- include "quintet.containerSecurity" . | nindent 8 }}
      volumeMounts:
        - {name: program, mountPath: /quintet}
  volumes:
    - {name: program, emptyDir: {}}
    - name: engine
      hostPath:
        path: {{ required "engine.socketFolder must name the folder of the engine's socket" .Values.engine.socketFolder | quote }}
        type: DirectoryOrCreate
{{- end -}}

{{ include "quintet.rbac" (dict "root" . "rules" (include "controller.rules" .)) }}
---
{{ include "quintet.deployment" (dict "root" . "extra" (include "controller.extra" .)) }}

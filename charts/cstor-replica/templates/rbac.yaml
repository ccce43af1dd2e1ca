{{/* The controller's rules in the managed namespaces. Takes the root context. */}}
{{- define "cstor-replica.managedRules" -}}
# list and watch fill the cache, and get is a live read of a replica before a destroy. Neither API has
# a status subresource, so patch covers the status, the id and the finalizer.
- {apiGroups: [cstor.openebs.io, openebs.io], resources: [cstorvolumereplicas], verbs: [get, list, watch, patch]}
# list and watch find the backups and restores, and patch writes their status.
- {apiGroups: [cstor.openebs.io, openebs.io], resources: [cstorbackups, cstorrestores], verbs: [list, watch, patch]}
# get and patch record the snapshot from which a schedule's next backup is incremental.
- {apiGroups: [cstor.openebs.io, openebs.io], resources: [cstorcompletedbackups], verbs: [get, patch]}
{{- if .Values.pool.cspiId }}
# list and watch find the CStorPoolInstance, patch writes its status and its finalizer, and get is a live read before a change.
- {apiGroups: [cstor.openebs.io], resources: [cstorpoolinstances], verbs: [get, list, watch, patch]}
# get finds the paths of the instance's disks.
- {apiGroups: [openebs.io], resources: [blockdevices], verbs: [get]}
# list shows that a disk is the pool's to format. patch and delete give up a disk that has been replaced.
- {apiGroups: [openebs.io], resources: [blockdeviceclaims], verbs: [list, patch, delete]}
{{- end }}
{{ include "quintet.eventRule" . }}
{{- end -}}

{{/* The controller's rules in the release's namespace. Takes the root context. */}}
{{- define "cstor-replica.ownRules" -}}
{{ include "quintet.leaderElectionRules" . }}
{{- end -}}

{{/* The controller's cluster-wide rules. Takes the root context. */}}
{{- define "cstor-replica.clusterRules" -}}
{{- if .Values.pool.cspiId }}
# get shows whether the CStorPoolInstance selects the controller's node.
- {apiGroups: [""], resources: [nodes], resourceNames: [{{ .Values.pool.node | quote }}], verbs: [get]}
{{- else }}
# list and watch find the legacy CStorPool, patch writes its status, and get is a live read for the last write.
- {apiGroups: [openebs.io], resources: [cstorpools], verbs: [get, list, watch, patch]}
{{- end }}
# get shows that a replica is deleted along with its namespace or its CRD, and so keeps its volume.
- {apiGroups: [""], resources: [namespaces], verbs: [get]}
- apiGroups: [apiextensions.k8s.io]
  resources: [customresourcedefinitions]
  resourceNames: [cstorvolumereplicas.cstor.openebs.io, cstorvolumereplicas.openebs.io]
  verbs: [get]
{{- end -}}

{{- $mode := include "cstor-replica.mode" . }}
{{- if has $mode (list "own" "check") }}
{{- include "cstor-replica.validate" . }}
{{ include "quintet.rbac" (dict
  "root" .
  "managedRules" (include "cstor-replica.managedRules" .)
  "ownRules" (include "cstor-replica.ownRules" .)
  "clusterRules" (include "cstor-replica.clusterRules" .)
) }}
{{- else if eq $mode "sidecar" }}
{{- /* The controller has the account of OpenEBS's pod. This one is for the hooks. */}}
apiVersion: v1
kind: ServiceAccount
metadata: {{- include "quintet.metadata" (dict "root" .) | nindent 2 }}
---
{{ include "quintet.bindingAndRole" (dict "root" . "namespace" .Release.Namespace "name" (include "quintet.instance" .)) }}
rules:
  # get reads the pool's Deployment and its rollout, and patch changes what its sidecar runs.
  - {apiGroups: [apps], resources: [deployments], resourceNames: [{{ .Values.pool.deployment | quote }}], verbs: [get, patch]}
  # list shows whether every volume keeps its quorum while the pod restarts.
  - {apiGroups: [cstor.openebs.io, openebs.io], resources: [cstorvolumereplicas], verbs: [list]}
{{- end }}

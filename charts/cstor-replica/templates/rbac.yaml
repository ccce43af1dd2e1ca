{{/* The controller's rules in the managed namespaces. Takes the root context. */}}
{{- define "cstor-replica.managedRules" -}}
# list and watch fill the cache, and get is a live read of a replica before a destroy. Neither API has
# a status subresource, so patch covers the status, the id and the finalizer.
- {apiGroups: [cstor.openebs.io, openebs.io], resources: [cstorvolumereplicas], verbs: [get, list, watch, patch]}
{{- if .Values.pool.cspiId }}
# list and watch find the CStorPoolInstance, patch writes its status, and get is a live read for the last write.
- {apiGroups: [cstor.openebs.io], resources: [cstorpoolinstances], verbs: [get, list, watch, patch]}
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

{{ include "quintet.rbac" (dict
  "root" .
  "managedRules" (include "cstor-replica.managedRules" .)
  "ownRules" (include "cstor-replica.ownRules" .)
  "clusterRules" (include "cstor-replica.clusterRules" .)
) }}

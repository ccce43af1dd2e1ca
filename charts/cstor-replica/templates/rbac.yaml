{{- define "cstor-replica.rules" -}}
managed:
  # list and watch fill its cache, and get reads a replica afresh before a destroy. Neither API has
  # a status subresource, so patch covers the status, the id and the finalizer.
  - {apiGroups: [cstor.openebs.io, openebs.io], resources: [cstorvolumereplicas], verbs: [get, list, watch, patch]}
  {{- if .Values.pool.cspiId }}
  # list and watch find the pool's instance, patch writes its status, and get reads it afresh for the last write.
  - {apiGroups: [cstor.openebs.io], resources: [cstorpoolinstances], verbs: [get, list, watch, patch]}
  {{- end }}
cluster:
  {{- if .Values.pool.cspiId }}
  # get shows whether that instance selects our node.
  - {apiGroups: [""], resources: [nodes], resourceNames: [{{ .Values.pool.node | quote }}], verbs: [get]}
  {{- else }}
  # list and watch find the legacy pool, patch writes its status, and get reads it afresh for the last write.
  - {apiGroups: [openebs.io], resources: [cstorpools], verbs: [get, list, watch, patch]}
  {{- end }}
  # get shows that a replica is deleted along with its namespace or its CRD, and so keeps its volume.
  - {apiGroups: [""], resources: [namespaces], verbs: [get]}
  - apiGroups: [apiextensions.k8s.io]
    resources: [customresourcedefinitions]
    resourceNames: [cstorvolumereplicas.cstor.openebs.io, cstorvolumereplicas.openebs.io]
    verbs: [get]
{{- end -}}

{{ include "quintet.rbac" (dict "root" . "rules" (include "cstor-replica.rules" .)) }}

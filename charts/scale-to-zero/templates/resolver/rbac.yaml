{{- define "scale-to-zero.resolverRules" -}}
managed:
  # list and watch follow the pods to dial.
  - {apiGroups: [discovery.k8s.io], resources: [endpointslices], verbs: [list, watch]}
  # list and watch show whom a workload admits.
  - {apiGroups: [networking.k8s.io], resources: [networkpolicies], verbs: [list, watch]}
  # list and watch tell which pod a client is, and give the probes of those that requests wait for.
  - {apiGroups: [""], resources: [pods], verbs: [list, watch]}
{{- if not (include "quintet.watchNamespaces" .) }}
cluster:
  # list and watch give the labels of a client's namespace, and tell which clients are nodes.
  - {apiGroups: [""], resources: [namespaces, nodes], verbs: [list, watch]}
{{- end }}
own:
  # list and watch follow its routes.
  - {apiGroups: [""], resources: [configmaps], verbs: [list, watch]}
  # create and patch write its report.
  - {apiGroups: [coordination.k8s.io], resources: [leases], verbs: [create, patch]}
{{- end -}}

{{ include "quintet.rbac" (dict "root" . "component" "resolver" "rules" (include "scale-to-zero.resolverRules" .)) }}

{{/* The resolver's rules in the managed namespaces. Takes the root context. */}}
{{- define "scale-to-zero.resolver.managedRules" -}}
# list and watch follow the pods to dial.
- {apiGroups: [discovery.k8s.io], resources: [endpointslices], verbs: [list, watch]}
# list and watch show which clients a workload admits.
- {apiGroups: [networking.k8s.io], resources: [networkpolicies], verbs: [list, watch]}
# list and watch tell which pod a client is, and give the probes of the pods that requests wait for.
- {apiGroups: [""], resources: [pods], verbs: [list, watch]}
{{- end -}}

{{/* The resolver's rules in the release's namespace. Takes the root context. */}}
{{- define "scale-to-zero.resolver.ownRules" -}}
# list and watch follow the resolver's routes.
- {apiGroups: [""], resources: [configmaps], verbs: [list, watch]}
# create and patch write the resolver's report.
- {apiGroups: [coordination.k8s.io], resources: [leases], verbs: [create, patch]}
{{- end -}}

{{/* The resolver's cluster-wide rules. Takes the root context. */}}
{{- define "scale-to-zero.resolver.clusterRules" -}}
{{- if not (include "quintet.watchNamespaces" .) -}}
# list and watch give the labels of a client's namespace, and tell which clients are nodes.
- {apiGroups: [""], resources: [namespaces, nodes], verbs: [list, watch]}
{{- end }}
{{- end -}}

{{ include "quintet.rbac" (dict
  "root" .
  "component" "resolver"
  "managedRules" (include "scale-to-zero.resolver.managedRules" .)
  "ownRules" (include "scale-to-zero.resolver.ownRules" .)
  "clusterRules" (include "scale-to-zero.resolver.clusterRules" .)
) }}

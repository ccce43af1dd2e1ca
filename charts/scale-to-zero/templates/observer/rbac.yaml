{{/* The observer's rules in the managed namespaces. Takes the root context. */}}
{{- define "scale-to-zero.observer.managedRules" -}}
# list and watch give the addresses, ports and probes of the node's pods, and the addresses of ignored sources.
- {apiGroups: [""], resources: [pods], verbs: [list, watch]}
# list and watch show which workloads are falling asleep.
- {apiGroups: [discovery.k8s.io], resources: [endpointslices], verbs: [list, watch]}
{{- end -}}

{{/* The observer's rules in the release's namespace. Takes the root context. */}}
{{- define "scale-to-zero.observer.ownRules" -}}
# list and watch follow the routes, which say which pods to watch.
- {apiGroups: [""], resources: [configmaps], verbs: [list, watch]}
# create and patch write the observer's report.
- {apiGroups: [coordination.k8s.io], resources: [leases], verbs: [create, patch]}
{{- end -}}

{{- if .Values.observer.enabled }}
{{ include "quintet.rbac" (dict
  "root" .
  "component" "observer"
  "managedRules" (include "scale-to-zero.observer.managedRules" .)
  "ownRules" (include "scale-to-zero.observer.ownRules" .)
) }}
{{- end }}

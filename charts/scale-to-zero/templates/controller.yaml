{{- define "controller.rules" -}}
managed:
  # Our resource; patch is for the finalizer.
  - {apiGroups: [elasti.truefoundry.com], resources: [elastiservices], verbs: [list, watch, patch]}
  - {apiGroups: [elasti.truefoundry.com], resources: [elastiservices/status], verbs: [patch]}
  # Workloads are watched, and changed only through /scale.
  - {apiGroups: [apps], resources: [deployments, statefulsets], verbs: [get, list, watch]}
  - {apiGroups: [apps], resources: [deployments/scale, statefulsets/scale], verbs: [get, patch]}
  - {apiGroups: [argoproj.io], resources: [rollouts], verbs: [list, watch]}
  - {apiGroups: [argoproj.io], resources: [rollouts/scale], verbs: [get, patch]}
  # Private Services, and the slices that lead to the resolver.
  - {apiGroups: [""], resources: [services], verbs: [get, list, watch, create, patch, delete]}
  - {apiGroups: [discovery.k8s.io], resources: [endpointslices], verbs: [get, list, watch, create, patch, delete]}
own:
  # The resolvers' routes, addresses and reports.
  - {apiGroups: [""], resources: [configmaps], verbs: [get, list, watch, create, patch, delete]}
  - {apiGroups: [discovery.k8s.io], resources: [endpointslices], verbs: [list, watch]}
  - {apiGroups: [coordination.k8s.io], resources: [leases], verbs: [list, watch]}
{{- end -}}

{{- define "controller.extra" -}}
args:
  - {{ printf "--prometheus-address=%s" .Values.prometheusAddress | quote }}
  - --polling-interval={{ .Values.pollingInterval }}
{{- end -}}

{{ include "quintet.rbac" (dict "root" . "rules" (include "controller.rules" .)) }}
---
{{ include "quintet.deployment" (dict "root" . "extra" (include "controller.extra" .)) }}

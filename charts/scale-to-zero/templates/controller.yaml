{{- define "controller.rules" -}}
managed:
  # Our resource; patch is for the finalizer, and get confirms that one has gone.
  - {apiGroups: [elasti.truefoundry.com], resources: [elastiservices], verbs: [get, list, watch, patch]}
  - {apiGroups: [elasti.truefoundry.com], resources: [elastiservices/status], verbs: [patch]}
  # Workloads are watched, and changed only through /scale.
  - {apiGroups: [apps], resources: [deployments, statefulsets], verbs: [get, list, watch]}
  - {apiGroups: [apps], resources: [deployments/scale, statefulsets/scale], verbs: [patch]}
  - {apiGroups: [argoproj.io], resources: [rollouts], verbs: [get, list, watch]}
  - {apiGroups: [argoproj.io], resources: [rollouts/scale], verbs: [patch]}
  # KEDA is paused and resumed through annotations.
  - {apiGroups: [keda.sh], resources: [scaledobjects], verbs: [list, watch, patch]}
  # The Endpoints that stay frozen when a Service loses its selector.
  - {apiGroups: [""], resources: [endpoints], verbs: [get, delete]}
  # Private Services, the selector that a released Service gets, and the slices that lead to the resolver.
  - {apiGroups: [""], resources: [services], verbs: [get, list, watch, create, patch, delete]}
  - {apiGroups: [discovery.k8s.io], resources: [endpointslices], verbs: [get, list, watch, create, patch, delete]}
own:
  # The resolvers' routes, addresses and reports.
  - {apiGroups: [""], resources: [configmaps], verbs: [get, list, watch, create, patch, delete]}
  - {apiGroups: [discovery.k8s.io], resources: [endpointslices], verbs: [list, watch]}
  - {apiGroups: [coordination.k8s.io], resources: [leases], verbs: [list, watch]}
  # The pre-delete hook stops the controller.
  - {{ include "quintet.releaseRule" . }}
{{- end -}}

{{- define "controller.extra" -}}
args:
  - {{ printf "--prometheus-address=%s" .Values.prometheusAddress | quote }}
  - {{ join "," .Values.prometheusAllowedAddresses | printf "--prometheus-allowed-addresses=%s" | quote }}
  - --polling-interval={{ .Values.pollingInterval }}
  - --settle-time={{ .Values.settleTime }}
  {{- if .Values.resolver.routeHeader }}
  - --route-by-header
  {{- end }}
{{- if .Values.prometheusAuthorization.secretName }}
container:
  env:
    - name: PROMETHEUS_TRIGGER_AUTHORIZATION_HEADER
      valueFrom:
        secretKeyRef:
          name: {{ .Values.prometheusAuthorization.secretName | quote }}
          key: {{ .Values.prometheusAuthorization.key | quote }}
{{- end }}
{{- end -}}

{{ include "quintet.rbac" (dict "root" . "rules" (include "controller.rules" .)) }}
---
{{ include "quintet.deployment" (dict "root" . "extra" (include "controller.extra" .)) }}
---
{{ include "quintet.releaseJob" (dict "root" . "extra" (include "controller.extra" .)) }}

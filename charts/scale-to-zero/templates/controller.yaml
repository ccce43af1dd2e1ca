{{- define "scale-to-zero.rules" -}}
managed:
  # list and watch fill its cache, get confirms that one has gone, and patch is for the finalizer and the status.
  - {apiGroups: [elasti.truefoundry.com], resources: [elastiservices], verbs: [get, list, watch, patch]}
  - {apiGroups: [elasti.truefoundry.com], resources: [elastiservices/status], verbs: [patch]}
  # list and watch follow the workloads, and get reads one afresh. They are changed only by a patch of /scale.
  - {apiGroups: [apps], resources: [deployments, statefulsets], verbs: [get, list, watch]}
  - {apiGroups: [apps], resources: [deployments/scale, statefulsets/scale], verbs: [patch]}
  - {apiGroups: [argoproj.io], resources: [rollouts], verbs: [get, list, watch]}
  - {apiGroups: [argoproj.io], resources: [rollouts/scale], verbs: [patch]}
  # list and watch show whether KEDA is paused, and patch sets the annotation that pauses it.
  - {apiGroups: [keda.sh], resources: [scaledobjects], verbs: [list, watch, patch]}
  # get finds the Endpoints that stay frozen when a Service loses its selector, and delete removes them.
  - {apiGroups: [""], resources: [endpoints], verbs: [get, delete]}
  # The private Services and the slices that lead to the resolver are children. patch also gives a released Service its selector.
  - {apiGroups: [""], resources: [services], verbs: {{ include "quintet.childVerbs" . }}}
  - {apiGroups: [discovery.k8s.io], resources: [endpointslices], verbs: {{ include "quintet.childVerbs" . }}}
own:
  # The resolvers' routes are children.
  - {apiGroups: [""], resources: [configmaps], verbs: {{ include "quintet.childVerbs" . }}}
  # list and watch follow the resolvers' addresses and reports.
  - {apiGroups: [discovery.k8s.io], resources: [endpointslices], verbs: [list, watch]}
  - {apiGroups: [coordination.k8s.io], resources: [leases], verbs: [list, watch]}
  - {{ include "quintet.releaseRule" . }}
{{- end -}}

{{- define "scale-to-zero.extra" -}}
args:
  {{- with .Values.prometheusAddress }}
  - {{ printf "--prometheus-address=%s" . | quote }}
  {{- end }}
  {{- with .Values.prometheusAllowedAddresses }}
  - {{ join "," . | printf "--prometheus-allowed-addresses=%s" | quote }}
  {{- end }}
  - --polling-interval={{ .Values.pollingInterval }}
  - --settle-time={{ .Values.settleTime }}
  {{- if .Values.resolver.routeHeader }}
  - --route-by-header
  {{- end }}
{{- if .Values.prometheusAuthorization.secretName }}
env:
  - name: PROMETHEUS_TRIGGER_AUTHORIZATION_HEADER
    valueFrom:
      secretKeyRef:
        name: {{ .Values.prometheusAuthorization.secretName | quote }}
        key: {{ .Values.prometheusAuthorization.key | quote }}
{{- end }}
{{- end -}}

{{ include "quintet.rbac" (dict "root" . "rules" (include "scale-to-zero.rules" .)) }}
---
{{ include "quintet.deployment" (dict "root" . "extra" (include "scale-to-zero.extra" .)) }}

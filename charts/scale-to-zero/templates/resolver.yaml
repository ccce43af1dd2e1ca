{{- define "resolver.rules" -}}
managed:
  # The pods to dial.
  - {apiGroups: [discovery.k8s.io], resources: [endpointslices], verbs: [list, watch]}
own:
  # Its routes, and its report.
  - {apiGroups: [""], resources: [configmaps], verbs: [list, watch]}
  - {apiGroups: [coordination.k8s.io], resources: [leases], verbs: [create, patch]}
{{- end -}}

{{- define "resolver.extra" -}}
container:
  env:
    - {name: QUINTET_POD_NAME, valueFrom: {fieldRef: {fieldPath: metadata.name}}}
    - {name: QUINTET_POD_UID, valueFrom: {fieldRef: {fieldPath: metadata.uid}}}
{{- end -}}

{{ include "quintet.rbac" (dict "root" . "component" "resolver" "rules" (include "resolver.rules" .)) }}
---
{{ include "quintet.deployment" (dict "root" . "component" "resolver" "extra" (include "resolver.extra" .)) }}
---
{{- $resolver := dict "root" . "component" "resolver" }}
# Carries no traffic. Its endpoints tell the controller which resolvers are ready.
apiVersion: v1
kind: Service
{{ include "quintet.metadata" $resolver }}
spec:
  clusterIP: None
  selector: {{- include "quintet.selector" $resolver | nindent 4 }}
  ports:
    - {name: admin, port: 8080}

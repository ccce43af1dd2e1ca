{{- define "resolver.rules" -}}
managed:
  # The pods to dial.
  - {apiGroups: [discovery.k8s.io], resources: [endpointslices], verbs: [list, watch]}
  {{- if .Values.resolver.earlyRelease }}
  # The probes of pods that requests wait for.
  - {apiGroups: [""], resources: [pods], verbs: [list, watch]}
  {{- end }}
own:
  # Its routes, and its report.
  - {apiGroups: [""], resources: [configmaps], verbs: [list, watch]}
  - {apiGroups: [coordination.k8s.io], resources: [leases], verbs: [create, patch]}
{{- end -}}

{{- define "resolver.extra" -}}
args:
  - --settle-time={{ .Values.settleTime }}
  {{- with .Values.resolver }}
  - --hold-timeout={{ .holdTimeout }}
  - --max-held={{ int .maxHeld }}
  - --max-held-per-service={{ int .maxHeldPerService }}
  - --early-release={{ .earlyRelease }}
  - --dial={{ .dial }}
  {{- with .routeHeader }}
  - --route-header={{ . }}
ports:
  - {name: http-proxy, containerPort: 8012}
  {{- end }}
  {{- end }}
spec:
  strategy:
    rollingUpdate: {maxUnavailable: 0}
pod:
  terminationGracePeriodSeconds: {{ int .Values.resolver.terminationGracePeriodSeconds }}
container:
  env:
    - {name: QUINTET_POD_NAME, valueFrom: {fieldRef: {fieldPath: metadata.name}}}
    - {name: QUINTET_POD_UID, valueFrom: {fieldRef: {fieldPath: metadata.uid}}}
    - {name: QUINTET_POD_IPS, valueFrom: {fieldRef: {fieldPath: status.podIPs}}}
{{- end -}}

{{ include "quintet.rbac" (dict "root" . "component" "resolver" "rules" (include "resolver.rules" .)) }}
---
{{ include "quintet.deployment" (dict "root" . "component" "resolver" "extra" (include "resolver.extra" .)) }}
---
{{- $resolver := dict "root" . "component" "resolver" }}
# Its endpoints tell the controller which resolvers are ready, and a mesh which ports they have.
apiVersion: v1
kind: Service
{{ include "quintet.metadata" $resolver }}
spec:
  clusterIP: None
  ipFamilyPolicy: PreferDualStack
  selector: {{- include "quintet.selector" $resolver | nindent 4 }}
  ports:
    - {name: admin, port: 8080}
    {{- if .Values.resolver.routeHeader }}
    - {name: http-proxy, port: 8012}
    {{- end }}

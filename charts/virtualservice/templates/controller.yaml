{{- define "controller.rules" -}}
managed:
  # To tell which caller a log stream comes from.
  - {apiGroups: [""], resources: [pods], verbs: [list, watch]}
  # What is learned, and what is made of it.
  - {apiGroups: [quintet.dev], resources: [callrecords], verbs: [list, watch, create, patch, delete]}
  - {apiGroups: [networking.istio.io], resources: [sidecars], verbs: [get, create, patch, delete]}
cluster:
  # A callee, and the rules about it, can be in any namespace.
  - {apiGroups: [""], resources: [services, namespaces], verbs: [get, list, watch]}
  - apiGroups: [networking.istio.io]
    resources: [sidecars, virtualservices, serviceentries, destinationrules]
    verbs: [list, watch]
  - {apiGroups: [security.istio.io], resources: [peerauthentications, authorizationpolicies], verbs: [list, watch]}
{{- end -}}

{{- define "controller.extra" -}}
args:
  - --root-namespace={{ .Values.rootNamespace }}
  - --cluster-domain={{ .Values.clusterDomain }}
  {{- with .Values.firstCall }}
  - --first-call={{ . }}
  {{- end }}
ports:
  - {name: grpc-als, containerPort: 9090}
{{- end -}}

{{ include "quintet.rbac" (dict "root" . "rules" (include "controller.rules" .)) }}
---
{{ include "quintet.deployment" (dict "root" . "extra" (include "controller.extra" .)) }}
---
apiVersion: v1
kind: Service
{{ include "quintet.metadata" (dict "root" .) }}
spec:
  selector: {{- include "quintet.selector" (dict "root" .) | nindent 4 }}
  ports:
    - {name: grpc-als, port: 9090, targetPort: grpc-als}

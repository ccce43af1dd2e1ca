{{- define "controller.rules" -}}
managed:
  # What is learned, and what is made of it.
  - {apiGroups: [quintet.dev], resources: [callrecords], verbs: [list, watch, create, patch, delete]}
  - {apiGroups: [quintet.dev], resources: [callrecords/status], verbs: [patch]}
  - {apiGroups: [networking.istio.io], resources: [sidecars], verbs: [get, create, patch, delete]}
  - {apiGroups: [telemetry.istio.io], resources: [telemetries], verbs: [get, create, patch, delete]}
  # Those that lazyxds leaves behind. We write none.
  - {apiGroups: [networking.istio.io], resources: [envoyfilters], verbs: [delete]}
own:
  # The wildcard that keeps mTLS on a first call, and the rule that keeps TLS off our log service.
  - apiGroups: [networking.istio.io]
    resources: [serviceentries, virtualservices, destinationrules]
    verbs: [get, create, patch, delete]
  # The pre-delete hook stops the controller.
  - {{ include "quintet.releaseRule" . }}
cluster:
  # A callee, and the rules about it, can be in any namespace. get confirms that a caller has gone.
  - {apiGroups: [""], resources: [services, namespaces], verbs: [get, list, watch]}
  # To tell which caller a log stream comes from, and which callees have sidecars.
  - {apiGroups: [""], resources: [pods], verbs: [list, watch]}
  - apiGroups: [networking.istio.io]
    resources: [sidecars, virtualservices, serviceentries, destinationrules, envoyfilters]
    verbs: [list, watch]
  - {apiGroups: [security.istio.io], resources: [peerauthentications, authorizationpolicies], verbs: [list, watch]}
  - {apiGroups: [telemetry.istio.io], resources: [telemetries], verbs: [list, watch]}
  - apiGroups: [gateway.networking.k8s.io]
    resources: [httproutes, grpcroutes, tcproutes, tlsroutes]
    verbs: [list, watch]
named:
  # The mesh configuration. Each revision of istiod has one, so no name is fixed.
  {{ .Values.istioNamespace | default .Values.rootNamespace | quote }}:
    - {apiGroups: [""], resources: [configmaps], verbs: [list, watch]}
{{- end -}}

{{- define "controller.extra" -}}
args:
  - --root-namespace={{ .Values.rootNamespace }}
  - --cluster-domain={{ .Values.clusterDomain }}
  - --silence-after={{ .Values.silenceAfter }}
  {{- with .Values.istioNamespace }}
  - --istio-namespace={{ . }}
  {{- end }}
  {{- with .Values.firstCall }}
  - --first-call={{ . }}
  {{- end }}
  {{- with .Values.forgetAfter }}
  - --forget-after={{ . }}
  {{- end }}
  {{- if .Values.logMissesOnly }}
  - --log-misses-only
  {{- end }}
  {{- with .Values.prometheusAddress }}
  - {{ printf "--prometheus-address=%s" . | quote }}
  - --prometheus-window={{ $.Values.prometheusWindow }}
  {{- end }}
ports:
  - {name: grpc-als, containerPort: 9090}
# A proxy in front of us would hide the address that a log stream comes from.
labels: {sidecar.istio.io/inject: "false", istio.io/dataplane-mode: none}
{{- end -}}

{{ include "quintet.rbac" (dict "root" . "rules" (include "controller.rules" .)) }}
---
{{ include "quintet.deployment" (dict "root" . "extra" (include "controller.extra" .)) }}
---
{{ include "quintet.releaseJob" (dict "root" . "extra" (include "controller.extra" .)) }}
---
apiVersion: v1
kind: Service
{{ include "quintet.metadata" (dict "root" .) }}
  annotations:
    # Whatever the mesh's default, every caller must be able to reach it.
    networking.istio.io/exportTo: "*"
spec:
  selector: {{- include "quintet.selector" (dict "root" .) | nindent 4 }}
  ports:
    - {name: grpc-als, port: 9090, targetPort: grpc-als}

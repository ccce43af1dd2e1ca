{{- define "virtualservice.rules" -}}
managed:
  # list and watch fill its cache, create and patch store calls and the status, and delete forgets a caller.
  - {apiGroups: [quintet.dev], resources: [callrecords], verbs: [list, watch, create, patch, delete]}
  - {apiGroups: [quintet.dev], resources: [callrecords/status], verbs: [patch]}
  # get checks a name afresh, create and patch are a server-side apply, and delete frees a caller.
  - {apiGroups: [networking.istio.io], resources: [sidecars], verbs: [get, create, patch, delete]}
  - {apiGroups: [telemetry.istio.io], resources: [telemetries], verbs: [get, create, patch, delete]}
  # delete removes those that lazyxds leaves behind. We write none.
  - {apiGroups: [networking.istio.io], resources: [envoyfilters], verbs: [delete]}
own:
  # As for Sidecars: the wildcard that keeps mTLS on a first call, and the rule that keeps TLS off our log service.
  - apiGroups: [networking.istio.io]
    resources: [serviceentries, virtualservices, destinationrules]
    verbs: [get, create, patch, delete]
  - {{ include "quintet.releaseRule" . }}
cluster:
  # list and watch follow callees, which can be in any namespace. get confirms that a caller has gone.
  - {apiGroups: [""], resources: [services, namespaces], verbs: [get, list, watch]}
  # list and watch tell which caller a log stream comes from, and which callees have sidecars.
  - {apiGroups: [""], resources: [pods], verbs: [list, watch]}
  # list and watch follow the rules that decide what a caller must import, and whether it can be restricted.
  - apiGroups: [networking.istio.io]
    resources: [sidecars, virtualservices, serviceentries, destinationrules, envoyfilters, workloadentries]
    verbs: [list, watch]
  - apiGroups: [security.istio.io]
    resources: [peerauthentications, authorizationpolicies, requestauthentications]
    verbs: [list, watch]
  - {apiGroups: [extensions.istio.io], resources: [wasmplugins, trafficextensions], verbs: [list, watch]}
  - {apiGroups: [telemetry.istio.io], resources: [telemetries], verbs: [list, watch]}
  - apiGroups: [gateway.networking.k8s.io]
    resources: [httproutes, grpcroutes, tcproutes, tlsroutes, backendtlspolicies]
    verbs: [list, watch]
named:
  # list and watch follow the mesh configuration. Each revision of istiod has one, so no name is fixed.
  {{ .Values.istioNamespace | default .Values.rootNamespace | quote }}:
    - {apiGroups: [""], resources: [configmaps], verbs: [list, watch]}
    # list and watch tell which of those an istiod shares with other revisions.
    - {apiGroups: [apps], resources: [deployments], verbs: [list, watch]}
{{- end -}}

{{ include "quintet.rbac" (dict "root" . "rules" (include "virtualservice.rules" .)) }}

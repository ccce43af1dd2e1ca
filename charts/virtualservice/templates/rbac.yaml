{{/* The controller's rules in the managed namespaces. Takes the root context. */}}
{{- define "virtualservice.managedRules" -}}
# list and watch fill the cache, create and patch store calls and the status, and delete forgets a caller.
- {apiGroups: [quintet.dev], resources: [callrecords], verbs: [list, watch, create, patch, delete]}
- {apiGroups: [quintet.dev], resources: [callrecords/status], verbs: [patch]}
# get checks a name by a live read, create and patch are a server-side apply, and delete lifts a caller's restriction.
- {apiGroups: [networking.istio.io], resources: [sidecars], verbs: [get, create, patch, delete]}
- {apiGroups: [telemetry.istio.io], resources: [telemetries], verbs: [get, create, patch, delete]}
# delete removes the EnvoyFilters that lazyxds leaves behind.
- {apiGroups: [networking.istio.io], resources: [envoyfilters], verbs: [delete]}
# list and watch find the callers that have no Service. get confirms that one has gone.
- {apiGroups: [apps], resources: [deployments, statefulsets, daemonsets], verbs: [get, list, watch]}
- {apiGroups: [batch], resources: [jobs, cronjobs], verbs: [get, list, watch]}
{{ include "quintet.eventRule" . }}
{{- end -}}

{{/* The controller's rules in the release's namespace. Takes the root context. */}}
{{- define "virtualservice.ownRules" -}}
# The same verbs as for Sidecars maintain the objects that keep mTLS on a first call, and the DestinationRule
# that keeps TLS off the controller's access-log Service.
- apiGroups: [networking.istio.io]
  resources: [serviceentries, virtualservices, destinationrules]
  verbs: [get, create, patch, delete]
{{ include "quintet.releaseRule" . }}
{{ include "quintet.leaderElectionRules" . }}
{{- end -}}

{{/* The controller's cluster-wide rules. Takes the root context. */}}
{{- define "virtualservice.clusterRules" -}}
# list and watch follow callees, which can be in any namespace. get confirms that a caller has gone.
- {apiGroups: [""], resources: [services, namespaces], verbs: [get, list, watch]}
# list and watch tell which caller a log stream comes from, and which callees have sidecars.
- {apiGroups: [""], resources: [pods], verbs: [list, watch]}
# list and watch tell the range of ClusterIPs, in which a first TCP connection gets mTLS.
- {apiGroups: [networking.k8s.io], resources: [servicecidrs], verbs: [list, watch]}
# list and watch follow the rules that decide what a caller must import, and whether the caller can be restricted.
- apiGroups: [networking.istio.io]
  resources: [sidecars, virtualservices, serviceentries, destinationrules, envoyfilters, workloadentries]
  verbs: [list, watch]
- apiGroups: [security.istio.io]
  resources: [peerauthentications, requestauthentications]
  verbs: [list, watch]
- {apiGroups: [extensions.istio.io], resources: [wasmplugins, trafficextensions], verbs: [list, watch]}
- {apiGroups: [telemetry.istio.io], resources: [telemetries], verbs: [list, watch]}
- apiGroups: [gateway.networking.k8s.io]
  resources: [httproutes, grpcroutes, tcproutes, tlsroutes, backendtlspolicies]
  verbs: [list, watch]
{{- if not (include "virtualservice.istiodIsInRoot" .) }}
{{ include "virtualservice.filterRule" . }}
{{- end }}
{{- end -}}

{{/* Whether istiod's namespace is the root namespace, as "true" or "". Takes the root context. */}}
{{- define "virtualservice.istiodIsInRoot" -}}
{{- if has .Values.istioNamespace (list "" .Values.rootNamespace) }}true{{ end -}}
{{- end -}}

{{/* The rule for the controller's EnvoyFilter, which is in the root namespace. Takes the root context. */}}
{{- define "virtualservice.filterRule" -}}
# The same verbs as for Sidecars maintain the one EnvoyFilter that first calls need.
- apiGroups: [networking.istio.io]
  resources: [envoyfilters]
  resourceNames: [{{ print (include "quintet.instance" .) "." .Release.Namespace | quote }}]
  verbs: [get, create, patch, delete]
{{- end -}}

{{/* The controller's rules in istiod's namespace. Takes the root context. */}}
{{- define "virtualservice.istioRules" -}}
# list and watch follow the mesh configuration. Each revision of istiod has its own ConfigMap, so no name is fixed.
- {apiGroups: [""], resources: [configmaps], verbs: [list, watch]}
# list and watch tell which of those ConfigMaps an istiod shares with other revisions.
- {apiGroups: [apps], resources: [deployments], verbs: [list, watch]}
{{- if include "virtualservice.istiodIsInRoot" . }}
{{ include "virtualservice.filterRule" . }}
{{- end }}
{{- end -}}

{{ include "quintet.rbac" (dict
  "root" .
  "managedRules" (include "virtualservice.managedRules" .)
  "ownRules" (include "virtualservice.ownRules" .)
  "clusterRules" (include "virtualservice.clusterRules" .)
  "otherNamespace" (.Values.istioNamespace | default .Values.rootNamespace)
  "otherRules" (include "virtualservice.istioRules" .)
) }}

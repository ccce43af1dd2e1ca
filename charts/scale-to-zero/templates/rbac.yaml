{{/* The controller's rules in the managed namespaces. Takes the root context. */}}
{{- define "scale-to-zero.managedRules" -}}
# The ElastiServices that annotations ask for are child objects. The verbs also read the users' own, and set their finalizer.
- {apiGroups: [elasti.truefoundry.com], resources: [elastiservices], verbs: {{ include "quintet.childVerbs" . }}}
# patch writes the status.
- {apiGroups: [elasti.truefoundry.com], resources: [elastiservices/status], verbs: [patch]}
# get reads the annotations of a managed Namespace.
- {apiGroups: [""], resources: [namespaces], verbs: [get]}
# list and watch follow the workloads, and get is a live read. A patch of /scale scales a workload. A patch of the
# workload itself only hands back the ownership of its replicas, and the admission policy allows nothing else.
- {apiGroups: [apps], resources: [deployments, statefulsets], verbs: [get, list, watch, patch]}
- {apiGroups: [apps], resources: [deployments/scale, statefulsets/scale], verbs: [patch]}
- {apiGroups: [argoproj.io], resources: [rollouts], verbs: [get, list, watch, patch]}
- {apiGroups: [argoproj.io], resources: [rollouts/scale], verbs: [patch]}
# list tells why a woken workload's pods do not start, whether NetworkPolicies treat those pods as they treat the template,
# and which pod keeps a workload awake.
- {apiGroups: [""], resources: [pods], verbs: [list]}
# list finds the reason for a late pod when the pod's status gives none, as with a volume that cannot be mounted.
- {apiGroups: [""], resources: [events], verbs: [list]}
# list and watch show whether KEDA is paused, patch sets the annotations that pause KEDA, and get shows who owns them.
- {apiGroups: [keda.sh], resources: [scaledobjects], verbs: [get, list, watch, patch]}
# list and watch find the ingresses and load balancers that could not reach a resolver.
- {apiGroups: [networking.k8s.io], resources: [ingresses], verbs: [list, watch]}
- {apiGroups: [elbv2.k8s.aws], resources: [targetgroupbindings], verbs: [list, watch]}
- {apiGroups: [k8s.nginx.org], resources: [virtualservers, virtualserverroutes, transportservers], verbs: [list, watch]}
# get finds the Endpoints that stay frozen when a Service loses its selector, and delete removes them.
- {apiGroups: [""], resources: [endpoints], verbs: [get, delete]}
# The private Services and the slices that lead to the resolver are child objects.
# patch also changes the selector of a user's Service.
- {apiGroups: [""], resources: [services], verbs: {{ include "quintet.childVerbs" . }}}
- {apiGroups: [discovery.k8s.io], resources: [endpointslices], verbs: {{ include "quintet.childVerbs" . }}}
# The policies that admit the resolver to isolated pods are child objects. list and watch also follow users' policies.
- {apiGroups: [networking.k8s.io], resources: [networkpolicies], verbs: {{ include "quintet.childVerbs" . }}}
{{ include "quintet.eventRule" . }}
{{- end -}}

{{/* The controller's rules in the release's namespace. Takes the root context. */}}
{{- define "scale-to-zero.ownRules" -}}
# The resolvers' routes are child objects.
- {apiGroups: [""], resources: [configmaps], verbs: {{ include "quintet.childVerbs" . }}}
# list and watch follow the resolvers' addresses, and their reports and the observers'.
- {apiGroups: [discovery.k8s.io], resources: [endpointslices], verbs: [list, watch]}
- {apiGroups: [coordination.k8s.io], resources: [leases], verbs: [list, watch]}
# list and watch show whether a mesh's sidecar hides the clients' addresses from a resolver.
- {apiGroups: [""], resources: [pods], verbs: [list, watch]}
{{ include "quintet.releaseRule" . }}
{{ include "quintet.leaderElectionRules" . }}
{{- end -}}

{{/* The controller's cluster-wide rules. Takes the root context. */}}
{{- define "scale-to-zero.clusterRules" -}}
{{- if not (include "quintet.watchNamespaces" .) -}}
# list and watch tell which controller serves an Ingress.
- {apiGroups: [networking.k8s.io], resources: [ingressclasses], verbs: [list, watch]}
# list and watch show which Namespaces ask for their Services to sleep.
- {apiGroups: [""], resources: [namespaces], verbs: [list, watch]}
{{- end }}
{{- end -}}

{{ include "quintet.rbac" (dict
  "root" .
  "managedRules" (include "scale-to-zero.managedRules" .)
  "ownRules" (include "scale-to-zero.ownRules" .)
  "clusterRules" (include "scale-to-zero.clusterRules" .)
  "holds" "resolver"
) }}

{{/* The controller's rules in the managed namespaces. Takes the root context. */}}
{{- define "deployment-splitter.managedRules" -}}
# list and watch fill the cache, get confirms that a DeploymentSplit is still to be finalized, and patch writes
# the finalizer, the status, and spec.replicas where that is omitted.
- {apiGroups: [quintet.dev], resources: [deploymentsplits], verbs: [get, list, watch, patch]}
- {apiGroups: [quintet.dev], resources: [deploymentsplits/status], verbs: [patch]}
# list and watch notice a change to a template or to an object that is copied with it, and get fetches the objects
# that a DeploymentSplit uses.
- {apiGroups: [apps], resources: [deployments], verbs: [get, list, watch]}
- {apiGroups: [""], resources: [configmaps, serviceaccounts{{ if .Values.copySecrets }}, secrets{{ end }}], verbs: [get, list, watch]}
{{- if .Values.splitRoots }}
# create, patch and delete maintain the leaf Deployments. patch also writes a root Deployment's finalizer,
# and the status of roots and leaves.
- {apiGroups: [apps], resources: [deployments], verbs: [create, patch, delete]}
- {apiGroups: [apps], resources: [deployments/status], verbs: [patch]}
{{- end }}
{{ include "quintet.eventRule" . }}
{{- end -}}

{{/* The controller's rules in the release's namespace. Takes the root context. */}}
{{- define "deployment-splitter.ownRules" -}}
# list and watch notice a change to a member's kubeconfig, and get fetches the kubeconfig.
- {apiGroups: [""], resources: [secrets], verbs: [get, list, watch]}
{{ include "quintet.releaseRule" . }}
{{ include "quintet.leaderElectionRules" . }}
{{- end -}}

{{/* The controller's cluster-wide rules. Takes the root context. */}}
{{- define "deployment-splitter.clusterRules" -}}
# get reads the hub's identity from kube-system, and the Pod Security labels of a namespace that a member is to have.
- {apiGroups: [""], resources: [namespaces], verbs: [get]}
# get tells the deletion of a DeploymentSplit from that of its CRD, which must leave the copies running.
- {apiGroups: [apiextensions.k8s.io], resources: [customresourcedefinitions], resourceNames: [deploymentsplits.quintet.dev], verbs: [get]}
# list and watch follow the members, and patch writes their status.
- {apiGroups: [workload.kcp.dev], resources: [synctargets], verbs: [list, watch]}
- {apiGroups: [workload.kcp.dev], resources: [synctargets/status], verbs: [patch]}
{{- end -}}

{{/* The controller's rules in the namespace `default`, unless a ClusterRole already grants them. Takes the root context. */}}
{{- define "deployment-splitter.defaultNamespaceRules" -}}
{{- if include "quintet.watchNamespaces" . -}}
# create records an Event about a SyncTarget, which has no namespace, and patch counts a repeat.
- {apiGroups: [""], resources: [events], verbs: [create, patch]}
{{- end }}
{{- end -}}

{{ include "quintet.rbac" (dict
  "root" .
  "managedRules" (include "deployment-splitter.managedRules" .)
  "ownRules" (include "deployment-splitter.ownRules" .)
  "clusterRules" (include "deployment-splitter.clusterRules" .)
  "otherNamespace" "default"
  "otherRules" (include "deployment-splitter.defaultNamespaceRules" .)
) }}

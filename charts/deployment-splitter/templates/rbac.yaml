{{/* The controller's rules in the managed namespaces. Takes the root context. */}}
{{- define "deployment-splitter.managedRules" -}}
# list and watch fill the cache, get confirms that a DeploymentSplit is still to be finalized, and patch writes
# the finalizer, the status, and spec.replicas where that is omitted.
- {apiGroups: [quintet.dev], resources: [deploymentsplits], verbs: [get, list, watch, patch]}
- {apiGroups: [quintet.dev], resources: [deploymentsplits/status], verbs: [patch]}
# list and watch notice a change to a template or to an object that is copied with it, and get fetches the objects
# that a DeploymentSplit uses.
- {apiGroups: [apps], resources: [deployments], verbs: [get, list, watch]}
- {apiGroups: [""], resources: [configmaps, serviceaccounts, services, persistentvolumeclaims], verbs: [get, list, watch]}
- {apiGroups: [networking.k8s.io], resources: [ingresses, networkpolicies], verbs: [get, list, watch]}
- {apiGroups: [gateway.networking.k8s.io], resources: [httproutes], verbs: [get, list, watch]}
- {apiGroups: [policy], resources: [poddisruptionbudgets], verbs: [get, list, watch]}
{{- if .Values.copySecrets }}
- {apiGroups: [""], resources: [secrets], verbs: [get, list, watch]}
{{- end }}
{{- if .Values.copyRoles }}
- {apiGroups: [rbac.authorization.k8s.io], resources: [roles, rolebindings], verbs: [get, list, watch]}
{{- end }}
# These keep the last good revision of a DeploymentSplit that has a staged rollout.
- {apiGroups: [apps], resources: [controllerrevisions], verbs: [get, list, watch, create, patch, delete]}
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
# list and watch notice a change to a member's kubeconfig, get fetches the kubeconfig, and patch stores a renewed token.
- {apiGroups: [""], resources: [secrets], verbs: [get, list, watch, patch]}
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
{{- if .Values.clusterProfileNamespace }}
# list and watch follow the ClusterProfiles, and get confirms that one has gone. Each gets a SyncTarget.
- {apiGroups: [multicluster.x-k8s.io], resources: [clusterprofiles], verbs: [get, list, watch]}
- {apiGroups: [workload.kcp.dev], resources: [synctargets], verbs: [get, create, patch, delete]}
{{- end }}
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

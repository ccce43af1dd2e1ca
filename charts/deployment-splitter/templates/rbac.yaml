{{- define "deployment-splitter.rules" -}}
managed:
  # list and watch fill its cache, get confirms that one is still to be finalized, and patch is for the finalizer, the status and an omitted replicas.
  - {apiGroups: [quintet.dev], resources: [deploymentsplits], verbs: [get, list, watch, patch]}
  - {apiGroups: [quintet.dev], resources: [deploymentsplits/status], verbs: [patch]}
  # list and watch notice a change to a template or to what follows it, and get fetches those that a split uses.
  - {apiGroups: [apps], resources: [deployments], verbs: [get, list, watch]}
  - {apiGroups: [""], resources: [configmaps, serviceaccounts{{ if .Values.copySecrets }}, secrets{{ end }}], verbs: [get, list, watch]}
  {{- if .Values.splitRoots }}
  # create, patch and delete keep the leaves. patch is also for a root's finalizer, and the status of both.
  - {apiGroups: [apps], resources: [deployments], verbs: [create, patch, delete]}
  - {apiGroups: [apps], resources: [deployments/status], verbs: [patch]}
  {{- end }}
own:
  # list and watch notice a change to a member's kubeconfig, and get fetches it.
  - {apiGroups: [""], resources: [secrets], verbs: [get, list, watch]}
  - {{ include "quintet.releaseRule" . }}
cluster:
  # get reads the hub's identity from kube-system, and the Pod Security labels of a namespace that a member is to have.
  - {apiGroups: [""], resources: [namespaces], verbs: [get]}
  # get tells the deletion of a split from that of its CRD, which must leave the copies running.
  - {apiGroups: [apiextensions.k8s.io], resources: [customresourcedefinitions], resourceNames: [deploymentsplits.quintet.dev], verbs: [get]}
  # list and watch follow the members, and patch reports on them.
  - {apiGroups: [workload.kcp.dev], resources: [synctargets], verbs: [list, watch]}
  - {apiGroups: [workload.kcp.dev], resources: [synctargets/status], verbs: [patch]}
{{- if include "quintet.watchNamespaces" . }}
named:
  # create records an Event about a member, which has no namespace, and patch counts a repeat.
  default:
    - {apiGroups: [""], resources: [events], verbs: [create, patch]}
{{- end }}
{{- end -}}

{{ include "quintet.rbac" (dict "root" . "rules" (include "deployment-splitter.rules" .)) }}

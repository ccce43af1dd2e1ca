{{/*
A component's ServiceAccount, roles and bindings. Takes `root`, `component`, and lists of rules as YAML text:
  managedRules  granted in the managed namespaces, or cluster-wide if all namespaces are managed
  ownRules      granted in the release's namespace
  clusterRules  granted cluster-wide; optional, and may be empty

For a controller that releases in place, it also takes these, all optional:
  otherNamespace, otherRules  one more namespace, and the rules that are granted there
  holds                       a component whose ServiceAccount and roles must last until everything is released
*/}}
{{- define "quintet.rbac" -}}
{{- if include "quintet.releasesInPlace" . -}}
{{ include "quintet.releaseInPlaceRbac" . }}
{{- else -}}
{{ include "quintet.plainRbac" . }}
{{- end -}}
{{- end -}}

{{/* quintet.rbac for a component that does not release in place: at most one role in each scope. Takes the same arguments. */}}
{{- define "quintet.plainRbac" -}}
{{- $name := include "quintet.qualifiedName" . -}}
{{- $ownNamespace := .root.Release.Namespace -}}
{{- $managedNamespaces := include "quintet.watchNamespaces" .root | splitList "," | compact -}}
apiVersion: v1
kind: ServiceAccount
metadata: {{- include "quintet.metadata" . | nindent 2 }}

{{- if or .clusterRules (not $managedNamespaces) }}
---
{{ include "quintet.bindingAndRole" (dict "root" .root "component" .component "namespace" "" "name" $name) }}
rules:
  {{- .clusterRules | default "" | nindent 2 }}
  {{- if not $managedNamespaces }}
  {{- .managedRules | nindent 2 }}
  {{- end }}
{{- end }}
---
{{ include "quintet.bindingAndRole" (dict "root" .root "component" .component "namespace" $ownNamespace "name" $name) }}
rules:
  {{- .ownRules | nindent 2 }}
  {{- if has $ownNamespace $managedNamespaces }}
  {{- .managedRules | nindent 2 }}
  {{- end }}

{{- range without $managedNamespaces $ownNamespace }}
---
{{ include "quintet.bindingAndRole" (dict "root" $.root "component" $.component "namespace" . "name" $name) }}
rules:
  {{- $.managedRules | nindent 2 }}
{{- end }}
{{- end -}}

{{/*
quintet.rbac for a controller that releases in place. Takes the same arguments.

The controller puts a finalizer on its ServiceAccount, roles and bindings, so that its rights last until it has
released everything. The managed rules have separate roles, named -managed, so that an upgrade takes a namespace away
by deleting a role, which the finalizer can delay. All other rules are in roles named -base.
*/}}
{{- define "quintet.releaseInPlaceRbac" -}}
{{- $instance := include "quintet.instance" .root -}}
{{- $baseName := print (include "quintet.qualifiedName" .) "-base" -}}
{{- $managedName := print (include "quintet.qualifiedName" .) "-managed" -}}
{{- $ownNamespace := .root.Release.Namespace -}}
{{- include "quintet.refuseIfDeleting" (list "v1" "ServiceAccount" $ownNamespace $instance) -}}
{{- /* Collects namespace/name of the roles, for the ServiceAccount's annotation. */ -}}
{{- $roles := list -}}

{{- if .clusterRules }}
{{- $role := dict "root" .root "namespace" "" "name" $baseName }}
{{- $roles = append $roles (print "/" $baseName) }}
---
{{ include "quintet.bindingAndRole" $role }}
rules:
  {{- .clusterRules | nindent 2 }}
  {{- include "quintet.roleFinalizerRules" $role | nindent 2 }}
{{- end }}

{{- if and .otherRules (ne .otherNamespace $ownNamespace) }}
{{- $role := dict "root" .root "namespace" .otherNamespace "name" $baseName }}
{{- $roles = append $roles (print .otherNamespace "/" $baseName) }}
---
{{ include "quintet.bindingAndRole" $role }}
rules:
  {{- .otherRules | nindent 2 }}
  {{- include "quintet.roleFinalizerRules" $role | nindent 2 }}
{{- end }}

{{- /* If all namespaces are managed, the only item is "", which gives a ClusterRole. */}}
{{- range $namespace := include "quintet.watchNamespaces" .root | splitList "," }}
{{- $role := dict "root" $.root "namespace" $namespace "name" $managedName }}
{{- $roles = append $roles (print $namespace "/" $managedName) }}
---
{{ include "quintet.bindingAndRole" $role }}
rules:
  {{- $.managedRules | nindent 2 }}
  {{- include "quintet.roleFinalizerRules" $role | nindent 2 }}
  {{- with $.holds }}
  {{- include "quintet.heldRoleRule" (dict "root" $.root "component" . "namespace" $namespace) | nindent 2 }}
  {{- end }}
{{- end }}

{{- $ownRole := dict "root" .root "namespace" $ownNamespace "name" $baseName }}
---
{{ include "quintet.bindingAndRole" $ownRole }}
rules:
  {{- if and .otherRules (eq .otherNamespace $ownNamespace) }}
  {{- .otherRules | nindent 2 }}
  {{- end }}
  {{- .ownRules | nindent 2 }}
  # get tells a removal from a restart, and shows which namespaces an upgrade takes away.
  - {apiGroups: [apps], resources: [deployments], resourceNames: [{{ $instance }}], verbs: [get]}
  - {apiGroups: [""], resources: [namespaces], resourceNames: [{{ quote $ownNamespace }}], verbs: [get]}
  # The controller keeps its ServiceAccount in the same way as its roles, below.
  - {apiGroups: [""], resources: [serviceaccounts], resourceNames: [{{ $instance }}], verbs: [get, patch, delete]}
  - {apiGroups: [""], resources: [serviceaccounts/finalizers], resourceNames: [{{ $instance }}], verbs: [update]}
  {{- include "quintet.roleFinalizerRules" $ownRole | nindent 2 }}
  {{- with .holds }}
  {{- $held := dict "root" $.root "component" . "namespace" $ownNamespace }}
  {{- include "quintet.heldRoleRule" $held | nindent 2 }}
  # get and patch keep the finalizer on that component's ServiceAccount too.
  - {apiGroups: [""], resources: [serviceaccounts], resourceNames: [{{ include "quintet.name" $held }}], verbs: [get, patch]}
  {{- end }}

{{- /* The controller expects the role with the rights to the ServiceAccount to be listed last. */}}
{{- $roles = append (sortAlpha $roles) (print $ownNamespace "/" $baseName) }}
{{- $annotations := dict "quintet.dev/roles" (join "," $roles) }}
{{- with .holds }}
{{- $annotations = dict "quintet.dev/roles" (join "," $roles) "quintet.dev/component" . }}
{{- end }}
---
apiVersion: v1
kind: ServiceAccount
metadata: {{- include "quintet.metadata" (dict "root" .root "annotations" $annotations) | nindent 2 }}
{{- end -}}

{{/*
A binding to a component's ServiceAccount, and then the role of the same name, to which the caller appends `rules`.
Takes `root`, `component`, `name` and `namespace`. The namespace "" gives a ClusterRoleBinding and a ClusterRole.
*/}}
{{- define "quintet.bindingAndRole" -}}
{{- $kind := ternary "ClusterRole" "Role" (empty .namespace) -}}
{{- if include "quintet.releasesInPlace" . -}}
{{- include "quintet.refuseIfDeleting" (list "rbac.authorization.k8s.io/v1" $kind .namespace .name) -}}
{{- end -}}
apiVersion: rbac.authorization.k8s.io/v1
kind: {{ $kind }}Binding
metadata: {{- include "quintet.metadata" . | nindent 2 }}
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: {{ $kind }}
  name: {{ .name }}
subjects:
  - kind: ServiceAccount
    name: {{ include "quintet.name" . }}
    namespace: {{ .root.Release.Namespace | quote }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: {{ $kind }}
metadata: {{- include "quintet.metadata" . | nindent 2 }}
{{- end -}}

{{/*
Renders nothing, but fails if an object is being deleted: Helm would adopt the object, and the release would then
lose it. Takes a list of lookup's arguments: apiVersion, kind, namespace and name.
*/}}
{{- define "quintet.refuseIfDeleting" -}}
{{- if dig "metadata" "deletionTimestamp" "" (lookup (index . 0) (index . 1) (index . 2) (index . 3)) -}}
{{- fail (printf "%s %s is being deleted, and stays while its controller releases what it managed. Try again in a minute; if it is still there, run the controller's `release` command" (index . 1) (index . 3)) -}}
{{- end -}}
{{- end -}}

{{/*
A role's rules about itself and its binding. Without `escalate` and `bind`, these rules cannot add a right.
Takes the role's `name` and `namespace`.
*/}}
{{- define "quintet.roleFinalizerRules" -}}
{{- $kind := ternary "clusterrole" "role" (empty .namespace) -}}
# get and patch keep the finalizer that makes this role and its binding last until everything is released.
# delete and update make the role outlast its binding.
- apiGroups: [rbac.authorization.k8s.io]
  resources: [{{ $kind }}s, {{ $kind }}bindings]
  resourceNames: [{{ .name }}]
  verbs: [get, patch, delete]
- apiGroups: [rbac.authorization.k8s.io]
  resources: [{{ $kind }}s/finalizers]
  resourceNames: [{{ .name }}]
  verbs: [update]
{{- end -}}

{{/* The controller's rule about another component's role and binding. Takes `root`, `component` and the role's `namespace`. */}}
{{- define "quintet.heldRoleRule" -}}
{{- $kind := ternary "clusterrole" "role" (empty .namespace) -}}
# get and patch keep the same finalizer on the {{ .component }}'s role and binding.
- apiGroups: [rbac.authorization.k8s.io]
  resources: [{{ $kind }}s, {{ $kind }}bindings]
  resourceNames: [{{ include "quintet.qualifiedName" . }}]
  verbs: [get, patch]
{{- end -}}

{{/* The rule for recording Events, which every controller needs in the managed namespaces. Takes no arguments. */}}
{{- define "quintet.eventRule" -}}
# create records an Event on the object concerned, and patch counts a repeat.
- {apiGroups: [""], resources: [events], verbs: [create, patch]}
{{- end -}}

{{/* The rules for leader election, which every controller needs in the release's namespace. Takes the root context. */}}
{{- define "quintet.leaderElectionRules" -}}
# create makes the Lease, and cannot be limited to a name. get reads the holder, and patch takes or renews the Lease.
- {apiGroups: [coordination.k8s.io], resources: [leases], verbs: [create]}
- {apiGroups: [coordination.k8s.io], resources: [leases], resourceNames: [{{ include "quintet.instance" . }}], verbs: [get, patch]}
{{- end -}}

{{/* The rule that the `release` command needs in the release's namespace. Takes the root context. */}}
{{- define "quintet.releaseRule" -}}
# patch lets the `release` command stop the controller, and get shows that the controller has stopped.
- {apiGroups: [apps], resources: [deployments/scale], resourceNames: [{{ include "quintet.instance" . }}], verbs: [get, patch]}
{{- end -}}

{{/*
The verbs for a kind of which the controller creates objects. Takes no arguments.
list and watch detect drift, get checks a name or an owner by a live read, create and patch are a server-side apply,
and delete prunes the objects that are no longer wanted.
*/}}
{{- define "quintet.childVerbs" -}}
[get, list, watch, create, patch, delete]
{{- end -}}

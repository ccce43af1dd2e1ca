{{/*
A ServiceAccount and its roles. `rules` is YAML with lists: `managed` applies in the managed
namespaces, `own` in the release's, `cluster` everywhere, and each under `named` in that namespace.
*/}}
{{- define "quintet.rbac" -}}
{{- $rules := fromYaml .rules -}}
{{- with $rules.Error }}{{ fail . }}{{ end -}}
{{- $managed := $rules.managed | default list -}}
{{- $own := $rules.own | default list -}}
{{- $cluster := $rules.cluster | default list -}}
{{- if not .component -}}
  {{- $common := include "quintet.controllerRules" .root | fromYaml -}}
  {{- $managed = concat $managed $common.managed -}}
  {{- $own = concat $own $common.own -}}
{{- end -}}
{{- $roles := $rules.named | default dict -}}
{{- $_ := set $roles .root.Release.Namespace (concat (get $roles .root.Release.Namespace | default list) $own) -}}
{{- range include "quintet.watchNamespaces" .root | splitList "," | compact -}}
  {{- $_ := set $roles . (concat (get $roles . | default list) $managed) -}}
{{- else -}}
  {{- $cluster = concat $cluster $managed -}}
{{- end -}}
{{- $_ := set $roles "" $cluster -}}
apiVersion: v1
kind: ServiceAccount
{{ include "quintet.metadata" . }}
{{- $name := include "quintet.qualifiedName" . }}
{{- range $namespace, $rules := $roles }}
{{- if $rules }}
{{- $kind := ternary "ClusterRole" "Role" (eq $namespace "") }}
{{- $metadata := include "quintet.metadata" (dict "root" $.root "component" $.component "name" $name "namespace" $namespace) }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: {{ $kind }}
{{ $metadata }}
rules: {{- toYaml $rules | nindent 2 }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: {{ $kind }}Binding
{{ $metadata }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: {{ $kind }}, name: {{ $name }}}
subjects:
  - {kind: ServiceAccount, name: {{ include "quintet.name" $ }}, namespace: {{ $.root.Release.Namespace | quote }}}
{{- end }}
{{- end }}
{{- end -}}

{{- define "quintet.controllerRules" -}}
managed:
  # Events explain failures on the object concerned; patch counts a repeat.
  - {apiGroups: [""], resources: [events], verbs: [create, patch]}
own:
  # Leader election: create the Lease, which cannot be limited to a name, get its holder, and patch to take or renew it.
  - {apiGroups: [coordination.k8s.io], resources: [leases], verbs: [create]}
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    resourceNames: [{{ include "quintet.instance" . }}]
    verbs: [get, patch]
{{- end -}}

{{/*
For a kind of which the controller makes objects: list and watch show drift, get checks a name or an
owner afresh, create and patch are a server-side apply, and delete removes what is no longer wanted.
*/}}
{{- define "quintet.childVerbs" -}}
[get, list, watch, create, patch, delete]
{{- end -}}

{{/* For `release`: patch stops the controller, and get sees that it has stopped. */}}
{{- define "quintet.releaseRule" -}}
{apiGroups: [apps], resources: [deployments/scale], resourceNames: [{{ include "quintet.instance" . }}], verbs: [get, patch]}
{{- end -}}

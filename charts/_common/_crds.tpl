{{/*
The CRDs in `crds`, and the roles that open their kinds to users. As templates, unlike the crds/
folder, they are upgraded with the chart. Their own annotations keep them when it goes.
*/}}
{{- define "quintet.crds" -}}
{{- $read := list -}}
{{- $write := list -}}
{{- range regexSplit "(?m)^---$" .crds -1 | compact }}
{{- $crd := fromYaml . }}
{{- $group := list $crd.spec.group }}
{{- $plural := $crd.spec.names.plural }}
{{- $resources := list $plural }}
{{- if (first $crd.spec.versions).subresources.scale }}{{ $resources = append $resources (printf "%s/scale" $plural) }}{{ end }}
{{- $read = append $read (dict "apiGroups" $group "resources" (append $resources (printf "%s/status" $plural)) "verbs" (list "get" "list" "watch")) }}
{{- $write = append $write (dict "apiGroups" $group "resources" $resources "verbs" (list "create" "update" "patch" "delete" "deletecollection")) }}
{{- if $.root.Values.crds.enabled }}
{{- $metadata := dict "root" $.root "component" "crds" "namespace" "" | merge (pick $crd.metadata "name" "annotations") }}
---
{{ include "quintet.metadata" $metadata }}
{{ omit $crd "metadata" | toYaml }}
{{- end }}
{{- end }}
{{- if .root.Values.userRoles.enabled }}
{{- /* Status is the controller's to write. */}}
{{- range $role, $rules := dict "view" $read "edit" $write }}
{{- $labels := dict "rbac.authorization.k8s.io/aggregate-to-admin" "true" "rbac.authorization.k8s.io/aggregate-to-edit" "true" }}
{{- $_ := set $labels (printf "rbac.authorization.k8s.io/aggregate-to-%s" $role) "true" }}
{{- $object := dict "root" $.root "component" $role "namespace" "" "labels" $labels }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
{{ include "quintet.metadata" (set $object "name" (include "quintet.qualifiedName" $object)) }}
rules: {{- toYaml $rules | nindent 2 }}
{{- end }}
{{- end }}
{{- end -}}

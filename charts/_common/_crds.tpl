{{/*
The chart's CRDs, and the ClusterRoles that add their kinds to Kubernetes' admin, edit and view roles.
Takes `root`, and `crds`: the text of the chart's generated crds.yaml.

Helm upgrades a CRD that is a template, unlike a CRD in the crds/ folder. Each CRD's annotations keep it on uninstall.
*/}}
{{- define "quintet.crds" -}}
{{- /* The generated file is parsed, since the CRDs need the release's labels and the roles need the CRDs' names. */ -}}
{{- $crds := list -}}
{{- range regexSplit "(?m)^---$" .crds -1 | compact -}}
{{- $crds = append $crds (fromYaml .) -}}
{{- end -}}

{{- if .root.Values.crds.enabled }}
{{- range $crds }}
{{- $crd := dict "root" $.root "component" "crds" "name" .metadata.name "namespace" "" "annotations" .metadata.annotations }}
---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata: {{- include "quintet.metadata" $crd | nindent 2 }}
spec: {{- toYaml .spec | nindent 2 }}
{{- end }}
{{- end }}

{{- if .root.Values.userRoles.enabled }}
{{- $toAdmin := "rbac.authorization.k8s.io/aggregate-to-admin" }}
{{- $toEdit := "rbac.authorization.k8s.io/aggregate-to-edit" }}
{{- $toView := "rbac.authorization.k8s.io/aggregate-to-view" }}
{{- $name := include "quintet.qualifiedName" (dict "root" .root "component" "view") }}
{{- $labels := dict $toAdmin "true" $toEdit "true" $toView "true" }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata: {{- include "quintet.metadata" (dict "root" .root "component" "view" "name" $name "namespace" "" "labels" $labels) | nindent 2 }}
rules:
  {{- range $crds }}
  - apiGroups: [{{ .spec.group }}]
    resources:
      - {{ .spec.names.plural }}
      {{- if (first .spec.versions).subresources.scale }}
      - {{ .spec.names.plural }}/scale
      {{- end }}
      - {{ .spec.names.plural }}/status
    verbs: [get, list, watch]
  {{- end }}
{{- $name = include "quintet.qualifiedName" (dict "root" .root "component" "edit") }}
{{- $labels = dict $toAdmin "true" $toEdit "true" }}
---
# The status subresource is left out, since only the controller writes it.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata: {{- include "quintet.metadata" (dict "root" .root "component" "edit" "name" $name "namespace" "" "labels" $labels) | nindent 2 }}
rules:
  {{- range $crds }}
  - apiGroups: [{{ .spec.group }}]
    resources:
      - {{ .spec.names.plural }}
      {{- if (first .spec.versions).subresources.scale }}
      - {{ .spec.names.plural }}/scale
      {{- end }}
    verbs: [create, update, patch, delete, deletecollection]
  {{- end }}
{{- end }}
{{- end -}}

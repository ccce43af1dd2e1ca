{{/*
Names and labels. Each chart links to this folder as templates/common, and packaging copies the files in.

A named template takes either the chart's root context, or a dict with these keys and any that its comment adds:
  root       the chart's root context
  component  the part of the release that the object belongs to, such as "resolver"; omitted for the controller
*/}}

{{/* The name of the controller's Deployment, and the prefix of other names. Takes the root context. */}}
{{- define "quintet.instance" -}}
{{- $name := ternary .Release.Name (printf "%s-%s" .Release.Name .Chart.Name) (contains .Chart.Name .Release.Name) -}}
{{- if not (regexMatch "^[a-z][-a-z0-9]*$" $name) -}}
{{- fail "the release's name must start with a letter and have no dot, as it names Services" -}}
{{- end -}}
{{- $name | trunc 53 | trimSuffix "-" -}}
{{- end -}}

{{/* The reference of the chart's image. A numeric tag is written without an exponent. Takes the root context. */}}
{{- define "quintet.image" -}}
{{- with .Values.image -}}
{{ .repository }}:{{ kindIs "string" .tag | ternary .tag (int64 .tag) }}{{ with .digest }}@{{ . }}{{ end }}
{{- end -}}
{{- end -}}

{{/* The managed namespaces, joined by commas, or nothing for all namespaces. Takes the root context. */}}
{{- define "quintet.watchNamespaces" -}}
{{- if not (has "*" .Values.watchNamespaces) -}}
{{- .Values.watchNamespaces | default (list .Release.Namespace) | uniq | join "," -}}
{{- end -}}
{{- end -}}

{{/*
"true" for a controller that releases the objects that it manages before it is removed, and otherwise nothing.
Chart.yaml declares this in an annotation. Takes `root` and `component`.
*/}}
{{- define "quintet.releasesInPlace" -}}
{{ if not .component }}{{ index .root.Chart.Annotations "quintet.dev/releases" }}{{ end }}
{{- end -}}

{{/* The name of a component's objects in the release's namespace. Takes `root` and `component`. */}}
{{- define "quintet.name" -}}
{{ include "quintet.instance" .root }}{{ with .component }}-{{ . }}{{ end }}
{{- end -}}

{{/*
The name of a component's objects outside the release's namespace, where a release of the same name in another
namespace may create objects too. Takes `root` and `component`.
*/}}
{{- define "quintet.qualifiedName" -}}
{{ .root.Release.Namespace }}-{{ include "quintet.name" . }}
{{- end -}}

{{/* The labels that select every pod of the release. Takes the root context. */}}
{{- define "quintet.releaseSelector" -}}
app.kubernetes.io/name: {{ .Chart.Name }}
app.kubernetes.io/instance: {{ .Release.Name | quote }}
{{- end -}}

{{/* The labels that select a component's pods. Takes `root` and `component`. */}}
{{- define "quintet.selector" -}}
{{ include "quintet.releaseSelector" .root }}
app.kubernetes.io/component: {{ .component | default "controller" }}
{{- end -}}

{{/*
All labels of an object. Takes `root`, `component` and optionally `labels`, a map.
The five standard labels override `labels`, which override the value commonLabels.
*/}}
{{- define "quintet.labels" -}}
{{- /* The maps are merged because they may share a key, which YAML allows only once. */ -}}
{{- $others := merge dict (.labels | default dict) (.root.Values.commonLabels | default dict) -}}
{{- $others = omit $others "app.kubernetes.io/name" "app.kubernetes.io/instance" "app.kubernetes.io/component" -}}
{{- $others = omit $others "app.kubernetes.io/version" "app.kubernetes.io/managed-by" -}}
{{ include "quintet.selector" . }}
app.kubernetes.io/version: {{ .root.Chart.AppVersion | quote }}
app.kubernetes.io/managed-by: {{ .root.Release.Service | quote }}
{{- with $others }}
{{ toYaml . }}
{{- end }}
{{- end -}}

{{/*
The fields of an object's metadata. Takes `root`, `component`, and optionally:
  name         by default, quintet.name
  namespace    by default, the release's; "" for a cluster-scoped object
  labels       a map, as for quintet.labels
  annotations  a map, which overrides the value commonAnnotations
*/}}
{{- define "quintet.metadata" -}}
name: {{ .name | default (include "quintet.name" .) | quote }}
{{- with ternary .namespace .root.Release.Namespace (hasKey . "namespace") }}
namespace: {{ quote . }}
{{- end }}
labels: {{- include "quintet.labels" . | nindent 2 }}
{{- /* The maps are merged because they may share a key. */}}
{{- with merge dict (.annotations | default dict) (.root.Values.commonAnnotations | default dict) }}
annotations: {{- toYaml . | nindent 2 }}
{{- end }}
{{- end -}}

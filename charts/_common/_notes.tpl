{{/* The opening paragraphs of every chart's NOTES.txt. Takes the root context. */}}
{{- define "quintet.notes" -}}
{{- $namespaces := include "quintet.watchNamespaces" . -}}
{{ .Chart.Name }} manages {{ with $namespaces }}only these namespaces: {{ . }}{{ else }}all namespaces{{ end }}. It is ready when this returns:

  kubectl -n {{ .Release.Namespace }} rollout status deployment/{{ include "quintet.instance" . }}

If it does not get there, its log names what it waits for.
{{- if include "quintet.releasesInPlace" (dict "root" .) }}
When it is removed, or a namespace leaves watchNamespaces, it first releases what it manages there.
{{- end }}
{{- end -}}

{{/* The controller's flags, as items of args for the Deployment and the release Job. Takes the root context. */}}
{{- define "deployment-splitter.flags" -}}
{{ include "quintet.commonFlags" (dict "root" .) }}
- {{ print "--hub-id=" .Values.hubId | quote }}
- {{ print "--failover-after=" .Values.failoverAfter | quote }}
- {{ print "--failback-after=" .Values.failbackAfter | quote }}
- {{ print "--spill-after=" .Values.spillAfter | quote }}
{{- if .Values.copySecrets }}
- --copy-secrets
{{- end }}
{{- if .Values.copyRoles }}
- --copy-roles
{{- end }}
{{- with .Values.clusterProfileNamespace }}
- {{ print "--cluster-profile-namespace=" . | quote }}
{{- end }}
{{- if .Values.splitRoots }}
- --split-roots
{{- end }}
{{- if .Values.trustKubeconfigs }}
- --trust-kubeconfigs
{{- end }}
{{- range .Values.extraArgs }}
- {{ quote . }}
{{- end }}
{{- end -}}

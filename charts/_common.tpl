{{/* What the five charts have in common. Each links to this file, and packaging copies it in. */}}

{{- define "quintet.instance" -}}
{{- $name := ternary .Release.Name (printf "%s-%s" .Release.Name .Chart.Name) (contains .Chart.Name .Release.Name) -}}
{{- $name | trunc 53 | trimSuffix "-" -}}
{{- end -}}

{{- define "quintet.image" -}}
{{ .Values.image.repository }}:{{ .Values.image.tag }}
{{- end -}}

{{/* The value of --watch-namespaces, which is empty for all. */}}
{{- define "quintet.watchNamespaces" -}}
{{- if not (has "*" .Values.watchNamespaces) -}}
{{- .Values.watchNamespaces | default (list .Release.Namespace) | uniq | join "," -}}
{{- end -}}
{{- end -}}

{{/* The templates below take a dict with `root`, and `component` for anything but the controller. */}}

{{- define "quintet.name" -}}
{{ include "quintet.instance" .root }}{{ with .component }}-{{ . }}{{ end }}
{{- end -}}

{{- define "quintet.selector" -}}
app.kubernetes.io/name: {{ .root.Chart.Name }}
app.kubernetes.io/instance: {{ .root.Release.Name | quote }}
app.kubernetes.io/component: {{ .component | default "controller" }}
{{- end -}}

{{- define "quintet.labels" -}}
{{ include "quintet.selector" . }}
app.kubernetes.io/version: {{ .root.Chart.AppVersion | quote }}
app.kubernetes.io/managed-by: {{ .root.Release.Service }}
{{- end -}}

{{- define "quintet.metadata" -}}
metadata:
  name: {{ include "quintet.name" . }}
  namespace: {{ .root.Release.Namespace | quote }}
  labels: {{- include "quintet.labels" . | nindent 4 }}
{{- end -}}

{{/*
A ServiceAccount and its roles. `rules` is YAML with lists: `managed` applies in the managed
namespaces, `own` in the release's, `cluster` everywhere, and each under `named` in that namespace.
*/}}
{{- define "quintet.rbac" -}}
{{- $rules := fromYaml .rules -}}
{{- $managed := $rules.managed | default list -}}
{{- $own := $rules.own | default list -}}
{{- $cluster := $rules.cluster | default list -}}
{{- if not .component -}}
  {{- $common := include "quintet.controllerRules" . | fromYaml -}}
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
{{- range $namespace, $rules := $roles }}
{{- if $rules }}
{{- $kind := ternary "ClusterRole" "Role" (eq $namespace "") }}
{{- /* Releases in other namespaces put roles in the same places. */}}
{{- $name := printf "%s-%s" $.root.Release.Namespace (include "quintet.name" $) }}
{{- $metadata := dict "name" $name "labels" (include "quintet.labels" $ | fromYaml) }}
{{- if $namespace }}{{ $_ := set $metadata "namespace" $namespace }}{{ end }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: {{ $kind }}
metadata: {{- toYaml $metadata | nindent 2 }}
rules: {{- toYaml $rules | nindent 2 }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: {{ $kind }}Binding
metadata: {{- toYaml $metadata | nindent 2 }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: {{ $kind }}, name: {{ $name }}}
subjects:
  - {kind: ServiceAccount, name: {{ include "quintet.name" $ }}, namespace: {{ $.root.Release.Namespace | quote }}}
{{- end }}
{{- end }}
{{- end -}}

{{- define "quintet.controllerRules" -}}
managed:
  # Events explain failures on the object concerned.
  - {apiGroups: [""], resources: [events], verbs: [create, patch]}
own:
  # Leader election. A name cannot be required of a create.
  - {apiGroups: [coordination.k8s.io], resources: [leases], verbs: [create]}
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    resourceNames: [{{ include "quintet.instance" .root }}]
    verbs: [get, patch]
{{- end -}}

{{/*
A Deployment. `extra` is YAML with the container's own `args` and `ports`, the pod's `labels`, and
`container`, `pod` and `spec`, which override the defaults at those levels.
*/}}
{{- define "quintet.deployment" -}}
{{- $extra := fromYaml .extra -}}
{{- with $extra.Error }}{{ fail . }}{{ end -}}
{{- $values := ternary .root.Values (get .root.Values (.component | default "")) (empty .component) -}}
{{- $deployment := include "quintet.defaultDeployment" (merge (dict "values" $values) .) | fromYaml -}}
{{- $pod := $deployment.spec.template.spec -}}
{{- $container := first $pod.containers -}}
{{- $_ := set $container "args" (concat $container.args ($extra.args | default list) $values.extraArgs) -}}
{{- $_ := set $container "ports" (concat $container.ports ($extra.ports | default list)) -}}
{{- $_ := merge $deployment.spec.template.metadata.labels ($extra.labels | default dict) -}}
{{- range $key, $value := $extra.container }}{{ $_ := set $container $key $value }}{{ end -}}
{{- range $key, $value := $extra.pod }}{{ $_ := set $pod $key $value }}{{ end -}}
{{- range $key, $value := $extra.spec }}{{ $_ := set $deployment.spec $key $value }}{{ end -}}
{{ toYaml $deployment }}
{{- end -}}

{{- define "quintet.defaultDeployment" -}}
apiVersion: apps/v1
kind: Deployment
{{ include "quintet.metadata" . }}
spec:
  replicas: {{ .values.replicas }}
  selector:
    matchLabels: {{- include "quintet.selector" . | nindent 6 }}
  template:
    metadata:
      labels: {{- include "quintet.labels" . | nindent 8 }}
    spec:
      serviceAccountName: {{ include "quintet.name" . }}
      enableServiceLinks: false
      securityContext:
        runAsNonRoot: true
        seccompProfile: {type: RuntimeDefault}
      containers:
        - name: {{ .component | default "controller" }}
          image: {{ include "quintet.image" .root | quote }}
          imagePullPolicy: {{ .root.Values.image.pullPolicy }}
          args:
            - {{ .component | default "run" }}
            - --instance={{ include "quintet.instance" .root }}
            - --watch-namespaces={{ include "quintet.watchNamespaces" .root }}
            - --log-format={{ .root.Values.logFormat }}
          ports:
            - {name: admin, containerPort: 8080}
          livenessProbe:
            httpGet: {port: admin, path: /healthz}
            timeoutSeconds: 5
          readinessProbe:
            httpGet: {port: admin, path: /readyz}
            periodSeconds: 2
            timeoutSeconds: 2
          resources: {{- toYaml .values.resources | nindent 12 }}
          securityContext: {{- include "quintet.containerSecurity" . | nindent 12 }}
{{- end -}}

{{/*
The pre-delete hook: the controller's pod, running `release`. `extra` is as for its Deployment, and
its role needs the rule `quintet.releaseRule`.
*/}}
{{- define "quintet.releaseJob" -}}
{{- $pod := (include "quintet.deployment" . | fromYaml).spec.template.spec -}}
{{- $container := omit (first $pod.containers) "env" "ports" "livenessProbe" "readinessProbe" -}}
{{- $_ := set $container "name" "release" -}}
{{- $_ := set $container "args" (prepend (rest $container.args) "release") -}}
{{- $_ := set $pod "containers" (list $container) -}}
{{- $_ := set $pod "restartPolicy" "Never" -}}
{{- $job := dict "root" .root "component" "release" -}}
apiVersion: batch/v1
kind: Job
{{ include "quintet.metadata" $job }}
  annotations:
    helm.sh/hook: pre-delete
    helm.sh/hook-delete-policy: before-hook-creation,hook-succeeded
spec:
  backoffLimit: 0
  template:
    metadata:
      labels: {{- merge (include "quintet.labels" $job | fromYaml) ((fromYaml .extra).labels | default dict) | toYaml | nindent 8 }}
    spec: {{- toYaml $pod | nindent 6 }}
{{- end -}}

{{- define "quintet.releaseRule" -}}
{apiGroups: [apps], resources: [deployments/scale], resourceNames: [{{ include "quintet.instance" . }}], verbs: [get, patch]}
{{- end -}}

{{- define "quintet.containerSecurity" -}}
allowPrivilegeEscalation: false
readOnlyRootFilesystem: true
capabilities: {drop: [ALL]}
{{- end -}}

{{/* As a template, unlike the crds/ folder, they are upgraded with the chart. */}}
{{- define "quintet.crds" -}}
{{- if .Values.crds.enabled }}
{{ .Files.Get "crds.yaml" }}
{{- end }}
{{- end -}}

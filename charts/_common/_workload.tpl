{{/*
The parts that the charts' Deployments and Jobs share. Where a template takes `values`, that is the map with the
component's replicas, resources, podLabels and so on: .Values for the controller, .Values.resolver for the resolver.
*/}}

{{/*
The fields of a pod template's metadata. Takes `root`, `component`, `values`, and optionally `labels`: a map that
overrides the value podLabels.
*/}}
{{- define "quintet.podMetadata" -}}
{{- /* The maps are merged because they may share a key. */ -}}
{{- $labels := merge dict (.labels | default dict) (.values.podLabels | default dict) -}}
labels: {{- include "quintet.labels" (dict "root" .root "component" .component "labels" $labels) | nindent 2 }}
{{- with .values.podAnnotations }}
annotations: {{- toYaml . | nindent 2 }}
{{- end }}
{{- end -}}

{{/* The fields of a pod's spec that are set in the same way for every pod. Takes `root` and `values`. */}}
{{- define "quintet.commonPodFields" -}}
enableServiceLinks: false
{{- with .root.Values.imagePullSecrets }}
imagePullSecrets: {{- toYaml . | nindent 2 }}
{{- end }}
{{- with .values.priorityClassName }}
priorityClassName: {{ quote . }}
{{- end }}
{{- with .values.nodeSelector }}
nodeSelector: {{- toYaml . | nindent 2 }}
{{- end }}
{{- with .values.tolerations }}
tolerations: {{- toYaml . | nindent 2 }}
{{- end }}
{{- end -}}

{{/*
The items of a pod's topologySpreadConstraints. A constraint without a labelSelector selects the component's pods.
Takes `root`, `component` and `values`.
*/}}
{{- define "quintet.topologySpreadConstraints" -}}
{{- range .values.topologySpreadConstraints }}
- labelSelector:
    {{- if .labelSelector }}
    {{- toYaml .labelSelector | nindent 4 }}
    {{- else }}
    matchLabels: {{- include "quintet.selector" $ | nindent 6 }}
    {{- end }}
  {{- omit . "labelSelector" | toYaml | nindent 2 }}
{{- end }}
{{- end -}}

{{/* The fields of a pod's securityContext under the restricted Pod Security Standard. Takes no arguments. */}}
{{- define "quintet.podSecurityContext" -}}
runAsNonRoot: true
seccompProfile: {type: RuntimeDefault}
{{- end -}}

{{/* The fields of an unprivileged container's securityContext. Takes no arguments. */}}
{{- define "quintet.containerSecurityContext" -}}
allowPrivilegeEscalation: false
readOnlyRootFilesystem: true
capabilities: {drop: [ALL]}
{{- end -}}

{{/* The flags that every component is given, as items of a container's args. Takes `root` and `component`. */}}
{{- define "quintet.commonFlags" -}}
- --instance={{ include "quintet.instance" .root }}
- --watch-namespaces={{ include "quintet.watchNamespaces" .root }}
- --log-format={{ .root.Values.logFormat }}
{{- if include "quintet.releasesInPlace" . }}
- --release-in-place
{{- end }}
{{- end -}}

{{/* A container's livenessProbe and readinessProbe, which use the port named admin. Takes no arguments. */}}
{{- define "quintet.probes" -}}
livenessProbe:
  httpGet: {port: admin, path: /healthz}
  timeoutSeconds: 5
readinessProbe:
  httpGet: {port: admin, path: /readyz}
  periodSeconds: 2
  timeoutSeconds: 2
{{- end -}}

{{/* A component's PodDisruptionBudget, if enabled and there are several replicas. Takes `root`, `component` and `values`. */}}
{{- define "quintet.podDisruptionBudget" -}}
{{- if and (gt (int .values.replicas) 1) .values.podDisruptionBudget.enabled -}}
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata: {{- include "quintet.metadata" . | nindent 2 }}
spec:
  selector:
    matchLabels: {{- include "quintet.selector" . | nindent 6 }}
  maxUnavailable: {{ .values.podDisruptionBudget.maxUnavailable }}
  # A pod that is not ready protects nothing, and must not hold up a drain.
  unhealthyPodEvictionPolicy: AlwaysAllow
{{- end -}}
{{- end -}}

{{/*
The pre-delete hook: a Job that runs the `release` command under the controller's ServiceAccount, which therefore needs
quintet.releaseRule. Takes `root`, `flags` (the controller's, as a YAML list) and optionally `podLabels` (a map).

A plain `helm template` leaves the Job out, because kubectl knows no hooks and would run the Job at once. Only a
renderer that has asked a cluster, as Helm, Flux and Argo CD do, has kinds as well as groups in its capabilities.
*/}}
{{- define "quintet.releaseJob" -}}
{{- if .root.Capabilities.APIVersions.Has "batch/v1/Job" -}}
{{- $values := .root.Values -}}
{{- $hook := dict "helm.sh/hook" "pre-delete" "helm.sh/hook-delete-policy" "before-hook-creation,hook-succeeded" -}}
{{- $pod := dict "root" .root "component" "release" "values" $values "labels" .podLabels -}}
apiVersion: batch/v1
kind: Job
metadata: {{- include "quintet.metadata" (dict "root" .root "component" "release" "annotations" $hook) | nindent 2 }}
spec:
  backoffLimit: 0
  # Longer than `release` tries, and shorter than Helm waits.
  activeDeadlineSeconds: 280
  template:
    metadata: {{- include "quintet.podMetadata" $pod | nindent 6 }}
    spec:
      restartPolicy: Never
      serviceAccountName: {{ include "quintet.instance" .root }}
      terminationGracePeriodSeconds: 60
      securityContext: {{- include "quintet.podSecurityContext" . | nindent 8 }}
      {{- include "quintet.commonPodFields" $pod | nindent 6 }}
      {{- /* The pod must be able to start beside the controller, so it has no anti-affinity and no spread constraints. */}}
      {{- with $values.affinity }}
      affinity: {{- omit . "podAntiAffinity" | toYaml | nindent 8 }}
      {{- end }}
      {{- with $values.extraVolumes }}
      volumes: {{- toYaml . | nindent 8 }}
      {{- end }}
      containers:
        - name: release
          image: {{ include "quintet.image" .root | quote }}
          imagePullPolicy: {{ $values.image.pullPolicy }}
          args:
            - release
            {{- .flags | nindent 12 }}
          {{- /* The chart's own variables are left out: a Secret that is already deleted must not keep the pod from starting. */}}
          {{- with $values.extraEnv }}
          env: {{- toYaml . | nindent 12 }}
          {{- end }}
          {{- with $values.extraVolumeMounts }}
          volumeMounts: {{- toYaml . | nindent 12 }}
          {{- end }}
          resources: {{- $values.resources | default dict | toYaml | nindent 12 }}
          securityContext: {{- include "quintet.containerSecurityContext" . | nindent 12 }}
{{- end -}}
{{- end -}}

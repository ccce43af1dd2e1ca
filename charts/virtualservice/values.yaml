# The namespaces to manage. ["*"] means all namespaces, and [] means the release's own namespace.
watchNamespaces: ["*"]

# With "mtls", callers that ask for it are restricted, and their first calls keep mTLS. If empty, every caller is only
# observed, and lazyxds' objects stay in place.
firstCall: mtls
# Whether a host stays lazy under a route that sets only timeouts and retries. Its first call then goes without them.
lazyRoutes: false
# Istio's root namespace, whose policies apply to the whole mesh.
rootNamespace: istio-system
# The namespace of istiod and its mesh configuration, if that is not rootNamespace. The namespace must exist.
istioNamespace: ""
# The cluster's DNS domain.
clusterDomain: cluster.local

# Warn when a caller's pods have sent no access log for this long. At least 2s.
silenceAfter: 1h
# Forget an HTTP callee that has not been called for this long, such as 720h. If empty, callees are never forgotten.
forgetAfter: ""
# Whether callers that a Sidecar restricts log only their calls to hosts that the Sidecar does not import. This cannot
# be combined with forgetAfter or lazyRoutes, and silent callers are then not reported.
logMissesOnly: false
# The address of a Prometheus server with Istio's metrics. The controller asks it for each caller's earlier calls.
prometheusAddress: ""
# A Secret in the release's namespace that holds a bearer token for prometheusAddress, or the value of an Authorization
# header.
prometheusAuthorization:
  # The Secret's name. If empty, no credential is sent.
  secretName: ""
  # The key that holds the credential.
  key: authorization
# The CA of prometheusAddress, in PEM, from a Secret or a ConfigMap in the release's namespace. With neither, the public
# CAs are trusted.
prometheusCa:
  # The Secret's name.
  secretName: ""
  # The ConfigMap's name.
  configMapName: ""
  # The key that holds the CA.
  key: ca.crt
# How far back the query for earlier calls looks.
prometheusWindow: 168h

# The image that the chart's pods run.
image:
  # The image's name, including the registry.
  repository: localhost/quintet/virtualservice
  # The image's tag. Quote a tag such as "1.0", which YAML would read as the number 1.
  tag: dev
  # The image's digest, such as sha256:4c1e…. If set, it takes precedence over the tag.
  digest: ""
  # The image's pull policy: Always, IfNotPresent or Never.
  pullPolicy: IfNotPresent
# Secrets for pulling images, such as [{name: registry}].
imagePullSecrets: []
# The format of the logs: text or json.
logFormat: text
# Labels for every object and pod.
commonLabels: {}
# Annotations for every object.
commonAnnotations: {}

# The number of controller replicas. One replica is the leader, and the others stand by.
replicas: 1
# A PodDisruptionBudget, which is created only when there is more than one replica.
podDisruptionBudget:
  # Whether to create the PodDisruptionBudget. Turn this off to supply your own.
  enabled: true
  # How many replicas a drain may evict at once, as a number or a percentage.
  maxUnavailable: 1
# The container's requests and limits.
resources:
  requests: {cpu: 50m, memory: 64Mi}
  limits: {memory: 512Mi}
# More flags, such as --workers=8.
extraArgs: []
# More environment variables, as in a container's env.
extraEnv: []
# More volumes for the pods, as in a pod's volumes.
extraVolumes: []
# Where to mount extraVolumes, as in a container's volumeMounts.
extraVolumeMounts: []
# More labels for the pods.
podLabels: {}
# Annotations for the pods.
podAnnotations: {}
# The pods' PriorityClass.
priorityClassName: ""
# Taints that the pods tolerate.
tolerations: []
# Labels that a node must have to run the pods.
nodeSelector: {}
# The pods' affinity, as in a pod's spec.
affinity: {}
# The pods' topology spread constraints, as in a pod's spec. A constraint without a labelSelector selects these pods.
topologySpreadConstraints: []

# The chart's CustomResourceDefinitions. They are upgraded with the chart, and kept when the release is uninstalled.
crds:
  # Whether to install the CRDs. Turn this off if something else installs them.
  enabled: true
# ClusterRoles that add the chart's custom resources to Kubernetes' admin, edit and view roles.
userRoles:
  # Whether to create these ClusterRoles. Turn this off to grant the rights yourself.
  enabled: true

# A ServiceMonitor, which makes Prometheus Operator scrape every pod of the release.
serviceMonitor:
  # Whether to create the ServiceMonitor. Requires Prometheus Operator's CRDs.
  enabled: false
  # Labels by which your Prometheus selects the ServiceMonitor.
  labels: {}
  # The time between scrapes. If empty, Prometheus uses its own scrape interval.
  interval: ""
# A PrometheusRule with alerts about the controller itself.
alerts:
  # Whether to create the PrometheusRule. Requires serviceMonitor.enabled.
  enabled: false
  # Labels by which your Prometheus selects the PrometheusRule.
  labels: {}
  # The names of alerts to leave out.
  disabled: []
# A ConfigMap with a Grafana dashboard of the controller itself.
dashboard:
  # Whether to create the ConfigMap. Requires serviceMonitor.enabled.
  enabled: false
  # Labels by which Grafana's sidecar finds the ConfigMap.
  labels: {grafana_dashboard: "1"}
# NetworkPolicies that close all of the pods' ports except the metrics port and the ports that serve traffic.
networkPolicy:
  # Whether to create the NetworkPolicies. Requires a network plugin that enforces them.
  enabled: false
  # The peers that may read the metrics, as in an ingress rule's `from`. An empty list allows anyone.
  metricsFrom: []
  # The peers that may send access logs, as in an ingress rule's `from`. An empty list allows anyone.
  trafficFrom: []
  # The pods' egress rules, which must allow DNS and the API server. The default allows everything.
  egress: [{}]

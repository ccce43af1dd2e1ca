# The namespaces to manage. ["*"] means all namespaces, and [] means the release's own namespace. The controller can
# read Secrets in every managed namespace, so the default is narrow.
watchNamespaces: []

# The API group of the ScyllaDBMonitorings to reconcile. Use quintet.dev if scylla-operator runs in the cluster, because
# scylla-operator cannot switch off its own controller for scylla.scylladb.com.
apiGroup: scylla.scylladb.com

# The image of every Grafana that the controller deploys.
grafanaImage: grafana/grafana:12.4.6
# The version of every managed Prometheus.
prometheusVersion: v3.12.0
# The Prometheus image, which must match prometheusVersion. If empty, Prometheus Operator chooses the image.
prometheusImage: ""

# The image that the chart's pods run.
image:
  # The image's name, including the registry.
  repository: localhost/quintet/scylla-monitoring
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
  requests: {cpu: 10m, memory: 48Mi}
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
  # The pods' egress rules, which must allow DNS and the API server. The default allows everything.
  egress: [{}]

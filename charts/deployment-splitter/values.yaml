# The namespaces to manage. ["*"] means all namespaces, and [] means the release's own namespace.
watchNamespaces: ["*"]

# The id with which the controller marks its copies in the member clusters. A hub that is rebuilt with the same id takes
# those copies over.
hubId: hub
# How long an unreachable member cluster keeps its share of the replicas.
failoverAfter: 60s
# How long a member that has failed must be healthy again before replicas return to that member.
failbackAfter: 2m
# How long a member may be unable to run a replica before the replica moves to another member.
spillAfter: 60s
# Whether a DeploymentSplit may ask for its Secrets to be copied to the members. The controller can then read all
# Secrets in the managed namespaces.
copySecrets: false
# Whether a DeploymentSplit may ask for its ServiceAccount's RoleBindings and Roles to be copied to the members.
copyRoles: false
# The namespace whose ClusterProfiles can be members. Whoever can write one there is trusted with the members'
# credentials. If empty, ClusterProfiles are not used.
clusterProfileNamespace: ""
# Whether to also split Deployments that are labelled quintet.dev/split=true. The hub must then not run Kubernetes'
# Deployment controller.
splitRoots: false
# Whether members' kubeconfigs may run programs and read files in the controller's pod.
trustKubeconfigs: false

# The image that the chart's pods run.
image:
  # The image's name, including the registry.
  repository: localhost/quintet/deployment-splitter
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
# A PrometheusRule with alerts about the controller, its splits and its members.
alerts:
  # Whether to create the PrometheusRule. Requires serviceMonitor.enabled.
  enabled: false
  # Labels by which your Prometheus selects the PrometheusRule.
  labels: {}
  # The names of alerts to leave out.
  disabled: []
# A ConfigMap with a Grafana dashboard of the controller, its splits and its members.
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

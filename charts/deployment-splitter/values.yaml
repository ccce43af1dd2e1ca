# The namespaces to manage. ["*"] is all of them, and [] is the release's own.
watchNamespaces: ["*"]

# Marks our copies in the members. A hub that is rebuilt with the same id takes them over.
hubId: hub
# How long an unreachable member keeps its share.
failoverAfter: 60s
# How long a member that has failed must be back before replicas return to it.
failbackAfter: 2m
# How long a member may be unable to run a replica before that moves to another.
spillAfter: 60s
# Let splits ask for their Secrets to be copied. The controller can then read all Secrets in the managed namespaces.
copySecrets: false
# Also split Deployments that are labelled quintet.dev/split=true. The hub must run no Deployment controller.
splitRoots: false
# Let members' kubeconfigs run programs and read files in the controller's pod.
trustKubeconfigs: false

# The image that the pods run.
image:
  # Its name, with the registry.
  repository: localhost/quintet/deployment-splitter
  # Its tag. Quote one such as "1.0", which YAML reads as the number 1.
  tag: dev
  # Such as sha256:4c1e…, which then outranks the tag.
  digest: ""
  # Always, IfNotPresent or Never.
  pullPolicy: IfNotPresent
# Secrets for pulling it, such as [{name: registry}].
imagePullSecrets: []
# text or json.
logFormat: text
# Labels for every object and pod.
commonLabels: {}
# Annotations for every object.
commonAnnotations: {}

# One replica leads, and the others stand by.
replicas: 1
# Made when there is more than one replica.
podDisruptionBudget:
  # Turn this off to bring your own.
  enabled: true
  # How many replicas a drain may take at once, as a number or a percentage.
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
# Where to mount them, as in a container's volumeMounts.
extraVolumeMounts: []
# More labels for the pods.
podLabels: {}
# Annotations for the pods.
podAnnotations: {}
# The pods' PriorityClass.
priorityClassName: ""
# Taints that the pods tolerate.
tolerations: []
# Labels that a node must have.
nodeSelector: {}
# As in a pod's spec.
affinity: {}
# As in a pod's spec. One without a labelSelector selects these pods.
topologySpreadConstraints: []

# The chart's CustomResourceDefinitions. They are upgraded with it, and kept when it goes.
crds:
  # Turn this off if something else installs them.
  enabled: true
# ClusterRoles that add those kinds to Kubernetes' admin, edit and view roles.
userRoles:
  # Turn this off to grant those rights yourself.
  enabled: true

# Has Prometheus Operator scrape every pod.
serviceMonitor:
  # It needs that operator's CRDs.
  enabled: false
  # Labels by which your Prometheus selects it.
  labels: {}
  # The time between scrapes. Empty leaves it to Prometheus.
  interval: ""
# A PrometheusRule with alerts about the controller itself.
alerts:
  # It needs serviceMonitor.
  enabled: false
  # Labels by which your Prometheus selects it.
  labels: {}
  # The names of alerts to leave out.
  disabled: []
# A ConfigMap with a Grafana dashboard of the controller itself.
dashboard:
  # It needs serviceMonitor.
  enabled: false
  # Labels by which Grafana's sidecar finds it.
  labels: {grafana_dashboard: "1"}
# NetworkPolicies that close all ports but the metrics and those that serve traffic.
networkPolicy:
  # It needs a network plugin that enforces them.
  enabled: false
  # Who may read the metrics, as in an ingress rule's from. Empty is anyone.
  metricsFrom: []
  # Egress rules, which must allow DNS and the API server. The default allows everything.
  egress: [{}]

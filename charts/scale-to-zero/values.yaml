# The namespaces to manage. ["*"] means all namespaces, and [] means the release's own namespace.
watchNamespaces: ["*"]

# The address of the Prometheus server for triggers that do not name a server.
prometheusAddress: ""
# A Secret in the release's namespace that holds the Authorization header for prometheusAddress. The header is sent to
# no other server.
prometheusAuthorization:
  # The Secret's name. If empty, no header is sent.
  secretName: ""
  # The key that holds the header's value.
  key: authorization
# The servers, apart from prometheusAddress, that triggers may name, as host or host:port. An empty list allows every
# server except those at local addresses, such as loopback and link-local addresses.
prometheusAllowedAddresses: []
# How long nodes and ingress controllers are given to act on a change to a Service's endpoints.
settleTime: 5s
# How often triggers are evaluated.
pollingInterval: 30s

# The resolver: the proxy that holds requests while a workload scales up from zero.
resolver:
  # How long the resolver holds a request while it waits for a pod.
  holdTimeout: 10m
  # How many requests each resolver replica may hold.
  maxHeld: 20000
  # How many of the requests that a replica holds may be for the same Service.
  maxHeldPerService: 10000
  # Whether the resolver runs a starting pod's probes itself, and forwards held requests as soon as the probes succeed.
  earlyRelease: true
  # Where the resolver sends requests: "pods" dials the pods directly, and "service" goes through the private Service.
  dial: pods
  # For service meshes. If set, traffic to HTTP ports goes to the resolver's port 8012, where the header of this name
  # identifies the Service.
  routeHeader: ""
  # How long a resolver's shutdown may wait for open connections and held requests. Must exceed holdTimeout.
  terminationGracePeriodSeconds: 3600
  # The number of resolver replicas. All replicas serve traffic.
  replicas: 2
  # A PodDisruptionBudget, which is created only when there is more than one replica.
  podDisruptionBudget:
    # Whether to create the PodDisruptionBudget. Turn this off to supply your own.
    enabled: true
    # How many replicas a drain may evict at once, as a number or a percentage.
    maxUnavailable: 1
  # The container's requests and limits.
  resources:
    requests: {cpu: 50m, memory: 64Mi}
    limits: {memory: 2Gi}
  # More flags, such as --threads=4.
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
  # By default, two replicas share a node only if there is no other node.
  topologySpreadConstraints:
    - topologyKey: kubernetes.io/hostname
      maxSkew: 1
      whenUnsatisfiable: DoNotSchedule
      nodeTaintsPolicy: Honor
      matchLabelKeys: [pod-template-hash]

# The observer: a pod on each node that sees whether the pods there are in use, from outside their traffic's path.
observer:
  # Whether to run the observers. The annotation quintet.dev/sleep-after needs them, and so does a traffic trigger on a
  # Service that has a selector. They run as root with CAP_SYS_ADMIN, so the release's namespace must allow the
  # privileged level of Pod Security.
  enabled: false
  # The folder on each node in which the container runtime mounts the pods' network namespaces.
  namespacesFolder: /var/run/netns
  # The container's requests and limits.
  resources:
    requests: {cpu: 10m, memory: 16Mi}
    limits: {memory: 256Mi}
  # More flags, such as --log-format=json.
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
  # Taints that the pods tolerate. A workload stays awake while it has a pod on a node with no observer.
  tolerations: [{operator: Exists}]
  # Labels that a node must have to run the pods.
  nodeSelector: {kubernetes.io/os: linux}
  # The pods' affinity, as in a pod's spec.
  affinity: {}

# The image that the chart's pods run.
image:
  # The image's name, including the registry.
  repository: localhost/quintet/scale-to-zero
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

# The number of controller replicas. One replica is the leader, and the others stand by. Without a standby, the loss of
# one node can keep every workload from waking.
replicas: 2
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
# The pods' topology spread constraints, as in a pod's spec. A constraint without a labelSelector selects these pods. By
# default, two replicas share a node only if there is no other node.
topologySpreadConstraints:
  - topologyKey: kubernetes.io/hostname
    maxSkew: 1
    whenUnsatisfiable: DoNotSchedule
    nodeTaintsPolicy: Honor
    matchLabelKeys: [pod-template-hash]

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
  # The peers that may reach the resolver, as in an ingress rule's `from`. An empty list allows anyone. The resolver
  # also checks each client against the NetworkPolicies of the workload that the client calls.
  trafficFrom: []
  # The pods' egress rules, which must allow DNS and the API server. The default allows everything.
  egress: [{}]

# The namespaces to manage. ["*"] means all namespaces, and [] means the release's own namespace.
watchNamespaces: ["*"]

# The pool that this release is for; each pool needs its own release. Set deployment, which is all that a pool with
# OpenEBS's pod needs. For a pool without one, set node, and cspiId and name or else cstorId.
pool:
  # The pool's Deployment, which has the name of its CStorPoolInstance or CStorPool, and must be in the release's
  # namespace. The controller takes the place of OpenEBS's sidecar in that pod.
  deployment: ""
  # Whether to restart that pod although a volume has no quorum of Healthy replicas on other pools, and so stops meanwhile.
  allowOutage: false
  # The node on which the pool's engine runs.
  node: ""
  # The UID of the CStorPoolInstance.
  cspiId: ""
  # The UID of the CStorPoolCluster that the CStorPoolInstance belongs to.
  name: ""
  # The UID of a legacy CStorPool.
  cstorId: ""

# The cStor engine, which serves the pool. Without pool.deployment, set image, and either socketFolder or lockFile.
engine:
  # An image with the engine's zfs, zpool and zrepl on its PATH.
  image: ""
  # To attach to an engine that is already running: the folder on the node that holds the engine's socket.
  socketFolder: ""
  # To run the engine in the controller's pod: the path on the node of the zrepl.lock that the pool's previous engine
  # used. The new engine waits for that lock, so two engines never have the pool at once. OpenEBS keeps the file in the
  # folder that its pool pod mounts as /tmp.
  lockFile: ""
  # The folders on the node that hold the pool's devices or files, such as [/dev]. If any are given, the pod is
  # privileged, and the controller imports or creates the pool, and adds or replaces its disks. Required with lockFile.
  deviceFolders: []
  # The requests and limits of the engine's container, which runs only with lockFile.
  resources: {}
  # The kubelet's folder on the node, in which the Jobs of checkOnly and export find the socket of pool.deployment.
  kubeletFolder: /var/lib/kubelet

# Whether to run `cstor-replica check` as a Job at each install or upgrade, in place of the controller. Requires
# pool.deployment or engine.socketFolder.
checkOnly: false

# A Job that copies a volume into a claim and verifies it, in place of the controller. Requires pool.deployment, or
# pool.node, engine.image and engine.socketFolder.
export:
  # The volume, which has the name of its PersistentVolume, or VOLUME@SNAPSHOT. The Job runs if this is set.
  volume: ""
  # The PersistentVolumeClaim to fill, in the release's namespace. The pool's node must be able to attach it.
  claim: ""
  # The claim's volumeMode. Block gets the volume's image, and Filesystem its files. If empty, Helm reads the claim.
  volumeMode: ""
  # Whether to copy a replica that may be behind the others.
  force: false
  # Whether to write to a claim that is not empty.
  overwrite: false

# The number of seconds between periodic checks of the pool and of each volume.
resyncInterval: 30

# The image that the chart's pods run.
image:
  # The image's name, including the registry.
  repository: localhost/quintet/cstor-replica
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

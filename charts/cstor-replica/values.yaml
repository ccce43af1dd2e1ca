# The namespaces to manage. ["*"] is all of them, and [] is the release's own.
watchNamespaces: ["*"]

# One release serves one pool. Give cspiId and name, or cstorId for a legacy pool.
pool:
  # The node on which the pool's engine runs. Required.
  node: ""
  # The UID of the CStorPoolInstance.
  cspiId: ""
  # The UID of its CStorPoolCluster.
  name: ""
  # The UID of a legacy CStorPool.
  cstorId: ""

# The cStor engine, which has the pool.
engine:
  # An image with the engine's zfs, zpool and zrepl on its PATH. Required.
  image: ""
  # To attach to a running engine: the folder on the node that holds its socket.
  socketFolder: ""
  # To run the engine ourselves: the zrepl.lock on the node that the pool's last engine used. Ours
  # waits for that lock, so two never have the pool at once. OpenEBS keeps it in the folder that its
  # pool pod mounts as /tmp.
  lockFile: ""
  # The folders on the node with the pool's devices or files, such as [/dev]. With any, the pool is
  # imported when the engine lacks it, and the pod is privileged. Required with lockFile.
  deviceFolders: []
  # The requests and limits of the engine that we run.
  resources: {}

# Runs `cstor-replica check` as a Job, at each install or upgrade, in place of the controller. It needs socketFolder.
checkOnly: false

# Seconds between looks at the pool and each volume.
resyncInterval: 30

# The image that the pods run.
image:
  # Its name, with the registry.
  repository: localhost/quintet/cstor-replica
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

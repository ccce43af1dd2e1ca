image:
  repository: localhost/quintet/cstor-replica
  tag: dev
  pullPolicy: IfNotPresent

# The namespaces to manage. ["*"] is all of them, and [] is the release's own.
watchNamespaces: ["*"]
# text or json.
logFormat: text
extraArgs: []
resources:
  requests: {cpu: 10m, memory: 32Mi}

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

engine:
  # An image with the engine's zfs and zpool on its PATH. Required.
  image: ""
  # The folder on the node that holds the running engine's socket. Required.
  socketFolder: ""

# Seconds between looks at each volume.
resyncInterval: 30

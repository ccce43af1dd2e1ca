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
  requests: {cpu: 10m, memory: 48Mi}
  limits: {memory: 512Mi}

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
  resources: {}

# Runs `cstor-replica check` once, as a Job, in place of the controller. It needs socketFolder.
checkOnly: false

# Seconds between looks at each volume.
resyncInterval: 30

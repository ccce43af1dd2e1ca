image:
  repository: localhost/quintet/scale-to-zero
  tag: dev
  pullPolicy: IfNotPresent

# The namespaces to manage. ["*"] is all of them, and [] is the release's own.
watchNamespaces: ["*"]
# One replica leads, and the others stand by.
replicas: 1
# text or json.
logFormat: text
extraArgs: []
resources:
  requests: {cpu: 10m, memory: 48Mi}
  limits: {memory: 512Mi}

crds:
  # Turn this off if something else installs them. They are kept on uninstall.
  enabled: true

# The Prometheus of triggers that name none.
prometheusAddress: ""
# A Secret in the release's namespace with the Authorization header for that Prometheus, and for no other.
prometheusAuthorization:
  secretName: ""
  key: authorization
# The only other servers that triggers may name, as host or host:port. Empty allows all but local addresses.
prometheusAllowedAddresses: []
# How long the nodes are given to act on a change of endpoints.
settleTime: 2s
# How often triggers are evaluated.
pollingInterval: 30s

# The proxy that holds requests while a service wakes.
resolver:
  replicas: 2
  # How long a request waits for a pod.
  holdTimeout: 10m
  # How many requests may wait in each replica, in all and for one service.
  maxHeld: 20000
  maxHeldPerService: 10000
  # Run a starting pod's own probes, and release requests as soon as they pass. It lets the resolver read pods.
  earlyRelease: true
  # pods, or service to go through the private Service.
  dial: pods
  # For meshes: send HTTP ports to port 8012, where this header names the Service.
  routeHeader: ""
  # A shutdown waits for held requests, so keep this above holdTimeout.
  terminationGracePeriodSeconds: 720
  extraArgs: []
  resources:
    requests: {cpu: 50m, memory: 64Mi}
    limits: {memory: 2Gi}

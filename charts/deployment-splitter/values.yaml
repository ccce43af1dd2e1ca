image:
  repository: localhost/quintet/deployment-splitter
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

# Marks our copies in the members. Hubs that share a member need different ids.
hubId: hub
# How long an unreachable member keeps its share.
failoverAfter: 60s
# How long a member that has failed must be back before replicas return to it.
failbackAfter: 2m
# How long a pod may be unschedulable before its replica moves to another member.
spillAfter: 60s
# Let splits ask for their Secrets to be copied. The controller can then read all Secrets in the managed namespaces.
copySecrets: false
# Also split Deployments that are labelled quintet.dev/split=true. The hub must run no Deployment controller.
splitRoots: false
# Let members' kubeconfigs run programs and read files in the controller's pod.
trustKubeconfigs: false

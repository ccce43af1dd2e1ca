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
  requests: {cpu: 10m, memory: 32Mi}

crds:
  # Turn this off if something else installs them. They are kept on uninstall.
  enabled: true

# Marks our copies in the members. Hubs that share a member need different ids.
hubId: hub

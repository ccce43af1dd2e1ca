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
  requests: {cpu: 10m, memory: 32Mi}

crds:
  # Turn this off if something else installs them. They are kept on uninstall.
  enabled: true

# The Prometheus of triggers that name none.
prometheusAddress: ""
# How often triggers are evaluated.
pollingInterval: 30s

# The proxy that holds requests while a service wakes.
resolver:
  replicas: 2
  extraArgs: []
  resources:
    requests: {cpu: 50m, memory: 32Mi}

image:
  repository: localhost/quintet/virtualservice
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

# How a call to a host that is not yet imported travels. "passthrough" sends it unencrypted.
# Left empty, calls are learned and no Sidecar is written.
firstCall: ""
rootNamespace: istio-system
clusterDomain: cluster.local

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
  requests: {cpu: 10m, memory: 48Mi}
  limits: {memory: 512Mi}

crds:
  # Turn this off if something else installs them. They are kept on uninstall.
  enabled: true

# How a call to a host that is not yet imported travels. "passthrough" sends it unencrypted, and
# "mtls" keeps encryption and identity. Left empty, calls are learned and no Sidecar is written.
firstCall: ""
# Istio's root namespace, whose policies hold for the whole mesh.
rootNamespace: istio-system
# Where istiod and its mesh configuration are, if not in the root namespace. It must exist.
istioNamespace: ""
clusterDomain: cluster.local

# Warn when a caller's pods have sent no log for this long.
silenceAfter: 1h
# Forget an HTTP callee that has not been called for this long, such as 720h. Empty is never.
forgetAfter: ""
# Restricted callers log only calls to hosts that they do not import. This rules out forgetAfter,
# and no silence is reported.
logMissesOnly: false
# A Prometheus with Istio's metrics, to ask once for each caller's earlier calls, and how far back.
prometheusAddress: ""
prometheusWindow: 168h

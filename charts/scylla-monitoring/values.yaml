image:
  repository: localhost/quintet/scylla-monitoring
  tag: dev
  pullPolicy: IfNotPresent

# The namespaces to manage. ["*"] is all of them, and [] is the release's own.
# The controller can read Secrets wherever it manages, so the default is narrow.
watchNamespaces: []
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

# The group of the ScyllaDBMonitorings to serve. scylla-operator cannot switch off its own
# controller for scylla.scylladb.com, so beside it use quintet.dev.
apiGroup: scylla.scylladb.com

# These apply to every stack.
grafanaImage: grafana/grafana:12.4.6
prometheusVersion: v3.12.0
# The image of that version. Left empty, Prometheus Operator chooses it.
prometheusImage: ""

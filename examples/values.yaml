# Values for a controller that people depend on. cstor-replica takes all but the first two.
replicas: 2
topologySpreadConstraints:
  - topologyKey: kubernetes.io/hostname
    maxSkew: 1
    whenUnsatisfiable: DoNotSchedule
    # Without these, a tainted node or the old pods could keep an upgrade's first pod pending.
    nodeTaintsPolicy: Honor
    matchLabelKeys: [pod-template-hash]
logFormat: json
serviceMonitor: {enabled: true, labels: {release: prometheus}}
alerts: {enabled: true, labels: {release: prometheus}}
dashboard: {enabled: true}
networkPolicy:
  enabled: true
  metricsFrom:
    - namespaceSelector:
        matchLabels: {kubernetes.io/metadata.name: monitoring}

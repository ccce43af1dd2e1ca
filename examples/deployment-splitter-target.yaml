apiVersion: workload.kcp.dev/v1alpha1
kind: SyncTarget
metadata:
  name: east
  labels: {tier: edge}
  annotations: {quintet.dev/namespaces: apps}
spec: {}

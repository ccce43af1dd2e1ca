apiVersion: quintet.dev/v1alpha1
kind: DeploymentSplit
metadata:
  name: web
spec:
  templateRef: {name: web}
  replicas: 6
  rollout:
    soak: 10m
    waves:
      - targets: [{name: west}]
      - targets: [{selector: {matchLabels: {tier: edge}}}]

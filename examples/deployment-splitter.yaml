apiVersion: apps/v1
kind: Deployment
metadata:
  name: web
spec:
  replicas: 0
  selector:
    matchLabels: {app: web}
  template:
    metadata:
      labels: {app: web}
    spec:
      containers:
        - {name: web, image: localhost/web:1}
---
apiVersion: quintet.dev/v1alpha1
kind: DeploymentSplit
metadata:
  name: web
spec:
  templateRef: {name: web}
  replicas: 11
  targets:
    - {name: east, weight: 2}
    - selector:
        matchLabels: {tier: edge}

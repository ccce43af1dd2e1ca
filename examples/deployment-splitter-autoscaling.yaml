apiVersion: quintet.dev/v1alpha1
kind: DeploymentSplit
metadata:
  name: web
spec:
  templateRef: {name: web}
  autoscaling:
    minReplicas: 2
    maxReplicas: 20
    metrics:
      - type: Resource
        resource:
          name: cpu
          target: {type: Utilization, averageUtilization: 50}

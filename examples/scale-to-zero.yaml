apiVersion: elasti.truefoundry.com/v1alpha1
kind: ElastiService
metadata:
  name: web
spec:
  service: web
  scaleTargetRef: {apiVersion: apps/v1, kind: Deployment, name: web}
  cooldownPeriod: 300
  triggers:
    - type: prometheus
      metadata:
        serverAddress: http://prometheus.shop.svc.cluster.local:9090
        query: sum(rate(web_requests_total[2m])) or vector(0)
        threshold: "0.01"

apiVersion: quintet.dev/v1alpha1
kind: DeploymentSplit
metadata:
  name: web
spec:
  templateRef: {name: web}
  replicas: 2
  mode: Duplicated
  overrides:
    - targets: [{name: east}]
      patch:
        - {op: replace, path: /spec/template/spec/containers/0/image, value: localhost/mirror/web:1}
    - targets: [{selector: {matchLabels: {tier: edge}}}]
      kind: ConfigMap
      name: settings
      patch:
        - {op: add, path: /data/cache, value: "on"}

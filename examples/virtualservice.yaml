apiVersion: v1
kind: Service
metadata:
  name: front
  annotations: {lazy-xds: "true"}
spec:
  selector: {app: front}
  ports:
    - {name: http, port: 80}

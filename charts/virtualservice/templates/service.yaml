{{- $annotations := dict "networking.istio.io/exportTo" "*" -}}
# Receives the sidecars' access logs. This Service is exported to every namespace, whatever the mesh's default.
apiVersion: v1
kind: Service
metadata: {{- include "quintet.metadata" (dict "root" . "annotations" $annotations) | nindent 2 }}
spec:
  ipFamilyPolicy: PreferDualStack
  selector: {{- include "quintet.selector" (dict "root" .) | nindent 4 }}
  ports:
    - {name: grpc-als, port: 9090, targetPort: grpc-als}

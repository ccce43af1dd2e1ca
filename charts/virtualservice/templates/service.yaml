apiVersion: v1
kind: Service
{{- /* Whatever the mesh's default, every caller must be able to reach it. */}}
{{ include "quintet.metadata" (dict "root" . "annotations" (dict "networking.istio.io/exportTo" "*")) }}
spec:
  ipFamilyPolicy: PreferDualStack
  selector: {{- include "quintet.selector" (dict "root" .) | nindent 4 }}
  ports:
    - {name: grpc-als, port: 9090, targetPort: grpc-als}

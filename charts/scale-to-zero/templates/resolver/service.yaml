{{- $resolver := dict "root" . "component" "resolver" -}}
# This Service's endpoints tell the controller which resolvers are ready, and tell a mesh which ports they have.
apiVersion: v1
kind: Service
metadata: {{- include "quintet.metadata" $resolver | nindent 2 }}
spec:
  clusterIP: None
  ipFamilyPolicy: PreferDualStack
  selector: {{- include "quintet.selector" $resolver | nindent 4 }}
  ports:
    - {name: admin, port: 30999}
    {{- if .Values.resolver.routeHeader }}
    - {name: http-proxy, port: 8012}
    {{- end }}

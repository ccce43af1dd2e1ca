# Leads the chart's Service to a controller that runs outside the cluster, at an address that pods can reach.
apiVersion: discovery.k8s.io/v1
kind: EndpointSlice
metadata:
  name: virtualservice-outside
  namespace: quintet
  labels: {kubernetes.io/service-name: virtualservice}
addressType: IPv4
endpoints:
  - addresses: [192.0.2.1]
ports:
  - {name: grpc-als, port: 9090}

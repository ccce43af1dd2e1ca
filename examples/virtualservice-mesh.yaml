# What Istio's mesh configuration needs, for a release named virtualservice in the namespace quintet.
extensionProviders:
  - name: lazyxds
    envoyHttpAls:
      service: virtualservice.quintet.svc.cluster.local
      port: 9090

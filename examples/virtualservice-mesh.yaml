# What Istio's mesh configuration needs, for a release named virtualservice in the namespace quintet.
extensionProviders:
  - name: lazyxds
    envoyOtelAls:
      service: virtualservice.quintet.svc.cluster.local
      port: 9090
      logFormat:
        text: >-
          %ENVIRONMENT(POD_NAME)%.%ENVIRONMENT(POD_NAMESPACE)% %DOWNSTREAM_LOCAL_ADDRESS_WITHOUT_PORT%
          %UPSTREAM_CLUSTER% %REQ(:AUTHORITY)%

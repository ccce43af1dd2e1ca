apiVersion: v2
name: virtualservice
description: Gives each Istio sidecar only the services that its workload calls
type: application
version: 0.1.0
appVersion: 0.1.0
kubeVersion: ">=1.30.0-0"
annotations:
  artifacthub.io/license: Apache-2.0
  # The controller releases the objects that it manages before it is removed.
  quintet.dev/releases: "true"

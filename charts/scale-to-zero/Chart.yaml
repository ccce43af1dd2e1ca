apiVersion: v2
name: scale-to-zero
description: Sleeps idle services and wakes them on the next request
type: application
version: 0.1.0
appVersion: 0.1.0
kubeVersion: ">=1.30.0-0"
annotations:
  artifacthub.io/license: Apache-2.0
  # The controller releases the objects that it manages before it is removed.
  quintet.dev/releases: "true"

apiVersion: v2
name: deployment-splitter
description: Runs one Deployment across several clusters
type: application
version: 0.1.0
appVersion: 0.1.0
kubeVersion: ">=1.30.0-0"
annotations:
  artifacthub.io/license: Apache-2.0
  # The controller releases the objects that it manages before it is removed.
  quintet.dev/releases: "true"

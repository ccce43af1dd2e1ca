apiVersion: v2
name: cstor-replica
description: Keeps a cStor pool's ZFS volumes in step with its CStorVolumeReplicas
type: application
version: 0.1.0
appVersion: 0.1.0
kubeVersion: ">=1.30.0-0"
annotations:
  artifacthub.io/license: Apache-2.0

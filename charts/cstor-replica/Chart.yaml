apiVersion: v2
name: cstor-replica
description: Runs a cStor pool's volumes, disks and backups, and copies volumes out of it
type: application
version: 0.1.0
appVersion: 0.1.0
kubeVersion: ">=1.30.0-0"
annotations:
  artifacthub.io/license: Apache-2.0

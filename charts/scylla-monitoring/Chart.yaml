apiVersion: v2
name: scylla-monitoring
description: Turns a ScyllaDBMonitoring into Prometheus, Grafana, dashboards and alerts
type: application
version: 0.1.0
appVersion: 0.1.0
kubeVersion: ">=1.30.0-0"
annotations:
  artifacthub.io/license: Apache-2.0
  # The controller releases the objects that it manages before it is removed.
  quintet.dev/releases: "true"

#!/usr/bin/env bash
# Replaces KubeElasti with scale-to-zero while services sleep and serve. It can be run again.
#
#   examples/move-from-kubeelasti.sh OLD_RELEASE OLD_NAMESPACE [arguments for helm install...]
set -euo pipefail
old_release=${1:?name the Helm release of KubeElasti} old_namespace=${2:?name its namespace}
chart=$(dirname "$0")/../charts/scale-to-zero
empty_chart=$(mktemp -d)
trap 'rm -rf "$empty_chart"' EXIT

# Waits until kubectl's output has no line that matches $1, for as long as KubeElasti holds a request.
until_none() {
  local output deadline=$((SECONDS + 600))
  while output=$(kubectl get --all-namespaces "${@:2}") || exit; grep -E -e "$1" <<<"$output"; do
    ((SECONDS < deadline)) || return 1
    sleep 2
  done
}

# 1. Install beside KubeElasti, and take its CRD over.
kubectl annotate --overwrite crd elastiservices.elasti.truefoundry.com helm.sh/resource-policy=keep
helm upgrade --install scale-to-zero "$chart" --namespace quintet --create-namespace \
  --take-ownership --force-conflicts --wait "${@:3}"

# 2. Wait until nothing leads to its resolver, and the requests that it holds have their pods.
until_none '-endpointslice-to-resolver-' endpointslices --output name ||
  { echo "these were not taken over; see why with: kubectl get elastiservices --all-namespaces" >&2; exit 1; }
until_none ' (<none>|Waking)$' elastiservices --no-headers \
  --output 'custom-columns=NAME:.metadata.name,REASON:.status.conditions[?(@.type=="Ready")].reason' ||
  echo "going on: their pods are not coming, and their requests have timed out" >&2
sleep 5 # Its resolver looks for pods every 3 seconds.

# 3. Remove it. A plain uninstall may delete the CRD, and with it every ElastiService, whatever the
# annotation says. An upgrade honours the annotation, so upgrade to a chart that holds nothing.
printf 'apiVersion: v2\nname: empty\nversion: 0.0.0\n' >"$empty_chart/Chart.yaml"
helm upgrade "$old_release" "$empty_chart" --namespace "$old_namespace"
helm uninstall "$old_release" --namespace "$old_namespace"

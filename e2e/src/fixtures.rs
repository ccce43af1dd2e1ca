//! Other projects' CRDs: the real ones if `UPSTREAM_FIXTURES` is set, else stand-ins with no schema.

use std::{collections::BTreeMap, path::PathBuf};

use anyhow::{Context, Result};
use parking_lot::Mutex;
use serde_json::{Value, json};
use tokio::process::Command;

use crate::{
    Api,
    chart::{objects_in, render},
};

/// A file or folder among the upstream fixtures.
pub fn upstream(path: &str) -> Option<PathBuf> {
    Some(PathBuf::from(std::env::var_os("UPSTREAM_FIXTURES")?).join(path))
}

/// KubeElasti's CRD. The stand-in is scale-to-zero's CRD, less the status fields that Quintet
/// added.
pub async fn kubeelasti_crd() -> Result<String> {
    if let Some(path) = upstream("scale-to-zero/crd-elastiservices.yaml") {
        return Ok(std::fs::read_to_string(path)?);
    }
    let mut crd: Value =
        serde_yaml::from_str(&crate::run(Command::new("scale-to-zero").arg("crds"), "").await?)?;
    crd["metadata"]["annotations"] = json!({});
    let status = &mut crd["spec"]["versions"][0]["schema"]["openAPIV3Schema"]["properties"]["status"]
        ["properties"];
    status
        .as_object_mut()
        .context("no status")?
        .retain(|name, _| name != "conditions" && name != "observedGeneration");
    Ok(crd.to_string())
}

/// The CRDs of `chart`, and those of other projects that its controller needs.
pub(crate) async fn crds_for(chart: &str) -> Result<Vec<Value>> {
    static PARSED: Mutex<BTreeMap<String, Vec<Value>>> = Mutex::new(BTreeMap::new());
    if let Some(crds) = PARSED.lock().get(chart) {
        return Ok(crds.clone());
    }
    let mut crds = match chart {
        // Its chart has no CRD.
        "cstor-replica" => return ThirdParty::CSTOR.crds(),
        "scylla-monitoring" => ThirdParty::PROMETHEUS_OPERATOR.crds()?,
        "virtualservice" => ThirdParty::ISTIO.crds()?,
        _ => Vec::new(),
    };
    crds.extend(render(chart, chart, &json!({})).await?);
    crds.retain(|object| object["kind"] == quintet::meta::kinds::CRD.name);
    PARSED.lock().insert(chart.into(), crds.clone());
    Ok(crds)
}

/// The CRDs of one other project.
pub struct ThirdParty {
    files: &'static [&'static str],
    /// Group, version, kind and plural.
    kinds: &'static [[&'static str; 4]],
    has_status_subresource: bool,
}

impl ThirdParty {
    pub const ISTIO: Self = Self {
        files: &["virtualservice/crds/crd-all.gen.yaml"],
        kinds: &[
            ["networking.istio.io", "v1", "Sidecar", "sidecars"],
            [
                "networking.istio.io",
                "v1",
                "VirtualService",
                "virtualservices",
            ],
            [
                "networking.istio.io",
                "v1",
                "ServiceEntry",
                "serviceentries",
            ],
            [
                "networking.istio.io",
                "v1",
                "DestinationRule",
                "destinationrules",
            ],
            [
                "networking.istio.io",
                "v1alpha3",
                "EnvoyFilter",
                "envoyfilters",
            ],
            ["telemetry.istio.io", "v1", "Telemetry", "telemetries"],
            [
                "security.istio.io",
                "v1",
                "PeerAuthentication",
                "peerauthentications",
            ],
            [
                "security.istio.io",
                "v1",
                "AuthorizationPolicy",
                "authorizationpolicies",
            ],
        ],
        has_status_subresource: true,
    };
    pub const PROMETHEUS_OPERATOR: Self = Self {
        files: &[
            "scylla-monitoring/crds/monitoring.coreos.com_prometheuses.yaml",
            "scylla-monitoring/crds/monitoring.coreos.com_servicemonitors.yaml",
            "scylla-monitoring/crds/monitoring.coreos.com_prometheusrules.yaml",
        ],
        kinds: &[
            ["monitoring.coreos.com", "v1", "Prometheus", "prometheuses"],
            [
                "monitoring.coreos.com",
                "v1",
                "ServiceMonitor",
                "servicemonitors",
            ],
            [
                "monitoring.coreos.com",
                "v1",
                "PrometheusRule",
                "prometheusrules",
            ],
        ],
        has_status_subresource: true,
    };
    pub const CSTOR: Self = Self {
        files: &["cstor-replica/crd/cstor.openebs.io_v1.yaml"],
        kinds: &[[
            "cstor.openebs.io",
            "v1",
            "CStorVolumeReplica",
            "cstorvolumereplicas",
        ]],
        has_status_subresource: false,
    };
    pub const LEGACY_CSTOR: Self = Self {
        files: &["cstor-replica/crd/openebs.io_v1alpha1.yaml"],
        kinds: &[[
            "openebs.io",
            "v1alpha1",
            "CStorVolumeReplica",
            "cstorvolumereplicas",
        ]],
        has_status_subresource: false,
    };
    /// Backups and restores, and the node disk manager's kinds.
    pub const CSTOR_OPERATIONS: Self = Self {
        files: &[],
        kinds: &[
            ["cstor.openebs.io", "v1", "CStorBackup", "cstorbackups"],
            [
                "cstor.openebs.io",
                "v1",
                "CStorCompletedBackup",
                "cstorcompletedbackups",
            ],
            ["cstor.openebs.io", "v1", "CStorRestore", "cstorrestores"],
            ["openebs.io", "v1alpha1", "CStorBackup", "cstorbackups"],
            [
                "openebs.io",
                "v1alpha1",
                "CStorCompletedBackup",
                "cstorcompletedbackups",
            ],
            ["openebs.io", "v1alpha1", "BlockDevice", "blockdevices"],
            [
                "openebs.io",
                "v1alpha1",
                "BlockDeviceClaim",
                "blockdeviceclaims",
            ],
        ],
        has_status_subresource: false,
    };
    pub const CSTOR_POOL: Self = Self {
        files: &[],
        kinds: &[[
            "cstor.openebs.io",
            "v1",
            "CStorPoolInstance",
            "cstorpoolinstances",
        ]],
        has_status_subresource: false,
    };
    pub const LEGACY_CSTOR_POOL: Self = Self {
        files: &[],
        kinds: &[["openebs.io", "v1alpha1", "CStorPool", "cstorpools"]],
        has_status_subresource: false,
    };

    pub const KEDA: Self = Self {
        files: &[],
        kinds: &[["keda.sh", "v1alpha1", "ScaledObject", "scaledobjects"]],
        has_status_subresource: true,
    };
    /// The other kinds that Prometheus Operator and scylla-operator will not start without.
    pub const FOR_OPERATORS: Self = Self {
        files: &[],
        kinds: &[
            ["monitoring.coreos.com", "v1", "PodMonitor", "podmonitors"],
            ["monitoring.coreos.com", "v1", "Probe", "probes"],
            [
                "scylla.scylladb.com",
                "v1",
                "ScyllaCluster",
                "scyllaclusters",
            ],
            [
                "scylla.scylladb.com",
                "v1alpha1",
                "NodeConfig",
                "nodeconfigs",
            ],
            [
                "scylla.scylladb.com",
                "v1alpha1",
                "RemoteKubernetesCluster",
                "remotekubernetesclusters",
            ],
            [
                "scylla.scylladb.com",
                "v1alpha1",
                "ScyllaDBCluster",
                "scylladbclusters",
            ],
            [
                "scylla.scylladb.com",
                "v1alpha1",
                "ScyllaDBDatacenter",
                "scylladbdatacenters",
            ],
        ],
        has_status_subresource: true,
    };
    pub const GATEWAY_API: Self = Self {
        files: &[],
        kinds: &[["gateway.networking.k8s.io", "v1", "HTTPRoute", "httproutes"]],
        has_status_subresource: true,
    };
    pub const METRICS_API: Self = Self {
        files: &[],
        kinds: &[["metrics.k8s.io", "v1beta1", "PodMetrics", "pods"]],
        has_status_subresource: false,
    };
    pub const CLUSTER_INVENTORY: Self = Self {
        files: &["deployment-splitter/crd-clusterprofiles.multicluster.x-k8s.io.yaml"],
        kinds: &[[
            "multicluster.x-k8s.io",
            "v1alpha1",
            "ClusterProfile",
            "clusterprofiles",
        ]],
        has_status_subresource: true,
    };
    pub const ARGO_ROLLOUTS: Self = Self {
        files: &[],
        kinds: &[["argoproj.io", "v1alpha1", "Rollout", "rollouts"]],
        has_status_subresource: true,
    };

    pub async fn install(&self, api: &Api) -> Result<()> {
        api.apply_objects("", &self.crds()?).await
    }

    fn crds(&self) -> Result<Vec<Value>> {
        let mut crds = Vec::new();
        for path in self.files.iter().filter_map(|file| upstream(file)) {
            crds.extend(objects_in(&std::fs::read_to_string(path)?)?);
        }
        if crds.is_empty() {
            crds.extend(self.kinds.iter().map(|kind| self.stand_in(kind)));
        }
        Ok(crds)
    }

    fn stand_in(&self, [group, version, kind, plural]: &[&str; 4]) -> Value {
        let mut version = json!({
            "name": version, "served": true, "storage": true,
            "schema": {"openAPIV3Schema": {"type": "object", "x-kubernetes-preserve-unknown-fields": true}},
            "subresources": if self.has_status_subresource { json!({"status": {}}) } else { json!({}) },
        });
        if *kind == "Rollout" {
            version["subresources"]["scale"] = json!({"specReplicasPath": ".spec.replicas", "statusReplicasPath": ".status.replicas"});
        }
        let scope = if *kind == "CStorPool" {
            "Cluster"
        } else {
            "Namespaced"
        };
        let mut versions = vec![version.clone()];
        if *kind == "HTTPRoute" {
            // An older istiod watches this version, and does not start without it.
            version["name"] = "v1beta1".into();
            version["storage"] = false.into();
            versions.push(version);
        }
        json!({
            "apiVersion": "apiextensions.k8s.io/v1",
            "kind": "CustomResourceDefinition",
            "metadata": {
                "name": format!("{plural}.{group}"),
                // The groups under k8s.io require it.
                "annotations": {"api-approved.kubernetes.io": "unapproved, a stand-in"},
            },
            "spec": {"group": group, "scope": scope, "names": {"kind": kind, "plural": plural}, "versions": versions},
        })
    }
}

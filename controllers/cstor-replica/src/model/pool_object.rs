//! The object that stands for a pool: a CStorPoolInstance, or a legacy CStorPool.

use quintet::{
    cache::Projection,
    meta::{Key, Labels, Meta},
    outcome::Result,
};
use serde::Deserialize;
use serde_json::Value;

use super::{
    layout::{Layout, layout_of},
    volume,
};
use crate::api::{
    VersionDetails,
    names::{DISABLE_RECONCILE, FORMER_POOL_NAME, HOSTNAME_LABEL},
    text_of,
};

/// What the controller reads of either kind. The legacy kind has no schema, so a value may have any
/// type.
#[derive(Debug, PartialEq, Deserialize)]
#[serde(from = "RawPool")]
pub struct PoolObject {
    pub meta: Meta,
    /// `roThresholdLimit`, as it was given.
    pub threshold: Value,
    compression: String,
    /// An instance's raid groups.
    pub layout: Result<Layout>,
    /// How many devices a legacy pool's spec has.
    pub legacy_devices: usize,
    node_selector: Labels,
    pub host_name: String,
    pub version: VersionDetails,
    pub status: Value,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct RawPool {
    metadata: Meta,
    #[serde(default)]
    spec: Value,
    #[serde(default)]
    status: Value,
    #[serde(default)]
    version_details: Value,
}

impl From<RawPool> for PoolObject {
    fn from(object: RawPool) -> Self {
        let RawPool {
            metadata,
            spec,
            status,
            version_details,
        } = object;
        let legacy_groups = spec["group"].as_array().into_iter().flatten();
        let config = spec.get("poolConfig").unwrap_or(&spec["poolSpec"]);
        Self {
            meta: metadata,
            threshold: config["roThresholdLimit"].clone(),
            compression: text_of(&config["compression"]).trim().to_ascii_lowercase(),
            layout: layout_of(&spec),
            legacy_devices: legacy_groups
                .filter_map(|group| group["blockDevice"].as_array())
                .map(Vec::len)
                .sum(),
            version: VersionDetails::deserialize(version_details).unwrap_or_default(),
            node_selector: Labels::deserialize(&spec["nodeSelector"]).unwrap_or_default(),
            host_name: spec["hostName"].as_str().unwrap_or_default().into(),
            status,
        }
    }
}

impl Projection for PoolObject {
    fn index(&self, _: &Key) -> Vec<String> {
        vec![self.meta.uid.clone()]
    }
}

impl PoolObject {
    /// Whether `other` differs in nothing that asks for a change to the pool.
    pub fn asks_the_same_as(&self, other: &Self) -> bool {
        self.threshold == other.threshold
            && self.compression == other.compression
            && self.layout == other.layout
            && self.legacy_devices == other.legacy_devices
            && self.version == other.version
            && self.meta.annotations == other.meta.annotations
            && self.is_paused() == other.is_paused()
            && self.meta.is_deleting() == other.meta.is_deleting()
    }

    /// The compression of an instance's pool.
    pub fn compression(&self) -> Result<&str> {
        volume::compression("spec.poolConfig.compression", &self.compression, "lz4")
    }

    /// Whether the phase says that no controller has had the pool yet. OpenEBS's sidecar creates a
    /// pool in the same phases.
    pub fn was_never_created(&self) -> bool {
        matches!(
            self.status["phase"].as_str().unwrap_or_default(),
            "" | "Pending" | "Init" | "PoolCreationFailed"
        )
    }

    /// The name that the pool has on its disks, if it comes from a legacy pool or another cluster.
    pub fn former_name(&self) -> Option<&str> {
        self.meta
            .annotation(FORMER_POOL_NAME)
            .map(str::trim)
            .filter(|name| !name.is_empty())
    }

    /// Whether the pool is to be left as it is.
    pub fn is_paused(&self) -> bool {
        self.meta.is_paused() || self.meta.annotation(DISABLE_RECONCILE) == Some("true")
    }

    /// The UID of an instance's CStorPoolCluster, after which its pool is named.
    pub fn cluster_uid(&self) -> Option<&str> {
        let cluster = self
            .meta
            .owner_references
            .iter()
            .find(|owner| owner.kind == "CStorPoolCluster")?;
        Some(&cluster.uid)
    }

    /// Whether an instance may be on the node with these labels. An instance that neither names nor
    /// selects a node may be on any.
    pub fn may_be_on(&self, node: &Labels) -> bool {
        // A host name comes first, since other labels may fit several nodes.
        let host_name = self
            .node_selector
            .get(HOSTNAME_LABEL)
            .unwrap_or(&self.host_name);
        if host_name.is_empty() {
            self.node_selector
                .iter()
                .all(|(name, value)| node.get(name) == Some(value))
        } else {
            node.get(HOSTNAME_LABEL) == Some(host_name)
        }
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn an_instance_is_on_the_node_that_it_selects_or_names() {
        let node = Labels::from([
            (HOSTNAME_LABEL.into(), "a".into()),
            ("rack".into(), "1".into()),
        ]);
        for (spec, expected) in [
            (json!({"nodeSelector": {"rack": "1"}}), true),
            (
                json!({"nodeSelector": {"rack": "1", HOSTNAME_LABEL: "b"}, "hostName": "b"}),
                false,
            ),
            (
                json!({"nodeSelector": {"rack": "relabelled"}, "hostName": "a"}),
                true,
            ),
            (
                json!({"nodeSelector": {"rack": "1"}, "hostName": "b"}),
                false,
            ),
            (json!({"hostName": "b"}), false),
            (json!({}), true),
        ] {
            let instance = PoolObject::deserialize(json!({"metadata": {}, "spec": spec})).unwrap();
            assert_eq!(instance.may_be_on(&node), expected, "{spec}");
        }
    }
}

//! The object that stands for a pool: a CStorPoolInstance, or a legacy CStorPool.

use quintet::{
    cache::Projection,
    meta::{Key, Kind, Labels, Meta},
};
use serde::Deserialize;
use serde_json::Value;

/// The node label that `spec.hostName` holds.
pub const HOSTNAME_LABEL: &str = "kubernetes.io/hostname";
/// OpenEBS's own way to pause an object.
const DISABLE_RECONCILE: &str = "reconcile.openebs.io/disable";

/// The two APIs in which a pool is described.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum PoolApi {
    Instance,
    Legacy,
}

impl PoolApi {
    pub fn kind(self) -> Kind {
        match self {
            Self::Instance => Kind::new(
                "cstor.openebs.io/v1",
                "CStorPoolInstance",
                "cstorpoolinstances",
            ),
            Self::Legacy => Kind::new("openebs.io/v1alpha1", "CStorPool", "cstorpools"),
        }
    }
}

/// What we read of either kind. The legacy one has no schema, so no value's type is relied on.
#[derive(Debug, PartialEq, Deserialize)]
#[serde(from = "Source")]
pub struct PoolObject {
    pub meta: Meta,
    /// `roThresholdLimit`, as it was given.
    pub threshold: Value,
    node_selector: Labels,
    host_name: String,
    pub status: Value,
}

#[derive(Deserialize)]
struct Source {
    metadata: Meta,
    #[serde(default)]
    spec: Value,
    #[serde(default)]
    status: Value,
}

impl From<Source> for PoolObject {
    fn from(
        Source {
            metadata,
            spec,
            status,
        }: Source,
    ) -> Self {
        let config = spec.get("poolConfig").unwrap_or(&spec["poolSpec"]);
        Self {
            meta: metadata,
            threshold: config["roThresholdLimit"].clone(),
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
    /// Whether the pool's properties are to be left alone.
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

    /// Whether an instance may be on the node with these labels. One that names no node may be on any.
    pub fn may_be_on(&self, node: &Labels) -> bool {
        let named = self
            .node_selector
            .get(HOSTNAME_LABEL)
            .or(Some(&self.host_name).filter(|name| !name.is_empty()));
        match named {
            // Other labels may fit several nodes.
            Some(name) => node.get(HOSTNAME_LABEL) == Some(name),
            None => self
                .node_selector
                .iter()
                .all(|(name, value)| node.get(name) == Some(value)),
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

//! The object that stands for a pool: a CStorPoolInstance, or a legacy CStorPool.

use quintet::{
    cache::Projection,
    meta::{Key, Labels, Meta, PartialObject},
};
use serde::Deserialize;
use serde_json::Value;

use crate::api::names::{DISABLE_RECONCILE, HOSTNAME_LABEL};

/// What the controller reads of either kind. The legacy kind has no schema, so a value may have any
/// type.
#[derive(Debug, PartialEq, Deserialize)]
#[serde(from = "PartialObject<Value, Value>")]
pub struct PoolObject {
    pub meta: Meta,
    /// `roThresholdLimit`, as it was given.
    pub threshold: Value,
    node_selector: Labels,
    host_name: String,
    pub status: Value,
}

impl From<PartialObject<Value, Value>> for PoolObject {
    fn from(object: PartialObject<Value, Value>) -> Self {
        let PartialObject {
            metadata,
            spec,
            status,
        } = object;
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

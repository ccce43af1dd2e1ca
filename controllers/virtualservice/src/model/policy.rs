//! The projection of a PeerAuthentication.

use quintet::{
    cache::Projection,
    meta::{PackedLabels, PartialObject},
};
use serde::Deserialize;
use serde_json::Value;

/// A PeerAuthentication, and whether its pods would refuse a first call.
#[derive(PartialEq, Deserialize)]
#[serde(from = "PartialObject<Value>")]
pub struct PeerAuthentication {
    /// The pods that the object selects. Empty if it is for the whole namespace.
    pub selector: PackedLabels,
    /// Whether the policy turns mTLS off, on any port.
    pub disables_mtls: bool,
}

impl From<PartialObject<Value>> for PeerAuthentication {
    fn from(PartialObject { spec, .. }: PartialObject<Value>) -> Self {
        let by_port = spec["portLevelMtls"].as_object().into_iter().flatten();
        let mut settings = by_port.map(|(_, mtls)| mtls).chain([&spec["mtls"]]);
        Self {
            selector: PackedLabels::deserialize(&spec["selector"]["matchLabels"])
                .unwrap_or_default(),
            disables_mtls: settings.any(|mtls| mtls["mode"] == "DISABLE"),
        }
    }
}

impl Projection for PeerAuthentication {}

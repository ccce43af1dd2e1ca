//! Our CallRecord, and the Istio kinds that we read and write.

use std::collections::BTreeMap;

use jiff::Timestamp;
use kube::CustomResource;
use quintet::{Key, Kind, Projection};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

const NETWORKING: &str = "networking.istio.io/v1";
const SECURITY: &str = "security.istio.io/v1";

pub const CALL_RECORD: Kind = Kind::new("quintet.dev/v1alpha1", "CallRecord", "callrecords");
pub const SIDECAR: Kind = Kind::new(NETWORKING, "Sidecar", "sidecars");
pub const VIRTUAL_SERVICE: Kind = Kind::new(NETWORKING, "VirtualService", "virtualservices");
pub const SERVICE_ENTRY: Kind = Kind::new(NETWORKING, "ServiceEntry", "serviceentries");
pub const DESTINATION_RULE: Kind = Kind::new(NETWORKING, "DestinationRule", "destinationrules");
pub const PEER_AUTHENTICATION: Kind = Kind::new(SECURITY, "PeerAuthentication", "peerauthentications");
pub const AUTHORIZATION_POLICY: Kind = Kind::new(SECURITY, "AuthorizationPolicy", "authorizationpolicies");

/// The calls that have been seen.
#[derive(CustomResource, Clone, Debug, Default, PartialEq, Deserialize, Serialize, JsonSchema)]
#[kube(group = "quintet.dev", version = "v1alpha1", kind = "CallRecord", namespaced)]
#[kube(doc = "What the pods of the Service of the same name have been seen to call.")]
pub struct Calls {
    /// Keyed by the callee's `namespace/name`, so that replicas add entries without conflict.
    #[serde(default)]
    #[schemars(with = "BTreeMap<String, Call>")]
    pub callees: BTreeMap<Key, Call>,
}

#[derive(Clone, Debug, PartialEq, Deserialize, Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Call {
    /// When the call was learned.
    pub seen: Timestamp,
}

/// A CallRecord as it is cached, indexed by callee.
#[derive(PartialEq, Deserialize)]
pub struct Record {
    pub metadata: Identity,
    pub spec: Calls,
}

#[derive(PartialEq, Deserialize)]
pub struct Identity {
    pub uid: String,
}

impl Projection for Record {
    fn index(&self, _: &Key) -> Vec<String> {
        self.spec.callees.keys().map(Key::to_string).collect()
    }
}

//! The CallRecord, which stores what a caller has been seen to call.

use std::{collections::BTreeMap, fmt};

use jiff::Timestamp;
use kube::CustomResource;
use quintet::meta::Key;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::settings::Settings;

/// The most callees in a CallRecord, which keeps the record well below the size limit of an object.
pub const MAX_CALLEES: usize = 2000;

/// The calls that have been seen.
#[derive(CustomResource, Clone, Debug, Default, PartialEq, Deserialize, Serialize, JsonSchema)]
#[kube(
    group = "quintet.dev",
    version = "v1alpha1",
    kind = "CallRecord",
    namespaced,
    status = "Status"
)]
#[kube(
    doc = "What the pods of a Service or a workload have been seen to call. A workload's record has the kind at the end of its name, as in worker.deployment."
)]
#[kube(printcolumn = r#"{"name": "State", "type": "string", "jsonPath": ".status.state"}"#)]
#[kube(printcolumn = r#"{"name": "Heard", "type": "date", "jsonPath": ".spec.heard"}"#)]
#[kube(printcolumn = r#"{"name": "Message", "type": "string", "jsonPath": ".status.message"}"#)]
#[serde(rename_all = "camelCase")]
pub struct Calls {
    /// Keyed by a Service's `namespace/name` or a ServiceEntry's host, so that replicas add entries without conflict.
    #[serde(default)]
    #[schemars(with = "BTreeMap<String, Call>")]
    pub callees: BTreeMap<Callee, Call>,
    /// When one of the pods last sent a log, or had a log stream open. It lags by up to half of --silence-after.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub heard: Option<Timestamp>,
    /// Since when the pods have been heard without a break. Only that time counts against a callee.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub heard_since: Option<Timestamp>,
    /// When Prometheus was asked for earlier calls. Remove this field to have it asked again.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub seeded: Option<Timestamp>,
    /// When the caller was first seen with pods whose settings the controller cannot read. A connection is logged when it closes, so those of these pods are known once the pods have gone.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub pods_seen: Option<Timestamp>,
    /// Whether the connections that stay open are known without that wait, as they are from Prometheus.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub connections_known: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Deserialize, Serialize, JsonSchema)]
pub struct Call {
    /// When the call was last seen. It lags by up to half of --silence-after.
    pub seen: Timestamp,
}

impl Call {
    pub fn at(seen: Timestamp) -> Self {
        Self { seen }
    }
}

/// What a caller calls.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Deserialize, Serialize)]
#[serde(from = "String", into = "String")]
pub enum Callee {
    Service(Key),
    /// A host of a ServiceEntry, or of a Service in another cluster.
    Entry(String),
}

impl From<String> for Callee {
    fn from(text: String) -> Self {
        if text.contains('/') {
            Self::Service(text.into())
        } else {
            Self::Entry(text)
        }
    }
}

impl From<Callee> for String {
    fn from(callee: Callee) -> Self {
        callee.to_string()
    }
}

impl fmt::Display for Callee {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Service(key) => key.fmt(f),
            Self::Entry(host) => host.fmt(f),
        }
    }
}

/// What the controller made of the calls.
#[derive(Clone, Debug, PartialEq, Deserialize, Serialize, JsonSchema)]
pub struct Status {
    /// Restricted if the caller has a Sidecar that the controller wrote, else Observing.
    pub state: State,
    /// The state in words, with its reason.
    pub message: String,
    /// What needs attention, by the reason of the Event that announced it.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub warnings: BTreeMap<String, String>,
    pub settings: Settings,
}

#[derive(Clone, Copy, Debug, PartialEq, Deserialize, Serialize, JsonSchema)]
pub enum State {
    Restricted,
    Observing,
}

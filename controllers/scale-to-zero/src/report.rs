//! What each resolver tells the controller, in a Lease named after its pod.

use std::{
    collections::{BTreeMap, BTreeSet},
    time::Duration,
};

use jiff::Timestamp;
use k8s_openapi::{api::coordination::v1::Lease, apimachinery::pkg::apis::meta::v1::MicroTime};
use quintet::{Key, Projection};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

pub const HEARTBEAT: Duration = Duration::from_secs(10);
const STALE_AFTER: Duration = Duration::from_secs(30);
const REPORTER_LABEL: &str = "quintet.dev/resolver-of";
const ANNOTATION: &str = "quintet.dev/report";

/// One resolver's view of one ElastiService.
#[derive(Clone, Debug, Default, PartialEq, Deserialize, Serialize)]
#[serde(rename_all = "camelCase", default)]
pub struct Usage {
    /// Requests are held or open, or were a moment ago. This is a standing demand, not a sample.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub busy: bool,
    /// When the last one ended. Left out while busy, so that steady traffic causes no writes.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub last_request: Option<Timestamp>,
}

#[derive(Debug, PartialEq, Deserialize)]
#[serde(try_from = "Lease")]
pub struct Report {
    pub written: Timestamp,
    pub facts: Facts,
}

#[derive(Clone, Debug, Default, PartialEq, Deserialize, Serialize)]
#[serde(default)]
pub struct Facts {
    /// The ports on which it listens.
    pub ports: BTreeSet<u16>,
    /// The services that have had a request within their cooldown.
    pub services: BTreeMap<Key, Usage>,
}

impl Report {
    pub fn selector(instance: &str) -> String {
        format!("{REPORTER_LABEL}={instance}")
    }

    pub fn is_fresh(&self, now: Timestamp) -> bool {
        now.duration_since(self.written).unsigned_abs() < STALE_AFTER
    }

    /// The Lease belongs to the pod, and goes with it.
    pub fn lease(&self, instance: &str, pod: &str, pod_uid: &str) -> Value {
        json!({
            "apiVersion": "coordination.k8s.io/v1",
            "kind": "Lease",
            "metadata": {
                "name": pod,
                "labels": {REPORTER_LABEL: instance},
                "annotations": {ANNOTATION: json!(self.facts).to_string()},
                "ownerReferences": [{"apiVersion": "v1", "kind": "Pod", "name": pod, "uid": pod_uid}],
            },
            "spec": {"holderIdentity": pod, "renewTime": MicroTime(self.written)},
        })
    }
}

impl TryFrom<Lease> for Report {
    type Error = String;

    fn try_from(lease: Lease) -> Result<Self, String> {
        let facts = lease.metadata.annotations.and_then(|mut all| all.remove(ANNOTATION)).unwrap_or_default();
        let written = lease.spec.and_then(|spec| spec.renew_time).ok_or("no renewTime")?.0;
        Ok(Self { written, facts: quintet::json::decode(&facts)? })
    }
}

impl Projection for Report {}

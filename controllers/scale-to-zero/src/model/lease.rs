//! The Leases through which resolvers and observers report to the controller.

use std::time::Duration;

use jiff::{SignedDuration, Timestamp};
use k8s_openapi::{
    api::coordination::v1::{Lease, LeaseSpec},
    apimachinery::pkg::apis::meta::v1::{MicroTime, ObjectMeta, OwnerReference},
};
use quintet::meta::{Key, elapsed};
use serde::{Serialize, de::DeserializeOwned};
use serde_json::json;

/// The longest time between two writes of a report.
pub const HEARTBEAT: Duration = Duration::from_secs(10);
const STALE_AFTER: Duration = Duration::from_secs(30);
/// A report can be this old on arrival with no clock being wrong, as when a controller starts.
const SKEW_TOLERANCE: i64 = 15;
const ANNOTATION: &str = "quintet.dev/report";

/// What one kind of pod reports.
pub trait Content: Serialize + DeserializeOwned {
    /// The label of its Leases, which names the installation.
    const LABEL: &str;

    /// Every time in the report.
    fn times(&mut self) -> impl Iterator<Item = &mut Timestamp>;

    /// The label selector of an installation's reports.
    fn selector(instance: &str) -> String {
        format!("{}={instance}", Self::LABEL)
    }
}

/// The pod that writes a report.
#[derive(Clone)]
pub struct Author {
    pub pod: Key,
    pub uid: String,
    pub instance: String,
}

impl Author {
    /// The Lease `name` that holds `content`. It belongs to the pod, and goes with it.
    pub fn lease<T: Content>(&self, name: &str, content: &T, now: Timestamp) -> Lease {
        let owner = OwnerReference {
            api_version: "v1".into(),
            kind: "Pod".into(),
            name: self.pod.name.clone(),
            uid: self.uid.clone(),
            ..OwnerReference::default()
        };
        Lease {
            metadata: ObjectMeta {
                name: Some(name.into()),
                labels: Some([(T::LABEL.into(), self.instance.clone())].into()),
                annotations: Some([(ANNOTATION.into(), json!(content).to_string())].into()),
                owner_references: Some(vec![owner]),
                ..ObjectMeta::default()
            },
            spec: Some(LeaseSpec {
                holder_identity: Some(self.pod.name.clone()),
                renew_time: Some(MicroTime(now)),
                ..LeaseSpec::default()
            }),
        }
    }
}

/// One Lease, as the controller has received it. Its times are by the controller's clock.
#[derive(Debug)]
pub struct Report<T> {
    /// When the Lease was written, by its author's clock. It serves only to tell one write from
    /// another.
    written: Timestamp,
    pub received: Timestamp,
    /// The Lease is not named after its author, and holds a further part of that pod's report.
    pub is_page: bool,
    pub data: T,
}

impl<T: Content> Report<T> {
    /// Decodes a Lease that arrived at the time `received`.
    pub fn from_lease(lease: Lease, received: Timestamp) -> Result<Self, String> {
        let mut annotations = lease.metadata.annotations.unwrap_or_default();
        let data = annotations.remove(ANNOTATION).unwrap_or_default();
        let spec = lease.spec.unwrap_or_default();
        let written = spec.renew_time.ok_or("no renewTime")?.0;
        let report = Self::new(quintet::meta::json::decode(&data)?, written, received);
        Ok(Self {
            is_page: spec.holder_identity != lease.metadata.name,
            ..report
        })
    }

    /// A report whose times are moved from its author's clock to the controller's.
    pub fn new(mut data: T, written: Timestamp, received: Timestamp) -> Self {
        let seconds = received.duration_since(written).as_secs();
        let skew = SignedDuration::from_secs(seconds - seconds % SKEW_TOLERANCE);
        for time in data.times() {
            *time = time.checked_add(skew).unwrap_or(received);
        }
        Self {
            written,
            received,
            is_page: false,
            data,
        }
    }

    /// Whether the author has reported recently enough to be believed.
    pub fn is_fresh(&self, now: Timestamp) -> bool {
        elapsed(self.received, now) < STALE_AFTER
    }
}

/// A Lease that is merely listed again is no news, and keeps its time of arrival.
impl<T> PartialEq for Report<T> {
    fn eq(&self, other: &Self) -> bool {
        self.written == other.written
    }
}

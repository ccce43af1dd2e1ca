//! What each resolver tells the controller, in a Lease named after its pod.
//!
//! An object's annotations hold 256 KiB. A resolver with many ports therefore spreads its services
//! over further Leases, the pages of its report.

use std::{
    collections::{BTreeMap, BTreeSet},
    ops::Not,
    time::Duration,
};

use jiff::{SignedDuration, Timestamp};
use k8s_openapi::{
    api::coordination::v1::{Lease, LeaseSpec},
    apimachinery::pkg::apis::meta::v1::{MicroTime, ObjectMeta, OwnerReference},
};
use quintet::meta::{Key, elapsed};
use serde::{Deserialize, Serialize};
use serde_json::json;
use xxhash_rust::xxh64::xxh64;

/// The longest time between two writes of a report.
pub const HEARTBEAT: Duration = Duration::from_secs(10);
const STALE_AFTER: Duration = Duration::from_secs(30);
/// A report can be this old on arrival with no clock being wrong, as when a controller starts.
const SKEW_TOLERANCE: i64 = 15;
/// How many ports one page is for. A service has at least one port, and takes under 450 bytes with
/// the longest possible name.
const PORTS_PER_PAGE: usize = 256;
const REPORTER_LABEL: &str = "quintet.dev/resolver-of";
const ANNOTATION: &str = "quintet.dev/report";

/// One resolver's view of one ElastiService.
#[derive(Clone, Debug, Default, PartialEq, Deserialize, Serialize)]
#[serde(rename_all = "camelCase", default)]
#[expect(clippy::struct_excessive_bools, reason = "independent facts")]
pub struct Usage {
    /// Requests are held or open, or were a moment ago. This is a standing demand, not a sample.
    #[serde(skip_serializing_if = "Not::not")]
    pub busy: bool,
    /// When the last request ended. Left out while busy, so that steady traffic causes no writes.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub last_request: Option<Timestamp>,
    /// No request waits for a pod, and the last request got a pod. Such requests wake nothing.
    #[serde(skip_serializing_if = "Not::not")]
    pub served: bool,
    /// The resolver knows that the service is falling asleep, and holds new requests back.
    #[serde(skip_serializing_if = "Not::not")]
    pub pausing: bool,
    /// The resolver is on its way out of the Service, and still has clients.
    #[serde(skip_serializing_if = "Not::not")]
    pub connected: bool,
    /// How many of the starting pods' ports accept a connection.
    #[serde(skip_serializing_if = "is_zero")]
    pub listening: usize,
}

/// The content of a report, or of one of its pages.
#[derive(Clone, Debug, Default, PartialEq, Deserialize, Serialize)]
#[serde(default)]
pub struct ReportData {
    /// The ports on which the resolver listens.
    pub ports: BTreeSet<u16>,
    /// The services about which there is something to say.
    pub services: BTreeMap<Key, Usage>,
    /// How many further Leases hold the services instead.
    #[serde(skip_serializing_if = "is_zero")]
    pub pages: usize,
}

#[expect(
    clippy::trivially_copy_pass_by_ref,
    reason = "serde passes a reference"
)]
fn is_zero(count: &usize) -> bool {
    *count == 0
}

impl ReportData {
    /// Each Lease of the report of `pod`, by name. The main Lease is last, as it refers to the
    /// others.
    pub fn into_leases(mut self, pod: &str) -> Vec<(String, Self)> {
        if self.ports.len() > PORTS_PER_PAGE {
            self.pages = self
                .ports
                .len()
                .div_ceil(PORTS_PER_PAGE)
                .next_power_of_two();
        }
        let mut leases: BTreeMap<String, Self> = (0..self.pages)
            .map(|page| (page_name(pod, page), Self::default()))
            .collect();
        for (service, usage) in std::mem::take(&mut self.services) {
            match self.page_of(pod, &service) {
                Some(page) => leases
                    .entry(page)
                    .or_default()
                    .services
                    .insert(service, usage),
                None => self.services.insert(service, usage),
            };
        }
        leases.into_iter().chain([(pod.to_owned(), self)]).collect()
    }

    /// The name of the Lease that has `service`, if the report of `pod` has pages.
    pub fn page_of(&self, pod: &str, service: &Key) -> Option<String> {
        let hash =
            usize::try_from(xxh64(service.to_string().as_bytes(), 0) >> 32).unwrap_or_default();
        hash.checked_rem(self.pages)
            .map(|page| page_name(pod, page))
    }

    /// The Lease `name`. It belongs to the pod, and goes with it.
    pub fn lease(
        &self,
        name: &str,
        instance: &str,
        pod: &str,
        pod_uid: &str,
        now: Timestamp,
    ) -> Lease {
        let owner = OwnerReference {
            api_version: "v1".into(),
            kind: "Pod".into(),
            name: pod.into(),
            uid: pod_uid.into(),
            ..OwnerReference::default()
        };
        Lease {
            metadata: ObjectMeta {
                name: Some(name.into()),
                labels: Some([(REPORTER_LABEL.into(), instance.into())].into()),
                annotations: Some([(ANNOTATION.into(), json!(self).to_string())].into()),
                owner_references: Some(vec![owner]),
                ..ObjectMeta::default()
            },
            spec: Some(LeaseSpec {
                holder_identity: Some(pod.into()),
                renew_time: Some(MicroTime(now)),
                ..LeaseSpec::default()
            }),
        }
    }
}

fn page_name(pod: &str, page: usize) -> String {
    format!("{pod}.{page}")
}

/// One Lease, as the controller has received it. Its times are by the controller's clock.
#[derive(Debug)]
pub struct Report {
    /// When the Lease was written, by the resolver's clock. It serves only to tell one write from
    /// another.
    written: Timestamp,
    pub received: Timestamp,
    pub is_page: bool,
    pub data: ReportData,
}

impl Report {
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

    /// A report whose times are moved from the resolver's clock to the controller's.
    pub fn new(mut data: ReportData, written: Timestamp, received: Timestamp) -> Self {
        let seconds = received.duration_since(written).as_secs();
        let skew = SignedDuration::from_secs(seconds - seconds % SKEW_TOLERANCE);
        for usage in data.services.values_mut() {
            usage.last_request = usage
                .last_request
                .map(|at| at.checked_add(skew).unwrap_or(received));
        }
        Self {
            written,
            received,
            is_page: false,
            data,
        }
    }

    /// The label selector of an installation's reports.
    pub fn selector(instance: &str) -> String {
        format!("{REPORTER_LABEL}={instance}")
    }

    /// Whether the resolver has reported recently enough to be believed.
    pub fn is_fresh(&self, now: Timestamp) -> bool {
        elapsed(self.received, now) < STALE_AFTER
    }
}

/// A Lease that is merely listed again is no news, and keeps its time of arrival.
impl PartialEq for Report {
    fn eq(&self, other: &Self) -> bool {
        self.written == other.written
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::model::route::PORTS;

    fn at(second: i64) -> Timestamp {
        Timestamp::from_second(second).unwrap()
    }

    #[test]
    fn every_port_with_the_longest_names_fits_and_each_service_is_found() {
        let last_request = Some(Timestamp::new(1_800_000_000, 123_456_789).unwrap());
        let usage = Usage {
            busy: true,
            last_request,
            served: true,
            pausing: true,
            connected: true,
            listening: 9999,
        };
        let services = PORTS.map(|port| {
            (
                Key::new("n".repeat(63), format!("{port:0253}")),
                usage.clone(),
            )
        });
        let data = ReportData {
            ports: PORTS.collect(),
            services: services.collect(),
            pages: 0,
        };
        let leases: BTreeMap<String, ReportData> =
            data.clone().into_leases("a").into_iter().collect();
        for (name, page) in &leases {
            let size = json!(page).to_string().len();
            assert!(size < 200 << 10, "{name} takes {size} bytes");
        }
        for service in data.services.keys() {
            assert_eq!(
                leases[&leases["a"].page_of("a", service).unwrap()].services[service],
                usage
            );
        }
    }

    #[test]
    fn a_small_report_is_one_lease() {
        let data = ReportData {
            ports: [10_000].into(),
            services: [("shop/web".into(), Usage::default())].into(),
            pages: 0,
        };
        assert_eq!(data.clone().into_leases("a"), [("a".to_owned(), data)]);
    }

    #[test]
    fn a_resolver_whose_clock_is_wrong_is_fresh_and_its_times_are_corrected() {
        for (written, last_request, corrected) in
            [(400, 395, 995), (1600, 1595, 995), (991, 980, 980)]
        {
            let usage = Usage {
                last_request: Some(at(last_request)),
                ..Usage::default()
            };
            let data = ReportData {
                services: [("shop/web".into(), usage)].into(),
                ..ReportData::default()
            };
            let report = Report::new(data, at(written), at(1000));
            assert_eq!(
                [report.is_fresh(at(1029)), report.is_fresh(at(1030))],
                [true, false]
            );
            assert_eq!(
                report.data.services[&"shop/web".into()].last_request,
                Some(at(corrected))
            );
        }
    }
}

//! What each resolver tells the controller, in a Lease named after its pod.
//!
//! An object's annotations hold 256 KiB. A resolver with many ports therefore spreads its services
//! over further Leases, the pages of its report.

use std::{
    collections::{BTreeMap, BTreeSet},
    ops::Not,
};

use jiff::Timestamp;
use quintet::meta::Key;
use serde::{Deserialize, Serialize};
use xxhash_rust::xxh64::xxh64;

use super::lease::Content;

/// How many ports one page is for. A service has at least one port, and takes under 450 bytes with
/// the longest possible name.
const PORTS_PER_PAGE: usize = 256;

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
}

impl Content for ReportData {
    const LABEL: &str = "quintet.dev/resolver-of";

    fn times(&mut self) -> impl Iterator<Item = &mut Timestamp> {
        self.services
            .values_mut()
            .filter_map(|usage| usage.last_request.as_mut())
    }
}

fn page_name(pod: &str, page: usize) -> String {
    format!("{pod}.{page}")
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::model::{lease::Report, route::PORTS};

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

//! Projections of ServiceEntries and DestinationRules. An object that a finalizer holds still counts,
//! as it does for istiod.

use quintet::{cache::Projection, meta::PartialObject};
use serde::Deserialize;
use serde_json::Value;

use super::{audience::ExportTo, candidate::Mode, ownership::is_managed, port::Port};
use crate::{api::names::REVISION, model::host};

/// A ServiceEntry, and whether a first call to it would work.
#[derive(Debug, Default, PartialEq, Deserialize)]
#[serde(from = "PartialObject<EntrySpec>")]
pub struct ServiceEntry {
    /// The hosts, as written. Empty for the controller's own ServiceEntry.
    pub hosts: Vec<String>,
    pub export_to: ExportTo,
    pub ports: Vec<Port>,
    /// Whether the entry has no single address, so that its listeners take every address on their
    /// ports.
    pub is_addressless: bool,
    pub wants_to_be_lazy: bool,
    /// Whether a label hides the entry from the other revisions of istiod.
    pub is_for_one_revision: bool,
    /// Why a call that is passed through would not go where the entry sends it.
    #[serde(skip)]
    pub needs_import: Option<&'static str>,
}

#[derive(Default, Deserialize)]
#[serde(rename_all = "camelCase", default)]
struct EntrySpec {
    hosts: Vec<String>,
    export_to: ExportTo,
    addresses: Vec<String>,
    ports: Vec<EntryPort>,
    location: String,
    endpoints: Vec<Value>,
    workload_selector: Option<Value>,
}

#[derive(Default, Deserialize)]
#[serde(rename_all = "camelCase", default)]
struct EntryPort {
    number: u16,
    protocol: String,
    target_port: u16,
}

impl From<PartialObject<EntrySpec>> for ServiceEntry {
    fn from(PartialObject { metadata, spec, .. }: PartialObject<EntrySpec>) -> Self {
        if is_managed(&metadata) {
            return Self::default();
        }
        let ports: Vec<Port> = spec
            .ports
            .iter()
            .filter_map(|port| Port::new(port.number, &port.protocol))
            .collect();
        let hazards = [
            (
                !ports.iter().all(|port| port.is_http()),
                "has a port that is not HTTP",
            ),
            (
                spec.hosts.iter().any(|host| host.starts_with('*')),
                "has a wildcard host",
            ),
            (
                !spec.hosts.iter().all(|name| host::is_importable(name)),
                "has a host that a Sidecar cannot name",
            ),
            (
                !spec.endpoints.is_empty() || spec.workload_selector.is_some(),
                "has endpoints of its own",
            ),
            (!spec.addresses.is_empty(), "has addresses of its own"),
            (
                spec.ports
                    .iter()
                    .any(|port| ![0, port.number].contains(&port.target_port)),
                "changes the port",
            ),
            (spec.location == "MESH_INTERNAL", "is inside the mesh"),
        ];
        Self {
            is_addressless: spec.addresses.is_empty()
                || spec.addresses.iter().any(|address| address.contains('/')),
            wants_to_be_lazy: Mode::of(&metadata) == Some(Mode::Restrict),
            is_for_one_revision: metadata.label(REVISION).is_some(),
            needs_import: hazards
                .into_iter()
                .find_map(|(holds, hazard)| holds.then_some(hazard)),
            hosts: spec.hosts,
            export_to: spec.export_to,
            ports,
        }
    }
}

impl Projection for ServiceEntry {}

/// A DestinationRule, and whether a first call can do without it.
#[derive(Debug, PartialEq, Deserialize)]
#[serde(from = "PartialObject<Value>")]
pub struct DestinationRule {
    /// The host, as written. `None` for the controller's own rules.
    pub host: Option<String>,
    pub export_to: ExportTo,
    /// Whether the rule asks for TLS of some kind.
    pub breaks_plaintext: bool,
    /// Whether the rule asks for something other than Istio's mTLS to whoever answers.
    pub breaks_mtls: bool,
    /// A setting that decides which pod answers, or what is spoken to it. A first call would skip
    /// it.
    #[serde(skip)]
    pub essential_setting: Option<&'static str>,
}

impl From<PartialObject<Value>> for DestinationRule {
    fn from(PartialObject { metadata, spec, .. }: PartialObject<Value>) -> Self {
        let subsets = spec["subsets"].as_array().into_iter().flatten();
        let policies = subsets.chain([&spec]).map(|level| &level["trafficPolicy"]);
        let levels = policies.flat_map(|policy| {
            policy["portLevelSettings"]
                .as_array()
                .into_iter()
                .flatten()
                .chain([policy])
        });
        let levels: Vec<&Value> = levels.collect();
        let tls: Vec<&Value> = levels
            .iter()
            .map(|level| &level["tls"])
            .filter(|tls| !tls.is_null())
            .collect();
        let host = if is_managed(&metadata) {
            None
        } else {
            spec["host"].as_str()
        };
        Self {
            host: host.map(Into::into),
            export_to: ExportTo::deserialize(&spec["exportTo"]).unwrap_or_default(),
            breaks_plaintext: tls
                .iter()
                .any(|tls| tls["mode"].as_str().is_some_and(|mode| mode != "DISABLE")),
            breaks_mtls: tls
                .iter()
                .any(|tls| tls["mode"] != "ISTIO_MUTUAL" || !tls["subjectAltNames"].is_null()),
            essential_setting: levels.into_iter().find_map(essential_setting),
        }
    }
}

fn essential_setting(policy: &Value) -> Option<&'static str> {
    let balancer = &policy["loadBalancer"];
    let settings = [
        (!balancer["consistentHash"].is_null(), "consistentHash"),
        (
            !balancer["localityLbSetting"]["distribute"].is_null(),
            "localityLbSetting.distribute",
        ),
        (!policy["proxyProtocol"].is_null(), "proxyProtocol"),
        (!policy["tunnel"].is_null(), "tunnel"),
        (
            policy["connectionPool"]["http"]["h2UpgradePolicy"] == "UPGRADE",
            "h2UpgradePolicy",
        ),
    ];
    settings
        .into_iter()
        .find_map(|(is_set, name)| is_set.then_some(name))
}

impl DestinationRule {
    /// The setting of the rule that a first call with mTLS could not do without.
    pub fn needs_import(&self) -> Option<&'static str> {
        self.breaks_mtls.then_some("TLS").or(self.essential_setting)
    }

    /// Whether a first call that is passed through could not do without the rule.
    pub fn is_needed_without_mtls(&self) -> bool {
        self.breaks_plaintext || self.essential_setting.is_some()
    }
}

impl Projection for DestinationRule {}

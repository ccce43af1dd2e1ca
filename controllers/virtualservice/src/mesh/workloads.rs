//! Projections of Services, Namespaces and Pods.

use std::net::IpAddr;

use quintet::{Key, Labels, Meta, Projection};
use serde::Deserialize;

/// Index terms.
pub const ENABLED: &str = "enabled";
pub const ALWAYS_IMPORTED: &str = "always";

/// The annotation `lazy-xds`.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Mode {
    Restrict,
    Observe,
    Off,
    /// Some other value. Nothing is guessed from it.
    Invalid,
}

impl Mode {
    fn of(meta: &Meta) -> Option<Self> {
        meta.annotation("lazy-xds").map(|value| match value.to_ascii_lowercase().as_str() {
            "true" => Self::Restrict,
            "observe" => Self::Observe,
            "false" => Self::Off,
            _ => Self::Invalid,
        })
    }
}

#[derive(Deserialize)]
struct Source<Spec, Status> {
    metadata: Meta,
    #[serde(default)]
    spec: Spec,
    #[serde(default)]
    status: Status,
}

#[derive(Default, Deserialize)]
struct Ignored {}

#[derive(PartialEq, Deserialize)]
#[serde(from = "Source<Ignored, Ignored>")]
pub struct Namespace {
    pub mode: Option<Mode>,
}

impl From<Source<Ignored, Ignored>> for Namespace {
    fn from(source: Source<Ignored, Ignored>) -> Self {
        Self { mode: Mode::of(&source.metadata) }
    }
}

impl Projection for Namespace {
    fn index(&self, _: &Key) -> Vec<String> {
        self.mode.filter(|&mode| mode != Mode::Off).map(|_| ENABLED.into()).into_iter().collect()
    }
}

#[derive(Debug, PartialEq, Deserialize)]
#[serde(from = "Source<ServiceSpec, Ignored>")]
pub struct Service {
    pub uid: String,
    pub paused: bool,
    mode: Option<Mode>,
    /// Empty for an ExternalName, whose selector means nothing.
    pub selector: Labels,
    addresses: Vec<IpAddr>,
    pub alias_of: Option<String>,
}

#[derive(Default, Deserialize)]
#[serde(rename_all = "camelCase", default)]
struct ServiceSpec {
    selector: Labels,
    #[serde(rename = "clusterIPs")]
    cluster_ips: Vec<String>,
    external_name: Option<String>,
}

impl From<Source<ServiceSpec, Ignored>> for Service {
    fn from(Source { metadata, spec, .. }: Source<ServiceSpec, Ignored>) -> Self {
        Self {
            paused: metadata.is_paused(),
            mode: Mode::of(&metadata),
            uid: metadata.uid,
            selector: if spec.external_name.is_some() { Labels::new() } else { spec.selector },
            addresses: spec.cluster_ips.iter().filter_map(|address| address.parse().ok()).collect(),
            alias_of: spec.external_name.map(|host| host.trim_end_matches('.').into()),
        }
    }
}

impl Service {
    /// A Service without a selector is never a caller: its Sidecar would cover the whole namespace.
    pub fn mode(&self, namespace: Option<&Namespace>) -> Mode {
        let inherited = namespace.and_then(|namespace| namespace.mode);
        self.mode.or(inherited).filter(|_| !self.selector.is_empty()).unwrap_or(Mode::Off)
    }

    pub fn selects(&self, pod: &Pod) -> bool {
        self.selector.iter().all(|(name, value)| pod.labels.get(name) == Some(value))
    }

    /// A call to a headless or ExternalName Service does not show which Service it was for.
    pub fn is_always_imported(&self) -> bool {
        self.addresses.is_empty()
    }
}

impl Projection for Service {
    fn index(&self, _: &Key) -> Vec<String> {
        let flags = [(ENABLED, self.mode(None) != Mode::Off), (ALWAYS_IMPORTED, self.is_always_imported())];
        let flags = flags.into_iter().filter(|(_, holds)| *holds).map(|(term, _)| term.into());
        self.addresses.iter().map(IpAddr::to_string).chain(flags).collect()
    }
}

#[derive(PartialEq, Deserialize)]
#[serde(from = "Source<Ignored, PodStatus>")]
pub struct Pod {
    labels: Labels,
    pub addresses: Vec<IpAddr>,
}

#[derive(Default, Deserialize)]
struct PodStatus {
    #[serde(default, rename = "podIPs")]
    addresses: Vec<PodAddress>,
}

#[derive(Deserialize)]
struct PodAddress {
    ip: IpAddr,
}

impl From<Source<Ignored, PodStatus>> for Pod {
    fn from(Source { metadata, status, .. }: Source<Ignored, PodStatus>) -> Self {
        Self { labels: metadata.labels, addresses: status.addresses.iter().map(|address| address.ip).collect() }
    }
}

impl Projection for Pod {}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_service_overrides_its_namespace_and_needs_a_selector() {
        let selected = json!({"selector": {"app": "web"}});
        for (annotations, spec, expected) in [
            (json!({}), &selected, Mode::Restrict),
            (json!({"lazy-xds": "False"}), &selected, Mode::Off),
            (json!({"lazy-xds": "observe"}), &selected, Mode::Observe),
            (json!({"lazy-xds": "yes"}), &selected, Mode::Invalid),
            (json!({"lazy-xds": "true"}), &json!({}), Mode::Off),
            (json!({"lazy-xds": "true"}), &json!({"selector": {"app": "web"}, "externalName": "a.example"}), Mode::Off),
        ] {
            let service = json!({"metadata": {"annotations": annotations}, "spec": spec});
            let mode = Service::deserialize(&service).unwrap().mode(Some(&Namespace { mode: Some(Mode::Restrict) }));
            assert_eq!(mode, expected, "{service}");
        }
    }
}

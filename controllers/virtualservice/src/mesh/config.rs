//! The projection of Istio's mesh configuration.

use k8s_openapi::apimachinery::pkg::apis::meta::v1::LabelSelector;
use kube::core::{Selector, SelectorExt};
use quintet::{Labels, Listing, Meta, Projection, json};
use serde::Deserialize;
use serde_json::Value;

use super::source::ExportTo;

/// A ConfigMap in the control plane's namespace. Each revision of istiod has one with a configuration.
#[derive(PartialEq, Deserialize)]
#[serde(from = "Source")]
pub struct ConfigMap(pub Option<Result<Config, String>>);

#[derive(Deserialize)]
struct Source {
    metadata: Meta,
    #[serde(default)]
    data: Data,
}

#[derive(Default, Deserialize)]
struct Data {
    mesh: Option<String>,
}

impl From<Source> for ConfigMap {
    fn from(Source { metadata, data }: Source) -> Self {
        let is_istiods = metadata.name == "istio" || metadata.name.starts_with("istio-");
        Self(data.mesh.filter(|_| is_istiods).map(|yaml| {
            match serde_yaml::from_str(&yaml).map_err(|error| error.to_string())? {
                Value::Null => Ok(Config::default()),
                config => json::decode(&without_nulls(config).to_string()),
            }
        }))
    }
}

impl Projection for ConfigMap {}

fn without_nulls(mut value: Value) -> Value {
    json::drop_nulls(&mut value);
    value
}

#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct Config {
    pub root_namespace: Option<String>,
    pub outbound_traffic_policy: Value,
    discovery_selectors: Vec<LabelSelector>,
    extension_providers: Vec<Value>,
    pub default_providers: DefaultProviders,
    pub access_log_file: String,
    pub enable_envoy_access_log_service: bool,
    pub default_service_export_to: ExportTo,
    pub default_virtual_service_export_to: ExportTo,
    pub default_destination_rule_export_to: ExportTo,
}

#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct DefaultProviders {
    pub access_logging: Vec<String>,
}

/// An extension provider that sidecars call.
pub struct Provider<'a> {
    pub name: &'a str,
    /// Its type, such as `envoyHttpAls`.
    pub kind: &'a str,
    pub host: &'a str,
}

impl Config {
    /// What all revisions amount to, and why one of them cannot be read. With none, istiod's defaults hold.
    pub fn of(config_maps: &Listing<ConfigMap>) -> (Self, Option<String>) {
        let revisions = || config_maps.iter().filter_map(|(key, map)| Some((key, map.0.as_ref()?)));
        let config = revisions().filter_map(|(_, config)| config.clone().ok()).reduce(Self::with_revision);
        let unreadable = revisions().find_map(|(key, config)| {
            Some(format!("the mesh configuration in ConfigMap {key} cannot be read: {}", config.as_ref().err()?))
        });
        (config.unwrap_or_default(), unreadable)
    }

    /// Any sidecar may follow either revision, so whatever asks for more care wins.
    fn with_revision(mut self, other: Self) -> Self {
        if !lets_misses_through(&other.outbound_traffic_policy) {
            self.outbound_traffic_policy = other.outbound_traffic_policy;
        }
        if other.discovery_selectors.is_empty() {
            self.discovery_selectors.clear();
        } else if !self.discovery_selectors.is_empty() {
            self.discovery_selectors.extend(other.discovery_selectors);
        }
        self.extension_providers.extend(other.extension_providers);
        self.enable_envoy_access_log_service |= other.enable_envoy_access_log_service;
        self
    }

    /// Whether istiod sees a namespace with these labels.
    pub fn discovers(&self, labels: &Labels) -> bool {
        let matches =
            |selector: &LabelSelector| Selector::try_from(selector.clone()).map_or(true, |it| it.matches(labels));
        self.discovery_selectors.is_empty() || self.discovery_selectors.iter().any(matches)
    }

    pub fn providers(&self) -> impl Iterator<Item = Provider<'_>> {
        self.extension_providers.iter().filter_map(|provider| {
            let mut members = provider.as_object()?.iter();
            let (kind, service) = members.find_map(|(kind, settings)| Some((kind, settings["service"].as_str()?)))?;
            Some(Provider { name: provider["name"].as_str()?, kind, host: service.rsplit('/').next()? })
        })
    }
}

/// Reads an `outboundTrafficPolicy`. An empty one means REGISTRY_ONLY, the first value of its enum.
pub fn lets_misses_through(policy: &Value) -> bool {
    policy.is_null() || policy["mode"] == "ALLOW_ANY"
}

//! Projections of Istio's mesh configuration, and of the istiods that read it.

use heck::ToLowerCamelCase;
use k8s_openapi::{
    api::apps::v1::DeploymentSpec, apimachinery::pkg::apis::meta::v1::LabelSelector,
};
use kube::core::{Selector, SelectorExt};
use quintet::{
    cache::Projection,
    meta::{Labels, PartialObject, json},
};
use serde::Deserialize;
use serde_json::{Map, Value};

use super::audience::ExportTo;
use crate::api::names::REVISION;

pub const DEFAULT_REVISION: &str = "default";

/// The settings of one ConfigMap, as written.
pub type Layer = Map<String, Value>;

/// A ConfigMap in the control plane's namespace, with its mesh configuration if it has one.
#[derive(PartialEq, Deserialize)]
#[serde(from = "ConfigMapSource")]
pub struct ConfigMap(pub Option<Result<Layer, String>>);

#[derive(Deserialize)]
struct ConfigMapSource {
    #[serde(default)]
    data: Data,
}

#[derive(Default, Deserialize)]
struct Data {
    mesh: Option<String>,
}

impl From<ConfigMapSource> for ConfigMap {
    fn from(ConfigMapSource { data }: ConfigMapSource) -> Self {
        Self(data.mesh.as_deref().map(parse_layer))
    }
}

fn parse_layer(yaml: &str) -> Result<Layer, String> {
    let mut settings: Value = serde_yaml::from_str(yaml).map_err(|error| error.to_string())?;
    json::drop_nulls(&mut settings);
    use_camel_case(&mut settings);
    json::decode::<Option<Config>>(&settings.to_string())?;
    Ok(settings.as_object().cloned().unwrap_or_default())
}

/// Renames every field to camel case. istiod also takes a field by its name in the protocol, such
/// as `access_log_file`.
fn use_camel_case(value: &mut Value) {
    match value {
        Value::Object(members) => {
            for (name, mut member) in std::mem::take(members) {
                let name = if name.contains('_') {
                    name.to_lower_camel_case()
                } else {
                    name
                };
                if name != "matchLabels" {
                    use_camel_case(&mut member);
                }
                members.insert(name, member);
            }
        }
        Value::Array(items) => items.iter_mut().for_each(use_camel_case),
        _ => {}
    }
}

impl Projection for ConfigMap {}

/// The Deployment of one revision of istiod.
#[derive(PartialEq, Deserialize)]
#[serde(from = "PartialObject<DeploymentSpec>")]
pub struct Istiod {
    pub revision: String,
    /// The ConfigMap whose settings hold where the revision's own has none.
    pub shared_config: Option<String>,
    /// Whether istiod's environment comes from objects that the controller does not read. It may
    /// then name any ConfigMap as the shared one.
    pub may_share_any: bool,
}

impl From<PartialObject<DeploymentSpec>> for Istiod {
    fn from(PartialObject { metadata, spec, .. }: PartialObject<DeploymentSpec>) -> Self {
        let containers = spec.template.spec.unwrap_or_default().containers;
        let has_env_from = containers
            .iter()
            .flat_map(|container| container.env_from.iter().flatten())
            .next()
            .is_some();
        let mut variables = containers
            .into_iter()
            .flat_map(|container| container.env.unwrap_or_default());
        let shared = variables.find(|variable| variable.name == "SHARED_MESH_CONFIG");
        Self {
            revision: metadata.label(REVISION).unwrap_or(DEFAULT_REVISION).into(),
            may_share_any: shared
                .as_ref()
                .map_or(has_env_from, |variable| variable.value_from.is_some()),
            shared_config: shared.and_then(|variable| variable.value),
        }
    }
}

impl Projection for Istiod {}

/// The mesh configuration of one revision.
#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct Config {
    pub root_namespace: Option<String>,
    pub outbound_traffic_policy: Value,
    pub discovery_selectors: Vec<LabelSelector>,
    extension_providers: Vec<Value>,
    pub default_providers: DefaultProviders,
    pub access_log_file: String,
    pub enable_envoy_access_log_service: bool,
    #[serde(rename = "defaultConfig")]
    pub sidecar_defaults: ProxyConfig,
    pub enable_auto_mtls: Option<bool>,
    pub default_service_export_to: ExportTo,
    pub default_virtual_service_export_to: ExportTo,
    pub default_destination_rule_export_to: ExportTo,
}

#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct DefaultProviders {
    pub access_logging: Vec<String>,
}

/// The settings of a sidecar, for the whole mesh or in a pod's annotation.
#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(default)]
pub struct ProxyConfig {
    #[serde(rename = "interceptionMode", alias = "interception_mode")]
    interception_mode: Value,
}

impl ProxyConfig {
    pub fn captures_nothing(&self) -> bool {
        self.interception_mode == "NONE"
    }
}

/// An extension provider that sidecars call.
pub struct Provider<'a> {
    pub name: &'a str,
    /// The provider's type, such as `envoyOtelAls`.
    pub kind: &'a str,
    pub host: &'a str,
    /// The namespace in which istiod is to look for the host, if the provider names one.
    pub namespace: Option<&'a str>,
    pub port: Option<u64>,
    pub log_format: &'a Value,
}

impl Config {
    /// Merges as istiod does: a later layer replaces each setting, and each provider, that it has.
    pub fn merged<'a>(layers: impl IntoIterator<Item = &'a Layer>) -> Self {
        let mut merged = Layer::new();
        for (name, value) in layers.into_iter().flatten() {
            match (name.as_str(), merged.get_mut(name), value) {
                ("extensionProviders", Some(Value::Array(providers)), Value::Array(new)) => {
                    providers.retain(|old| new.iter().all(|new| new["name"] != old["name"]));
                    providers.extend_from_slice(new);
                }
                ("defaultProviders", Some(Value::Object(defaults)), Value::Object(new)) => {
                    defaults.extend(new.clone());
                }
                _ => {
                    merged.insert(name.clone(), value.clone());
                }
            }
        }
        // Each layer has been decoded once already.
        Self::deserialize(merged).unwrap_or_default()
    }

    /// Combines two revisions. Any sidecar may follow either, so whatever asks for more care wins.
    pub fn with_revision(mut self, other: Self) -> Self {
        if !lets_misses_through(&other.outbound_traffic_policy) {
            self.outbound_traffic_policy = other.outbound_traffic_policy;
        }
        if other.discovery_selectors.is_empty() {
            self.discovery_selectors.clear();
        } else if !self.discovery_selectors.is_empty() {
            self.discovery_selectors.extend(other.discovery_selectors);
        }
        if other.enable_auto_mtls == Some(false) {
            self.enable_auto_mtls = Some(false);
        }
        self.extension_providers.extend(other.extension_providers);
        self
    }

    /// Whether istiod sees a namespace with these labels.
    pub fn discovers(&self, labels: &Labels) -> bool {
        let matches = |selector: &LabelSelector| {
            Selector::try_from(selector.clone()).map_or(true, |selector| selector.matches(labels))
        };
        self.discovery_selectors.is_empty() || self.discovery_selectors.iter().any(matches)
    }

    /// How many providers a Telemetry could mean by `name`.
    pub fn count_providers(&self, name: &str) -> usize {
        let names = self
            .extension_providers
            .iter()
            .filter_map(|provider| provider["name"].as_str());
        names
            .filter(|other| other.eq_ignore_ascii_case(name))
            .count()
    }

    pub fn providers(&self) -> impl Iterator<Item = Provider<'_>> {
        self.extension_providers.iter().filter_map(|provider| {
            let (kind, settings) = provider
                .as_object()?
                .iter()
                .find(|(_, settings)| settings["service"].is_string())?;
            let service = settings["service"].as_str()?;
            let (namespace, host) = service
                .split_once('/')
                .map_or((None, service), |(before, host)| (Some(before), host));
            Some(Provider {
                name: provider["name"].as_str()?,
                kind,
                host,
                namespace,
                port: settings["port"].as_u64(),
                log_format: &settings["logFormat"],
            })
        })
    }
}

/// Whether an `outboundTrafficPolicy` lets a call to an unknown host through. An empty policy means
/// REGISTRY_ONLY, the first value of its enum.
pub fn lets_misses_through(policy: &Value) -> bool {
    policy.is_null() || policy["mode"] == "ALLOW_ANY"
}

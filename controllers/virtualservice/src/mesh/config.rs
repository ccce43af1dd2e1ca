//! Projections of Istio's mesh configuration, and of the istiods that read it.

use k8s_openapi::{api::apps::v1::DeploymentSpec, apimachinery::pkg::apis::meta::v1::LabelSelector};
use kube::core::{Selector, SelectorExt};
use quintet::{Labels, Projection, json};
use serde::Deserialize;
use serde_json::{Map, Value};

use super::source::{ExportTo, REVISION, Source};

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
    json::decode::<Option<Config>>(&settings.to_string())?;
    Ok(settings.as_object().cloned().unwrap_or_default())
}

impl Projection for ConfigMap {}

/// The Deployment of one revision of istiod.
#[derive(PartialEq, Deserialize)]
#[serde(from = "Source<DeploymentSpec>")]
pub struct Istiod {
    pub revision: String,
    /// The ConfigMap whose settings hold where the revision's own has none.
    pub shared_config: Option<String>,
}

impl From<Source<DeploymentSpec>> for Istiod {
    fn from(Source { metadata, spec, .. }: Source<DeploymentSpec>) -> Self {
        let containers = spec.template.spec.unwrap_or_default().containers;
        let mut variables = containers.into_iter().flat_map(|container| container.env.unwrap_or_default());
        Self {
            revision: metadata.label(REVISION).unwrap_or(DEFAULT_REVISION).into(),
            shared_config: variables.find(|variable| variable.name == "SHARED_MESH_CONFIG").and_then(|it| it.value),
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

/// An extension provider that sidecars call.
pub struct Provider<'a> {
    pub name: &'a str,
    /// Its type, such as `envoyOtelAls`.
    pub kind: &'a str,
    pub host: &'a str,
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
                ("defaultProviders", Some(Value::Object(defaults)), Value::Object(new)) => defaults.extend(new.clone()),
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
        let matches =
            |selector: &LabelSelector| Selector::try_from(selector.clone()).map_or(true, |it| it.matches(labels));
        self.discovery_selectors.is_empty() || self.discovery_selectors.iter().any(matches)
    }

    pub fn providers(&self) -> impl Iterator<Item = Provider<'_>> {
        self.extension_providers.iter().filter_map(|provider| {
            let (kind, settings) = provider.as_object()?.iter().find(|(_, it)| it["service"].is_string())?;
            Some(Provider {
                name: provider["name"].as_str()?,
                kind,
                host: settings["service"].as_str()?.rsplit('/').next()?,
                log_format: &settings["logFormat"],
            })
        })
    }
}

/// Reads an `outboundTrafficPolicy`. An empty one means REGISTRY_ONLY, the first value of its enum.
pub fn lets_misses_through(policy: &Value) -> bool {
    policy.is_null() || policy["mode"] == "ALLOW_ANY"
}

//! A spec that has been checked, with its defaults and the names of its children.

use std::hash::Hasher;

use k8s_openapi::apimachinery::pkg::apis::meta::v1::LabelSelector;
use quintet::{Error, Key, Kind, Result, kinds};
use serde_json::json;

use crate::api::{ExposeOptions, Grafana, Ingress, KeyRef, Mode, Prometheus, Spec};

pub const CA_BUNDLE: &str = "ca-bundle.crt";
/// Leaves room in a Service's name for `-prometheus`.
const NAME_LIMIT: usize = 52;

pub struct Settings {
    pub grafana_image: String,
    pub prometheus_version: String,
    /// The chart's ClusterRole that lets a Prometheus discover its targets.
    pub prometheus_role: String,
}

pub struct Stack {
    pub key: Key,
    pub selector: LabelSelector,
    /// `None` in External mode.
    pub prometheus: Option<Prometheus>,
    pub grafana: Grafana,
    pub datasource: Datasource,
}

/// How Grafana reaches Prometheus.
pub struct Datasource {
    pub url: String,
    pub ca: Option<KeyRef>,
    pub client_pair: Option<String>,
    pub token: Option<KeyRef>,
    pub skip_verify: bool,
}

/// A Secret or ConfigMap that Grafana reads at start-up, so that a change must restart it.
pub struct Mount {
    pub kind: Kind,
    pub object: String,
    /// The name of its volume and of its folder.
    pub volume: &'static str,
    pub keys: Vec<String>,
}

impl Mount {
    pub fn folder(&self) -> String {
        format!("/var/run/{}/{}", self.kind.plural, self.volume)
    }
}

impl Stack {
    pub fn new(key: &Key, spec: &Spec) -> Result<Self> {
        if key.name.len() > NAME_LIMIT
            || key.name.contains('.')
            || !key.name.starts_with(|c: char| c.is_ascii_lowercase())
        {
            let why = format!("the name must start with a letter, have no dot, and be at most {NAME_LIMIT} characters");
            return Err(Error::stall("InvalidName", why));
        }
        let components = spec.components.clone().unwrap_or_default();
        let grafana = components.grafana.unwrap_or_default();
        let prometheus = Some(components.prometheus.unwrap_or_default()).filter(|p| p.mode != Some(Mode::External));
        let datasource = match (&prometheus, grafana.datasources.as_deref().unwrap_or_default()) {
            (Some(_), []) => Datasource {
                url: format!("https://{}-prometheus:9090", key.name),
                ca: Some(KeyRef { name: hashed_name(key, "prometheus-serving-ca"), key: CA_BUNDLE.into() }),
                client_pair: Some(hashed_name(key, "prometheus-client-grafana")),
                token: None,
                skip_verify: false,
            },
            (None, [external]) => Datasource::external(external)?,
            (Some(_), _) => return Err(Error::invalid_spec("a Grafana datasource needs Prometheus mode External")),
            (None, _) => {
                return Err(Error::invalid_spec("Prometheus mode External needs exactly one Grafana datasource"));
            }
        };
        Ok(Self { key: key.clone(), selector: spec.endpoints_selector.clone(), prometheus, grafana, datasource })
    }

    /// The name of the child `part`.
    pub fn name(&self, part: &str) -> String {
        format!("{}-{part}", self.key.name)
    }

    pub fn users_certificate(&self) -> Option<&str> {
        self.grafana.serving_cert_secret_name.as_deref().filter(|name| !name.is_empty())
    }

    pub fn mounts(&self) -> Vec<Mount> {
        let mount = |kind, object: &str, volume, keys: &[&str]| Mount {
            kind,
            object: object.into(),
            volume,
            keys: keys.iter().map(|&key| key.into()).collect(),
        };
        let (pair, Datasource { ca, client_pair, token, .. }) = (["tls.crt", "tls.key"], &self.datasource);
        let serving = self.users_certificate().map_or_else(|| self.name("grafana-serving-certs"), Into::into);
        let admin = self.name("grafana-admin-credentials");
        let mounts = [
            Some(mount(kinds::SECRET, &admin, "grafana-admin-credentials", &["username", "password"])),
            Some(mount(kinds::SECRET, &serving, "grafana-serving-certs", &pair)),
            ca.as_ref().map(|ca| mount(kinds::CONFIG_MAP, &ca.name, "prometheus-serving-ca", &[&ca.key])),
            client_pair.as_ref().map(|name| mount(kinds::SECRET, name, "prometheus-client-certs", &pair)),
            token.as_ref().map(|token| mount(kinds::SECRET, &token.name, "prometheus-bearer-token", &[&token.key])),
        ];
        mounts.into_iter().flatten().collect()
    }
}

impl Datasource {
    fn external(given: &crate::api::Datasource) -> Result<Self> {
        let options = given.prometheus_options.clone().unwrap_or_default();
        let (tls, auth) = (options.tls.unwrap_or_default(), options.auth.unwrap_or_default());
        let token = match (auth.r#type.as_deref(), auth.bearer_token_options.and_then(|options| options.secret_ref)) {
            (None | Some("NoAuthentication"), _) => None,
            (Some("BearerToken"), Some(secret)) => Some(secret),
            _ => {
                return Err(Error::invalid_spec(
                    "the datasource's auth must be NoAuthentication, or BearerToken with a secretRef",
                ));
            }
        };
        Ok(Self {
            url: given.url.clone(),
            ca: tls.ca_cert_config_map_ref,
            client_pair: tls.client_key_pair.map(|secret| secret.name),
            token,
            skip_verify: tls.insecure_skip_verify == Some(true),
        })
    }
}

/// The ingress options, if they call for an Ingress.
pub fn ingress(options: Option<&ExposeOptions>) -> Option<&Ingress> {
    let ingress = options?.web_interface.as_ref()?.ingress.as_ref()?;
    (ingress.disabled != Some(true) && !ingress.dns_domains.as_ref()?.is_empty()).then_some(ingress)
}

/// scylla-operator gives two of its names a suffix: FNV-1a of a line of JSON, in base 36.
pub fn hashed_name(owner: &Key, part: &str) -> String {
    let mut hasher = fnv::FnvHasher::default();
    hasher.write(format!("{}\n", json!([owner.name, part])).as_bytes());
    let quotients = std::iter::successors(Some(hasher.finish()), |rest| Some(rest / 36).filter(|&rest| rest > 0));
    let digits: Vec<char> = quotients.filter_map(|rest| char::from_digit((rest % 36) as u32, 36)).collect();
    format!("{}-{part}-{}", owner.name, digits.iter().rev().take(5).collect::<String>())
}

#[cfg(test)]
pub mod tests {
    use serde_json::Value;

    use super::*;

    pub fn stack(name: &str, components: &Value) -> Result<Stack> {
        let spec = serde_json::from_value(json!({"endpointsSelector": {}, "components": components})).unwrap();
        Stack::new(&Key::new("db", name), &spec)
    }

    #[test]
    fn hashed_names_match_scylla_operators() {
        assert_eq!(hashed_name(&"db/sm-name".into(), "prometheus-serving-ca"), "sm-name-prometheus-serving-ca-3ah2z");
        assert_eq!(
            hashed_name(&"db/example".into(), "prometheus-client-grafana"),
            "example-prometheus-client-grafana-33aym"
        );
    }

    #[test]
    fn a_spec_that_cannot_work_stalls() {
        assert!(stack("main", &Value::Null).is_ok());
        let external = json!({"mode": "External"});
        let no_token = json!({"url": "x", "prometheusOptions": {"auth": {"type": "BearerToken"}}});
        for (name, components) in [
            ("a.b", json!({})),
            (&"a".repeat(53), json!({})),
            ("main", json!({"prometheus": external})),
            ("main", json!({"grafana": {"datasources": [{"url": "x"}]}})),
            ("main", json!({"prometheus": external, "grafana": {"datasources": [no_token]}})),
        ] {
            assert_eq!(stack(name, &components).err().unwrap().next, quintet::Next::Stall, "{name} {components}");
        }
    }
}

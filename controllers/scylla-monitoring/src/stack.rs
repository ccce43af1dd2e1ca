//! A spec that has been checked, with its defaults and the names of its children.

use std::hash::Hasher;

use k8s_openapi::apimachinery::pkg::apis::meta::v1::LabelSelector;
use quintet::{
    meta::{Key, Kind, kinds},
    outcome::{Error, Result},
};
use serde_json::json;

use crate::{
    api::{
        self, AuthType, ExposeOptions, Flavour, Grafana, Ingress, KeyRef, Manager, Mode,
        NEEDS_DATASOURCE, NEEDS_EXTERNAL, NEEDS_TOKEN, Prometheus, Spec,
    },
    plan::Side,
    spelling,
};

pub const CA_BUNDLE: &str = "ca-bundle.crt";

/// Its pod has the volume `prometheus-<name>-rulefiles-0`.
const PROMETHEUS_NAME_LIMIT: usize = 40;
pub const TOKEN_VOLUME: &str = "prometheus-bearer-token";

pub struct Settings {
    pub grafana_image: String,
    pub prometheus_version: String,
    /// Without it, Prometheus Operator's own.
    pub prometheus_image: Option<String>,
}

pub struct Stack {
    pub key: Key,
    pub selector: LabelSelector,
    pub flavour: Flavour,
    pub prometheus: Prometheus,
    pub grafana: Grafana,
    pub scrape_seconds: u64,
    /// `None` if Grafana is switched off.
    pub datasource: Option<Datasource>,
    manager_address: Option<String>,
    prometheus_fields: Result<()>,
    grafana_fields: Result<()>,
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
        let components = spec.components.clone().unwrap_or_default();
        let mut prometheus = components.prometheus.unwrap_or_default();
        let mut grafana = components.grafana.unwrap_or_default();
        let prometheus_fields = spelling::normalise_prometheus(&mut prometheus);
        let grafana_fields = spelling::normalise_grafana(&mut grafana);
        let given = grafana.datasources.as_deref().unwrap_or_default();
        let datasource = match (prometheus.mode, given, grafana.disabled) {
            (Some(Mode::External), [external], _) => Some(Datasource::external(external)?),
            (Some(Mode::External), [], Some(true)) => None,
            (Some(Mode::External), ..) => return Err(Error::invalid_spec(NEEDS_DATASOURCE)),
            (_, [], _) => Some(Datasource::managed(key)),
            _ => return Err(Error::invalid_spec(NEEDS_EXTERNAL)),
        };
        let interval =
            quintet::parse::parse_duration(prometheus.scrape_interval.as_deref().unwrap_or("30s"));
        let seconds = interval
            .ok()
            .map(|interval| interval.as_secs())
            .filter(|seconds| (1..=120).contains(seconds));
        let stack = Self {
            key: key.clone(),
            selector: spec.endpoints_selector.clone(),
            flavour: spec.r#type.unwrap_or(Flavour::Platform),
            scrape_seconds: seconds
                .ok_or_else(|| Error::invalid_spec("scrapeInterval must be from 1s to 2m"))?,
            manager_address: prometheus
                .manager
                .as_ref()
                .map(manager_address)
                .transpose()?,
            datasource: datasource.filter(|_| grafana.disabled != Some(true)),
            prometheus,
            grafana,
            prometheus_fields,
            grafana_fields,
        };
        stack.check_name().map(|()| stack)
    }

    /// It is the value of a label, and the start of the name of any Service.
    fn check_name(&self) -> Result<()> {
        let service = [
            (self.is_managed(), "prometheus"),
            (self.has_grafana(), "grafana"),
        ]
        .into_iter()
        .find(|it| it.0);
        let name = &self.key.name;
        let limit = 63 - service.map_or(0, |(_, part)| part.len() + 1);
        let suits_a_service =
            !name.contains('.') && name.starts_with(|first: char| first.is_ascii_lowercase());
        let why = match service {
            Some((_, part)) if name.len() > limit || !suits_a_service => format!(
                "the Service {name}-{part} would be invalid: start with a letter, and use no dot and at most {limit} characters"
            ),
            None if name.len() > limit => {
                format!("the name goes into a label, so it may have at most {limit} characters")
            }
            _ => return Ok(()),
        };
        Err(Error::stall("InvalidName", why))
    }

    /// Fails if a field of one side cannot be read. That side must then stay as it is.
    pub fn check_fields(&self, side: Side) -> Result<()> {
        match side {
            Side::Prometheus => self.prometheus_fields.clone(),
            Side::Grafana => self.grafana_fields.clone(),
        }
    }

    /// What is wrong on the Prometheus side, but keeps no child from being written.
    pub fn check_prometheus(&self) -> Result<()> {
        if self.is_managed() && self.key.name.len() > PROMETHEUS_NAME_LIMIT {
            let why = format!(
                "Prometheus Operator cannot run a Prometheus whose name has over {PROMETHEUS_NAME_LIMIT} characters"
            );
            return Err(Error::stall("InvalidName", why));
        }
        let unknown = self
            .disabled_alerts()
            .iter()
            .find(|name| !crate::rules::is_alert(name));
        unknown.map_or(Ok(()), |name| {
            Err(Error::invalid_spec(format!(
                "disabledAlerts has {name:.80?}, which is no alert's name"
            )))
        })
    }

    pub fn is_managed(&self) -> bool {
        self.prometheus.mode != Some(Mode::External)
    }

    pub fn has_grafana(&self) -> bool {
        self.datasource.is_some()
    }

    /// The address of ScyllaDB Manager's metrics, if they are wanted.
    pub fn manager(&self) -> Option<&str> {
        self.manager_address.as_deref()
    }

    pub fn disabled_alerts(&self) -> &[String] {
        self.prometheus
            .disabled_alerts
            .as_deref()
            .unwrap_or_default()
    }

    /// The name of the child `part`.
    pub fn name(&self, part: &str) -> String {
        format!("{}-{part}", self.key.name)
    }

    pub fn users_certificate(&self) -> Option<&str> {
        self.grafana
            .serving_cert_secret_name
            .as_deref()
            .filter(|name| !name.is_empty())
    }

    pub fn mounts(&self) -> Vec<Mount> {
        let mount = |kind, object: &str, volume, keys: &[&str]| Mount {
            kind,
            object: object.into(),
            volume,
            keys: keys.iter().map(|&key| key.into()).collect(),
        };
        let Some(Datasource {
            ca,
            client_pair,
            token,
            ..
        }) = &self.datasource
        else {
            return Vec::new();
        };
        let pair = ["tls.crt", "tls.key"];
        let serving = self
            .users_certificate()
            .map_or_else(|| self.name("grafana-serving-certs"), Into::into);
        let admin = self.name("grafana-admin-credentials");
        let mounts = [
            Some(mount(
                kinds::SECRET,
                &admin,
                "grafana-admin-credentials",
                &["username", "password"],
            )),
            Some(mount(
                kinds::SECRET,
                &serving,
                "grafana-serving-certs",
                &pair,
            )),
            ca.as_ref().map(|ca| {
                mount(
                    kinds::CONFIG_MAP,
                    &ca.name,
                    "prometheus-serving-ca",
                    &[&ca.key],
                )
            }),
            client_pair
                .as_ref()
                .map(|name| mount(kinds::SECRET, name, "prometheus-client-certs", &pair)),
            token
                .as_ref()
                .map(|token| mount(kinds::SECRET, &token.name, TOKEN_VOLUME, &[&token.key])),
        ];
        mounts.into_iter().flatten().collect()
    }
}

impl Datasource {
    fn managed(key: &Key) -> Self {
        Self {
            url: format!("https://{}-prometheus:9090", key.name),
            ca: Some(KeyRef {
                name: hashed_name(key, "prometheus-serving-ca"),
                key: CA_BUNDLE.into(),
            }),
            client_pair: Some(hashed_name(key, "prometheus-client-grafana")),
            token: None,
            skip_verify: false,
        }
    }

    fn external(given: &api::Datasource) -> Result<Self> {
        let options = given.prometheus_options.clone();
        let tls = options.tls.unwrap_or_default();
        let auth = options.auth.unwrap_or_default();
        let secret = auth
            .bearer_token_options
            .and_then(|options| options.secret_ref);
        let token = match auth.r#type {
            Some(AuthType::BearerToken) => {
                Some(secret.ok_or_else(|| Error::invalid_spec(NEEDS_TOKEN))?)
            }
            Some(AuthType::NoAuthentication) | None => None,
        };
        let keyed = token
            .iter()
            .chain(&tls.ca_cert_config_map_ref)
            .flat_map(|it| [&it.name, &it.key]);
        if keyed
            .chain(tls.client_key_pair.iter().map(|it| &it.name))
            .chain([&given.url])
            .any(String::is_empty)
        {
            return Err(Error::invalid_spec(
                "the datasource has an empty url, name or key",
            ));
        }
        Ok(Self {
            url: given.url.clone(),
            ca: tls.ca_cert_config_map_ref,
            client_pair: tls.client_key_pair.map(|secret| secret.name),
            token,
            skip_verify: tls.insecure_skip_verify == Some(true),
        })
    }
}

fn manager_address(
    Manager {
        name,
        namespace,
        port,
    }: &Manager,
) -> Result<String> {
    let [name, namespace] = [name, namespace].map(|given| {
        let parsed = quintet::parse::parse_name(given.as_deref().unwrap_or("scylla-manager"));
        parsed
            .map_err(|why| Error::invalid_spec(format!("the name and namespace of manager {why}")))
    });
    Ok(format!(
        "{}.{}.svc:{}",
        name?,
        namespace?,
        port.map_or(5090, Into::into)
    ))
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
    let quotients = std::iter::successors(Some(hasher.finish()), |rest| {
        Some(rest / 36).filter(|&rest| rest > 0)
    });
    let digits: Vec<char> = quotients
        .filter_map(|rest| char::from_digit((rest % 36) as u32, 36))
        .collect();
    format!(
        "{}-{part}-{}",
        owner.name,
        digits.iter().rev().take(5).collect::<String>()
    )
}

#[cfg(test)]
pub mod tests {
    use serde_json::Value;

    use super::*;

    pub fn stack(name: &str, components: &Value) -> Result<Stack> {
        let spec =
            serde_json::from_value(json!({"endpointsSelector": {}, "components": components}))
                .unwrap();
        Stack::new(&Key::new("db", name), &spec)
    }

    #[test]
    fn hashed_names_match_scylla_operators() {
        assert_eq!(
            hashed_name(&"db/sm-name".into(), "prometheus-serving-ca"),
            "sm-name-prometheus-serving-ca-3ah2z"
        );
        assert_eq!(
            hashed_name(&"db/example".into(), "prometheus-client-grafana"),
            "example-prometheus-client-grafana-33aym"
        );
    }

    #[test]
    fn a_spec_that_cannot_work_stalls() {
        assert!(stack("main", &Value::Null).is_ok());
        let external = json!({"mode": "External"});
        let plain = json!({"url": "x", "prometheusOptions": {}});
        let runs = |length| {
            stack(&"a".repeat(length), &Value::Null)
                .unwrap()
                .check_prometheus()
                .is_ok()
        };
        assert_eq!([40, 41, 52].map(runs), [true, false, false]);
        assert!(
            stack(
                &"a".repeat(55),
                &json!({"prometheus": external, "grafana": {"datasources": [plain]}})
            )
            .is_ok()
        );
        assert!(
            stack(
                "1.a",
                &json!({"prometheus": external, "grafana": {"disabled": true}})
            )
            .is_ok()
        );
        let no_token = json!({"url": "x", "prometheusOptions": {"auth": {"type": "BearerToken"}}});
        for (name, components) in [
            ("a.b", json!({})),
            (&"a".repeat(53), json!({})),
            ("main", json!({"prometheus": external})),
            ("1a", json!({})),
            (
                &"a".repeat(56),
                json!({"prometheus": external, "grafana": {"datasources": [plain]}}),
            ),
            ("main", json!({"prometheus": {"scrapeInterval": "3m"}})),
            ("main", json!({"prometheus": {"manager": {"name": "a:1/"}}})),
            (
                "main",
                json!({"prometheus": external, "grafana": {"datasources": [{"url": "", "prometheusOptions": {}}]}}),
            ),
            ("main", json!({"grafana": {"datasources": [plain]}})),
            (
                "main",
                json!({"prometheus": external, "grafana": {"datasources": [no_token]}}),
            ),
        ] {
            assert_eq!(
                stack(name, &components).err().unwrap().next,
                quintet::outcome::Next::Stall,
                "{name} {components}"
            );
        }
    }
}

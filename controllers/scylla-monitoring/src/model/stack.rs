//! A validated spec, with its defaults and the names of its children.

use k8s_openapi::apimachinery::pkg::apis::meta::v1::LabelSelector;
use quintet::{
    meta::{Key, Kind, kinds},
    outcome::{Error, Result},
    parse::{parse_duration, parse_name},
};

use super::{component::Component, datasource::Datasource, normalize};
use crate::api::{
    Reason, Spec,
    spec::{
        Flavour, Grafana, Ingress, Manager, Mode, NEEDS_DATASOURCE, NEEDS_EXTERNAL, Prometheus,
    },
};

/// The longest label value, and the longest name of a Service.
const NAME_LIMIT: usize = 63;

/// What the controller's flags set for every stack.
pub struct Settings {
    pub grafana_image: String,
    pub prometheus_version: String,
    /// `None` leaves the choice to Prometheus Operator.
    pub prometheus_image: Option<String>,
}

/// The validated spec of one ScyllaDBMonitoring.
pub struct Stack {
    pub key: Key,
    pub selector: LabelSelector,
    pub flavour: Flavour,
    pub prometheus: Prometheus,
    pub grafana: Grafana,
    pub scrape_seconds: u64,
    /// `None` if Grafana is disabled.
    pub datasource: Option<Datasource>,
    manager_address: Option<String>,
    /// Whether each component's fields could be read.
    prometheus_fields: Result<()>,
    grafana_fields: Result<()>,
}

/// A Secret or ConfigMap that Grafana reads at start-up, so that a change must restart Grafana.
pub struct Mount {
    pub volume: Volume,
    /// The name of the Secret or ConfigMap.
    pub object: String,
    /// The keys that Grafana reads.
    pub keys: Vec<String>,
}

/// What a [`Mount`] holds. It also names the pod's volume, and the folder in the container.
#[derive(Clone, Copy, PartialEq, strum::IntoStaticStr)]
#[strum(serialize_all = "kebab-case")]
pub enum Volume {
    GrafanaAdminCredentials,
    GrafanaServingCerts,
    PrometheusServingCa,
    PrometheusClientCerts,
    PrometheusBearerToken,
}

impl Mount {
    fn new(volume: Volume, object: &str, keys: &[&str]) -> Self {
        Self {
            volume,
            object: object.into(),
            keys: keys.iter().map(ToString::to_string).collect(),
        }
    }

    /// Secret or ConfigMap.
    pub fn kind(&self) -> Kind {
        if self.volume == Volume::PrometheusServingCa {
            kinds::CONFIG_MAP
        } else {
            kinds::SECRET
        }
    }

    /// Where the object is mounted in Grafana's container.
    pub fn folder(&self) -> String {
        format!(
            "/var/run/{}/{}",
            self.kind().plural,
            <&str>::from(self.volume)
        )
    }
}

impl Stack {
    /// Validates `spec`. A bad field that concerns only one component is left to
    /// [`Self::check_fields`].
    pub fn new(key: &Key, spec: &Spec) -> Result<Self> {
        let components = spec.components.clone().unwrap_or_default();
        let mut prometheus = components.prometheus.unwrap_or_default();
        let mut grafana = components.grafana.unwrap_or_default();
        let prometheus_fields = normalize::prometheus(&mut prometheus);
        let grafana_fields = normalize::grafana(&mut grafana);

        let stack = Self {
            key: key.clone(),
            selector: spec.endpoints_selector.clone(),
            flavour: spec.r#type.unwrap_or(Flavour::Platform),
            datasource: datasource(key, &prometheus, &grafana)?,
            scrape_seconds: scrape_seconds(&prometheus)?,
            manager_address: prometheus
                .manager
                .as_ref()
                .map(manager_address)
                .transpose()?,
            prometheus,
            grafana,
            prometheus_fields,
            grafana_fields,
        };
        stack.check_name()?;
        Ok(stack)
    }

    /// Fails unless the name can be a label's value, and the start of each Service's name.
    fn check_name(&self) -> Result<()> {
        let name = &self.key.name;
        // Of the Services' names, Prometheus' is the longer.
        let why = match [Component::Prometheus, Component::Grafana]
            .into_iter()
            .find(|&component| self.runs(component))
        {
            Some(component) => {
                let suffix = format!("-{}", component.name());
                let limit = NAME_LIMIT - suffix.len();
                if name.len() <= limit
                    && !name.contains('.')
                    && name.starts_with(|first: char| first.is_ascii_lowercase())
                {
                    return Ok(());
                }
                format!(
                    "the Service {name}{suffix} would be invalid: start with a letter, and use no dot and at most {limit} characters"
                )
            }
            None if name.len() <= NAME_LIMIT => return Ok(()),
            None => format!(
                "the name goes into a label, so it may have at most {NAME_LIMIT} characters"
            ),
        };
        Err(Error::stall(Reason::InvalidName, why))
    }

    /// Fails if a field of `component` cannot be read. The component must then stay as it is.
    pub fn check_fields(&self, component: Component) -> Result<()> {
        match component {
            Component::Prometheus => self.prometheus_fields.clone(),
            Component::Grafana => self.grafana_fields.clone(),
        }
    }

    /// Whether the stack has pods of `component`, as opposed to using a Prometheus or a Grafana
    /// that runs elsewhere.
    pub fn runs(&self, component: Component) -> bool {
        match component {
            Component::Prometheus => self.prometheus.mode != Some(Mode::External),
            Component::Grafana => self.datasource.is_some(),
        }
    }

    /// The options of the Ingress of `component`, if they call for one.
    pub fn ingress(&self, component: Component) -> Option<&Ingress> {
        let options = match component {
            Component::Prometheus => &self.prometheus.expose_options,
            Component::Grafana => &self.grafana.expose_options,
        };
        let ingress = options.as_ref()?.web_interface.as_ref()?.ingress.as_ref()?;
        if ingress.disabled == Some(true) || ingress.dns_domains.as_ref()?.is_empty() {
            return None;
        }
        Some(ingress)
    }

    /// The host names under which `component` is exposed.
    pub fn domains(&self, component: Component) -> &[String] {
        self.ingress(component)
            .and_then(|ingress| ingress.dns_domains.as_deref())
            .unwrap_or_default()
    }

    /// The address of ScyllaDB Manager's metrics, if they are wanted.
    pub fn manager(&self) -> Option<&str> {
        self.manager_address.as_deref()
    }

    /// The names of the alerts to leave out.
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

    /// The Secret with the user's own certificate for Grafana, if there is one.
    pub fn users_certificate(&self) -> Option<&str> {
        self.grafana
            .serving_cert_secret_name
            .as_deref()
            .filter(|name| !name.is_empty())
    }

    /// What Grafana mounts, beside its configuration and dashboards.
    pub fn mounts(&self) -> Vec<Mount> {
        const PAIR: &[&str] = &["tls.crt", "tls.key"];
        let Some(datasource) = &self.datasource else {
            return Vec::new();
        };
        let serving = self
            .users_certificate()
            .map_or_else(|| self.name("grafana-serving-certs"), Into::into);
        let mut mounts = vec![
            Mount::new(
                Volume::GrafanaAdminCredentials,
                &self.name("grafana-admin-credentials"),
                &["username", "password"],
            ),
            Mount::new(Volume::GrafanaServingCerts, &serving, PAIR),
        ];
        if let Some(ca) = &datasource.ca {
            mounts.push(Mount::new(
                Volume::PrometheusServingCa,
                &ca.name,
                &[&ca.key],
            ));
        }
        if let Some(secret) = &datasource.client_pair {
            mounts.push(Mount::new(Volume::PrometheusClientCerts, secret, PAIR));
        }
        if let Some(token) = &datasource.token {
            mounts.push(Mount::new(
                Volume::PrometheusBearerToken,
                &token.name,
                &[&token.key],
            ));
        }
        mounts
    }
}

impl quintet::controller::Spec for Spec {
    /// A spec refers to what its Grafana mounts.
    fn references(&self, own: &Key) -> Vec<String> {
        let mounts = Stack::new(own, self)
            .map(|stack| stack.mounts())
            .unwrap_or_default();
        mounts
            .iter()
            .map(|mount| mount.kind().reference(&own.sibling(&mount.object)))
            .collect()
    }
}

fn datasource(key: &Key, prometheus: &Prometheus, grafana: &Grafana) -> Result<Option<Datasource>> {
    let is_disabled = grafana.disabled == Some(true);
    let datasource = match (
        prometheus.mode,
        grafana.datasources.as_deref().unwrap_or_default(),
    ) {
        (Some(Mode::External), [external]) => Datasource::external(external)?,
        (Some(Mode::External), []) if is_disabled => return Ok(None),
        (Some(Mode::External), _) => return Err(Error::invalid_spec(NEEDS_DATASOURCE)),
        (_, []) => Datasource::managed(key),
        (_, _) => return Err(Error::invalid_spec(NEEDS_EXTERNAL)),
    };
    Ok(if is_disabled { None } else { Some(datasource) })
}

fn scrape_seconds(prometheus: &Prometheus) -> Result<u64> {
    let interval = parse_duration(prometheus.scrape_interval.as_deref().unwrap_or("30s"));
    match interval.map(|interval| interval.as_secs()) {
        Ok(seconds @ 1..=120) => Ok(seconds),
        _ => Err(Error::invalid_spec("scrapeInterval must be from 1s to 2m")),
    }
}

fn manager_address(manager: &Manager) -> Result<String> {
    let parse = |given: &Option<String>| {
        parse_name(given.as_deref().unwrap_or("scylla-manager"))
            .map_err(|why| Error::invalid_spec(format!("the name and namespace of manager {why}")))
    };
    let port = manager.port.map_or(5090, u16::from);
    Ok(format!(
        "{}.{}.svc:{port}",
        parse(&manager.name)?,
        parse(&manager.namespace)?
    ))
}

#[cfg(test)]
pub mod tests {
    use serde_json::{Value, json};

    use super::*;
    use crate::{model::hashed_name, plan::children::check_prometheus};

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
        let runs =
            |length| check_prometheus(&stack(&"a".repeat(length), &Value::Null).unwrap()).is_ok();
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

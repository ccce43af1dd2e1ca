//! How Grafana reaches Prometheus.

use std::hash::Hasher;

use quintet::{
    meta::Key,
    outcome::{Error, Result},
};
use serde_json::json;

use crate::api::{
    names::CA_BUNDLE,
    spec::{self, AuthType, KeyRef, NEEDS_TOKEN},
};

/// The address of a Prometheus, and where the credentials for it are.
pub struct Datasource {
    pub url: String,
    /// The ConfigMap with the CA that signed Prometheus' certificate.
    pub ca: Option<KeyRef>,
    /// The Secret with Grafana's client certificate.
    pub client_pair: Option<String>,
    /// The Secret with a bearer token.
    pub token: Option<KeyRef>,
    pub skip_verify: bool,
}

impl Datasource {
    /// The managed Prometheus of the stack `key`.
    pub(super) fn managed(key: &Key) -> Self {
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

    /// Validates the datasource of a spec.
    pub(super) fn external(given: &spec::Datasource) -> Result<Self> {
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
        let datasource = Self {
            url: given.url.clone(),
            ca: tls.ca_cert_config_map_ref,
            client_pair: tls.client_key_pair.map(|secret| secret.name),
            token,
            skip_verify: tls.insecure_skip_verify == Some(true),
        };
        if datasource.has_empty_field() {
            return Err(Error::invalid_spec(
                "the datasource has an empty url, name or key",
            ));
        }
        Ok(datasource)
    }

    fn has_empty_field(&self) -> bool {
        let mut references = self.token.iter().chain(&self.ca);
        self.url.is_empty()
            || self.client_pair.as_ref().is_some_and(String::is_empty)
            || references.any(|reference| reference.name.is_empty() || reference.key.is_empty())
    }
}

/// The name of the child `part` of `stack`, with the suffix that scylla-operator gives to two of its
/// children: the first five base-36 digits of the FNV-1a hash of a line of JSON.
pub fn hashed_name(stack: &Key, part: &str) -> String {
    let mut hasher = fnv::FnvHasher::default();
    hasher.write(format!("{}\n", json!([stack.name, part])).as_bytes());

    let mut rest = hasher.finish();
    let mut digits = Vec::new();
    while rest > 0 {
        digits.extend(char::from_digit((rest % 36) as u32, 36));
        rest /= 36;
    }
    let suffix: String = digits.iter().rev().take(5).collect();
    format!("{}-{part}-{suffix}", stack.name)
}

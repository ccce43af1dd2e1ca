//! The children that are made from what they already hold: certificates and the admin password.
//! Each is read first, and written only over the very version that was read.

use std::collections::BTreeMap;

use jiff::Timestamp;
use k8s_openapi::{
    ByteString,
    api::core::v1::{ConfigMap, Secret},
};
use quintet::{Child, Children, Error, Owner, Result};
use serde_json::json;

use crate::{
    certificates::{self, Pair, Role},
    render::Side,
    stack::{CA_BUNDLE, Stack, hashed_name, ingress},
};

const PASSWORD_LENGTH: usize = 20;

/// Writes one side's secrets, and remembers what it kept.
pub struct Keeper<'a> {
    pub secrets: &'a Children,
    pub config_maps: &'a Children,
    pub owner: &'a Owner,
    pub stack: &'a Stack,
    pub side: Side,
    pub now: Timestamp,
    pub kept: Vec<String>,
    pub next_renewal: Timestamp,
}

impl Keeper<'_> {
    pub async fn keep_all(&mut self) -> Result<()> {
        let stack = self.stack;
        let domains = |options| ingress(options).and_then(|ingress| ingress.dns_domains.clone()).unwrap_or_default();
        match (self.side, &stack.prometheus) {
            (Side::Prometheus, None) => {}
            (Side::Prometheus, Some(prometheus)) => {
                let service = stack.name("prometheus");
                let names = [format!("{service}.{}.svc", stack.key.namespace), service];
                let names = names.into_iter().chain(domains(prometheus.expose_options.as_ref())).collect();
                let ca = &self.authority(hashed_name(&stack.key, "prometheus-serving-ca")).await?;
                self.certificate(stack.name("prometheus-serving-certs"), Role::Server { ca, names }).await?;
                let ca = &self.authority(stack.name("prometheus-client-ca")).await?;
                let client = hashed_name(&stack.key, "prometheus-client-grafana");
                self.certificate(client, Role::Client { ca, name: "grafana" }).await?;
            }
            (Side::Grafana, _) => {
                self.password(stack.name("grafana-admin-credentials")).await?;
                if stack.users_certificate().is_none() {
                    let names =
                        domains(stack.grafana.expose_options.as_ref()).into_iter().chain([stack.name("grafana")]);
                    let ca = &self.authority(stack.name("grafana-serving-ca")).await?;
                    let role = Role::Server { ca, names: names.collect() };
                    self.certificate(stack.name("grafana-serving-certs"), role).await?;
                }
            }
        }
        Ok(())
    }

    async fn authority(&mut self, name: String) -> Result<Pair> {
        let ca = self.certificate(name.clone(), Role::Authority).await?;
        let slot = self.config_maps.inspect(self.owner, self.stack.key.sibling(name)).await?;
        let previous =
            slot.live().map(Child::decode::<ConfigMap>).transpose()?.and_then(|map| map.data?.remove(CA_BUNDLE));
        let bundle = certificates::bundle(&ca, &previous.unwrap_or_default(), self.now);
        slot.apply(json!({"metadata": {"labels": self.side.labels(self.stack)}, "data": {CA_BUNDLE: bundle}})).await?;
        Ok(ca)
    }

    async fn certificate(&mut self, name: String, role: Role<'_>) -> Result<Pair> {
        let slot = self.secrets.inspect(self.owner, self.stack.key.sibling(&name)).await?;
        let mut data = secret_data(slot.live())?;
        let mut text = |key| String::from_utf8(data.remove(key)?.0).ok();
        let current = text("tls.crt").zip(text("tls.key")).map(|(certificate, key)| Pair { certificate, key });
        let (pair, renewal) = certificates::ensure(&name, &role, current, self.now)?;
        slot.apply(json!({
            "metadata": {"labels": self.side.labels(self.stack)},
            "type": "kubernetes.io/tls",
            "data": {"tls.crt": bytes(&pair.certificate), "tls.key": bytes(&pair.key)},
        }))
        .await?;
        self.next_renewal = self.next_renewal.min(renewal);
        self.kept.push(name);
        Ok(pair)
    }

    async fn password(&mut self, name: String) -> Result<()> {
        let slot = self.secrets.inspect(self.owner, self.stack.key.sibling(&name)).await?;
        let current = secret_data(slot.live())?.remove("password").filter(|password| !password.0.is_empty());
        let password = current.map_or_else(new_password, Ok)?;
        let data = json!({"username": bytes("admin"), "password": password});
        slot.apply(json!({"metadata": {"labels": self.side.labels(self.stack)}, "data": data})).await?;
        self.kept.push(name);
        Ok(())
    }
}

fn secret_data(secret: Option<&Child>) -> Result<BTreeMap<String, ByteString>> {
    Ok(secret.map(Child::decode::<Secret>).transpose()?.and_then(|secret| secret.data).unwrap_or_default())
}

fn bytes(text: &str) -> ByteString {
    ByteString(text.into())
}

fn new_password() -> Result<ByteString> {
    const ALPHABET: &[u8; 64] = b"ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789-_";
    let random = ring::rand::generate::<[u8; PASSWORD_LENGTH]>(&ring::rand::SystemRandom::new());
    let random = random.map_err(|_| Error::retry("NoRandomness", "the system gave no random bytes"))?.expose();
    Ok(ByteString(random.map(|byte| ALPHABET[usize::from(byte % 64)]).into()))
}

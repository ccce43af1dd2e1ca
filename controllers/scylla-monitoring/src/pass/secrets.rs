//! The children that are made from what they already hold: certificates and the admin password.

use std::collections::BTreeMap;

use jiff::Timestamp;
use k8s_openapi::{ByteString, api::core::v1::Secret};
use quintet::{
    children::Child,
    meta::kinds::{CONFIG_MAP, SECRET},
    outcome::{Error, Result},
};
use serde_json::{Value, json};

use super::writer::Writer;
use crate::{
    api::ExposeOptions,
    certificates::{self, Authority, Pair, Role},
    stack::{CA_BUNDLE, hashed_name, ingress},
};

const PASSWORD_LENGTH: usize = 20;

pub struct Keeper<'a, 'w> {
    writer: &'a mut Writer<'w>,
    now: Timestamp,
    pub next_renewal: Option<Timestamp>,
}

impl<'a, 'w> Keeper<'a, 'w> {
    pub fn new(writer: &'a mut Writer<'w>, now: Timestamp) -> Self {
        Self {
            writer,
            now,
            next_renewal: None,
        }
    }

    /// In External mode too, as users may have given them to their own Prometheus.
    pub async fn keep_prometheus(&mut self) -> Result<()> {
        let stack = self.writer.stack;
        let service = stack.name("prometheus");
        let names = [format!("{service}.{}.svc", stack.key.namespace), service];
        let names = domains(stack.prometheus.expose_options.as_ref())
            .chain(names)
            .collect();
        // Before scylla-operator 1.19, the name had no hash.
        let former = stack.name("prometheus-serving-ca");
        let ca = &self
            .authority(
                &hashed_name(&stack.key, "prometheus-serving-ca"),
                Some(&former),
            )
            .await?;
        self.certificate(
            &stack.name("prometheus-serving-certs"),
            Role::Server { ca, names },
            None,
        )
        .await?;
        let ca = &self
            .authority(&stack.name("prometheus-client-ca"), None)
            .await?;
        let client = hashed_name(&stack.key, "prometheus-client-grafana");
        self.certificate(
            &client,
            Role::Client {
                ca,
                name: "grafana",
            },
            None,
        )
        .await
        .map(drop)
    }

    pub async fn keep_grafana(&mut self) -> Result<()> {
        let stack = self.writer.stack;
        let credentials = stack.name("grafana-admin-credentials");
        let authority = stack.name("grafana-serving-ca");
        // People have saved the password and trust the CA, and will need both if Grafana or its certificate returns.
        self.writer.retain(SECRET, &credentials);
        self.writer.retain(SECRET, &authority);
        self.writer.retain(CONFIG_MAP, &authority);
        if !stack.has_grafana() {
            return Ok(());
        }
        self.password(&credentials).await?;
        if stack.users_certificate().is_none() {
            let names = domains(stack.grafana.expose_options.as_ref())
                .chain([stack.name("grafana")])
                .collect();
            let ca = &self.authority(&authority, None).await?;
            self.certificate(
                &stack.name("grafana-serving-certs"),
                Role::Server { ca, names },
                None,
            )
            .await?;
        }
        Ok(())
    }

    async fn authority(&mut self, name: &str, former_name: Option<&str>) -> Result<Authority> {
        let current = self.certificate(name, Role::Authority, former_name).await?;
        let place = self.writer.open(CONFIG_MAP, name).await?;
        let previous = place
            .live()
            .map(Child::decode::<Value>)
            .transpose()?
            .unwrap_or_default();
        let bundle = certificates::bundle(
            &current,
            previous["data"][CA_BUNDLE].as_str().unwrap_or_default(),
            self.now,
        );
        self.writer
            .fill(place, json!({"data": {CA_BUNDLE: bundle}}))
            .await?;
        Ok(Authority { current, bundle })
    }

    async fn certificate(
        &mut self,
        name: &str,
        role: Role<'_>,
        former_name: Option<&str>,
    ) -> Result<Pair> {
        let place = self.writer.open(SECRET, name).await?;
        let mut data = match former_name
            .filter(|former| place.live().is_none() && self.writer.has(SECRET, former))
        {
            Some(former) => {
                // The original is pruned, so the copy will be the only one.
                self.writer.prepare_adoption().await?;
                secret_data(self.writer.open(SECRET, former).await?.live())?
            }
            None => secret_data(place.live())?,
        };
        let mut text = |key| String::from_utf8(data.remove(key)?.0).ok();
        let current = text("tls.crt")
            .zip(text("tls.key"))
            .map(|(certificate, key)| Pair { certificate, key });
        let (pair, renewal) = certificates::ensure(name, &role, current, self.now)?;
        let data = json!({"tls.crt": bytes(&pair.certificate), "tls.key": bytes(&pair.key)});
        self.writer
            .fill(place, json!({"type": "kubernetes.io/tls", "data": data}))
            .await?;
        self.next_renewal = self.next_renewal.into_iter().chain([renewal]).min();
        Ok(pair)
    }

    async fn password(&mut self, name: &str) -> Result<()> {
        let place = self.writer.open(SECRET, name).await?;
        let current = secret_data(place.live())?
            .remove("password")
            .filter(|password| !password.0.is_empty());
        let password = current.map_or_else(new_password, Ok)?;
        self.writer
            .fill(
                place,
                json!({"data": {"username": bytes("admin"), "password": password}}),
            )
            .await
    }
}

fn domains(options: Option<&ExposeOptions>) -> impl Iterator<Item = String> {
    ingress(options)
        .and_then(|ingress| ingress.dns_domains.clone())
        .into_iter()
        .flatten()
}

fn secret_data(secret: Option<&Child>) -> Result<BTreeMap<String, ByteString>> {
    Ok(secret
        .map(Child::decode::<Secret>)
        .transpose()?
        .and_then(|secret| secret.data)
        .unwrap_or_default())
}

fn bytes(text: &str) -> ByteString {
    ByteString(text.into())
}

fn new_password() -> Result<ByteString> {
    const ALPHABET: &[u8; 64] = b"ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789-_";
    let random = ring::rand::generate::<[u8; PASSWORD_LENGTH]>(&ring::rand::SystemRandom::new());
    let random = random
        .map_err(|_| Error::retry("NoRandomness", "the system gave no random bytes"))?
        .expose();
    Ok(ByteString(
        random.map(|byte| ALPHABET[usize::from(byte % 64)]).into(),
    ))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn no_two_passwords_are_alike() {
        assert_ne!(new_password().unwrap(), new_password().unwrap());
    }
}

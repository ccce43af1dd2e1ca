//! The children that are made from what they already hold: certificates and the admin password.

use std::collections::{BTreeMap, BTreeSet};

use jiff::Timestamp;
use k8s_openapi::{ByteString, api::core::v1::Secret};
use quintet::{
    children::Child,
    meta::kinds::{CONFIG_MAP, SECRET},
    outcome::{Error, Result},
};
use ring::rand::SystemRandom;
use serde::{Deserialize, de::DeserializeOwned};
use serde_json::json;

use super::{context::Context, writer::Writer};
use crate::{
    api::{Reason, names::CA_BUNDLE},
    model::{Component, Stack, hashed_name},
    plan::{
        certificates::{self, Authority, Pair, Usage},
        children::config_map,
        password,
    },
};

/// Issues the credentials of `component` that are missing or due, and schedules the next renewal.
pub(super) async fn issue(
    context: &Context,
    writer: &mut Writer<'_>,
    stack: &Stack,
    component: Component,
) -> Result<()> {
    let now = Timestamp::now();
    let mut issuer = SecretIssuer {
        writer,
        stack,
        now,
        renewals: Vec::new(),
    };
    let result = match component {
        Component::Prometheus => issuer.for_prometheus().await,
        Component::Grafana => issuer.for_grafana().await,
    };
    if let Some(renewal) = issuer.renewals.iter().min() {
        context.queue.add_after(
            stack.key.clone(),
            renewal.duration_since(now).unsigned_abs(),
        );
    }
    result
}

struct SecretIssuer<'a, 'w> {
    writer: &'a mut Writer<'w>,
    stack: &'a Stack,
    now: Timestamp,
    /// When each certificate that has been written is due.
    renewals: Vec<Timestamp>,
}

impl SecretIssuer<'_, '_> {
    /// These are issued in External mode too, as users may have given them to their own Prometheus.
    async fn for_prometheus(&mut self) -> Result<()> {
        let stack = self.stack;
        let service = stack.name("prometheus");
        let mut names: BTreeSet<String> = stack
            .domains(Component::Prometheus)
            .iter()
            .cloned()
            .collect();
        names.extend([format!("{service}.{}.svc", stack.key.namespace), service]);
        // Before scylla-operator 1.19, this CA's name had no hash.
        let former_name = stack.name("prometheus-serving-ca");
        let ca = &self
            .authority(
                &hashed_name(&stack.key, "prometheus-serving-ca"),
                Some(&former_name),
            )
            .await?;
        self.certificate(
            &stack.name("prometheus-serving-certs"),
            Usage::Server { ca, names },
            None,
        )
        .await?;

        let ca = &self
            .authority(&stack.name("prometheus-client-ca"), None)
            .await?;
        let client = hashed_name(&stack.key, "prometheus-client-grafana");
        self.certificate(
            &client,
            Usage::Client {
                ca,
                name: "grafana",
            },
            None,
        )
        .await?;
        Ok(())
    }

    async fn for_grafana(&mut self) -> Result<()> {
        let stack = self.stack;
        let credentials = stack.name("grafana-admin-credentials");
        let authority = stack.name("grafana-serving-ca");
        // People have saved the password and trust the CA. They need both again if Grafana is enabled
        // again, or goes back to a generated certificate.
        self.writer.retain(SECRET, &credentials);
        self.writer.retain(SECRET, &authority);
        self.writer.retain(CONFIG_MAP, &authority);
        if !stack.runs(Component::Grafana) {
            return Ok(());
        }

        self.admin_credentials(&credentials).await?;
        if stack.users_certificate().is_none() {
            let mut names: BTreeSet<String> =
                stack.domains(Component::Grafana).iter().cloned().collect();
            names.insert(stack.name("grafana"));
            let ca = &self.authority(&authority, None).await?;
            self.certificate(
                &stack.name("grafana-serving-certs"),
                Usage::Server { ca, names },
                None,
            )
            .await?;
        }
        Ok(())
    }

    /// Writes a CA's Secret, and the ConfigMap with its bundle.
    async fn authority(&mut self, name: &str, former_name: Option<&str>) -> Result<Authority> {
        let current = self
            .certificate(name, Usage::Authority, former_name)
            .await?;
        let inspected = self.writer.inspect(CONFIG_MAP, name).await?;
        let previous: String = data_of(inspected.live())?
            .remove(CA_BUNDLE)
            .unwrap_or_default();
        let bundle = certificates::bundle(&current, &previous, self.now);
        self.writer
            .apply(
                inspected,
                json!(config_map([(CA_BUNDLE.into(), bundle.clone())].into())),
            )
            .await?;
        Ok(Authority { current, bundle })
    }

    /// Writes a certificate's Secret. A new Secret starts as a copy of the Secret `former_name`.
    async fn certificate(
        &mut self,
        name: &str,
        usage: Usage<'_>,
        former_name: Option<&str>,
    ) -> Result<Pair> {
        let inspected = self.writer.inspect(SECRET, name).await?;
        let current = match former_name {
            Some(former)
                if inspected.live().is_none()
                    && self.writer.existing(SECRET, former)?.is_some() =>
            {
                // The original is then pruned, so the copy will be the only one.
                self.writer.require_guard().await?;
                pair_in(self.writer.inspect(SECRET, former).await?.live())?
            }
            _ => pair_in(inspected.live())?,
        };
        let (pair, renewal) = certificates::ensure(name, &usage, current, self.now)?;
        let secret = Secret {
            type_: Some("kubernetes.io/tls".into()),
            ..secret([
                ("tls.crt", pair.certificate.as_bytes()),
                ("tls.key", pair.key.as_bytes()),
            ])
        };
        self.writer.apply(inspected, json!(secret)).await?;
        self.renewals.push(renewal);
        Ok(pair)
    }

    async fn admin_credentials(&mut self, name: &str) -> Result<()> {
        let inspected = self.writer.inspect(SECRET, name).await?;
        let password = match data_of(inspected.live())?.remove("password") {
            Some(ByteString(password)) if !password.is_empty() => password,
            _ => new_password()?,
        };
        self.writer
            .apply(
                inspected,
                json!(secret([("username", b"admin"), ("password", &password)])),
            )
            .await
    }
}

fn secret(data: [(&str, &[u8]); 2]) -> Secret {
    let data = data.map(|(key, value)| (key.into(), ByteString(value.into())));
    Secret {
        data: Some(data.into()),
        ..Secret::default()
    }
}

/// The `data` of a Secret or a ConfigMap, which is empty if the object does not exist.
fn data_of<T: DeserializeOwned>(object: Option<&Child>) -> Result<BTreeMap<String, T>> {
    #[derive(Deserialize)]
    struct WithData<T> {
        data: Option<BTreeMap<String, T>>,
    }
    let object = object.map(Child::decode::<WithData<T>>).transpose()?;
    Ok(object.and_then(|object| object.data).unwrap_or_default())
}

/// The certificate and the key in `secret`, if it has both.
fn pair_in(secret: Option<&Child>) -> Result<Option<Pair>> {
    let mut data = data_of::<ByteString>(secret)?;
    let mut text = |key| String::from_utf8(data.remove(key)?.0).ok();
    Ok(text("tls.crt")
        .zip(text("tls.key"))
        .map(|(certificate, key)| Pair { certificate, key }))
}

fn new_password() -> Result<Vec<u8>> {
    match ring::rand::generate(&SystemRandom::new()) {
        Ok(random) => Ok(password::from_random(random.expose())),
        Err(_) => Err(Error::retry(
            Reason::NoRandomness,
            "the system gave no random bytes",
        )),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_password_is_new() {
        assert_ne!(new_password().unwrap(), new_password().unwrap());
    }
}

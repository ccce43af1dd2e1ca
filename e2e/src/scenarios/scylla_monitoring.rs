//! A ScyllaDBMonitoring gets its Prometheus and Grafana objects with real certificates, and a
//! deleted child returns.

use std::sync::Arc;

use anyhow::{Context, Result};
use k8s_openapi::ByteString;
use quintet::meta::{Key, Kind, kinds};
use rustls::{
    ClientConfig, ClientConnection, Connection, RootCertStore, ServerConfig, ServerConnection,
    pki_types::{CertificateDer, PrivateKeyDer, pem::PemObject},
    server::WebPkiClientVerifier,
};
use serde::Deserialize;
use serde_json::{Value, json};

use super::{show, step};
use crate::{Api, condition, ensure_eq, text};

pub const MONITORING: Kind = Kind::new(
    "scylla.scylladb.com/v1alpha1",
    "ScyllaDBMonitoring",
    "scylladbmonitorings",
);
pub const PROMETHEUS: Kind = Kind::new("monitoring.coreos.com/v1", "Prometheus", "prometheuses");
pub const NAME_LABEL: &str = "scylla-operator.scylladb.com/scylladbmonitoring-name";
pub const EXAMPLE: &str = include_str!("../../../examples/scylla-monitoring.yaml");
pub const MAIN: &str = "db/main";

/// Grafana is not packaged for the tests, and nothing may be pulled from outside.
pub fn values() -> Value {
    json!({"watchNamespaces": ["*"], "grafanaImage": "localhost/quintet/no-grafana:dev"})
}

/// Waits until the controller has written all children of the current generation.
pub async fn until_built(api: &Api, key: &str) -> Result<Value> {
    api.until(MONITORING, key, "is built", is_built).await
}

pub fn is_built(monitoring: &Value) -> bool {
    let degraded = condition(monitoring, "Degraded");
    let waiting = &condition(monitoring, "Progressing")["reason"];
    degraded["status"] == "False"
        && degraded["observedGeneration"] == monitoring["metadata"]["generation"]
        && !["WaitingFor", "Conflict", "Cache"]
            .iter()
            .any(|reason| text(waiting).contains(reason))
}

/// Every object with the label of the stack `key`.
pub async fn children(api: &Api, key: &str) -> Result<Vec<Value>> {
    let Key { namespace, name } = key.into();
    let kinds = "prometheus,servicemonitor,prometheusrule,deploy,pdb,ing,netpol,svc,sa,role,rolebinding,cm,secret";
    let list = api
        .kubectl(&format!(
            "-n {namespace} get {kinds} -l {NAME_LABEL}={name} -o json"
        ))
        .await?;
    Ok(Vec::deserialize(
        &serde_json::from_str::<Value>(&list)?["items"],
    )?)
}

pub fn name_of(object: &Value) -> String {
    format!(
        "{} {}",
        text(&object["kind"]),
        text(&object["metadata"]["name"])
    )
}

pub async fn core_job(api: &Api) -> Result<()> {
    step(
        "Create a ScyllaDBMonitoring (Prometheus Operator and Grafana do not run here, only their objects are made)",
    );
    api.namespace("db").await?;
    api.apply("db", EXAMPLE).await?;
    until_built(api, MAIN).await?;
    let children: Vec<String> = children(api, MAIN).await?.iter().map(name_of).collect();
    show(&children.join("\n"));
    ensure_eq!(children.len(), 30);

    step("Shake hands over TLS with the certificates that those objects refer to");
    let (grafana, prometheus) = parties(api, &MAIN.into()).await?;
    show(&format!(
        "Grafana and main-prometheus verified each other, and agreed on {}",
        handshake(&grafana, &prometheus)?
    ));

    step("Delete the Grafana Deployment");
    let uid = api.get(kinds::DEPLOYMENT, "db/main-grafana").await?["metadata"]["uid"].take();
    api.delete(kinds::DEPLOYMENT, "db/main-grafana").await?;
    let new = api
        .until(kinds::DEPLOYMENT, "db/main-grafana", "is back", |new| {
            new["metadata"]["uid"] != uid
        })
        .await?;
    show(&format!(
        "it is back: UID {} replaces {}",
        text(&new["metadata"]["uid"]),
        text(&uid)
    ));
    Ok(())
}

/// Grafana and Prometheus, with what their objects refer to now.
pub async fn parties(api: &Api, key: &Key) -> Result<(Party, Party)> {
    let web = api.get(PROMETHEUS, &key.to_string()).await?["spec"]["web"]["tlsConfig"].take();
    let volumes = api
        .get(kinds::DEPLOYMENT, &format!("{key}-grafana"))
        .await?["spec"]["template"]["spec"]["volumes"]
        .take();
    let volume = |name: &str| {
        volumes
            .as_array()?
            .iter()
            .find(|volume| volume["name"] == name)
    };
    let volume = |name| volume(name).with_context(|| format!("Grafana has no volume {name}"));
    let prometheus = Party::read(
        api,
        key,
        &web["keySecret"]["name"],
        &web["client_ca"]["configMap"]["name"],
    )
    .await?;
    let pair = volume("prometheus-client-certs")?;
    let ca = volume("prometheus-serving-ca")?;
    let grafana = Party::read(
        api,
        key,
        &pair["secret"]["secretName"],
        &ca["configMap"]["name"],
    )
    .await?;
    Ok((grafana, prometheus))
}

pub async fn secret_value(api: &Api, secret: &str, key: &str) -> Result<Vec<u8>> {
    Ok(ByteString::deserialize(&api.get(kinds::SECRET, secret).await?["data"][key])?.0)
}

/// One side of a TLS connection: who it is, and whom it trusts.
pub struct Party {
    chain: Vec<CertificateDer<'static>>,
    key: PrivateKeyDer<'static>,
    roots: RootCertStore,
    server_name: String,
}

impl Party {
    async fn read(api: &Api, stack: &Key, secret: &Value, ca_bundle: &Value) -> Result<Self> {
        let secret = stack.sibling(text(secret)).to_string();
        let bundle = api
            .get(
                kinds::CONFIG_MAP,
                &stack.sibling(text(ca_bundle)).to_string(),
            )
            .await?;
        let mut roots = RootCertStore::empty();
        for root in
            CertificateDer::pem_slice_iter(text(&bundle["data"]["ca-bundle.crt"]).as_bytes())
        {
            roots.add(root?)?;
        }
        Ok(Self {
            chain: vec![CertificateDer::from_pem_slice(
                &secret_value(api, &secret, "tls.crt").await?,
            )?],
            key: PrivateKeyDer::from_pem_slice(&secret_value(api, &secret, "tls.key").await?)?,
            roots,
            server_name: format!("{}-prometheus", stack.name),
        })
    }
}

/// A mutual handshake, in memory. Returns the cipher suite.
#[expect(
    deprecated,
    reason = "kube already links ring, and one provider is enough"
)]
pub fn handshake(client: &Party, server: &Party) -> Result<String> {
    let server_name = client.server_name.clone();
    let verifier = WebPkiClientVerifier::builder(server.roots.clone().into()).build()?;
    let server = ServerConfig::builder()
        .with_client_cert_verifier(verifier)
        .with_single_cert(server.chain.clone(), server.key.clone_key())?;
    let client = ClientConfig::builder()
        .with_root_certificates(client.roots.clone())
        .with_client_auth_cert(client.chain.clone(), client.key.clone_key())?;
    let mut speaker = Connection::from(ClientConnection::new(
        Arc::new(client),
        server_name.try_into()?,
    )?);
    let mut listener = Connection::from(ServerConnection::new(Arc::new(server))?);
    while speaker.wants_write() {
        let mut flight = Vec::new();
        speaker.write_tls(&mut flight)?;
        listener.read_tls(&mut flight.as_slice())?;
        listener.process_new_packets()?;
        std::mem::swap(&mut speaker, &mut listener);
    }
    ensure_eq!(
        [speaker.is_handshaking(), listener.is_handshaking()],
        [false; 2]
    );
    Ok(format!(
        "{:?}",
        speaker
            .negotiated_cipher_suite()
            .context("no cipher suite")?
            .suite()
    ))
}

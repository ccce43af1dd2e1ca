//! Credentials that change under a running controller.

use std::{path::Path, time::Duration};

use anyhow::Result;
use e2e::{ControlPlane, eventually};
use jiff::Timestamp;
use kube::config::Kubeconfig;
use quintet::{client::Cluster, meta::kinds::NAMESPACE};
use rcgen::{BasicConstraints, CertificateParams, CertifiedIssuer, DnType, IsCa, KeyPair};
use serde_json::{Value, json};

use crate::runner::{Test, tests};

pub fn tests() -> Vec<Test> {
    tests![files_and_plugins_are_asked_again,]
}

async fn connect(plane: &ControlPlane, user: Value) -> Result<Cluster> {
    let mut kubeconfig: Value = serde_json::from_str(&plane.kubeconfig(plane.address, ""))?;
    kubeconfig["users"][0]["user"] = user;
    let config =
        quintet::client::kubeconfig::config(Kubeconfig::from_yaml(&kubeconfig.to_string())?, None)
            .await;
    Ok(Cluster::connect(
        config.map_err(anyhow::Error::msg)?,
        "test",
        Duration::from_secs(30),
    )?)
}

/// Waits until the server answers a read with `code`.
async fn until_answered(cluster: &Cluster, code: u16) -> Result<()> {
    eventually(&format!("the answer is {code}"), async || {
        let read = cluster.get::<Value>(NAMESPACE, &"default".into()).await;
        e2e::ensure_eq!(
            read.map_or_else(|error| error.code, |_| Some(200)),
            Some(code)
        );
        Ok(())
    })
    .await
}

/// Has the plugin, which prints `file`, hand out `status`.
fn hand_out(file: &Path, status: &Value) -> Result<()> {
    let credential = json!({"apiVersion": "client.authentication.k8s.io/v1", "kind": "ExecCredential", "status": status});
    Ok(std::fs::write(file, credential.to_string())?)
}

pub async fn files_and_plugins_are_asked_again() -> Result<()> {
    let folder = tempfile::tempdir()?;
    let [authority_file, token_file, credential] =
        ["ca", "token", "credential"].map(|name| folder.path().join(name));
    let mut authority = CertificateParams::default();
    authority.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
    let authority = CertifiedIssuer::self_signed(authority, KeyPair::generate()?)?;
    std::fs::write(&authority_file, authority.pem())?;
    let plane =
        ControlPlane::with_flags(&format!("--client-ca-file={}", authority_file.display())).await?;

    std::fs::write(&token_file, "revoked\n")?;
    let cluster = connect(&plane, json!({"tokenFile": token_file})).await?;
    until_answered(&cluster, 401).await?;
    std::fs::write(&token_file, format!("{}\n", plane.admin_token))?;
    until_answered(&cluster, 200).await?;

    let plugin = json!({"exec": {
        "apiVersion": "client.authentication.k8s.io/v1", "command": "cat", "args": [credential], "interactiveMode": "Never",
    }});
    hand_out(&credential, &json!({"token": "revoked"}))?;
    let cluster = connect(&plane, plugin.clone()).await?;
    until_answered(&cluster, 401).await?;
    hand_out(&credential, &json!({"token": plane.admin_token}))?;
    until_answered(&cluster, 200).await?;

    // The server accepts both certificates, so only the expiry can bring the second.
    let certificate = |group: &str| {
        let key = KeyPair::generate()?;
        let mut subject = CertificateParams::default();
        subject
            .distinguished_name
            .push(DnType::CommonName, "controller");
        subject
            .distinguished_name
            .push(DnType::OrganizationName, group);
        anyhow::Ok(json!({
            "clientCertificateData": subject.signed_by(&key, &authority)?.pem(),
            "clientKeyData": key.serialize_pem(),
            "expirationTimestamp": Timestamp::now() + Duration::from_secs(4),
        }))
    };
    hand_out(&credential, &certificate("nobody")?)?;
    let cluster = connect(&plane, plugin).await?;
    until_answered(&cluster, 403).await?;
    hand_out(&credential, &certificate("system:masters")?)?;
    until_answered(&cluster, 200).await
}

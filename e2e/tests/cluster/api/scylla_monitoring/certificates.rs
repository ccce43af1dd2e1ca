use std::time::{Duration, SystemTime};

use anyhow::{Result, ensure};
use e2e::{
    ensure_eq,
    scenarios::scylla_monitoring::{
        MAIN, PROMETHEUS, handshake, parties, secret_value, until_built,
    },
    text,
};
use quintet::meta::kinds::{CONFIG_MAP, DEPLOYMENT, SECRET};
use rcgen::{CertificateParams, Issuer, KeyPair};
use serde_json::{Value, json};

use super::{GRAFANA, Rig};

const SERVING: &str = "db/main-prometheus-serving-certs";

pub async fn certificates_renew_on_time_and_roll_with_an_overlap() -> Result<()> {
    let rig = Rig::start(json!({})).await?;
    let api = &rig.api;
    rig.build(json!({})).await?;
    let (grafana, prometheus) = parties(api, &MAIN.into()).await?;
    handshake(&grafana, &prometheus)?;
    ensure_eq!(
        api.get(PROMETHEUS, MAIN).await?["spec"]["web"]["tlsConfig"]["clientAuthType"],
        "VerifyClientCertIfGiven"
    );

    // Nothing but a timer tells the controller that these have become due.
    let volumes = api.get(DEPLOYMENT, GRAFANA).await?["spec"]["template"]["spec"]["volumes"].take();
    let volume = volumes
        .as_array()
        .into_iter()
        .flatten()
        .find(|volume| volume["name"] == "prometheus-serving-ca");
    let serving_ca = format!(
        "db/{}",
        text(&volume.unwrap_or(&Value::Null)["configMap"]["name"])
    );
    let due = SystemTime::now() + Duration::from_secs(4);
    let planted = [
        put_aged_certificate(
            &rig,
            SERVING,
            &serving_ca,
            &["main-prometheus", "main-prometheus.db.svc"],
            due,
        )
        .await?,
        put_aged_certificate(
            &rig,
            "db/main-grafana-serving-certs",
            "db/main-grafana-serving-ca",
            &["main-grafana"],
            due,
        )
        .await?,
    ];
    for (key, old) in [SERVING, "db/main-grafana-serving-certs"]
        .into_iter()
        .zip(planted)
    {
        api.until(SECRET, key, "is renewed", |secret| {
            secret["data"]["tls.crt"] != old
        })
        .await?;
        ensure!(
            SystemTime::now() + Duration::from_secs(1) > due,
            "it was renewed early"
        );
    }
    let renewed = api.get(SECRET, "db/main-grafana-serving-certs").await?;
    let written = renewed["metadata"]["resourceVersion"]
        .as_str()
        .and_then(|version| version.parse::<u64>().ok());
    let is_later =
        |object: &Value| text(&object["metadata"]["resourceVersion"]).parse().ok() > written;
    api.until(DEPLOYMENT, GRAFANA, "is restarted", is_later)
        .await?;
    handshake(&grafana, &parties(api, &MAIN.into()).await?.1)?;

    // Both CAs roll. Pods with the old files and pods with the new can all talk to each other.
    let serving = secret_value(api, SERVING, "tls.crt").await?;
    for ca in [&serving_ca, "db/main-prometheus-client-ca"] {
        api.delete(SECRET, ca).await?;
        api.until(CONFIG_MAP, ca, "has two CAs", |bundle| {
            text(&bundle["data"]["ca-bundle.crt"])
                .matches("BEGIN")
                .count()
                == 2
        })
        .await?;
    }
    until_built(api, MAIN).await?;
    ensure_eq!(secret_value(api, SERVING, "tls.crt").await?, serving);
    let (new_grafana, new_prometheus) = parties(api, &MAIN.into()).await?;
    handshake(&grafana, &new_prometheus)?;
    handshake(&new_grafana, &prometheus)?;

    api.delete(SECRET, SERVING).await?;
    api.until_exists(SECRET, SERVING).await?;
    let (_, newest_prometheus) = parties(api, &MAIN.into()).await?;
    handshake(&new_grafana, &newest_prometheus)?;
    ensure!(
        handshake(&grafana, &newest_prometheus).is_err(),
        "the old CA still signs"
    );
    Ok(())
}

/// Puts a certificate from `ca` into `secret` that has had four fifths of its life at `due`. Returns it as it is stored.
async fn put_aged_certificate(
    rig: &Rig,
    secret: &str,
    ca: &str,
    names: &[&str],
    due: SystemTime,
) -> Result<Value> {
    let read = async |key| anyhow::Ok(String::from_utf8(secret_value(&rig.api, ca, key).await?)?);
    let issuer = Issuer::from_ca_cert_pem(
        &read("tls.crt").await?,
        KeyPair::from_pem(&read("tls.key").await?)?,
    )?;
    let mut params =
        CertificateParams::new(names.iter().map(ToString::to_string).collect::<Vec<_>>())?;
    let key = KeyPair::generate()?;
    (params.not_before, params.not_after) = (
        (due - Duration::from_hours(40 * 24)).into(),
        (due + Duration::from_hours(240)).into(),
    );
    let certificate = params.signed_by(&key, &issuer)?.pem();
    rig.api
        .patch(
            SECRET,
            secret,
            json!({"stringData": {"tls.crt": certificate, "tls.key": key.serialize_pem()}}),
        )
        .await?;
    Ok(json!(k8s_openapi::ByteString(certificate.into())))
}

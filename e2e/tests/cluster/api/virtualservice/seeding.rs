//! What is known of a caller's calls and connections before its logs show them.

use std::{fs, path::Path, process::Command, time::Duration};

use anyhow::{Result, ensure};
use e2e::{
    Daemon, ensure_eq, envoy, eventually, loopback,
    scenarios::virtualservice::{CART, SIDECAR, VIRTUAL_SERVICE, expect_imports, pod_labels},
};
use jiff::Timestamp;
use quintet::{
    client::prometheus::{Address, AddressPolicy, Client},
    meta::kinds::{POD, SERVICE},
    net::tls,
};
use rcgen::{BasicConstraints, CertificateParams, CertifiedIssuer, IsCa, KeyPair};
use serde_json::json;

use super::{CHILD, FRONT, RECORD, Rig, learning::route};

/// The bcrypt hash of `s3cret`, and the header for the user `me` with that password.
const PASSWORD_HASH: &str = "$2b$04$abcdefghijklmnopqrstuuLZYjhNQAOdpbzt4WxWlUHjv1wsyH5DG";
const AUTHORIZATION: &str = "Basic bWU6czNjcmV0\n";

pub async fn earlier_calls_come_from_a_prometheus_with_a_password_and_a_private_ca() -> Result<()> {
    let ip = loopback().to_string();
    let folder = tempfile::tempdir()?;
    let rig = Rig::with_caller(json!({"prometheusAddress": format!("https://{ip}:29090")})).await?;
    let api = &rig.api;
    for name in ["db", "missed", "paid", "routed", "routed-v2", "theirs"] {
        rig.service(&format!("mesh/{name}"), "http", 80).await?;
    }
    api.put(VIRTUAL_SERVICE, "mesh/routed", route("routed", "routed-v2"))
        .await?;
    let _prometheus = start_prometheus(folder.path(), &ip).await?;
    fs::write(folder.path().join("authorization"), AUTHORIZATION)?;
    let ca = format!("--prometheus-ca-file={}/ca.crt", folder.path().display());
    let authorization = format!(
        "--prometheus-authorization-file={}/authorization",
        folder.path().display()
    );

    // Without either, a caller is not restricted, though it has been heard.
    for (flag, cause) in [(&authorization, "UnknownIssuer"), (&ca, "401")] {
        let (replica, receiver) = rig.start_via(rig.plane.address, &[flag]).await?;
        envoy::log_call(&receiver, "front.mesh", "", "cart").await?;
        rig.until_reported("Prometheus has not given").await?;
        rig.until_reported(cause).await?;
        api.ensure_absent(SIDECAR, CHILD).await?;
        replica.process.terminate().await?;
    }

    let _replica = rig
        .start_via(rig.plane.address, &[&ca, &authorization])
        .await?;
    rig.until_learned(&[
        "mesh/cart",
        "mesh/db",
        "mesh/missed",
        "mesh/paid",
        "mesh/routed",
    ])
    .await?;
    let record = api
        .until(RECORD, FRONT, "has no warning", |it| {
            it["status"]["warnings"].is_null()
        })
        .await?;
    ensure_eq!(record["spec"]["connectionsKnown"], true);
    api.delete(SERVICE, "mesh/db").await?;
    let hosts =
        ["cart", "missed", "paid", "routed"].map(|name| format!("*/{name}.mesh.svc.cluster.local"));
    expect_imports(api, &hosts.each_ref().map(String::as_str)).await?;
    ensure_eq!(
        api.get(RECORD, FRONT).await?["spec"]["seeded"],
        record["spec"]["seeded"]
    );
    Ok(())
}

/// Starts a real Prometheus on `ip`, whose rules record some of Istio's series.
async fn start_prometheus(folder: &Path, ip: &str) -> Result<Daemon> {
    let series = |metric: &str, workload: &str, destination: &str| {
        let labels = json!({
            "reporter": "source", "source_workload": workload, "source_workload_namespace": "mesh",
            "destination_service": destination,
        });
        json!({"record": metric, "expr": "vector(1)", "labels": labels})
    };
    let rules = [
        series(
            "istio_requests_total",
            "front",
            "paid.mesh.svc.cluster.local",
        ),
        series("istio_requests_total", "front", "missed:80"),
        series(
            "istio_requests_total",
            "front",
            "routed-v2.mesh.svc.cluster.local",
        ),
        series("istio_requests_total", "front", "unknown"),
        series(
            "istio_requests_total",
            "frontier",
            "theirs.mesh.svc.cluster.local",
        ),
        series(
            "istio_tcp_connections_opened_total",
            "front",
            "db.mesh.svc.cluster.local",
        ),
    ];
    let mut authority = CertificateParams::default();
    authority.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
    let authority = CertifiedIssuer::self_signed(authority, KeyPair::generate()?)?;
    let key = KeyPair::generate()?;
    let mut leaf = CertificateParams::new([ip.to_owned()])?;
    leaf.distinguished_name = rcgen::DistinguishedName::new();
    let web = json!({"tls_server_config": {"cert_file": "tls.crt", "key_file": "tls.key"}, "basic_auth_users": {"me": PASSWORD_HASH}});
    for (name, contents) in [
        ("ca.crt", authority.pem()),
        ("tls.crt", leaf.signed_by(&key, &authority)?.pem()),
        ("tls.key", key.serialize_pem()),
        ("web.yml", web.to_string()),
        (
            "rules.yml",
            json!({"groups": [{"name": "a", "interval": "1s", "rules": rules}]}).to_string(),
        ),
        ("prometheus.yml", "rule_files: [rules.yml]".into()),
    ] {
        fs::write(folder.join(name), contents)?;
    }
    let address = format!("{ip}:29090");
    let mut prometheus = Command::new("prometheus");
    prometheus.args([
        "--web.config.file=web.yml",
        "--web.listen-address",
        &address,
    ]);
    let prometheus = Daemon::start(prometheus.current_dir(folder))?;

    let address: Address = format!("https://me:s3cret@{address}")
        .parse()
        .map_err(anyhow::Error::msg)?;
    let policy = AddressPolicy {
        default: Some(address.clone()),
        ..AddressPolicy::default()
    };
    let tls = tls::client_with_ca_file(&folder.join("ca.crt"))?;
    let client = Client::with_tls(policy, Duration::from_secs(5), 1 << 20, &tls)?;
    eventually("the last series is there", async || {
        let answer = client
            .query(
                &address,
                http::HeaderMap::new(),
                "istio_tcp_connections_opened_total",
            )
            .await;
        ensure!(format!("{answer:?}").contains("db.mesh"), "{answer:?}");
        Ok(())
    })
    .await?;
    Ok(prometheus)
}

pub async fn tcp_services_are_held_until_the_pods_that_may_use_them_have_gone() -> Result<()> {
    let rig = Rig::with_heard_caller(json!({})).await?;
    let api = &rig.api;
    for name in ["named", "secret", "unused"] {
        rig.service(&format!("mesh/{name}"), "tcp", 5432).await?;
    }
    let mut pod = json!({"metadata": {"labels": pod_labels("front")}, "spec": e2e::Node::pod_spec(&["--db=named:5432"])});
    pod["spec"]["containers"][0]["envFrom"] = json!([{"secretRef": {"name": "settings"}}]);
    api.put(POD, "mesh/old", pod.clone()).await?;
    let (_replica, receiver) = rig.start().await?;
    let entry = "quintet/5432.mtls.virtualservice.quintet.quintet.invalid";
    let [named, secret, unused] =
        ["named", "secret", "unused"].map(|name| format!("*/{name}.mesh.svc.cluster.local"));
    expect_imports(api, &[entry, &named, &secret, &unused]).await?;

    // A pod's time of creation has whole seconds, and the new pod's must be later.
    let seen: Timestamp = e2e::text(&api.get(RECORD, FRONT).await?["spec"]["podsSeen"]).parse()?;
    eventually("the second has passed", async || {
        ensure!(
            Timestamp::now().as_second() > seen.as_second(),
            "it has not"
        );
        Ok(())
    })
    .await?;
    api.put(POD, "mesh/new", pod).await?;
    envoy::log_call(&receiver, "front.mesh", "", "secret").await?;
    envoy::log_call(&receiver, "front.mesh", "", "cart").await?;
    expect_imports(api, &[entry, CART, &named, &secret, &unused]).await?;
    api.kubectl("-n mesh delete pod old --force").await?;
    expect_imports(api, &[entry, CART, &named, &secret]).await
}

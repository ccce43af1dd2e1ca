use anyhow::{Result, ensure};
use e2e::{
    ControlPlane, Release, ThirdParty, condition, ensure_eq,
    scenarios::scylla_monitoring::{
        self as scenario, EXAMPLE, MAIN, MONITORING, PROMETHEUS, secret_value, until_built,
    },
    text,
};
use quintet::kinds::{DEPLOYMENT, INGRESS, SECRET, SERVICE};
use serde_json::json;

const GRAFANA: &str = "db/main-grafana";
const ADMIN: &str = "db/main-grafana-admin-credentials";

pub async fn install() -> Result<(ControlPlane, Release)> {
    let plane = ControlPlane::start().await?;
    plane.api.namespace("db").await?;
    let release = Release::install(&plane, "scylla-monitoring", scenario::values()).await?;
    Ok((plane, release))
}

pub async fn core_job() -> Result<()> {
    let (plane, release) = install().await?;
    let api = &plane.api;
    ThirdParty::PROMETHEUS_OPERATOR.install(api).await?;
    let replica = release.start(&plane, "controller", plane.address, |command, _| {
        command.env("RUST_LOG", "trace");
    });
    let replica = replica.await?.ready().await?;
    scenario::core_job(api).await?;

    // The test plays the workloads' controllers.
    let done = |name, reason| json!({"type": name, "status": "True", "reason": reason, "lastTransitionTime": "2020-01-01T00:00:00Z"});
    let conditions = [done("Available", "Up"), done("Progressing", "NewReplicaSetAvailable")];
    api.patch_status(DEPLOYMENT, GRAFANA, json!({"observedGeneration": 1, "conditions": conditions})).await?;
    let mut conditions = [done("Available", "Up"), done("Reconciled", "Done")];
    for condition in &mut conditions {
        condition["observedGeneration"] = 1.into();
    }
    api.patch_status(PROMETHEUS, MAIN, json!({"conditions": conditions})).await?;
    ensure_eq!(condition(&api.until_reason(MONITORING, MAIN, "AsExpected").await?, "Available")["status"], "True");

    let expose = |ingress| json!({"spec": {"components": {"grafana": {"exposeOptions": {"webInterface": {"ingress": ingress}}}}}});
    api.patch(MONITORING, MAIN, expose(json!({"dnsDomains": ["grafana.example"]}))).await?;
    api.until_exists(INGRESS, GRAFANA).await?;
    // The new name needs a new certificate, which needs a restart.
    ensure_eq!(api.get(DEPLOYMENT, GRAFANA).await?["metadata"]["generation"], 2);
    api.patch(MONITORING, MAIN, expose(json!({"disabled": true}))).await?;
    api.until_gone(INGRESS, GRAFANA).await?;

    let password = secret_value(api, ADMIN, "password").await?;
    api.patch(SECRET, ADMIN, json!({"metadata": {"labels": null}})).await?;
    let secret = api.until(SECRET, ADMIN, "is labelled", |secret| secret["metadata"]["labels"].is_object()).await?;
    ensure_eq!(secret_value(api, ADMIN, "password").await?, password);
    let log = replica.process.log();
    ensure!(
        !log.contains(str::from_utf8(&password)?) && !log.contains(text(&secret["data"]["password"])),
        "it was logged"
    );
    Ok(())
}

pub async fn a_missing_operator_is_reported_and_heals() -> Result<()> {
    let (plane, release) = install().await?;
    let api = &plane.api;
    let _replica = release.run(&plane).await?;
    api.apply("db", EXAMPLE).await?;
    let monitoring = api.until_reason(MONITORING, MAIN, "MissingCRD").await?;
    ensure!(text(&condition(&monitoring, "Degraded")["message"]).contains("prometheuses.monitoring.coreos.com"));
    api.get(DEPLOYMENT, GRAFANA).await?;
    ThirdParty::PROMETHEUS_OPERATOR.install(api).await?;
    until_built(api, MAIN).await?;
    api.get(PROMETHEUS, MAIN).await.map(drop)
}

pub async fn a_restart_or_a_pause_writes_no_child() -> Result<()> {
    let (plane, release) = install().await?;
    let api = &plane.api;
    ThirdParty::PROMETHEUS_OPERATOR.install(api).await?;
    let mut first = release.run(&plane).await?;
    api.apply("db", EXAMPLE).await?;
    until_built(api, MAIN).await?;
    first.process.terminate().await?;

    let second = release.start(&plane, "controller", plane.address, |command, _| {
        command.arg("--leader-elect=false");
    });
    let second = second.await?.ready().await?;
    second.until_metric("controller_runtime_reconcile_total", r#"result="success""#, |passes| passes > 0).await?;
    for method in ["PATCH", "DELETE"] {
        ensure_eq!(second.metric("rest_client_requests_total", method).await?, 0);
    }

    api.annotate(MONITORING, MAIN, "quintet.dev/paused", Some("true")).await?;
    api.until_reason(MONITORING, MAIN, "Paused").await?;
    api.delete(SERVICE, GRAFANA).await?;
    api.patch(MONITORING, MAIN, json!({"spec": {"type": "SaaS"}})).await?;
    api.until_reason(MONITORING, MAIN, "Paused").await?;
    api.ensure_absent(SERVICE, GRAFANA).await?;
    api.annotate(MONITORING, MAIN, "quintet.dev/paused", None).await?;
    api.until_exists(SERVICE, GRAFANA).await.map(drop)
}

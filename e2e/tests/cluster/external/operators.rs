//! The real scylla-operator and Prometheus Operator.

use anyhow::{Context, Result, ensure};
use e2e::{
    ControlPlane, Operator, Release, ThirdParty, condition, ensure_eq, eventually,
    scenarios::scylla_monitoring::{
        MAIN, MONITORING, PROMETHEUS, children, handshake, parties, secret_value,
    },
    text,
};
use quintet::meta::kinds::{CONFIG_MAP, LEASE, SECRET, STATEFUL_SET};
use serde_json::{Value, json};

use crate::api::scylla_monitoring::{
    QUINTET_MONITORING, Rig, check_queries, ensure_alike, items, monitor_two_clusters, move_stack,
    persistent_values, shape, with_volume,
};
use crate::runner::{Need, Test, UPSTREAM_FIXTURES, tests};

pub fn tests() -> Vec<Test> {
    let tests = tests![
        scylla_operator_hands_a_stack_over_and_takes_it_back
            .needs(Need::Optional(Operator::SCYLLA)),
        prometheus_operator_accepts_the_children.needs(Need::Optional("PROMETHEUS_OPERATOR")),
    ];
    tests
        .into_iter()
        .map(|test| test.sealed().needs(UPSTREAM_FIXTURES))
        .collect()
}

pub async fn scylla_operator_hands_a_stack_over_and_takes_it_back() -> Result<()> {
    const LOCK: &str = "default/scylla-operator-lock";
    let mut plane = ControlPlane::start().await?;
    let api = &plane.api.clone();
    api.namespace("db").await?;
    Operator::install_scylla_crds(api).await?;
    let beside = Release::install_as(
        &plane,
        "beside",
        "scylla-monitoring",
        json!({"apiGroup": "quintet.dev", "watchNamespaces": ["db"]}),
    )
    .await?;
    let instead = Release::install(
        &plane,
        "scylla-monitoring",
        json!({"crds": {"enabled": false}, "watchNamespaces": ["db"]}),
    )
    .await?;
    plane.run_controllers("garbagecollector")?;
    let flags = "--crypto-key-buffer-size-min=1";
    let operator = Operator::scylla(&plane, flags).await?;
    api.put(
        MONITORING,
        MAIN,
        json!({"spec": {"endpointsSelector": {}, "components": with_volume()}}),
    )
    .await?;
    let is_theirs = async || {
        let marked = children(api, MAIN).await?.into_iter().filter(|child| {
            child["metadata"]["annotations"]
                .to_string()
                .contains("managed-hash")
        });
        ensure!(marked.count() >= 34, "it has not written them all");
        ensure_eq!(
            condition(&api.get(MONITORING, MAIN).await?, "Degraded")["status"],
            "False"
        );
        persistent_values(api).await
    };
    let kept = eventually("scylla-operator has built the stack", is_theirs)
        .await
        .with_context(|| operator.process.log_tail())?;

    // While the operator runs, the controller leaves its resources alone.
    let before = children(api, MAIN).await?;
    let replica = instead.run(&plane).await?;
    api.until_reason(MONITORING, MAIN, "Contested").await?;
    ensure_eq!(children(api, MAIN).await?, before);

    // Once the operator has gone, the controller takes over. The result must equal a stack made from nothing.
    operator.process.terminate().await?;
    api.delete(LEASE, LOCK).await?;
    api.until_reason(MONITORING, MAIN, "AwaitingCondition")
        .await?;
    ensure_eq!(persistent_values(api).await?, kept);
    let (grafana, prometheus) = parties(api, &MAIN.into()).await?;
    handshake(&grafana, &prometheus)?;
    let fresh = Rig::start(json!({})).await?;
    fresh
        .api
        .put(
            MONITORING,
            MAIN,
            json!({"spec": api.get(MONITORING, MAIN).await?["spec"]}),
        )
        .await?;
    fresh
        .api
        .until_reason(MONITORING, MAIN, "AwaitingCondition")
        .await?;
    ensure_alike(&shape(api, MAIN).await?, &shape(&fresh.api, MAIN).await?)?;
    drop(fresh);

    // It takes the stack back, and then gives it up to the other group while it keeps running.
    replica.process.terminate().await?;
    let operator = Operator::scylla(&plane, flags).await?;
    ensure_eq!(
        eventually("it has the stack again", is_theirs)
            .await
            .with_context(|| operator.process.log_tail())?,
        kept
    );
    let _replica = beside.run(&plane).await?;
    move_stack(api, MONITORING, QUINTET_MONITORING).await?;
    ensure_eq!(persistent_values(api).await?, kept);
    ensure!(
        !children(api, MAIN)
            .await?
            .iter()
            .any(|child| child.to_string().contains("managed-hash")),
        "its mark is left"
    );
    move_stack(api, QUINTET_MONITORING, MONITORING).await?;
    ensure_eq!(
        eventually("it has the stack once more", is_theirs).await?,
        kept
    );
    Ok(())
}

pub async fn prometheus_operator_accepts_the_children() -> Result<()> {
    // The operator writes its configuration for this version, which is the one that the tests have.
    let rig = Rig::start(json!({"prometheusVersion": "v2.34.0"})).await?;
    let api = &rig.api;
    ThirdParty::FOR_OPERATORS.install(api).await?;
    monitor_two_clusters(&rig).await?;
    let operator = Operator::prometheus(&rig.plane).await?;
    let reconciled = api
        .until(PROMETHEUS, MAIN, "is reconciled", |prometheus| {
            condition(prometheus, "Reconciled")["status"] == "True"
        })
        .await;
    reconciled.with_context(|| operator.process.log_tail())?;
    rig.until_condition("PrometheusControllerProgressing", "AsExpected", "")
        .await?;
    rig.until_condition(
        "PrometheusControllerAvailable",
        "PrometheusNotAvailable",
        "",
    )
    .await?;

    // A renewal reaches the pod, as the kubelet updates whatever is not mounted by a subPath.
    let template = api.get(STATEFUL_SET, "db/prometheus-main").await?["spec"]["template"].take();
    let mounts = items(&template["spec"]["containers"][0]["volumeMounts"])
        .filter(|mount| text(&mount["name"]).contains("web-config-tls"));
    ensure_eq!(
        mounts
            .map(|mount| mount["subPath"].is_null())
            .collect::<Vec<_>>(),
        [true; 3]
    );
    let service = api
        .get(quintet::meta::kinds::SERVICE, "db/main-prometheus")
        .await?;
    ensure!(
        quintet::meta::json::is_subset(
            &service["spec"]["selector"],
            &template["metadata"]["labels"]
        ),
        "{template}"
    );

    let packed = tempfile::NamedTempFile::new()?;
    std::fs::write(
        &packed,
        secret_value(api, "db/prometheus-main", "prometheus.yaml.gz").await?,
    )?;
    let config = e2e::run(
        tokio::process::Command::new("gzip")
            .arg("-dc")
            .arg(packed.path()),
        "",
    )
    .await?;
    // The config reloader would fill this in.
    let mut config: Value = serde_yaml::from_str(&config.replace("$(SHARD)", "0"))?;
    let files = api
        .get(CONFIG_MAP, "db/prometheus-main-rulefiles-0")
        .await?["data"]
        .take();
    let files = files
        .as_object()
        .context("no rules")?
        .values()
        .map(|file| serde_yaml::from_str::<Value>(text(file)));
    let groups: Vec<Value> = files
        .map(|file| Ok(file?["groups"][0].take()))
        .collect::<Result<_>>()?;
    ensure_eq!(groups.len(), 3);
    api.get(SECRET, "db/prometheus-main-web-config").await?;
    check_queries(
        &rig,
        serde_json::from_value(config["scrape_configs"].take())?,
        &json!({"groups": groups}),
    )
    .await
}

//! The controller as a process. No Grafana runs, and Prometheus Operator only in `operators`.

mod alerts;
mod certificates;
mod children;
pub mod exporter;
mod gaps;
mod moving;
mod queries;
mod spec;

use std::collections::BTreeMap;

use anyhow::{Result, ensure};
use e2e::{
    Api, ControlPlane, Release, Replica, ThirdParty, condition, ensure_eq,
    scenarios::scylla_monitoring::{
        self as scenario, EXAMPLE, MAIN, MONITORING, PROMETHEUS, name_of, secret_value, until_built,
    },
    text,
};
use quintet::meta::{
    Kind,
    kinds::{DEPLOYMENT, INGRESS, SECRET, SERVICE},
};
use serde_json::{Value, json};

pub use self::{alerts::*, certificates::*, children::*, gaps::*, moving::*, queries::*, spec::*};
use crate::runner::{Need, Test, tests};

pub fn tests() -> Vec<Test> {
    tests![
        core_job,
        a_missing_operator_is_reported_and_heals.slow(),
        a_restart_or_a_pause_writes_no_child,
        every_kind_of_child_is_repaired,
        options_reach_the_children,
        status_says_what_is_missing,
        the_crd_refuses_what_the_webhook_did,
        grafana_restarts_for_what_it_reads_and_nothing_else,
        certificates_renew_on_time_and_roll_with_an_overlap,
        orphans_are_adopted_and_strangers_left_alone,
        a_stack_is_taken_over_with_keys_from_openssl.needs(Need::Program("openssl")),
        a_stack_moves_between_groups.slow(),
        a_broken_off_move_loses_nothing_to_a_late_garbage_collector.slow(),
        a_plain_delete_during_an_adoption_takes_the_stack_along.slow(),
        a_stack_outlives_its_controller_and_is_released,
        a_second_controller_is_named_and_not_fought,
        every_query_has_data.slow(),
        promtool_sees_each_alert_fire_and_stay_quiet
            .needs(Need::Program("promtool"))
            .slow(),
        promtool_sees_a_gap_or_an_alert_for_whatever_goes_missing
            .needs(Need::Program("promtool"))
            .slow(),
    ]
}

pub const SERVICE_MONITOR: Kind = Kind::new(
    "monitoring.coreos.com/v1",
    "ServiceMonitor",
    "servicemonitors",
);
pub const RULE: Kind = Kind::new(
    "monitoring.coreos.com/v1",
    "PrometheusRule",
    "prometheusrules",
);
const GRAFANA: &str = "db/main-grafana";
const ADMIN: &str = "db/main-grafana-admin-credentials";

async fn install() -> Result<(ControlPlane, Release)> {
    install_on(ControlPlane::with_crds_for("scylla-monitoring").await?).await
}

async fn install_on(plane: ControlPlane) -> Result<(ControlPlane, Release)> {
    plane.api.namespace("db").await?;
    let release = Release::install(&plane, "scylla-monitoring", scenario::values()).await?;
    Ok((plane, release))
}

pub struct Rig {
    replica: Replica,
    pub api: Api,
    release: Release,
    pub plane: ControlPlane,
}

impl Rig {
    pub async fn start(mut values: Value) -> Result<Self> {
        let plane = ControlPlane::with_crds_for("scylla-monitoring").await?;
        plane.api.namespace("db").await?;
        values["watchNamespaces"] = json!(["db"]);
        let release = Release::install(&plane, "scylla-monitoring", values).await?;
        Ok(Self {
            replica: release.run(&plane).await?,
            api: plane.api.clone(),
            release,
            plane,
        })
    }

    /// Gives the stack `main` these components, and does not wait.
    async fn ask(&self, components: Value) -> Result<()> {
        let selector = json!({"matchLabels": {"app.kubernetes.io/name": "scylla"}});
        self.api
            .put(
                MONITORING,
                MAIN,
                json!({"spec": {"endpointsSelector": selector, "components": components}}),
            )
            .await
    }

    async fn build(&self, components: Value) -> Result<Value> {
        self.ask(components).await?;
        until_built(&self.api, MAIN).await
    }

    pub async fn until_condition(&self, name: &str, reason: &str, words: &str) -> Result<Value> {
        let holds = |monitoring: &Value| {
            condition(monitoring, name)["reason"] == reason
                && text(&condition(monitoring, name)["message"]).contains(words)
        };
        self.api
            .until(
                MONITORING,
                MAIN,
                &format!("has {name} for {reason}: {words}"),
                holds,
            )
            .await
    }
}

/// A stack's children, without what is random or was assigned by the server.
pub async fn shape(api: &Api, key: &str) -> Result<BTreeMap<String, Value>> {
    let mut shape = BTreeMap::new();
    for mut child in scenario::children(api, key).await? {
        let name = name_of(&child);
        let metadata = child["metadata"].take();
        let owners = metadata["ownerReferences"].as_array().map(Vec::len);
        child["metadata"] = json!({"labels": metadata["labels"], "annotations": metadata["annotations"], "owners": owners});
        for path in [
            "/status",
            "/metadata/annotations/quintet.dev~1applied-hash",
            "/spec/clusterIP",
            "/spec/clusterIPs",
            "/spec/template/metadata/annotations/scylla-operator.scylladb.com~1inputs-hash",
            "/data/password",
            "/data/tls.crt",
            "/data/tls.key",
            "/data/ca-bundle.crt",
        ] {
            child.pointer_mut(path).map(Value::take);
        }
        shape.insert(name, child);
    }
    Ok(shape)
}

pub fn ensure_alike(
    actual: &BTreeMap<String, Value>,
    expected: &BTreeMap<String, Value>,
) -> Result<()> {
    ensure_eq!(
        actual.keys().collect::<Vec<_>>(),
        expected.keys().collect::<Vec<_>>()
    );
    for (name, child) in actual {
        let surplus = quintet::meta::json::merge_patch(&expected[name], child);
        ensure!(
            surplus.is_none(),
            "{name} differs by {}",
            surplus.unwrap_or_default()
        );
    }
    Ok(())
}

pub async fn core_job() -> Result<()> {
    let (plane, release) = install().await?;
    let api = &plane.api;
    let replica = release.start(&plane, "controller", plane.address, |command, _| {
        command.env("RUST_LOG", "trace");
    });
    let replica = replica.await?.ready().await?;
    scenario::core_job(api).await?;

    // The test plays the workloads' controllers.
    let done = |name, reason| json!({"type": name, "status": "True", "reason": reason, "lastTransitionTime": "2020-01-01T00:00:00Z"});
    let conditions = [
        done("Available", "Up"),
        done("Progressing", "NewReplicaSetAvailable"),
    ];
    api.patch_status(DEPLOYMENT, GRAFANA, json!({"observedGeneration": 1, "replicas": 1, "readyReplicas": 1, "availableReplicas": 1, "conditions": conditions})).await?;
    let mut conditions = [done("Available", "Up"), done("Reconciled", "Done")];
    for condition in &mut conditions {
        condition["observedGeneration"] = 1.into();
    }
    api.patch_status(PROMETHEUS, MAIN, json!({"conditions": conditions}))
        .await?;
    ensure_eq!(
        condition(
            &api.until_reason(MONITORING, MAIN, "AsExpected").await?,
            "Available"
        )["status"],
        "True"
    );

    let events = api.until_events("db", "DeploymentCreated").await?;
    ensure_eq!(events[0]["involvedObject"]["name"], "main-grafana");

    let expose = |ingress| json!({"spec": {"components": {"grafana": {"exposeOptions": {"webInterface": {"ingress": ingress}}}}}});
    api.patch(
        MONITORING,
        MAIN,
        expose(json!({"dnsDomains": ["grafana.example"]})),
    )
    .await?;
    api.until_exists(INGRESS, GRAFANA).await?;
    // The new name needs a new certificate, which needs a restart, which has not happened.
    ensure_eq!(
        condition(&until_built(api, MAIN).await?, "Available")["status"],
        "False"
    );
    api.patch(MONITORING, MAIN, expose(json!({"disabled": true})))
        .await?;
    api.until_gone(INGRESS, GRAFANA).await?;
    api.until_events("db", "IngressDeleted").await?;

    let password = secret_value(api, ADMIN, "password").await?;
    api.patch(SECRET, ADMIN, json!({"metadata": {"labels": null}}))
        .await?;
    let secret = api
        .until(SECRET, ADMIN, "is labelled", |secret| {
            secret["metadata"]["labels"].is_object()
        })
        .await?;
    ensure_eq!(secret_value(api, ADMIN, "password").await?, password);
    let public = replica.process.log()
        + &api
            .kubectl("-n db get events,configmaps,scylladbmonitorings -o json")
            .await?;
    for private in [
        str::from_utf8(&password)?,
        text(&secret["data"]["password"]),
        "PRIVATE KEY",
    ] {
        ensure!(!public.contains(private), "a secret has got out");
    }
    Ok(())
}

pub async fn a_missing_operator_is_reported_and_heals() -> Result<()> {
    let (plane, release) = install_on(ControlPlane::start().await?).await?;
    let api = &plane.api;
    let _replica = release.run(&plane).await?;
    api.apply("db", EXAMPLE).await?;
    let monitoring = api.until_reason(MONITORING, MAIN, "MissingCRD").await?;
    ensure!(
        text(&condition(&monitoring, "Degraded")["message"])
            .contains("prometheuses.monitoring.coreos.com")
    );
    api.get(DEPLOYMENT, GRAFANA).await?;
    ThirdParty::PROMETHEUS_OPERATOR.install(api).await?;
    until_built(api, MAIN).await?;
    api.get(PROMETHEUS, MAIN).await.map(drop)
}

pub async fn a_restart_or_a_pause_writes_no_child() -> Result<()> {
    let (plane, release) = install().await?;
    let api = &plane.api;
    let first = release.run(&plane).await?;
    api.apply("db", EXAMPLE).await?;
    until_built(api, MAIN).await?;
    first.process.terminate().await?;

    let second = release.start(&plane, "controller", plane.address, |command, _| {
        command.arg("--leader-elect=false");
    });
    let second = second.await?.ready().await?;
    second
        .until_metric(
            "controller_runtime_reconcile_total",
            r#"result="success""#,
            |reconciles| reconciles > 0,
        )
        .await?;
    for method in ["PATCH", "DELETE"] {
        ensure_eq!(
            second.metric("rest_client_requests_total", method).await?,
            0
        );
    }

    api.annotate(MONITORING, MAIN, "quintet.dev/paused", Some("true"))
        .await?;
    api.until_reason(MONITORING, MAIN, "Paused").await?;
    api.delete(SERVICE, GRAFANA).await?;
    api.patch(
        MONITORING,
        MAIN,
        json!({"spec": {"components": {"grafana": {"disabled": true}}}}),
    )
    .await?;
    api.until_reason(MONITORING, MAIN, "Paused").await?;
    api.get(DEPLOYMENT, GRAFANA).await?;
    api.patch(
        MONITORING,
        MAIN,
        json!({"spec": {"components": {"grafana": {"disabled": false}}}}),
    )
    .await?;
    api.until_reason(MONITORING, MAIN, "Paused").await?;
    api.ensure_absent(SERVICE, GRAFANA).await?;
    api.annotate(MONITORING, MAIN, "quintet.dev/paused", None)
        .await?;
    api.until_exists(SERVICE, GRAFANA).await.map(drop)
}

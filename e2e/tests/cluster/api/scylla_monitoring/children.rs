use anyhow::{Result, ensure};
use e2e::{
    ensure_eq, eventually,
    scenarios::scylla_monitoring::{
        MAIN, MONITORING, NAME_LABEL, PROMETHEUS, children, until_built,
    },
};
use quintet::meta::kinds::{
    CONFIG_MAP, DEPLOYMENT, DISRUPTION_BUDGET, INGRESS, NETWORK_POLICY, ROLE, ROLE_BINDING, SECRET,
    SERVICE, SERVICE_ACCOUNT,
};
use serde_json::{Value, json};

use super::{ADMIN, GRAFANA, RULE, Rig, SERVICE_MONITOR, ensure_alike, shape};

const COMPONENT_LABEL: &str = "scylla-operator.scylladb.com/controller-name";

fn exposed() -> Value {
    json!({"exposeOptions": {"webInterface": {"ingress": {"dnsDomains": ["a.example"]}}}})
}

pub async fn every_kind_of_child_is_repaired() -> Result<()> {
    let rig = Rig::start(json!({})).await?;
    let api = &rig.api;
    let mut prometheus = exposed();
    prometheus["allowedClients"] = json!([{"podSelector": {"matchLabels": {"app": "edge"}}}]);
    rig.build(json!({"prometheus": prometheus, "grafana": exposed()}))
        .await?;
    let wanted = shape(api, MAIN).await?;
    let until_repaired = async || {
        eventually("all is as it was", async || {
            ensure_alike(&shape(api, MAIN).await?, &wanted)
        })
        .await
    };
    for (kind, key) in [
        (SERVICE_MONITOR, "db/main-scylladb"),
        (RULE, "db/main-alerts"),
        (PROMETHEUS, MAIN),
    ] {
        ensure!(
            !api.get(kind, key).await?.to_string().contains("f:status"),
            "the controller wrote the status of {key}"
        );
    }

    let stranger = json!([{"kind": "ServiceAccount", "name": "stranger", "namespace": "db"}]);
    for (kind, key, edit) in [
        (
            SERVICE_ACCOUNT,
            GRAFANA,
            json!({"automountServiceAccountToken": true}),
        ),
        (
            ROLE_BINDING,
            "db/main-prometheus",
            json!({"subjects": stranger}),
        ),
        (ROLE, "db/main-prometheus-rights", json!({"rules": []})),
        (
            NETWORK_POLICY,
            "db/main-prometheus-isolation",
            json!({"spec": {"ingress": [{}]}}),
        ),
        (
            SERVICE,
            GRAFANA,
            json!({"spec": {"type": "LoadBalancer", "selector": {"extra": "a"}}}),
        ),
        (
            INGRESS,
            GRAFANA,
            json!({"spec": {"rules": [{"host": "b.example"}]}}),
        ),
        (
            DEPLOYMENT,
            GRAFANA,
            json!({"spec": {"template": {"spec": {"serviceAccountName": "default"}}}}),
        ),
        (
            DISRUPTION_BUDGET,
            GRAFANA,
            json!({"spec": {"maxUnavailable": 0}}),
        ),
        (
            CONFIG_MAP,
            "db/main-grafana-configs",
            json!({"data": {"grafana.ini": ""}}),
        ),
        (SECRET, ADMIN, json!({"stringData": {"username": "root"}})),
        (
            PROMETHEUS,
            MAIN,
            json!({"spec": {"version": "v1.0.0", "retention": "1h"}}),
        ),
        (
            SERVICE_MONITOR,
            "db/main-scylladb",
            json!({"spec": {"jobLabel": "a"}}),
        ),
        (RULE, "db/main-table", json!({"spec": {"groups": []}})),
    ] {
        api.patch(kind, key, edit).await?;
    }
    until_repaired().await?;
    let all: String = children(api, MAIN)
        .await?
        .iter()
        .map(Value::to_string)
        .collect();
    e2e::run(
        api.command("kubectl")
            .args(["delete", "--wait=false", "-f", "-"]),
        &all,
    )
    .await?;
    until_repaired().await
}

pub async fn orphans_are_adopted_and_strangers_left_alone() -> Result<()> {
    let rig = Rig::start(json!({})).await?;
    let api = &rig.api;
    let labelled = |component: Option<&str>, owners: Value| {
        let mut object = json!({"metadata": {"labels": {NAME_LABEL: "main", COMPONENT_LABEL: component}, "ownerReferences": owners}});
        quintet::meta::json::drop_nulls(&mut object);
        object
    };
    let another =
        json!([{"apiVersion": "v1", "kind": "Pod", "name": "a", "uid": "1", "controller": true}]);
    api.put(
        CONFIG_MAP,
        "db/spare",
        labelled(Some("grafana"), Value::Null),
    )
    .await?;
    api.put(CONFIG_MAP, "db/users", labelled(None, Value::Null))
        .await?;
    api.put(
        CONFIG_MAP,
        "db/anothers",
        labelled(Some("grafana"), another),
    )
    .await?;
    api.put(SERVICE_ACCOUNT, GRAFANA, json!({})).await?;
    let untouched = [
        api.get(CONFIG_MAP, "db/anothers").await?,
        api.get(SERVICE_ACCOUNT, GRAFANA).await?,
    ];
    rig.ask(json!({"grafana": exposed()})).await?;
    let uid = rig
        .until_condition(
            "Degraded",
            "Error",
            "ServiceAccount db/main-grafana exists and is not the controller's",
        )
        .await?["metadata"]["uid"]
        .take();
    ensure_eq!(
        [
            api.get(CONFIG_MAP, "db/anothers").await?,
            api.get(SERVICE_ACCOUNT, GRAFANA).await?
        ],
        untouched
    );

    api.patch(SERVICE_ACCOUNT, GRAFANA, labelled(None, Value::Null))
        .await?;
    until_built(api, MAIN).await?;
    api.ensure_absent(CONFIG_MAP, "db/spare").await?;
    ensure_eq!(
        api.get(CONFIG_MAP, "db/users").await?["metadata"]["ownerReferences"][0]["uid"],
        uid
    );
    ensure_eq!(api.get(CONFIG_MAP, "db/anothers").await?, untouched[0]);

    // A user takes the Ingress out of the stack.
    api.annotate(MONITORING, MAIN, "quintet.dev/paused", Some("true"))
        .await?;
    api.until_reason(MONITORING, MAIN, "Paused").await?;
    api.patch(
        INGRESS,
        GRAFANA,
        json!({"metadata": {"labels": {NAME_LABEL: null}}}),
    )
    .await?;
    rig.ask(json!({})).await?;
    api.annotate(MONITORING, MAIN, "quintet.dev/paused", None)
        .await?;
    api.until(INGRESS, GRAFANA, "is released", |ingress| {
        ingress["metadata"]["ownerReferences"].is_null()
    })
    .await
    .map(drop)
}

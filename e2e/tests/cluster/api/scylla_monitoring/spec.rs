//! What a spec may say, and what comes of it.

use anyhow::{Context, Result, ensure};
use e2e::{
    condition, ensure_eq,
    scenarios::scylla_monitoring::{MAIN, MONITORING, NAME_LABEL, PROMETHEUS, children, name_of},
    text,
};
use quintet::meta::kinds::{CONFIG_MAP, DEPLOYMENT, DISRUPTION_BUDGET, SECRET, SERVICE};
use serde_json::{Value, json};

use super::{GRAFANA, RULE, Rig, SERVICE_MONITOR, persistent_values};

const DASHBOARDS: &str = "db/main-grafana-scylladb-dashboards-scylladb-latest";

fn external(options: &Value) -> Value {
    let source = json!({"url": "https://prometheus/$HOME:#1", "prometheusOptions": options});
    json!({"prometheus": {"mode": "External"}, "grafana": {"datasources": [source]}})
}

fn with_token(name: &str) -> Value {
    json!({"auth": {"type": "BearerToken", "bearerTokenOptions": {"secretRef": {"name": name, "key": "jwt"}}}})
}

async fn datasource(rig: &Rig) -> Result<Value> {
    let provisioning = rig
        .api
        .get(CONFIG_MAP, "db/main-grafana-provisioning")
        .await?;
    Ok(serde_yaml::from_str::<Value>(text(&provisioning["data"]["datasources.yaml"]))?["datasources"][0].take())
}

pub async fn options_reach_the_children() -> Result<()> {
    let rig = Rig::start(json!({"prometheusImage": "localhost/prometheus:1"})).await?;
    let api = &rig.api;
    let claim = json!({"metadata": {"name": "theirs"}, "spec": {"resources": {"requests": {"storage": "1Gi"}}}});
    let tolerations = json!([{"key": "a", "operator": "Exists"}]);
    let prometheus = json!({
        "retention": "15d", "scrapeInterval": "1m", "extraLabels": {"release": "ours", NAME_LABEL: "other"},
        "alertmanager": {"name": "alerts", "namespace": "ops"}, "disabledAlerts": ["DiskFull"],
        "storage": {"volumeClaimTemplate": claim}, "placement": {"tolerations": tolerations},
    });
    let resources = json!({"limits": {"memory": "1Gi"}});
    rig.build(json!({"prometheus": prometheus, "grafana": {"resources": resources, "placement": {"tolerations": tolerations}}})).await?;
    let spec = api.get(PROMETHEUS, MAIN).await?["spec"].take();
    ensure_eq!(
        [&spec["retention"], &spec["image"], &spec["tolerations"]],
        [
            &json!("15d"),
            &json!("localhost/prometheus:1"),
            &tolerations
        ]
    );
    ensure_eq!(
        spec["alerting"]["alertmanagers"],
        json!([{"name": "alerts", "namespace": "ops", "port": "web"}])
    );
    ensure_eq!(
        spec["storage"]["volumeClaimTemplate"]["metadata"]["name"],
        "main-prometheus"
    );
    ensure_eq!(
        [&spec["serviceMonitorSelector"], &spec["ruleSelector"]],
        [&json!({"matchLabels": {NAME_LABEL: "main"}}); 2]
    );
    let pod = api.get(DEPLOYMENT, GRAFANA).await?["spec"]["template"]["spec"].take();
    ensure_eq!(
        [&pod["tolerations"], &pod["containers"][0]["resources"]],
        [&tolerations, &resources]
    );
    let monitor = api.get(SERVICE_MONITOR, "db/main-scylladb").await?;
    let alerts = api.get(RULE, "db/main-alerts").await?;
    for object in [&monitor, &alerts] {
        ensure_eq!(
            [
                &object["metadata"]["labels"]["release"],
                &object["metadata"]["labels"][NAME_LABEL]
            ],
            ["ours", "main"]
        );
    }
    let intervals = [
        &monitor["spec"]["endpoints"][0]["interval"],
        &monitor["spec"]["endpoints"][1]["interval"],
    ];
    ensure_eq!(
        intervals,
        [&datasource(&rig).await?["jsonData"]["timeInterval"]; 2]
    );
    ensure_eq!(intervals[0], "60s");
    ensure!(
        text(&api.get(CONFIG_MAP, DASHBOARDS).await?["data"]["db_main_cql.json"])
            .contains(r#""interval":"60s""#)
    );
    let alerts = alerts["spec"].to_string();
    ensure!(
        alerts.contains("[240s]")
            && !alerts.contains("DiskFull")
            && !alerts.contains("BackupFailed"),
        "{alerts}"
    );

    // A pod under two budgets could never be evicted.
    ensure_eq!(
        api.get(DISRUPTION_BUDGET, GRAFANA).await?["spec"]["maxUnavailable"],
        1
    );
    let spec = json!({"selector": {"matchLabels": {"prometheus": "main"}}, "maxUnavailable": 1});
    let theirs = json!({"metadata": {"labels": {NAME_LABEL: "main"}}, "spec": spec});
    api.put(DISRUPTION_BUDGET, "db/theirs", theirs).await?;
    api.until_gone(DISRUPTION_BUDGET, "db/main-prometheus")
        .await?;
    api.get(DISRUPTION_BUDGET, GRAFANA).await?;

    ensure_eq!(
        api.get(CONFIG_MAP, DASHBOARDS).await?["data"]
            .as_object()
            .map(serde_json::Map::len),
        Some(6)
    );
    ensure_disabling_grafana_loses_no_key(&rig).await
}

async fn ensure_disabling_grafana_loses_no_key(rig: &Rig) -> Result<()> {
    let api = &rig.api;
    let kept = persistent_values(api).await?;
    rig.build(json!({"grafana": {"disabled": true}})).await?;
    let left = children(api, MAIN).await?;
    let left = left.iter().filter(|child| {
        child["metadata"]["labels"]["scylla-operator.scylladb.com/controller-name"] == "grafana"
    });
    let expected = [
        &DASHBOARDS.replace("db/", "ConfigMap "),
        "ConfigMap main-grafana-serving-ca",
        "Secret main-grafana-admin-credentials",
        "Secret main-grafana-serving-ca",
    ];
    ensure_eq!(left.map(name_of).collect::<Vec<_>>(), expected);
    ensure_eq!(
        api.get(CONFIG_MAP, DASHBOARDS).await?["metadata"]["labels"]["grafana_dashboard"],
        "1"
    );
    api.patch(
        MONITORING,
        MAIN,
        json!({"spec": {"type": "SaaS", "components": {"grafana": {"dashboardLabels": {"a": "b"}}}}}),
    )
    .await?;
    let published = api
        .until(CONFIG_MAP, DASHBOARDS, "is relabelled", |dashboards| {
            dashboards["metadata"]["labels"]["a"] == "b"
        })
        .await?;
    ensure_eq!(
        published["data"]
            .as_object()
            .context("no data")?
            .keys()
            .collect::<Vec<_>>(),
        ["db_main_overview.json"]
    );

    rig.build(json!({"grafana": {"servingCertSecretName": "main-prometheus-serving-certs"}}))
        .await?;
    let now = persistent_values(api).await?;
    ensure!(
        kept.iter()
            .all(|(name, value)| !name.starts_with("Secret") || now[name] == *value),
        "a key was lost"
    );
    Ok(())
}

pub async fn status_says_what_is_missing() -> Result<()> {
    let rig = Rig::start(json!({})).await?;
    let api = &rig.api;
    rig.build(json!({})).await?;
    rig.until_condition("ServicesMatched", "NoServices", "matches 0 Services")
        .await?;
    rig.until_condition(
        "PrometheusControllerAvailable",
        "AwaitingCondition",
        "nothing has reconciled",
    )
    .await?;
    for (name, port) in [("a", "prometheus"), ("b", "alternator")] {
        let service = json!({"metadata": {"labels": {"app.kubernetes.io/name": "scylla"}}, "spec": {"ports": [{"name": port, "port": 1}]}});
        api.put(SERVICE, &format!("db/{name}"), service).await?;
    }
    rig.until_condition(
        "ServicesMatched",
        "AsExpected",
        "matches 2 Services, 1 of them",
    )
    .await?;
    ensure!(
        api.get(CONFIG_MAP, DASHBOARDS).await?["data"]["db_main_alternator.json"].is_string(),
        "it has no dashboard"
    );

    // A fault in one component holds up nothing in the other.
    rig.ask(json!({"prometheus": {"extraLabels": {"not valid": "a"}}, "grafana": {"servingCertSecretName": "mine"}}))
        .await?;
    rig.until_condition("PrometheusControllerDegraded", "Error", "not valid")
        .await?;
    api.until_events("db", "UpdateServiceMonitorFailed").await?;
    let waiting = rig
        .until_condition(
            "GrafanaControllerProgressing",
            "WaitingForSecret",
            "tls.crt in Secret mine",
        )
        .await?;
    ensure_eq!(
        condition(&waiting, "GrafanaControllerDegraded")["status"],
        "False"
    );
    api.put(
        SECRET,
        "db/mine",
        json!({"stringData": {"tls.crt": "a", "tls.key": "b"}}),
    )
    .await?;
    api.until_gone(SECRET, "db/main-grafana-serving-certs")
        .await?;
    rig.ask(json!({"prometheus": {"disabledAlerts": ["DiskEmpty"]}}))
        .await?;
    rig.until_condition(
        "Degraded",
        "Error",
        "PrometheusControllerDegraded: disabledAlerts has \"DiskEmpty\"",
    )
    .await?;

    api.put(
        MONITORING,
        "db/a.b",
        json!({"spec": {"endpointsSelector": {}}}),
    )
    .await?;
    api.until_reason(MONITORING, "db/a.b", "InvalidName")
        .await?;
    let odd = json!({"matchExpressions": [{"key": "a", "operator": "Near"}]});
    api.put(
        MONITORING,
        "db/odd",
        json!({"spec": {"endpointsSelector": odd}}),
    )
    .await?;
    api.until_reason(MONITORING, "db/odd", "InvalidSpec")
        .await?;
    ensure_eq!(
        children(api, "db/odd").await?.len() + children(api, "db/a.b").await?.len(),
        0
    );
    Ok(())
}

pub async fn the_crd_refuses_what_the_webhook_did() -> Result<()> {
    let rig = Rig::start(json!({})).await?;
    let edited = |path: &str, value: Value| {
        let mut components = external(&json!({}));
        components["grafana"]["datasources"][0][path] = value;
        quintet::meta::json::drop_nulls(&mut components);
        components
    };
    let sources = external(&json!({}))["grafana"].take();
    for (components, words) in [
        (
            json!({"prometheus": {"mode": "External"}}),
            "needs exactly one",
        ),
        (
            json!({"prometheus": {"mode": "External"}, "grafana": {"datasources": []}}),
            "needs exactly one",
        ),
        (
            json!({"grafana": sources}),
            "needs Prometheus mode External",
        ),
        (
            json!({"prometheus": {}, "grafana": sources}),
            "needs Prometheus mode External",
        ),
        (edited("url", "".into()), "url"),
        (edited("name", "other".into()), "Unsupported value"),
        (
            edited("prometheusOptions", Value::Null),
            "prometheusOptions: Required",
        ),
        (
            external(&json!({"auth": {"type": "Basic"}})),
            "Unsupported value",
        ),
        (
            external(&json!({"auth": {"type": "BearerToken"}})),
            "needs bearerTokenOptions",
        ),
        (
            external(&json!({"auth": {"type": "BearerToken", "bearerTokenOptions": {}}})),
            "needs bearerTokenOptions",
        ),
        (external(&with_token("")), "at least 1"),
        (
            json!({"prometheus": {"scrapeInterval": "5m"}}),
            "scrapeInterval",
        ),
        (
            json!({"prometheus": {"scrapeInterval": "5m"}}),
            "must be from 1s to 2m",
        ),
    ] {
        let refusal = rig
            .ask(components.clone())
            .await
            .err()
            .with_context(|| format!("{components} was accepted"))?;
        ensure!(refusal.to_string().contains(words), "{refusal}");
    }
    rig.build(json!({"prometheus": {"mode": "External"}, "grafana": {"disabled": true}}))
        .await?;
    let refusal = rig
        .ask(json!({"prometheus": {"mode": "Managed"}}))
        .await
        .err()
        .context("the mode was changed")?;
    ensure!(
        refusal.to_string().contains("cannot be changed"),
        "{refusal}"
    );
    Ok(())
}

pub async fn grafana_restarts_for_what_it_reads_and_nothing_else() -> Result<()> {
    let rig = Rig::start(json!({})).await?;
    let api = &rig.api;
    let mut options = with_token("token");
    options["tls"] = json!({"caCertConfigMapRef": {"name": "ca", "key": "pem"}});
    rig.ask(external(&options)).await?;
    rig.until_condition("Progressing", "WaitingForConfigMap", "pem in ConfigMap ca")
        .await?;
    api.put(CONFIG_MAP, "db/ca", json!({"data": {"pem": "a"}}))
        .await?;
    api.put(SECRET, "db/token", json!({"stringData": {"jwt": "first"}}))
        .await?;
    api.until_exists(DEPLOYMENT, GRAFANA).await?;
    let source = datasource(&rig).await?;
    ensure_eq!(source["url"], "https://prometheus/$$HOME:#1");
    let secure = json!({
        "httpHeaderValue1": "Bearer $__file{/var/run/secrets/prometheus-bearer-token/jwt}",
        "tlsCACert": "$__file{/var/run/configmaps/prometheus-serving-ca/pem}",
    });
    ensure_eq!(source["secureJsonData"], secure);

    let until_generation = async |generation: i64| {
        api.until(
            DEPLOYMENT,
            GRAFANA,
            &format!("has generation {generation}"),
            |grafana| grafana["metadata"]["generation"] == generation,
        )
        .await
    };
    api.patch(
        SECRET,
        "db/token",
        json!({"metadata": {"labels": {"a": "b"}}, "stringData": {"unread": "a"}}),
    )
    .await?;
    let mut components = external(&options);
    components["prometheus"]["disabledAlerts"] = json!(["restart"]);
    rig.build(components).await?;
    until_generation(1).await?;
    api.patch(CONFIG_MAP, "db/ca", json!({"data": {"pem": "b"}}))
        .await?;
    until_generation(2).await?;
    api.patch(MONITORING, MAIN, json!({"spec": {"type": "SaaS"}}))
        .await?;
    until_generation(3).await?;

    // Grafana would take `$cond` in a file for a variable.
    api.patch(
        SECRET,
        "db/token",
        json!({"stringData": {"jwt": "se$cond"}}),
    )
    .await?;
    let environment =
        until_generation(4).await?["spec"]["template"]["spec"]["containers"][0]["env"].take();
    let variable = json!({"name": "PROMETHEUS_BEARER_TOKEN", "valueFrom": {"secretKeyRef": {"name": "token", "key": "jwt"}}});
    ensure!(
        environment
            .as_array()
            .is_some_and(|all| all.contains(&variable)),
        "{environment}"
    );
    ensure_eq!(
        datasource(&rig).await?["secureJsonData"]["httpHeaderValue1"],
        "Bearer $PROMETHEUS_BEARER_TOKEN"
    );

    // The controller's own restarts, however many, are no sign of another controller.
    for generation in 5..8 {
        api.patch(
            CONFIG_MAP,
            "db/ca",
            json!({"data": {"pem": generation.to_string()}}),
        )
        .await?;
        until_generation(generation).await?;
    }
    Ok(())
}

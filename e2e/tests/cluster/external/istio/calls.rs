//! Calls through a real Envoy that istiod configures.

use anyhow::{Context, Result, ensure};
use e2e::{
    Api, ensure_eq, eventually,
    scenarios::virtualservice::{VIRTUAL_SERVICE, pod_labels},
    text,
};
use jiff::Timestamp;
use quintet::meta::{Key, kinds};
use serde_json::json;

use super::{
    config::Config,
    mesh::{CALLER, IDENTITY, Mesh, POD, TEAMS, add_pod, add_service},
    proxy::{Connection, OUTSIDE, Proxies, SECRET},
};
use crate::api::virtualservice::RECORD;

/// Stands for the ClusterIP of the Service that is called.
const ADDRESS: &str = "ADDRESS";
/// The Service, port and Host of a first call by each form of name, over HTTP, gRPC and TCP.
const FIRST_CALLS: [(&str, u16, &str); 15] = [
    ("team-0/app-1", 80, "app-1"),
    ("team-0/app-6", 8080, "APP-6:8080"),
    ("team-0/app-8", 9000, "app-8:9000"),
    ("team-0/db", 5432, "db"),
    ("team-11/app-1", 80, "app-1.team-11:80"),
    ("team-11/app-8", 9000, "app-8.team-11"),
    ("team-12/app-1", 80, "app-1.team-12.svc"),
    ("team-12/app-8", 9000, "app-8.team-12.svc:9000"),
    ("team-13/app-1", 80, "app-1.team-13.svc.cluster.local"),
    (
        "team-13/app-8",
        9000,
        "app-8.team-13.svc.cluster.local:9000",
    ),
    ("team-14/app-1", 80, "app-1.team-14.svc.cluster.local."),
    (
        "team-14/app-8",
        9000,
        "app-8.team-14.svc.cluster.local.:9000",
    ),
    ("team-14/db", 5432, "db.team-14"),
    ("team-16/app-1", 80, ADDRESS),
    ("team-16/app-8", 9000, ADDRESS),
];
/// The Hosts of calls that leave the mesh, though most look like Services.
const OUTSIDE_HOSTS: [&str; 8] = [
    "example.com",
    "intranet",
    "example.team-11",
    "www.app-1.team-11",
    "outside.team-9",
    "outside.team-9.svc.cluster.local",
    "db-0.db.team-2.svc.cluster.local",
    "plain.team-3.svc.cluster.local",
];

pub async fn envoy_keeps_mtls_on_first_calls_in_a_permissive_mesh() -> Result<()> {
    first_calls_keep_mtls(
        Mesh::start(TEAMS, "PERMISSIVE", json!({"silenceAfter": "2s"})).await?,
        false,
    )
    .await
}

pub async fn envoy_keeps_mtls_on_first_calls_in_a_strict_mesh() -> Result<()> {
    first_calls_keep_mtls(
        Mesh::start(
            TEAMS,
            "STRICT",
            json!({"silenceAfter": "2s", "logMissesOnly": true}),
        )
        .await?,
        true,
    )
    .await
}

async fn first_calls_keep_mtls(mesh: Mesh, is_strict: bool) -> Result<()> {
    let api = &mesh.rig.api;
    add_http_service(api, "team-3/plain", json!({"app": "plain"}), "10.246.0.1").await?;
    api.annotate(kinds::SERVICE, CALLER, "lazy-xds", Some("true"))
        .await?;
    Config::when(|it| it.has_route("v2") && it.has_cluster("probe.") && it.loggers().len() == 2)
        .await?;

    let created: Timestamp =
        text(&api.get(RECORD, CALLER).await?["metadata"]["creationTimestamp"]).parse()?;
    eventually("the caller has been quiet for long enough", async || {
        ensure!(
            Timestamp::now().duration_since(created).as_secs() >= 1,
            "it has not"
        );
        Ok(())
    })
    .await?;

    // The pod has called nothing, and is restricted once its sidecar's probe has come.
    let proxies = Proxies::start(is_strict).await?;
    until_restricted(&proxies).await?;
    let mut calls = Vec::new();
    for (service, port, host) in FIRST_CALLS {
        let address = mesh.address(service).await?;
        let host = host.replace(ADDRESS, &address);
        let Key { namespace, name } = service.into();
        let cluster = format!("outbound|{port}||{name}.{namespace}.svc.cluster.local");
        proxies.ensure_lacks(&cluster).await?;
        let identity = proxies
            .call(&address, port, &host)
            .await
            .context(host.clone())?;
        ensure_eq!((&host, &*identity), (&host, IDENTITY));
        calls.push((address, port, host, cluster));
    }
    for host in OUTSIDE_HOSTS {
        ensure_eq!(proxies.call(OUTSIDE, 80, host).await.context(host)?, "");
    }

    for (address, port, host, cluster) in calls {
        // An older istiod has no route for a name with a final dot.
        let host = host.replace("local.", "local");
        eventually(
            &format!("a call to {host} takes its own cluster"),
            async || {
                ensure_eq!(proxies.call(&address, port, &host).await?, IDENTITY);
                proxies.ensure_used(&cluster).await
            },
        )
        .await?;
    }
    let [logs, _] = &mesh.taps;
    ensure!(
        logs.has_seen("app-1.team-12.svc") && !logs.has_seen(SECRET),
        "the log has more than the authority"
    );
    ensure_eq!(
        api.kubectl("get events -A -o name --field-selector reason=UnencryptedCall")
            .await?,
        ""
    );

    // With the controller down, a new Service is still known by a name under `.svc`.
    mesh.controller.process.terminate().await?;
    add_http_service(api, "team-3/late", pod_labels("late"), "10.246.0.2").await?;
    let late = api.get(kinds::SERVICE, "team-3/late").await?["spec"]["clusterIP"].take();
    ensure_eq!(
        proxies.call(text(&late), 80, "late.team-3.svc").await?,
        IDENTITY
    );

    // Calls still leave the mesh if the routes of first calls are deleted.
    api.delete(VIRTUAL_SERVICE, "quintet/virtualservice-first-calls")
        .await?;
    eventually("Envoy has lost the routes", async || {
        ensure!(
            !proxies.routes().await?.contains("first-call"),
            "it has them"
        );
        Ok(())
    })
    .await?;
    ensure_eq!(proxies.call(OUTSIDE, 80, "example.com").await?, "");
    proxies.ensure_nothing_rejected().await
}

async fn add_http_service(api: &Api, key: &str, labels: serde_json::Value, ip: &str) -> Result<()> {
    let spec =
        json!({"selector": {"app": Key::from(key).name}, "ports": [{"name": "http", "port": 80}]});
    add_service(api, key, spec, labels, ip).await
}

async fn until_restricted(proxies: &Proxies) -> Result<()> {
    eventually("Envoy has lost a cluster", async || {
        proxies.ensure_lacks("app-8.team-19").await
    })
    .await?;
    proxies.until_settled_with("open_telemetry").await
}

/// Follows the manual's rollout, with connections that stay open. The pod names one database in its
/// environment, and has the other's name from a Secret.
pub async fn envoy_keeps_its_long_connections() -> Result<()> {
    let mesh = Mesh::start(TEAMS, "STRICT", json!({})).await?;
    let api = &mesh.rig.api;
    let mut pod =
        json!({"metadata": {"labels": pod_labels(POD.name)}, "spec": e2e::Node::pod_spec(&[])});
    pod["spec"]["containers"][0]["env"] =
        json!([{"name": "DATABASE", "value": "postgres://db.team-14:5432/shop"}]);
    pod["spec"]["containers"][0]["envFrom"] = json!([{"secretRef": {"name": "settings"}}]);
    api.kubectl("-n team-0 delete pod app-0 --force").await?;
    add_pod(api, CALLER, pod, POD.ip).await?;
    Config::when(|it| it.has_route("v2") && it.has_cluster("app-8.team-19")).await?;
    let proxies = Proxies::start(true).await?;
    let open = async |service: &str, port: u16| {
        let mut connection = Connection::open(&mesh.address(service).await?, port).await?;
        ensure_eq!(
            connection
                .request(&service.split('/').rev().collect::<Vec<_>>().join("."))
                .await?,
            IDENTITY
        );
        Ok(connection)
    };

    // As the manual warns, observing closes the connections that are open.
    let mut earlier = open("team-14/db", 5432).await?;
    api.annotate(kinds::SERVICE, CALLER, "lazy-xds", Some("observe"))
        .await?;
    proxies.until_settled_with("open_telemetry").await?;
    ensure!(
        earlier.request("db").await.is_err(),
        "the connection is still open, so the manual need not warn"
    );

    // Restricting closes none, though these have never been logged.
    let mut named = open("team-14/db", 5432).await?;
    let mut unnamed = open("team-16/db", 5432).await?;
    let mut channel = open("team-15/app-8", 9000).await?;
    api.annotate(kinds::SERVICE, CALLER, "lazy-xds", Some("true"))
        .await?;
    until_restricted(&proxies).await?;
    ensure_eq!(unnamed.request("db").await?, IDENTITY);
    ensure_eq!(channel.request("app-8.team-15").await?, IDENTITY);

    // A connection is learned as it closes. Then only the databases that are used are imported.
    drop(unnamed);
    api.until(RECORD, CALLER, "has the database", |it| {
        it["spec"]["callees"]["team-16/db"].is_object()
    })
    .await?;
    api.patch(RECORD, CALLER, json!({"spec": {"connectionsKnown": true}}))
        .await?;
    eventually("Envoy has lost a database", async || {
        proxies.ensure_lacks("db.team-18").await
    })
    .await?;
    proxies.until_settled_with("open_telemetry").await?;
    ensure_eq!(named.request("db").await?, IDENTITY);

    // A first connection outlasts the import of its callee.
    let mut first = open("team-18/db", 5432).await?;
    drop(open("team-18/db", 5432).await?);
    proxies.until_it_has("db.team-18").await?;
    proxies.until_settled_with("open_telemetry").await?;
    ensure_eq!(first.request("db").await?, IDENTITY);

    // It also outlasts every other Service on its port.
    for team in (0..TEAMS).step_by(2).filter(|&team| team != 18) {
        api.delete(kinds::SERVICE, &format!("team-{team}/db"))
            .await?;
    }
    add_http_service(api, "team-3/marker", json!({}), "10.246.0.3").await?;
    proxies.until_it_has("marker.team-3").await?;
    proxies.until_settled_with("open_telemetry").await?;
    ensure_eq!(first.request("db").await?, IDENTITY);
    proxies.ensure_nothing_rejected().await
}

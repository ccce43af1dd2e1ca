//! What a real istiod makes of the controller's objects in a mesh of 200 Services, and what a real Envoy then does.

mod config;
mod differential;
mod generated;
mod matching;
mod mesh;
mod process;
mod proxy;
mod tap;

use anyhow::{Context, Result, ensure};
use e2e::{
    ensure_eq, envoy, eventually,
    scenarios::virtualservice::{VIRTUAL_SERVICE, heard, written},
};
use quintet::meta::kinds::{POD as POD_KIND, SERVICE};
use serde_json::json;

pub use self::differential::*;
use self::{
    config::Config,
    matching::{Call, Opening, can_use_mtls},
    mesh::{CALLER, IDENTITY, LOGS, Mesh, POD},
    proxy::{Connection, Proxies, SECRET},
};
use crate::api::virtualservice::RECORD;
use crate::runner::{Need, Test, UPSTREAM_FIXTURES, tests};

const ISTIOD: Need = Need::Optional("ISTIOD");
const ENVOY: Need = Need::Optional("ENVOY");

pub fn tests() -> Vec<Test> {
    let tests = tests![
        a_permissive_mesh_shrinks,
        a_strict_mesh_shrinks,
        envoy_passes_first_calls_through.needs(ENVOY),
        envoy_keeps_mtls_on_first_calls.needs(ENVOY),
        envoy_leaves_no_long_connection_without_mtls.needs(ENVOY),
        passthrough_changes_no_call_but_a_first_http_request,
        mtls_changes_no_call,
    ];
    tests
        .into_iter()
        .map(|test| test.sealed().needs(ISTIOD).needs(UPSTREAM_FIXTURES))
        .collect()
}

const PASSTHROUGH: &str = "PassthroughCluster";
const DATABASE: &str = "outbound|5432||db.team-14.svc.cluster.local";
const WILDCARD: &str = "outbound|80||*.svc.cluster.local";
/// Service, port and Host of a first call by short name, by `name.namespace`, by two longer forms, and over TCP.
/// The last is imported in either mode.
const FIRST_CALLS: [(&str, u16, &str); 5] = [
    ("team-0/app-1", 80, "app-1"),
    ("team-11/app-1", 80, "app-1.team-11:80"),
    ("team-12/app-1", 80, "app-1.team-12.svc"),
    ("team-13/app-1", 80, "app-1.team-13.svc.cluster.local"),
    ("team-14/db", 5432, "db.team-14"),
];

pub async fn a_permissive_mesh_shrinks() -> Result<()> {
    let first_calls = [PASSTHROUGH, PASSTHROUGH, PASSTHROUGH, PASSTHROUGH, DATABASE]
        .map(|it| (it, it == DATABASE));
    shrinks(
        Mesh::start(json!({"firstCall": "passthrough"})).await?,
        [85, 75],
        first_calls,
    )
    .await
}

pub async fn a_strict_mesh_shrinks() -> Result<()> {
    let own = "outbound|80||app-1.team-0.svc.cluster.local";
    let first_calls = [own, WILDCARD, WILDCARD, WILDCARD, DATABASE].map(|cluster| (cluster, true));
    shrinks(
        Mesh::start(json!({"firstCall": "mtls"})).await?,
        [75, 30],
        first_calls,
    )
    .await
}

/// `percent` is how many fewer clusters and bytes there must be.
/// `first_calls` has the cluster that each of [`FIRST_CALLS`] goes to, and whether that uses mTLS.
async fn shrinks(mesh: Mesh, percent: [usize; 2], first_calls: [(&str, bool); 5]) -> Result<()> {
    let api = &mesh.rig.api.clone();
    let before = Config::when(|it| it.has_cluster("app-8.team-19") && it.has_route("v2")).await?;
    api.annotate(SERVICE, CALLER, "lazy-xds", Some("true"))
        .await?;
    api.put(RECORD, CALLER, heard()).await?;
    let cold =
        Config::when(|it| !it.has_cluster("app-8.team-19") && it.loggers().len() == 2).await?;
    for team in 1..=5 {
        envoy::log_call(LOGS, &POD.id(), "", &format!("app-2.team-{team}")).await?;
    }
    let after =
        Config::when(|it| (1..=5).all(|team| it.has_cluster(&format!("app-2.team-{team}."))))
            .await?;
    let explanation = mesh.rig.command(&format!("explain {CALLER}")).await?;
    eprintln!(
        "before: {before}\nalways: {cold}\nafter:  {after}\n{}",
        explanation.lines().nth(1).unwrap_or_default()
    );
    for (count, percent) in [Config::clusters, Config::bytes].into_iter().zip(percent) {
        ensure!(
            count(&after) * 100 <= count(&before) * (100 - percent),
            "it is not {percent}% fewer"
        );
    }
    ensure_eq!(before.loggers(), ["envoy.access_loggers.file"]);
    ensure_eq!(
        after.loggers(),
        [
            "envoy.access_loggers.file",
            "envoy.access_loggers.open_telemetry"
        ]
    );

    for ((service, port, host), expected) in FIRST_CALLS.into_iter().zip(first_calls) {
        ensure_eq!(
            destination(&after, &mesh.address(service).await?, port, host)?,
            expected
        );
    }
    // A first call obeys the callee's routing, and one that leaves the mesh stays as it was.
    ensure_eq!(
        destination(&after, "192.0.2.1", 80, "app-3.team-7")?.0,
        "outbound|80||app-4.team-7.svc.cluster.local"
    );
    for host in [
        "example.com",
        "www.example.team-11",
        "outside.team-9",
        "outside.team-9.svc.cluster.local",
    ] {
        ensure!(
            !destination(&after, "192.0.2.1", 80, host)?.1,
            "a call to {host} would use mTLS"
        );
    }
    mesh.istiod.validate_written_objects(api).await?;

    // istiod goes on routing by a VirtualService that a finalizer holds.
    api.patch(
        VIRTUAL_SERVICE,
        "team-7/app-3",
        json!({"metadata": {"finalizers": ["example.com/hold"]}}),
    )
    .await?;
    api.delete(VIRTUAL_SERVICE, "team-7/app-3").await?;
    mesh.controller.process.terminate().await?;
    mesh.rig.run_release().await?;
    ensure_eq!(written(api).await?, "");
    Config::when(|it| *it == before).await.map(drop)
}

/// The cluster that a request goes to, and whether that uses mTLS.
fn destination<'a>(
    config: &'a Config,
    address: &str,
    port: u16,
    host: &str,
) -> Result<(&'a str, bool)> {
    let call = Call {
        address: address.into(),
        port,
        opening: Opening::Http(host.into()),
    };
    let (name, cluster) = config
        .handling(&call)?
        .clusters
        .pop()
        .context("it has no route")?;
    Ok((name, cluster.is_some_and(can_use_mtls)))
}

pub async fn envoy_passes_first_calls_through() -> Result<()> {
    let mesh = Mesh::start(json!({"firstCall": "passthrough"})).await?;
    calls_succeed(&mesh, "").await?;
    mesh.rig
        .api
        .until_events("team-0", "UnencryptedCall")
        .await
        .map(drop)
}

pub async fn envoy_keeps_mtls_on_first_calls() -> Result<()> {
    calls_succeed(
        &Mesh::start(json!({"firstCall": "mtls", "logMissesOnly": true})).await?,
        IDENTITY,
    )
    .await
}

/// `first_identity` is who a callee takes a first call to be from.
async fn calls_succeed(mesh: &Mesh, first_identity: &str) -> Result<()> {
    let api = &mesh.rig.api;
    // One pod with no sidecar, which is called on a port that its Service does not declare.
    let mut pod = json!({"metadata": {"labels": {"app": "db"}}, "spec": e2e::Node::pod_spec(&[])});
    pod["spec"]["hostname"] = "db-0".into();
    api.put(POD_KIND, "team-2/db-0", pod).await?;
    api.annotate(SERVICE, CALLER, "lazy-xds", Some("true"))
        .await?;
    api.put(RECORD, CALLER, heard()).await?;
    Config::when(|it| {
        it.has_route("v2") && !it.has_cluster("app-8.team-19") && it.loggers().len() == 2
    })
    .await?;
    let proxies = Proxies::start(mesh.is_strict).await?;
    let grpc = (
        "team-15/app-8",
        9000,
        "app-8.team-15.svc.cluster.local.:9000",
    );
    let calls: Vec<_> = FIRST_CALLS.into_iter().chain([grpc]).collect();
    for &(service, port, host) in &calls {
        let identity = proxies
            .call(&mesh.address(service).await?, port, host)
            .await
            .context(host)?;
        ensure_eq!(
            (host, &*identity),
            (
                host,
                if port == 5432 {
                    IDENTITY
                } else {
                    first_identity
                }
            )
        );
    }
    let address = mesh.address("team-16/app-1").await?;
    ensure_eq!(proxies.call(&address, 80, &address).await?, first_identity);
    let by_address = ("team-16/app-1", 80, address.as_str());
    for host in [
        "example.com",
        "example.team-11",
        "www.example.team-11",
        "outside.team-9",
        "db-0.db.team-2.svc.cluster.local",
    ] {
        ensure_eq!(
            proxies.call(proxy::OUTSIDE, 80, host).await.context(host)?,
            ""
        );
    }

    // Under mtls, two of them are hits, which are not logged.
    let missed = calls
        .iter()
        .map(|call| call.0)
        .filter(|it| !mesh.is_strict || !["team-0/app-1", "team-14/db"].contains(it));
    let missed: Vec<&str> = missed.chain(["team-16/app-1"]).collect();
    api.until(RECORD, CALLER, &format!("has {missed:?}"), |record| {
        let callees = record["spec"]["callees"].as_object().into_iter().flatten();
        callees
            .map(|(callee, _)| callee)
            .filter(|it| !["team-2/db", "team-9/outside"].contains(&it.as_str()))
            .eq(&missed)
    })
    .await?;
    for (service, port, host) in calls.into_iter().chain([by_address]) {
        let key = quintet::meta::Key::from(service);
        let address = mesh.address(service).await?;
        let counter = format!(
            "outbound|{port}||{}.{}.svc.cluster.local",
            key.name, key.namespace
        );
        eventually(
            &format!("a call to {host} takes its own cluster, with mTLS"),
            async || {
                ensure_eq!(proxies.call(&address, port, host).await?, IDENTITY);
                proxies.ensure_used(&counter).await
            },
        )
        .await?;
    }
    ensure!(
        mesh.tap.has_seen("app-1.team-12.svc") && !mesh.tap.has_seen(SECRET),
        "the log has more than the authority"
    );
    proxies.ensure_nothing_rejected().await
}

/// Follows the manual's rollout, with connections that stay open.
pub async fn envoy_leaves_no_long_connection_without_mtls() -> Result<()> {
    let mesh = Mesh::start(json!({"firstCall": "passthrough"})).await?;
    let api = &mesh.rig.api;
    Config::when(|it| it.has_route("v2") && it.has_cluster("app-8.team-19")).await?;
    let proxies = Proxies::start(false).await?;
    let database = mesh.address("team-14/db").await?;

    // As the manual warns, observing closes the connections that are open.
    let mut earlier = Connection::open(&database, 5432).await?;
    ensure_eq!(earlier.request("db").await?, IDENTITY);
    api.annotate(SERVICE, CALLER, "lazy-xds", Some("observe"))
        .await?;
    proxies.until_settled_with("open_telemetry").await?;
    ensure!(
        earlier.request("db").await.is_err(),
        "the connection is still open, so the manual need not warn"
    );

    // Restricting closes none, though this one has never been logged.
    let mut held = Connection::open(&database, 5432).await?;
    ensure_eq!(held.request("db").await?, IDENTITY);
    proxies
        .call(&mesh.address("team-1/app-1").await?, 80, "app-1.team-1")
        .await?;
    api.annotate(SERVICE, CALLER, "lazy-xds", Some("true"))
        .await?;
    eventually("Envoy has lost a cluster", async || {
        proxies.ensure_lacks("app-8.team-19").await
    })
    .await?;
    proxies.until_settled_with("open_telemetry").await?;
    ensure_eq!(held.request("db").await?, IDENTITY);
    ensure_eq!(
        proxies
            .call(&mesh.address("team-16/db").await?, 5432, "db")
            .await?,
        IDENTITY
    );

    // Only the first requests of a channel are passed through.
    let mut channel = Connection::open(&mesh.address("team-15/app-8").await?, 9000).await?;
    ensure_eq!(channel.request("app-8.team-15").await?, "");
    eventually("the same channel has mTLS", async || {
        ensure_eq!(channel.request("app-8.team-15").await?, IDENTITY);
        Ok(())
    })
    .await
}

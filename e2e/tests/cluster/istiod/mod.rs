//! What a real istiod makes of our objects in a mesh of 200 Services, and what a real Envoy then does.

mod config;
mod mesh;
mod proxy;

use anyhow::{Context, Result, ensure};
use e2e::{
    ensure_eq, envoy, eventually,
    scenarios::virtualservice::{VIRTUAL_SERVICE, written},
};
use quintet::kinds::{POD as POD_KIND, SERVICE};
use serde_json::json;

use self::{
    config::Config,
    mesh::{CALLER, IDENTITY, LOGS, Mesh, POD},
    proxy::Proxies,
};
use crate::virtualservice::RECORD;

pub fn tests() -> Vec<libtest_mimic::Trial> {
    crate::trials! {
        "istio",
        istiod: [
            a_permissive_mesh_shrinks,
            a_strict_mesh_shrinks,
            envoy_passes_first_calls_through,
            envoy_keeps_mtls_on_first_calls,
        ],
    }
}

const PASSTHROUGH: &str = "PassthroughCluster";
const WILDCARD: &str = "outbound|80||*.svc.cluster.local";
/// Service, port and Host of a first call by short name, by `name.namespace`, by two longer forms, and over TCP.
const FIRST_CALLS: [(&str, u16, &str); 5] = [
    ("team-0/app-1", 80, "app-1"),
    ("team-11/app-1", 80, "app-1.team-11:80"),
    ("team-12/app-1", 80, "app-1.team-12.svc"),
    ("team-13/app-1", 80, "app-1.team-13.svc.cluster.local"),
    ("team-14/db", 5432, "db.team-14"),
];

pub async fn a_permissive_mesh_shrinks() -> Result<()> {
    let first_calls = [PASSTHROUGH; 5].map(|cluster| (cluster, false));
    shrinks(Mesh::start(json!({"firstCall": "passthrough"})).await?, [90, 90], first_calls).await
}

pub async fn a_strict_mesh_shrinks() -> Result<()> {
    let [own, tcp] = ["outbound|80||app-1.team-0.svc.cluster.local", "outbound|5432||db.team-14.svc.cluster.local"];
    let first_calls = [own, WILDCARD, WILDCARD, WILDCARD, tcp].map(|cluster| (cluster, true));
    shrinks(Mesh::start(json!({"firstCall": "mtls"})).await?, [75, 45], first_calls).await
}

/// `percent` is how many fewer clusters and virtual hosts there must be.
/// `first_calls` has the cluster that each of [`FIRST_CALLS`] goes to, and whether that uses mTLS.
async fn shrinks(mesh: Mesh, percent: [usize; 2], first_calls: [(&str, bool); 5]) -> Result<()> {
    let api = &mesh.rig.api.clone();
    let before = Config::when(|it| it.has_cluster("app-8.team-19") && it.has_route("v2")).await?;
    api.annotate(SERVICE, CALLER, "lazy-xds", Some("true")).await?;
    let cold = Config::when(|it| !it.has_cluster("app-8.team-19") && it.loggers().len() == 2).await?;
    for team in 1..=5 {
        envoy::log_call(LOGS, POD, "", &format!("app-2.team-{team}")).await?;
    }
    let after = Config::when(|it| (1..=5).all(|team| it.has_cluster(&format!("app-2.team-{team}.")))).await?;
    let explanation = mesh.rig.command(&format!("explain {CALLER}")).await?;
    eprintln!("before: {before}\nalways: {cold}\nafter:  {after}\n{}", explanation.lines().nth(1).unwrap_or_default());
    for (count, percent) in [Config::clusters, Config::virtual_hosts].into_iter().zip(percent) {
        ensure!(count(&after) * 100 <= count(&before) * (100 - percent), "it is not {percent}% fewer");
    }
    ensure_eq!(before.loggers(), ["envoy.access_loggers.file"]);
    ensure_eq!(after.loggers(), ["envoy.access_loggers.file", "envoy.access_loggers.http_grpc"]);

    for ((service, port, host), expected) in FIRST_CALLS.into_iter().zip(first_calls) {
        let cluster = after.destination(&mesh.address(service).await?, port, host)?;
        eprintln!("a first call to {host} goes to {cluster}");
        ensure_eq!((cluster, after.uses_mtls(cluster)), expected);
    }
    // A first call obeys the callee's routing, and one that leaves the mesh stays as it was.
    ensure_eq!(after.destination("", 80, "app-3.team-7")?, "outbound|80||app-4.team-7.svc.cluster.local");
    for host in ["example.com", "www.example.team-11", "outside.team-9", "outside.team-9.svc.cluster.local"] {
        ensure!(!after.uses_mtls(after.destination("192.0.2.1", 80, host)?), "a call to {host} would use mTLS");
    }
    mesh.validate_our_objects().await?;

    // istiod goes on routing by a VirtualService that a finalizer holds.
    api.patch(VIRTUAL_SERVICE, "team-7/app-3", json!({"metadata": {"finalizers": ["example.com/hold"]}})).await?;
    api.delete(VIRTUAL_SERVICE, "team-7/app-3").await?;
    mesh.controller.process.terminate().await?;
    mesh.rig.run_release().await?;
    ensure_eq!(written(api).await?, "");
    Config::when(|it| *it == before).await.map(drop)
}

pub async fn envoy_passes_first_calls_through() -> Result<()> {
    let mesh = Mesh::start(json!({"firstCall": "passthrough"})).await?;
    calls_succeed(&mesh, "").await?;
    mesh.rig.api.until_events("team-0", "UnencryptedCall").await.map(drop)
}

pub async fn envoy_keeps_mtls_on_first_calls() -> Result<()> {
    calls_succeed(&Mesh::start(json!({"firstCall": "mtls", "logMissesOnly": true})).await?, IDENTITY).await
}

/// `first_identity` is who a callee takes a first call to be from.
async fn calls_succeed(mesh: &Mesh, first_identity: &str) -> Result<()> {
    let api = &mesh.rig.api;
    // One pod with no sidecar, which is called on a port that its Service does not declare.
    let labels = json!({"app": "db", "statefulset.kubernetes.io/pod-name": "db-0"});
    api.put(POD_KIND, "team-2/db-0", json!({"metadata": {"labels": labels}, "spec": e2e::Node::pod_spec(&[])})).await?;
    api.annotate(SERVICE, CALLER, "lazy-xds", Some("true")).await?;
    Config::when(|it| it.has_route("v2") && !it.has_cluster("app-8.team-19") && it.loggers().len() == 2).await?;
    let proxies = Proxies::start(mesh.is_strict).await?;
    let grpc = ("team-15/app-8", 9000, "app-8.team-15.svc.cluster.local.:9000");
    let calls: Vec<_> = FIRST_CALLS.into_iter().chain([grpc]).collect();
    for &(service, port, host) in &calls {
        let identity = proxies.call(&mesh.address(service).await?, port, host).await.context(host)?;
        ensure_eq!((host, &*identity), (host, first_identity));
    }
    for host in ["example.com", "www.example.team-11", "outside.team-9", "db-0.db.team-2.svc.cluster.local"] {
        ensure_eq!(proxies.call(proxy::OUTSIDE, 80, host).await.context(host)?, "");
    }

    // Under mtls, two of them are hits, which are not logged.
    let missed =
        calls.iter().map(|call| call.0).filter(|it| !mesh.is_strict || !["team-0/app-1", "team-14/db"].contains(it));
    let missed: Vec<&str> = missed.collect();
    api.until(RECORD, CALLER, &format!("has {missed:?}"), |record| {
        let callees = record["spec"]["callees"].as_object().into_iter().flatten();
        callees
            .map(|(callee, _)| callee)
            .filter(|it| !["team-2/db", "team-9/outside"].contains(&it.as_str()))
            .eq(&missed)
    })
    .await?;
    for (service, port, host) in calls {
        let (key, address) = (quintet::Key::from(service), mesh.address(service).await?);
        let counter = format!("outbound|{port}||{}.{}.svc.cluster.local", key.name, key.namespace);
        eventually(&format!("a call to {host} takes its own cluster, with mTLS"), async || {
            ensure_eq!(proxies.call(&address, port, host).await?, IDENTITY);
            proxies.ensure_used(&counter).await
        })
        .await?;
    }
    proxies.ensure_nothing_rejected().await
}

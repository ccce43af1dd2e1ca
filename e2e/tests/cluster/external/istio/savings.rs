//! How much less a restricted sidecar holds and is sent.

use anyhow::{Context, Result, ensure};
use e2e::{
    Api, ensure_eq, envoy, eventually,
    scenarios::virtualservice::{SIDECAR, VIRTUAL_SERVICE, heard, pod_labels, written},
    text,
};
use quintet::meta::kinds::{ENDPOINT_SLICE, NAMESPACE, SERVICE};
use serde_json::{Value, json};

use super::{
    config::{Config, Pod},
    mesh::{CALLER, LOGS, Mesh, POD, TEAMS, add_pod, add_service, shell},
    process::Istiod,
    proxy::{OUTSIDE, Proxies},
};
use crate::api::virtualservice::{RECORD, Rig};

pub async fn a_permissive_mesh_shrinks() -> Result<()> {
    shrinks(Mesh::start(TEAMS, "PERMISSIVE", json!({})).await?).await
}

pub async fn a_strict_mesh_shrinks() -> Result<()> {
    shrinks(Mesh::start(TEAMS, "STRICT", json!({})).await?).await
}

/// Restricts the caller, which has called five Services in other namespaces.
async fn restrict(api: &Api) -> Result<Config> {
    api.annotate(SERVICE, CALLER, "lazy-xds", Some("true"))
        .await?;
    api.put(RECORD, CALLER, heard()).await?;
    api.until_exists(SIDECAR, "team-0/lazyxds-app-0").await?;
    for team in 1..=5 {
        envoy::log_call(LOGS, &POD.id(), "", &format!("app-2.team-{team}")).await?;
    }
    Config::when(|it| {
        !it.has_cluster("app-8.team-19")
            && (1..=5).all(|team| it.has_cluster(&format!("app-2.team-{team}.")))
    })
    .await
}

async fn shrinks(mesh: Mesh) -> Result<()> {
    let api = &mesh.rig.api.clone();
    let before = Config::when(|it| it.has_cluster("app-8.team-19") && it.has_route("v2")).await?;
    let after = restrict(api).await?;
    eprintln!("before: {before}\nafter:  {after}");
    ensure!(
        after.clusters() <= 20 && after.clusters() * 10 <= before.clusters(),
        "it is not 90% fewer"
    );
    ensure_eq!(before.loggers(), ["envoy.access_loggers.file"]);
    ensure_eq!(
        after.loggers(),
        [
            "envoy.access_loggers.file",
            "envoy.access_loggers.open_telemetry"
        ]
    );
    mesh.istiod.validate_written_objects(api).await?;

    // istiod goes on routing by a VirtualService that a finalizer holds.
    let held = json!({"metadata": {"finalizers": ["example.com/hold"]}});
    api.patch(VIRTUAL_SERVICE, "team-7/app-3", held).await?;
    api.delete(VIRTUAL_SERVICE, "team-7/app-3").await?;
    mesh.controller.process.terminate().await?;
    mesh.rig.run_release().await?;
    ensure_eq!(written(api).await?, "");
    Config::when(|it| *it == before).await.map(drop)
}

/// The manifest is applied unchanged, and only its namespace is annotated. No pod runs, so each
/// Deployment gets a pod object from its template, and a stand-in sends that pod's probe.
pub async fn online_boutique_shrinks() -> Result<()> {
    shell("ip route add local 10.0.0.0/8 dev lo").await?;
    // The shorter silence only spares the test the minute for which a caller must be quiet.
    let rig = Rig::install(json!({"silenceAfter": "2s"})).await?;
    let api = &rig.api;
    add_istiod_service(api).await?;
    let file = format!(
        "{}/online-boutique.yaml",
        std::env::var("PUBLIC_MANIFESTS")?
    );
    api.apply("mesh", &std::fs::read_to_string(file)?).await?;
    let mut pods = Vec::new();
    for (number, deployment) in api
        .list("/apis/apps/v1/namespaces/mesh/deployments")
        .await?
        .iter()
        .enumerate()
    {
        let name = text(&deployment["metadata"]["name"]).to_owned().leak();
        let pod = Pod {
            namespace: "mesh",
            name,
            ip: format!("10.244.0.{}", number + 1).leak(),
        };
        let mut object = deployment["spec"]["template"].clone();
        object["metadata"]["labels"]["security.istio.io/tlsMode"] = "istio".into();
        add_pod(api, &pod.key(), object, pod.ip).await?;
        pods.push(pod);
    }
    let before = clusters_of(&rig, &pods).await?;

    api.annotate(NAMESPACE, "mesh", "lazy-xds", Some("true"))
        .await?;
    let (_controller, receiver) = rig.start().await?;
    eventually("every caller is restricted", async || {
        for pod in &pods {
            envoy::probe(pod.ip.parse()?, &receiver, &pod.id()).await?;
        }
        let report: Vec<Value> = serde_json::from_str(&rig.command("report -o json").await?)?;
        let is_restricted = |row: &Value| row["notRestrictedBecause"] == json!([]);
        ensure!(
            report.len() > pods.len() && report.iter().all(is_restricted),
            "{report:?}"
        );
        Ok(())
    })
    .await?;
    let after = clusters_of(&rig, &pods).await?;
    eprintln!(
        "{}\nbefore: {before:?}\nafter:  {after:?}",
        rig.command("report").await?
    );
    let median = |counts: &[usize]| counts[counts.len() / 2];
    ensure!(
        median(&after) * 10 <= median(&before) * 4,
        "the median is not 60% fewer"
    );
    Ok(())
}

/// istiod's own Service, with the ports that its chart gives it.
async fn add_istiod_service(api: &Api) -> Result<()> {
    let ports = [
        ("grpc-xds", 15010),
        ("https-dns", 15012),
        ("https-webhook", 443),
        ("http-monitoring", 15014),
    ];
    let ports = ports.map(|(name, port)| json!({"name": name, "port": port}));
    let labels = json!({"app": "istiod"});
    add_service(
        api,
        "istio-system/istiod",
        json!({"selector": labels, "ports": ports}),
        labels,
        "10.244.1.1",
    )
    .await
}

/// How many clusters each of `pods` is given, in ascending order.
async fn clusters_of(rig: &Rig, pods: &[Pod]) -> Result<Vec<usize>> {
    let istiod = Istiod::start(&rig.plane)?;
    let mut counts = Vec::new();
    for &pod in pods {
        counts.push(Config::of(pod, |_| true).await?.clusters());
    }
    istiod.stop().await?;
    counts.sort_unstable();
    Ok(counts)
}

/// What one sidecar costs. Memory is in KiB, and what istiod sends in bytes.
#[derive(Debug)]
struct Cost {
    resident: u64,
    at_start: u64,
    /// For an endpoint of a Service that the sidecar does not call.
    for_a_moved_pod: u64,
    for_a_new_service: u64,
}

pub async fn envoy_is_smaller_and_is_sent_less_among_2000_services() -> Result<()> {
    let mesh = Mesh::start(200, "STRICT", json!({})).await?;
    let api = &mesh.rig.api;
    let whole = Config::when(|it| it.clusters() > 2000 && it.has_route("v2")).await?;
    let mut proxies = Proxies::start(true).await?;
    let before = cost(api, &proxies, false).await?;

    let restricted = restrict(api).await?;
    eventually("Envoy has lost a cluster", async || {
        proxies.ensure_lacks("app-8.team-19").await
    })
    .await?;
    proxies.until_settled_with("open_telemetry").await?;
    let in_place = proxies.resident()?;
    proxies.restart_sidecar().await?;
    let after = cost(api, &proxies, true).await?;
    eprintln!(
        "before: {whole}; {before:?}\nafter:  {restricted}; {after:?}\nwithout a restart: {in_place} KiB"
    );
    ensure!(
        after.resident * 3 < before.resident * 2,
        "it saves less than a third of the memory"
    );
    ensure!(
        after.at_start * 10 < before.at_start,
        "it is not sent 90% less at its start"
    );
    ensure!(
        after.for_a_moved_pod < before.for_a_moved_pod
            && after.for_a_new_service < before.for_a_new_service,
        "it is not sent less"
    );
    proxies.ensure_nothing_rejected().await
}

/// Measures a sidecar that has just started.
async fn cost(api: &Api, proxies: &Proxies, is_restricted: bool) -> Result<Cost> {
    // Each round changes other objects.
    let round = 1 + u8::from(is_restricted);
    let at_start = proxies.received().await?;
    // A pattern takes memory only as it is used.
    for team in 0..200 {
        proxies
            .call(OUTSIDE, 80, &format!("app-1.team-{team}.example"))
            .await?;
    }
    let resident = proxies.resident()?;

    let only_the_marker = sent_for(api, proxies, round * 10, async || Ok(())).await?;
    let for_a_moved_pod = sent_for(api, proxies, round * 10 + 1, async || {
        move_endpoint(api, "team-100/app-1", &format!("10.246.0.{round}")).await
    });
    let for_a_moved_pod = for_a_moved_pod.await?.saturating_sub(only_the_marker);
    let for_a_new_service = sent_for(api, proxies, round * 10 + 2, async || {
        let name = format!("new-{round}");
        let spec = json!({"selector": {"app": name}, "ports": [{"name": "http", "port": 80}]});
        let (key, ip) = (format!("team-100/{name}"), format!("10.246.1.{round}"));
        // As usual the Service comes first. Even a restricted sidecar holds it until its pod is ready.
        api.put(SERVICE, &key, json!({"spec": spec})).await?;
        proxies.until_it_has(&name).await?;
        add_service(api, &key, spec, pod_labels(&name), &ip).await?;
        if is_restricted {
            eventually("it is lazy", async || proxies.ensure_lacks(&name).await).await
        } else {
            proxies.until_it_has(&ip).await
        }
    });
    let for_a_new_service = for_a_new_service.await?.saturating_sub(only_the_marker);
    Ok(Cost {
        resident,
        at_start,
        for_a_moved_pod,
        for_a_new_service,
    })
}

/// How many bytes the sidecar is sent for `change`, and for a later change of one of its callees.
/// The later one marks the end: istiod sends changes in order.
async fn sent_for(
    api: &Api,
    proxies: &Proxies,
    marker: u8,
    change: impl AsyncFn() -> Result<()>,
) -> Result<u64> {
    let before = proxies.received().await?;
    change().await?;
    let address = format!("10.247.0.{marker}");
    move_endpoint(api, "team-1/app-2", &address).await?;
    proxies.until_it_has(&address).await?;
    proxies
        .received()
        .await?
        .checked_sub(before)
        .context("the sidecar has restarted")
}

async fn move_endpoint(api: &Api, service: &str, address: &str) -> Result<()> {
    let mut endpoints = api.get(ENDPOINT_SLICE, service).await?["endpoints"].take();
    endpoints[0]["addresses"] = json!([address]);
    api.patch(ENDPOINT_SLICE, service, json!({"endpoints": endpoints}))
        .await
}

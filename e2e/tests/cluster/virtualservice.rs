use anyhow::{Context, Result, ensure};
use e2e::{
    Api, ControlPlane, Release, Replica, ThirdParty, ensure_eq, envoy,
    scenarios::virtualservice::{self as scenario, CART, SIDECAR, expect_imports},
    text,
};
use quintet::{
    Kind,
    kinds::{POD, SERVICE},
};
use serde_json::{Value, json};

const RECORD: Kind = Kind::new("quintet.dev/v1alpha1", "CallRecord", "callrecords");
const PEER_AUTHENTICATION: Kind = Kind::new("security.istio.io/v1", "PeerAuthentication", "peerauthentications");

pub async fn install(values: Value) -> Result<(ControlPlane, Release)> {
    let plane = ControlPlane::start().await?;
    ThirdParty::ISTIO.install(&plane.api).await?;
    plane.api.namespace("mesh").await?;
    let release = Release::install(&plane, "virtualservice", values).await?;
    Ok((plane, release))
}

/// Also returns the address of its log service.
pub async fn start(plane: &ControlPlane, release: &Release) -> Result<(Replica, String)> {
    let replica = release.start(plane, "controller", plane.address, |command, ip| {
        command.arg(format!("--access-log-address={ip}:29090"));
    });
    let replica = replica.await?.ready().await?;
    let receiver = format!("{}:29090", replica.ip);
    Ok((replica, receiver))
}

/// A pod that is not ready. The test's connections come from 127.0.0.1.
async fn pod(api: &Api, name: &str, ip: &str) -> Result<()> {
    let key = format!("mesh/{name}");
    api.put(POD, &key, json!({"metadata": {"labels": {"app": "front"}}, "spec": e2e::Node::pod_spec(&[])})).await?;
    api.patch_status(POD, &key, json!({"podIP": ip})).await
}

pub async fn core_job() -> Result<()> {
    let (plane, release) = install(scenario::values()).await?;
    let api = &plane.api;
    let (mut leader, _) = start(&plane, &release).await?;
    leader.until_metric("leader_election_master_status", "", |leading| leading == 1).await?;
    let (mut standby, receiver) = start(&plane, &release).await?;
    pod(api, "front", "127.0.0.1").await?;
    scenario::core_job(api, async |dialled, authority| {
        envoy::log_call(&receiver, "front.mesh", dialled, authority).await
    })
    .await?;

    // What was learned outlives every process.
    standby.process.terminate().await?;
    leader.process.terminate().await?;
    api.delete(SIDECAR, "mesh/lazyxds-front").await?;
    let _replica = start(&plane, &release).await?;
    expect_imports(api, &[CART]).await?;

    api.namespace("bank").await?;
    api.put(PEER_AUTHENTICATION, "bank/strict", json!({"spec": {"mtls": {"mode": "STRICT"}}})).await?;
    expect_imports(api, &[CART, "bank/*"]).await?;

    // No garbage collector runs here, so this is the pass over a deleted key.
    api.delete(SERVICE, "mesh/front").await?;
    api.until_gone(SIDECAR, "mesh/lazyxds-front").await?;
    api.until_gone(RECORD, "mesh/front").await
}

pub async fn logs_are_checked_and_nothing_is_restricted_unasked() -> Result<()> {
    let (plane, release) = install(json!({})).await?;
    let api = &plane.api;
    api.apply("mesh", include_str!("../../../examples/virtualservice.yaml")).await?;
    pod(api, "front", "127.0.0.1").await?;
    pod(api, "elsewhere", "127.0.0.2").await?;
    let (_replica, receiver) = start(&plane, &release).await?;

    let refusal = envoy::log_call(&receiver, "elsewhere.mesh", "", "front").await.err().context("it was believed")?;
    ensure!(refusal.to_string().contains("gRPC status 7"), "{refusal}");
    ensure!(envoy::send(&receiver, &[vec![0xff; 64]]).await.is_err());
    for authority in ["no-such-service", "kubernetes.default:443"] {
        envoy::log_call(&receiver, "front.mesh", "", authority).await?;
    }
    let record = api.until_exists(RECORD, "mesh/front").await?;
    ensure_eq!(
        record["spec"]["callees"].as_object().context("no callees")?.keys().collect::<Vec<_>>(),
        ["default/kubernetes"]
    );

    let events = api.until_events("mesh", "Observing").await?;
    ensure!(text(&events[0]["message"]).contains("--first-call"), "{events:?}");
    api.ensure_absent(SIDECAR, "mesh/lazyxds-front").await?;
    api.annotate(SERVICE, "mesh/front", "lazy-xds", Some("false")).await?;
    api.until_gone(RECORD, "mesh/front").await
}

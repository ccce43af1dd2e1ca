//! Leader election between real processes.

use anyhow::Result;
use e2e::{
    Api, ControlPlane, Link, Release, Replica, ensure_eq, eventually,
    scenarios::{cstor_replica, deployment_splitter::SYNC_TARGET},
};
use quintet::meta::kinds::LEASE;
use rustix::process::Signal;
use serde_json::json;

use crate::runner::{Test, tests};

pub fn tests() -> Vec<Test> {
    tests![
        a_released_lease_is_taken_over_at_once,
        a_leader_that_cannot_renew_stops_working,
        a_replica_that_can_never_lead_is_not_ready,
        a_deposed_leader_forgets_its_objects,
    ]
}

const LEADING: &str = "leader_election_master_status";
const RECONCILES: &str = "controller_runtime_reconcile_total";

async fn release(plane: &ControlPlane, lease: &str, deadline: &str) -> Result<Release> {
    let timing = [
        format!("--lease-duration={lease}"),
        format!("--lease-renew-deadline={deadline}"),
        "--lease-retry-period=200ms".into(),
    ];
    Release::install(plane, "deployment-splitter", json!({"extraArgs": timing})).await
}

async fn until_leading(replica: &Replica, leading: bool) -> Result<()> {
    replica
        .until_metric(LEADING, "", |value| value == u64::from(leading))
        .await
}

/// Gives the leader something to do, and waits until it is done.
async fn work(api: &Api, name: &str) -> Result<()> {
    api.put(SYNC_TARGET, name, json!({"spec": {}})).await?;
    api.until_reason(SYNC_TARGET, name, "NoKubeconfig")
        .await
        .map(drop)
}

pub async fn a_released_lease_is_taken_over_at_once() -> Result<()> {
    let plane = ControlPlane::start().await?;
    // Far longer than the test waits, so only a release can explain the takeover.
    let release = release(&plane, "1h", "30m").await?;
    let first = release.run(&plane).await?;
    until_leading(&first, true).await?;
    let second = release.run(&plane).await?;
    work(&plane.api, "before").await?;
    ensure_eq!(
        [
            second.metric(LEADING, "").await?,
            second.metric(RECONCILES, "").await?
        ],
        [0, 0]
    );

    first.process.terminate().await?;
    work(&plane.api, "after").await?;
    ensure_eq!(
        plane.api.get(LEASE, "quintet/deployment-splitter").await?["spec"]["leaseTransitions"],
        1
    );
    Ok(())
}

pub async fn a_replica_that_can_never_lead_is_not_ready() -> Result<()> {
    let plane = ControlPlane::start().await?;
    let release = release(&plane, "15s", "10s").await?;
    plane
        .api
        .kubectl("-n quintet create quota no-leases --hard=count/leases.coordination.k8s.io=0")
        .await?;
    let hard = json!({"count/leases.coordination.k8s.io": "0"});
    let quota = quintet::meta::Kind::new("v1", "ResourceQuota", "resourcequotas");
    plane
        .api
        .patch_status(
            quota,
            "quintet/no-leases",
            json!({"hard": hard, "used": hard}),
        )
        .await?;
    let replica = release
        .start(&plane, "controller", plane.address, |_, _| {})
        .await?;
    replica.until_readyz(503, "cannot create Lease").await?;
    plane.api.delete(quota, "quintet/no-leases").await?;
    until_leading(&replica.ready().await?, true).await
}

pub async fn a_leader_that_cannot_renew_stops_working() -> Result<()> {
    let plane = ControlPlane::start().await?;
    let release = release(&plane, "8s", "5s").await?;
    let link = Link::to(plane.address).await?;
    let first = release
        .start(&plane, "controller", link.address, |_, _| {})
        .await?
        .ready()
        .await?;
    until_leading(&first, true).await?;
    let second = release.run(&plane).await?;

    link.cut();
    until_leading(&second, true).await?;
    ensure_eq!(first.metric(LEADING, "").await?, 0);
    link.restore();
    work(&plane.api, "while-the-second-leads").await?;
    // It has reconnected and has work, but leaves that alone.
    first
        .until_metric("workqueue_depth", "sync-target", |depth| depth > 0)
        .await?;
    ensure_eq!(first.metric(RECONCILES, "").await?, 0);

    // A frozen leader wakes up believing that it still leads, with work in its queue.
    second.process.signal(Signal::STOP)?;
    plane
        .api
        .put(SYNC_TARGET, "while-frozen", json!({"spec": {}}))
        .await?;
    let handled = plane
        .api
        .until_reason(SYNC_TARGET, "while-frozen", "NoKubeconfig")
        .await?;
    second.process.signal(Signal::CONT)?;
    until_leading(&second, false).await?;
    ensure_eq!(first.metric(LEADING, "").await?, 1);
    ensure_eq!(
        plane.api.get(SYNC_TARGET, "while-frozen").await?["status"],
        handled["status"]
    );

    Ok(())
}

/// A replica's series are part of what a leader holds for it.
pub async fn a_deposed_leader_forgets_its_objects() -> Result<()> {
    let rig = crate::api::cstor_replica::Rig::prepare().await?;
    let leader = rig.run_as_leader().await?;
    let until_known = async |is_known: bool| {
        eventually("the metrics have followed", async || {
            ensure_eq!(
                leader.admin("/metrics").await?.1.contains("pvc-ours"),
                is_known
            );
            Ok(())
        })
        .await
    };
    rig.api.apply("openebs", cstor_replica::EXAMPLE).await?;
    until_known(true).await?;
    let successor = json!({"spec": {"holderIdentity": "successor", "leaseDurationSeconds": 3600}});
    rig.api
        .patch(LEASE, "quintet/cstor-replica", successor)
        .await?;
    until_known(false).await
}

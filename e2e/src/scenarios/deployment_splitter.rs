//! 11 replicas are divided over member clusters, created there, rescaled, and their status summed.

use anyhow::Result;
use quintet::meta::{Kind, kinds};
use serde_json::{Value, json};

use super::{show, step};
use crate::{Api, Member, Node, ensure_eq, grant_to_hub};

pub const SPLIT: Kind = Kind::new(
    "quintet.dev/v1alpha1",
    "DeploymentSplit",
    "deploymentsplits",
);
pub const SYNC_TARGET: Kind = Kind::new("workload.kcp.dev/v1alpha1", "SyncTarget", "synctargets");
pub const EXAMPLE: &str = include_str!("../../../examples/deployment-splitter.yaml");
pub const MEMBERS: [&str; 3] = ["east", "north", "west"];
pub const WEB: &str = "apps/web";

pub async fn join(hub: &Api, member: &Member) -> Result<()> {
    let metadata =
        json!({"labels": {"tier": "edge"}, "annotations": {"quintet.dev/namespaces": "apps"}});
    register(hub, member.name, &member.kubeconfig, metadata).await?;
    hub.until_reason(SYNC_TARGET, member.name, "Connected")
        .await
        .map(drop)
}

/// Opens every namespace of `member` to the hub, for Secrets too. The controller need not run yet.
pub async fn join_wholly(hub: &Api, name: &str, member: &Api, kubeconfig: &str) -> Result<()> {
    for role in ["quintet-copies", "quintet-secrets"] {
        grant_to_hub(member, role).await?;
    }
    register(
        hub,
        name,
        kubeconfig,
        json!({"annotations": {"quintet.dev/namespaces": "*"}}),
    )
    .await
}

pub async fn register(hub: &Api, name: &str, kubeconfig: &str, metadata: Value) -> Result<()> {
    hub.put(
        kinds::SECRET,
        &format!("quintet/{name}-kubeconfig"),
        json!({"stringData": {"value": kubeconfig}}),
    )
    .await?;
    hub.put(SYNC_TARGET, name, json!({"metadata": metadata, "spec": {}}))
        .await
}

pub async fn core_job(hub: &Api, members: &[Member]) -> Result<()> {
    for member in members {
        join(hub, member).await?;
    }
    show(&hub.kubectl("get synctargets").await?);

    step("Split 11 replicas, with twice the weight on east");
    hub.namespace("apps").await?;
    hub.apply("apps", EXAMPLE).await?;
    expect_shares(hub, members, [5, 3, 3]).await?;

    step("kubectl scale deploymentsplit web --replicas 16");
    hub.kubectl("-n apps scale deploymentsplit web --replicas 16")
        .await?;
    expect_shares(hub, members, [8, 4, 4]).await
}

/// Once the split is Ready, the members must already agree with it.
pub async fn expect_shares(hub: &Api, members: &[Member], shares: [i32; 3]) -> Result<()> {
    let status = hub.until_reason(SPLIT, WEB, "Available").await?["status"].take();
    for (member, share) in members.iter().zip(shares) {
        if share == 0 {
            member.api.ensure_absent(kinds::DEPLOYMENT, WEB).await?;
            continue;
        }
        let copy = member.api.get(kinds::DEPLOYMENT, WEB).await?;
        let wanted = &copy["spec"]["replicas"];
        let available = &copy["status"]["availableReplicas"];
        show(&format!(
            "in {:5}  Deployment {WEB} has {available} of {wanted} replicas available",
            member.name
        ));
        ensure_eq!([wanted, available], [share; 2]);
    }
    for counter in [
        "replicas",
        "updatedReplicas",
        "readyReplicas",
        "availableReplicas",
    ] {
        ensure_eq!(status[counter], shares.iter().sum::<i32>());
    }
    show(&hub.kubectl("-n apps get deploymentsplit").await?);
    Ok(())
}

pub async fn on_node(node: &Node) -> Result<Vec<Member>> {
    step(
        "Start three member clusters as pods (real control planes, stand-in kubelets) and join them",
    );
    node.api.namespace("members").await?;
    let members =
        futures::future::try_join_all(MEMBERS.map(|name| Member::in_pod(node, "members", name)))
            .await?;
    core_job(&node.api, &members).await?;
    Ok(members)
}

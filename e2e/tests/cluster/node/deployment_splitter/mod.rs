//! An application with real pods. The node is the member `real` here, and the hub runs as processes.
//! The other member, `east`, has a stand-in kubelet.

use anyhow::{Result, ensure};
use e2e::{
    Node, Traffic, ensure_eq, eventually,
    scenarios::deployment_splitter::{SPLIT, SYNC_TARGET},
};
use quintet::meta::kinds::{DEPLOYMENT, SERVICE};
use serde_json::json;

use super::on_clean_node;
use crate::{
    api::deployment_splitter::fleet::{Fleet, image, refusal, until_message},
    runner::{Test, tests},
};

const SHOP: &str = include_str!("shop.yaml");
const TIERS: [&str; 3] = ["shop/front", "shop/api", "shop/redis"];

pub fn tests() -> Vec<Test> {
    tests![three_tiers_answer_in_a_member_through_drains_and_a_staged_rollout]
}

async fn three_tiers_answer_in_a_member_through_drains_and_a_staged_rollout() -> Result<()> {
    on_clean_node(&[], async |node| {
        let mut fleet = Fleet::unjoined(1, json!({})).await?;
        fleet.plane.run_controllers("deployment")?;
        let real = format!(
            "real --member-kubeconfig {}",
            std::env::var(Node::VARIABLE)?
        );
        fleet.cli(&format!("join {real} --namespaces shop")).await?;
        fleet.join("east", "--namespaces shop").await?;
        fleet.hub.namespace("shop").await?;
        fleet.hub.apply("shop", SHOP).await?;
        fleet.cli("convert --all -n shop").await?;

        node.run_pod("shop", "client", json!({}), &["standin"])
            .await?;
        let answer = eventually("the shop answers", async || {
            node.api
                .kubectl("-n shop exec client -- standin fetch http://front/")
                .await
        })
        .await?;
        ensure!(answer.starts_with("visit "), "{answer}");
        let traffic = Traffic::steady(&node.api, "shop", &["http://front/".into()])?;
        drain_the_other_member(&fleet).await?;
        roll_out(&fleet, node).await?;
        drain_with_nowhere_to_go(&fleet).await?;
        println!("{} requests, none lost", traffic.stop().await?);

        fleet.members[0].set_room(usize::MAX);
        fleet.members[0]
            .api
            .kubectl("-n shop delete pods --field-selector status.phase=Pending")
            .await?;
        fleet.cli(&format!("unjoin {real}")).await?;
        for tier in TIERS {
            node.api.ensure_absent(DEPLOYMENT, tier).await?;
            node.api.ensure_absent(SERVICE, tier).await?;
        }
        Ok(())
    })
    .await
}

async fn set_draining(fleet: &Fleet, member: &str, is_draining: bool) -> Result<()> {
    let since = is_draining.then_some("2000-01-01T00:00:00Z");
    fleet
        .hub
        .patch(SYNC_TARGET, member, json!({"spec": {"evictAfter": since}}))
        .await
}

async fn drain_the_other_member(fleet: &Fleet) -> Result<()> {
    // The front end keeps its new pod afterwards: it has no preStop hook to end one without loss.
    let targets = json!([{"name": "real", "min": 2}, {"name": "east"}]);
    fleet
        .hub
        .patch(SPLIT, "shop/front", json!({"spec": {"targets": targets}}))
        .await?;
    set_draining(fleet, "east", true).await?;
    fleet
        .hub
        .kubectl("wait synctarget/east --for=condition=Drained --timeout=2m")
        .await?;
    set_draining(fleet, "east", false).await?;
    for tier in TIERS {
        fleet.members[0]
            .api
            .until(DEPLOYMENT, tier, "is back", |copy| {
                copy["status"]["availableReplicas"] == 1
            })
            .await?;
    }
    Ok(())
}

/// The real member is the first wave, so that real pods both roll and fail.
async fn roll_out(fleet: &Fleet, node: &Node) -> Result<()> {
    let hub = &fleet.hub;
    let rollout = json!({"soak": "3s", "waves": [{"targets": [{"name": "real"}]}]});
    hub.patch(SPLIT, "shop/api", json!({"spec": {"rollout": rollout}}))
        .await?;
    let wait = async || fleet.cli("status api -n shop --wait").await;
    wait().await?;
    hub.kubectl("-n shop set env deployment/api VERSION=2")
        .await?;
    wait().await?;
    let copy = node.api.get(DEPLOYMENT, "shop/api").await?;
    ensure_eq!(
        copy["spec"]["template"]["spec"]["containers"][0]["env"][0]["value"],
        "2"
    );

    hub.kubectl("-n shop set image deployment/api api=localhost/absent:3")
        .await?;
    let failure = refusal(wait().await)?;
    ensure!(
        failure.contains("the rollout has stopped in real"),
        "{failure}"
    );
    ensure_eq!(
        image(&fleet.members[0].api.get(DEPLOYMENT, "shop/api").await?),
        Node::TESTBED
    );
    hub.kubectl("-n shop rollout undo deployment/api").await?;
    wait().await.map(drop)
}

/// Redis has its one replica in the other member already. It must still stay for the tiers that have not.
async fn drain_with_nowhere_to_go(fleet: &Fleet) -> Result<()> {
    fleet.members[0].set_room(0);
    set_draining(fleet, "real", true).await?;
    until_message(&fleet.hub, "shop/redis", "real: WaitingForGroup").await?;
    until_message(&fleet.hub, "shop/api", "east: Unschedulable").await?;
    let failure = refusal(fleet.cli("status redis -n shop --wait --timeout 5s").await)?;
    ensure!(failure.contains("WaitingForGroup"), "{failure}");
    Ok(())
}

//! Staged rollouts.

use anyhow::{Result, ensure};
use e2e::{
    Member, ensure_eq, eventually,
    scenarios::deployment_splitter::{SPLIT, WEB},
    text,
};
use quintet::meta::kinds::{CONFIG_MAP, DEPLOYMENT};
use rustix::process::Signal;
use serde_json::json;

use super::fleet::{Fleet, SETTINGS, deploy, image, refusal, until_message, with_settings};

const ROLLOUT: &str = include_str!("../../../../../examples/deployment-splitter-rollout.yaml");

/// The tag of the member's image, and the value in its ConfigMap.
async fn version_in(member: &Member) -> Result<String> {
    let copy = member.api.get(DEPLOYMENT, WEB).await?;
    let settings = member.api.get(CONFIG_MAP, SETTINGS).await?;
    let tag = image(&copy).trim_start_matches("localhost/");
    Ok(format!("{tag} {}", text(&settings["data"]["version"])))
}

async fn until_version(member: &Member, expected: &str) -> Result<()> {
    eventually(&format!("{} has {expected}", member.name), async || {
        ensure_eq!(version_in(member).await?, expected);
        Ok(())
    })
    .await
}

pub async fn a_change_goes_in_waves_and_the_others_keep_the_last_good_revision() -> Result<()> {
    let mut fleet = Fleet::start(3, json!({"failoverAfter": "2s"})).await?;
    let hub = &fleet.hub.clone();
    let set = async |tag: &str, version: &str| {
        hub.put(CONFIG_MAP, SETTINGS, json!({"data": {"version": version}}))
            .await?;
        hub.kubectl(&format!(
            "-n apps set image deployment/web web=localhost/{tag}"
        ))
        .await
    };
    deploy(hub, WEB, with_settings(), json!({"replicas": 0})).await?;
    set("web:1", "one").await?;
    hub.patch(
        DEPLOYMENT,
        WEB,
        json!({"spec": {"progressDeadlineSeconds": 5}}),
    )
    .await?;
    // North has no share, and so no copy, until east fails.
    let targets = json!([{"name": "east", "weight": 99}, {"name": "north"}, {"name": "west", "min": 2, "max": 2}]);
    fleet.change(json!({"targets": targets})).await?;
    hub.apply("apps", ROLLOUT).await?;
    deploy(
        hub,
        "apps/sharing",
        with_settings(),
        json!({"targets": [{"name": "east"}]}),
    )
    .await?;
    fleet.cli("status web -n apps --wait").await?;
    fleet.cli("status sharing -n apps --wait").await?;

    set("web:2", "two").await?;
    until_version(&fleet.members[2], "web:2 two").await?;
    until_message(hub, WEB, "wave 1 is soaking").await?;
    hub.until_reason(SPLIT, "apps/sharing", "SharedDependency")
        .await?;
    ensure_eq!(version_in(&fleet.members[0]).await?, "web:1 one");
    fleet.change(json!({"rollout": {"soak": "1s"}})).await?;
    fleet.cli("status web -n apps --wait").await?;
    ensure_eq!(version_in(&fleet.members[0]).await?, "web:2 two");
    hub.until_reason(SPLIT, "apps/sharing", "Available").await?;

    fleet.change(json!({"rollout": {"soak": "10m"}})).await?;
    // A wait that starts before the controller has seen a changed ConfigMap does not end early.
    fleet.cli("status web -n apps --wait").await?;
    fleet.controller.process.signal(Signal::STOP)?;
    set("web:2", "three").await?;
    let early = fleet.cli("status web -n apps --wait --timeout 500ms").await;
    fleet.controller.process.signal(Signal::CONT)?;
    ensure!(
        refusal(early)?.contains("the change to ConfigMap/settings"),
        "it did not say why"
    );

    set("broken:3", "three").await?;
    let failure = refusal(fleet.cli("status web -n apps --wait").await)?;
    ensure!(
        failure.contains("the rollout has stopped in west"),
        "{failure}"
    );
    let table = fleet.cli("status web -n apps").await?;
    let row = |member: &str| {
        table
            .lines()
            .find(|line| line.starts_with(member))
            .unwrap_or_default()
    };
    ensure!(
        row("east").contains("4/4")
            && row("east").contains("(last good)")
            && row("west").contains("(present)"),
        "{table}"
    );
    fleet
        .until_series(r#"quintet_split_stalled{namespace="apps",split="web"} 1"#)
        .await?;

    fleet.controller.process.terminate().await?;
    fleet.members[0].api.delete(CONFIG_MAP, SETTINGS).await?;
    fleet.controller = fleet.release.run(&fleet.plane).await?;
    until_version(&fleet.members[0], "web:2 two").await?;
    fleet.members[0]
        .plane
        .iter_mut()
        .for_each(e2e::ControlPlane::stop);
    until_version(&fleet.members[1], "web:2 two").await?;

    set("web:2", "two").await?;
    fleet.cli("status web -n apps --wait").await?;
    ensure_eq!(version_in(&fleet.members[2]).await?, "web:2 two");
    ensure_eq!(
        hub.kubectl("-n apps get controllerrevisions -o name")
            .await?
            .lines()
            .count(),
        1
    );
    Ok(())
}

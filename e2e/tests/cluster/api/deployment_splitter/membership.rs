//! Members that refuse the controller, flap or leave.

use anyhow::{Context, Result, ensure};
use e2e::{
    condition, ensure_eq,
    proxy::{Action, Tap},
    scenarios::deployment_splitter::{self as scenario, SPLIT, SYNC_TARGET, WEB},
};
use quintet::meta::kinds::{CONFIG_MAP, DEPLOYMENT, SECRET};
use serde_json::{Value, json};

use super::{
    Fleet, SETTINGS, deploy, never_below, placement, until_message, until_replicas, with_settings,
};

pub async fn an_ended_token_freezes_a_share_and_a_flapping_member_loses_it() -> Result<()> {
    let mut fleet = Fleet::start(2, json!({"failoverAfter": "4s"})).await?;
    let hub = &fleet.hub.clone();
    let tap = Tap::default();
    let _proxies = fleet.proxy_members(&tap).await?;
    deploy(hub, WEB, json!({}), json!({"replicas": 4})).await?;
    fleet.until_shares([2, 2, 0]).await?;

    fleet.members[0]
        .api
        .kubectl("-n quintet-member delete serviceaccount hub")
        .await?;
    fleet.members[0]
        .api
        .kubectl("-n quintet-member create serviceaccount hub")
        .await?;
    hub.until_reason(SYNC_TARGET, "east", "Unauthorized")
        .await?;
    fleet.until_failover_is_overdue("Unauthorized").await?;
    ensure_eq!(
        hub.until_reason(SPLIT, WEB, "Unauthorized").await?["status"]["summary"],
        "east=2 north=2"
    );
    fleet.members[0].renew_token().await?;
    scenario::join(hub, &fleet.members[0]).await?;
    fleet.until_shares([2, 2, 0]).await?;

    // The split is made again while a member is down, and then deleted.
    fleet.change(json!({"deletionPolicy": "Orphan"})).await?;
    tap.set_rule(|call| {
        if call.cluster == "east" {
            Action::Close
        } else {
            Action::Forward
        }
    });
    hub.kubectl("-n apps delete deploymentsplit/web").await?;
    hub.until_reason(SYNC_TARGET, "east", "Unreachable").await?;
    deploy(hub, WEB, json!({}), json!({"replicas": 4})).await?;
    hub.until(SPLIT, WEB, "knows of the copy", |split| {
        placement(split, "east")["reason"].is_string()
    })
    .await?;
    hub.delete(SPLIT, WEB).await?;
    hub.until_reason(SPLIT, WEB, "MemberUnreachable").await?;
    tap.clear_rule();
    hub.until_gone(SPLIT, WEB).await?;
    until_replicas(&fleet.members, [0, 0, 0]).await?;

    // No one outage is as long as a failover takes.
    deploy(hub, WEB, json!({}), json!({"replicas": 4})).await?;
    fleet.until_shares([2, 2, 0]).await?;
    let mut probes = [[Action::Close; 5], [Action::Forward; 5]]
        .concat()
        .into_iter()
        .cycle();
    tap.set_rule(move |call| match (call.cluster, call.resource()) {
        ("east", "") => probes.next().unwrap_or(Action::Forward),
        _ => Action::Forward,
    });
    hub.until(SPLIT, WEB, "has failed over", |split| {
        placement(split, "east")["heldBack"] == "Failed"
    })
    .await?;
    until_replicas(&fleet.members, [2, 4, 0]).await
}

pub async fn a_member_that_leaves_is_emptied_or_its_copy_is_reported() -> Result<()> {
    let mut fleet = Fleet::start(2, json!({})).await?;
    let hub = &fleet.hub.clone();
    let grant = async |list| {
        hub.annotate(SYNC_TARGET, "east", "quintet.dev/namespaces", Some(list))
            .await
    };

    // A namespace that the member does not let the controller watch stops no other.
    grant("apps, closed").await?;
    hub.until_reason(SYNC_TARGET, "east", "CannotWatch").await?;
    deploy(hub, WEB, json!({}), json!({"replicas": 6})).await?;
    fleet.until_shares([3, 3, 0]).await?;

    never_below(6, &fleet.members, async {
        grant("").await?;
        fleet.until_shares([0, 6, 0]).await?;
        grant("apps").await?;
        fleet.until_shares([3, 3, 0]).await
    })
    .await?;

    fleet.controller.process.terminate().await?;
    hub.delete(SYNC_TARGET, "east").await?;
    fleet.controller = fleet.release.run(&fleet.plane).await?;
    never_below(6, &fleet.members, fleet.until_shares([0, 6, 0])).await?;

    scenario::join(hub, &fleet.members[0]).await?;
    fleet.until_shares([3, 3, 0]).await?;
    hub.delete(SECRET, "quintet/east-kubeconfig").await?;
    hub.until_reason(SPLIT, WEB, "NoKubeconfig").await?;
    hub.delete(SYNC_TARGET, "east").await?;
    until_replicas(&fleet.members, [3, 6, 0]).await?;
    let split = until_message(hub, WEB, "quintet.dev/abandon=east").await?;
    ensure!(condition(&split, "Ready")["status"] == "False", "{split}");
    hub.until_events("apps", "Stranded").await?;
    hub.annotate(SPLIT, WEB, "quintet.dev/abandon", Some("east"))
        .await?;
    hub.until_reason(SPLIT, WEB, "Available").await?;
    hub.until_events("apps", "CopyAbandoned").await?;
    fleet.members[0].api.get(DEPLOYMENT, WEB).await.map(drop)
}

pub async fn a_write_that_lands_after_its_split_has_gone_is_undone() -> Result<()> {
    let mut fleet = Fleet::start(2, json!({})).await?;
    let hub = &fleet.hub.clone();
    let tap = Tap::default();
    let _proxies = fleet.proxy_members(&tap).await?;
    let [east, north] = [0, 1].map(|member| &fleet.members[member].api);
    hub.put(CONFIG_MAP, SETTINGS, json!({"data": {"a": "1"}}))
        .await?;
    deploy(hub, WEB, with_settings(), json!({"replicas": 2})).await?;
    fleet.until_shares([1, 1, 0]).await?;
    let writes = tap.calls();
    hub.annotate(SPLIT, WEB, "quintet.dev/abandon", Some("north"))
        .await?;
    hub.annotate(
        SYNC_TARGET,
        "north",
        "quintet.dev/namespaces",
        Some("other"),
    )
    .await?;
    fleet.until_summary("east=2").await?;
    hub.kubectl("-n apps delete deploymentsplit/web").await?;

    for (kind, key) in [(DEPLOYMENT, WEB), (CONFIG_MAP, SETTINGS)] {
        east.ensure_absent(kind, key).await?;
        tap.set_rule(|call| {
            if call.is_write() {
                Action::Refuse(500)
            } else {
                Action::Forward
            }
        });
        let creation = writes.iter().find(|call| {
            call.cluster == "east" && call.is_write() && call.resource() == kind.plural
        });
        creation.context("it was never created")?.resend().await?;
        east.get(kind, key).await?;
        tap.clear_rule();
        east.until_gone(kind, key).await?;
    }
    north
        .get(DEPLOYMENT, WEB)
        .await
        .context("the abandoned copy")
        .map(drop)
}

pub async fn a_distrusted_member_is_frozen_and_one_that_lost_the_namespace_is_not() -> Result<()> {
    let fleet = Fleet::start(2, json!({"failoverAfter": "4s"})).await?;
    let hub = &fleet.hub;
    deploy(hub, WEB, json!({}), json!({"replicas": 4})).await?;
    fleet.until_shares([2, 2, 0]).await?;

    let mut kubeconfig: Value = serde_json::from_str(&fleet.members[0].kubeconfig)?;
    kubeconfig["clusters"][0]["cluster"]["tls-server-name"] = "other.example".into();
    hub.put(
        SECRET,
        "quintet/east-kubeconfig",
        json!({"stringData": {"value": kubeconfig.to_string()}}),
    )
    .await?;
    hub.until_reason(SYNC_TARGET, "east", "BadCredentials")
        .await?;
    fleet.until_failover_is_overdue("BadCredentials").await?;
    ensure_eq!(
        hub.until_reason(SPLIT, WEB, "BadCredentials").await?["status"]["summary"],
        "east=2 north=2"
    );

    // The namespace goes, and the hub's permissions with it, while the hub cannot read the member.
    fleet.members[0]
        .api
        .kubectl("delete namespace apps")
        .await?;
    hub.put(
        SECRET,
        "quintet/east-kubeconfig",
        json!({"stringData": {"value": fleet.members[0].kubeconfig}}),
    )
    .await?;
    until_message(hub, WEB, "4 replicas are available; east: NoNamespace").await?;
    fleet.members[0].grant_apps().await?;
    fleet.until_shares([2, 2, 0]).await
}

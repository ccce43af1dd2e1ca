//! Replicas that move between members.

use anyhow::{Context, Result, ensure};
use e2e::{
    Link, ensure_eq,
    scenarios::deployment_splitter::{EXAMPLE, SPLIT, SYNC_TARGET, WEB},
};
use quintet::meta::kinds::DEPLOYMENT;
use serde_json::{Value, json};

use super::{Fleet, image, never_below, placement, pod_names};

pub async fn availability_holds_through_a_rebalance_a_drain_and_a_spill() -> Result<()> {
    let fleet = Fleet::start(3, json!({"spillAfter": "2s"})).await?;
    let hub = &fleet.hub;
    let members = &fleet.members;
    hub.apply("apps", &EXAMPLE.replace("replicas: 11", "replicas: 12"))
        .await?;
    fleet.until_shares([6, 3, 3]).await?;
    let set_west = async |spec: Value| hub.patch(SYNC_TARGET, "west", json!({"spec": spec})).await;
    never_below(12, members, async {
        fleet
            .change(json!({"targets": [{"name": "west", "weight": 4}, {"selector": {}}]}))
            .await?;
        fleet.until_shares([2, 2, 8]).await?;
        set_west(json!({"unschedulable": true, "evictAfter": "2020-01-01T00:00:00Z"})).await?;
        fleet.until_shares([6, 6, 0]).await?;

        // Back, but with room for only two. Another workload's pending pod with the same labels must not count.
        members[2].set_room(2);
        members[0].set_room(6);
        members[0]
            .api
            .kubectl("-n apps run stranger --image localhost/web:1 --labels app=web")
            .await?;
        set_west(json!({"unschedulable": false, "evictAfter": null})).await?;
        fleet.until_shares([5, 5, 2]).await
    })
    .await?;
    let split = hub.get(SPLIT, WEB).await?;
    ensure_eq!(
        [
            &placement(&split, "west")["heldBack"],
            &placement(&split, "east")["heldBack"]
        ],
        [&json!("Full"), &Value::Null]
    );

    hub.patch(
        SYNC_TARGET,
        "east",
        json!({"spec": {"unschedulable": true}}),
    )
    .await?;
    hub.until(SPLIT, WEB, "sees the cordon", |split| {
        placement(split, "east")["heldBack"] == "Cordoned"
    })
    .await?;
    fleet.change(json!({"replicas": 15})).await?;
    fleet.until_shares([5, 8, 2]).await
}

pub async fn a_move_during_a_bad_rollout_keeps_the_old_pods() -> Result<()> {
    let fleet = Fleet::start(2, json!({})).await?;
    let hub = &fleet.hub;
    let [east, north] = [0, 1].map(|number| &fleet.members[number].api);
    let (template, _) = EXAMPLE.split_once("---").unwrap_or_default();
    east.apply("apps", &template.replace("replicas: 0", "replicas: 8"))
        .await?;
    north
        .apply("apps", &template.replace("replicas: 0", "replicas: 1"))
        .await?;
    east.kubectl("-n apps rollout status deployment/web")
        .await?;
    hub.apply("apps", template).await?;

    // Adoption starts from what runs, and even a member that is to have none is adopted.
    let targets = json!([{"name": "east"}, {"name": "north", "max": 0}]);
    never_below(8, &fleet.members, async {
        hub.put(
            SPLIT,
            WEB,
            json!({"spec": {"templateRef": {"name": "web"}, "replicas": 8, "targets": targets, "adopt": true}}),
        )
        .await?;
        fleet.until_shares([8, 0, 0]).await?;
        north.until_gone(DEPLOYMENT, WEB).await
    })
    .await?;

    // The rollout's own maxUnavailable takes two. The move must take no more, nor must a new template.
    hub.apply(
        "apps",
        &template
            .replace("name: web\n", "name: next\n")
            .replace("web:1", "broken:2"),
    )
    .await?;
    hub.kubectl("-n apps set image deployment/web web=localhost/broken:1")
        .await?;
    east.until(DEPLOYMENT, WEB, "is stuck", |copy| {
        copy["status"]["availableReplicas"] == 6
    })
    .await?;
    never_below(6, &fleet.members, async {
        fleet
            .change(json!({"targets": [{"name": "north"}]}))
            .await?;
        for name in ["web", "next"] {
            fleet.change(json!({"templateRef": {"name": name}})).await?;
            north
                .until(DEPLOYMENT, &format!("apps/{name}"), "has tried", |copy| {
                    copy["status"]["replicas"] == 8
                })
                .await?;
            ensure_eq!(
                fleet.until_summary("east=8 north=8").await?["status"]["availableReplicas"],
                6
            );
        }
        hub.kubectl("-n apps set image deployment/next web=localhost/web:2")
            .await?;
        east.until_gone(DEPLOYMENT, WEB).await
    })
    .await
}

pub async fn a_stopped_member_fails_over_and_returns() -> Result<()> {
    let mut fleet = Fleet::start(3, json!({"failoverAfter": "8s", "failbackAfter": "8s"})).await?;
    let hub = &fleet.hub.clone();
    hub.apply("apps", &EXAMPLE.replace("replicas: 11", "replicas: 8"))
        .await?;
    fleet.until_shares([4, 2, 2]).await?;
    let survivors = pod_names(&fleet.members[2]).await?;

    fleet.members[2].plane.as_mut().context("not local")?.stop();
    hub.until(SPLIT, WEB, "is frozen", |split| {
        placement(split, "west")["reason"] == "Unreachable"
    })
    .await?;
    fleet.change(json!({"replicas": 11})).await?;
    fleet.until_summary("east=6 north=3 west=2").await?;
    fleet.until_summary("east=7 north=4 west=0").await?;
    let moved = hub.until_reason(SPLIT, WEB, "Available").await?;
    ensure_eq!(
        [
            &placement(&moved, "west")["reason"],
            &moved["status"]["availableReplicas"]
        ],
        [&json!("CleanupPending"), &json!(11)]
    );

    fleet.members[2]
        .plane
        .as_mut()
        .context("not local")?
        .restart()
        .await?;
    fleet.until_summary("east=7 north=4 west=2").await?;
    fleet.until_shares([5, 3, 3]).await?;
    let pods = pod_names(&fleet.members[2]).await?;
    ensure!(
        survivors.lines().all(|pod| pods.contains(pod)),
        "{survivors} have become {pods}"
    );

    // A server that has lost its storage still tells its version.
    fleet.members[1]
        .plane
        .as_ref()
        .context("not local")?
        .stop_etcd()?;
    hub.until_reason(SYNC_TARGET, "north", "Unreachable")
        .await
        .map(drop)
}

pub async fn a_slow_member_delays_no_other_and_a_blackout_moves_nothing() -> Result<()> {
    let mut fleet = Fleet::start(3, json!({"failoverAfter": "4s"})).await?;
    let links = fleet
        .reroute(async |plane, _| {
            Link::to(plane.address)
                .await
                .map(|link| (link.address, link))
        })
        .await?;
    let hub = &fleet.hub;
    hub.apply("apps", &EXAMPLE.replace("replicas: 11", "replicas: 4"))
        .await?;
    fleet.until_shares([2, 1, 1]).await?;

    links.iter().for_each(Link::cut);
    hub.until(SPLIT, WEB, "has lost them all", |split| {
        split["status"]["availableReplicas"] == 0
    })
    .await?;
    fleet.until_failover_is_overdue("Unreachable").await?;
    links[0].restore();
    let partly = hub
        .until(SPLIT, WEB, "has east back", |split| {
            split["status"]["availableReplicas"].as_i64() > Some(0)
        })
        .await?;
    links.iter().for_each(Link::restore);
    ensure_eq!(partly["status"]["summary"], "east=2 north=1 west=1");
    ensure!(
        !partly["status"]["placements"]
            .to_string()
            .contains("Failed"),
        "{partly}"
    );
    fleet.until_shares([2, 1, 1]).await?;

    // Three changes reach the others before the first call to the silent member has timed out.
    links[2].silence();
    for version in ["localhost/web:2", "localhost/web:3", "localhost/web:4"] {
        hub.kubectl(&format!("-n apps set image deployment/web web={version}"))
            .await?;
        fleet.members[0]
            .api
            .until(DEPLOYMENT, WEB, "is updated", |copy| image(copy) == version)
            .await?;
    }
    ensure_eq!(
        placement(&hub.get(SPLIT, WEB).await?, "west")["reason"],
        "RollingOut"
    );
    Ok(())
}

//! A hub and its members as processes, each member with a real Deployment controller.

mod applications;
mod autoscaling;
mod copies;
pub mod fleet;
mod identity;
mod joining;
mod membership;
mod moves;
mod obstacles;
mod rollouts;
mod roots;

use anyhow::{Context, Result, ensure};
use e2e::{
    condition, ensure_eq, eventually,
    proxy::{Action, Proxy, Tap},
    scenarios::deployment_splitter::{self as scenario, EXAMPLE, SPLIT, SYNC_TARGET, WEB},
    text,
};
use quintet::meta::kinds::{DEPLOYMENT, NODE, SECRET};
use serde_json::{Value, json};

use self::fleet::{
    Fleet, SETTINGS, deploy, image, never_below, placement, pod_names, set_quota, template,
    until_message, until_replicas, with_settings,
};
pub use self::{
    applications::*, autoscaling::*, copies::*, identity::*, joining::*, membership::*, moves::*,
    obstacles::*, rollouts::*, roots::*,
};
use crate::runner::{Test, tests};

pub fn tests() -> Vec<Test> {
    tests![
        core_job,
        bad_input_is_explained_on_the_object,
        availability_holds_through_a_rebalance_a_drain_and_a_spill.slow(),
        a_move_during_a_bad_rollout_keeps_the_old_pods.slow(),
        a_stopped_member_fails_over_and_returns.slow(),
        a_slow_member_delays_no_other_and_a_blackout_moves_nothing.slow(),
        dependencies_follow_and_go_with_their_last_user,
        running_pods_survive_adoption_a_rebuilt_hub_and_a_release,
        a_members_autoscaler_is_left_alone_and_drift_is_not,
        a_labelled_root_gets_leaves_and_a_rollout_status,
        a_slip_in_a_list_or_a_name_moves_nothing,
        a_conflict_does_not_lose_what_a_reconcile_decided,
        a_release_reads_a_root_again_that_has_just_changed,
        adoption_and_a_deleted_crd_destroy_nothing,
        a_cluster_is_known_under_any_name,
        a_second_hub_keeps_out_and_a_rebuilt_one_takes_over.slow(),
        an_ended_token_freezes_a_share_and_a_flapping_member_loses_it.slow(),
        a_member_that_leaves_is_emptied_or_its_copy_is_reported.slow(),
        a_write_that_lands_after_its_split_has_gone_is_undone,
        a_distrusted_member_is_frozen_and_one_that_lost_the_namespace_is_not.slow(),
        replicas_move_to_where_they_can_run.slow(),
        a_refused_dependency_stops_no_scale_and_a_bad_image_stalls.slow(),
        a_members_autoscaler_is_not_fought_and_its_replicas_survive_a_drain.slow(),
        what_belongs_to_a_template_follows_it_and_what_a_member_has_stays_its_own,
        a_member_with_the_released_rights_keeps_working_until_join_gives_it_the_rest.slow(),
        overrides_patch_their_members_and_one_that_does_not_apply_changes_nothing.slow(),
        a_running_application_is_converted_with_no_dip_and_then_moves_as_one.slow(),
        a_change_goes_in_waves_and_the_others_keep_the_last_good_revision.slow(),
        the_total_follows_the_members_cpu_and_missing_metrics_never_lower_it.slow(),
        one_reading_gives_the_same_total_as_kubernetes_own_autoscaler.slow(),
        join_gives_the_least_rights_and_only_adds_and_unjoin_drains_first.slow(),
        a_joined_token_is_renewed_and_another_credentials_end_is_announced.slow(),
        cluster_profiles_are_members_by_each_kind_of_access_provider.slow(),
    ]
}

pub async fn core_job() -> Result<()> {
    let mut fleet = Fleet::start(3, json!({})).await?;
    let hub = &fleet.hub.clone();
    // It keeps the template's revisions, for `rollout undo`.
    fleet.plane.run_controllers("deployment")?;
    scenario::core_job(hub, &fleet.members).await?;
    ensure_eq!(hub.get(SPLIT, WEB).await?["status"]["selector"], "app=web");

    // A restart moves nothing, even beside a member that is stuck in deletion.
    let pods = pod_names(&fleet.members[0]).await?;
    fleet.controller.process.terminate().await?;
    let stuck = json!({"finalizers": ["example.com/theirs"], "annotations": {"quintet.dev/namespaces": "apps"}});
    hub.put(SYNC_TARGET, "stuck", json!({"metadata": stuck, "spec": {}}))
        .await?;
    hub.delete(SYNC_TARGET, "stuck").await?;
    fleet.controller = fleet.release.run(&fleet.plane).await?;
    fleet.change(json!({"failback": true})).await?;
    fleet.until_shares([8, 4, 4]).await?;
    ensure_eq!(pod_names(&fleet.members[0]).await?, pods);

    fleet.change(json!({"replicas": 4})).await?;
    fleet.until_shares([2, 1, 1]).await?;
    for (command, reason, expected) in [
        (
            "set image deployment/web web=localhost/broken:2",
            "Progressing",
            "localhost/broken:2",
        ),
        (
            "rollout undo deployment/web",
            "Available",
            "localhost/web:1",
        ),
        (
            "rollout restart deployment/web",
            "Available",
            "localhost/web:1",
        ),
    ] {
        hub.kubectl(&format!("-n apps {command}")).await?;
        fleet.until_template_is(reason).await?;
        let template = hub.get(DEPLOYMENT, WEB).await?["spec"]["template"].take();
        for member in &fleet.members {
            if reason == "Progressing" {
                member
                    .api
                    .until(DEPLOYMENT, WEB, "has tried", |copy| {
                        image(copy) == expected && copy["status"]["unavailableReplicas"] == 1
                    })
                    .await?;
            }
            let copy = member.api.get(DEPLOYMENT, WEB).await?;
            ensure_eq!(
                (image(&copy), &copy["spec"]["template"]),
                (expected, &template)
            );
        }
        ensure_eq!(
            condition(&hub.get(SPLIT, WEB).await?, "Ready")["reason"],
            reason
        );
    }

    // Deletion removes the copies, and waits for a member that is down until it is given up.
    let west = fleet.members.pop().and_then(|member| member.plane);
    west.context("not local")?.stop();
    hub.until_reason(SYNC_TARGET, "west", "Unreachable").await?;
    hub.delete(SPLIT, WEB).await?;
    hub.until_reason(SPLIT, WEB, "MemberUnreachable").await?;
    fleet.members[0].api.ensure_absent(DEPLOYMENT, WEB).await?;
    hub.delete(SYNC_TARGET, "west").await?;
    hub.until_gone(SPLIT, WEB).await
}

pub async fn bad_input_is_explained_on_the_object() -> Result<()> {
    let fleet = Fleet::start(1, json!({})).await?;
    let hub = &fleet.hub.clone();
    let east = &fleet.members[0].api.clone();
    let size = json!({"cpu": "1500m", "memory": "1Gi", "pods": "10"});
    for (name, unschedulable) in [("a", false), ("b", true)] {
        east.put(
            NODE,
            name,
            json!({"spec": {"unschedulable": unschedulable}}),
        )
        .await?;
        east.patch_status(NODE, name, json!({"capacity": size, "allocatable": size}))
            .await?;
    }
    let target = hub
        .until(SYNC_TARGET, "east", "has its capacity", |target| {
            target["status"]["capacity"]["cpu"] == "3000m"
        })
        .await?;
    ensure_eq!(
        target["status"]["allocatable"],
        json!({"cpu": "1500m", "memory": "1048576Ki", "pods": "10"})
    );

    hub.namespace("not-granted").await?;
    for (namespace, reason) in [
        ("not-granted", "NoEligibleTarget"),
        ("kube-public", "NamespaceRefused"),
        ("quintet", "NamespaceRefused"),
    ] {
        hub.apply(namespace, EXAMPLE).await?;
        hub.until_reason(SPLIT, &format!("{namespace}/web"), reason)
            .await?;
    }
    let (template, _) = EXAMPLE.split_once("---").unwrap_or_default();
    east.apply("apps", template).await?;
    hub.apply("apps", &EXAMPLE.replace("replicas: 11", "replicas: 2"))
        .await?;
    let refused = hub.until_reason(SPLIT, WEB, "NameTaken").await?;
    ensure!(
        text(&condition(&refused, "Ready")["message"]).starts_with("east: Deployment apps/web"),
        "{refused}"
    );
    ensure_eq!(refused["status"]["summary"], "east=0");
    ensure_eq!(east.get(DEPLOYMENT, WEB).await?["spec"]["replicas"], 0);
    east.delete(DEPLOYMENT, WEB).await?;
    hub.until_reason(SPLIT, WEB, "Available").await?;

    let pods = pod_names(&fleet.members[0]).await?;
    hub.patch(DEPLOYMENT, WEB, json!({"spec": {"replicas": 1}}))
        .await?;
    hub.until_reason(SPLIT, WEB, "TemplateHasReplicas").await?;
    hub.patch(DEPLOYMENT, WEB, json!({"spec": {"replicas": 0}}))
        .await?;
    for (spec, reason) in [
        (json!({"targets": [{"weight": 1}]}), "InvalidSpec"),
        (
            json!({"targets": [{"name": "east", "min": 3}]}),
            "MinimumsExceedTotal",
        ),
        (json!({"targets": [{"name": "absent"}]}), "NoEligibleTarget"),
        (json!({"targets": null, "copySecrets": true}), "InvalidSpec"),
        (
            json!({"templateRef": {"name": "absent"}}),
            "TemplateNotFound",
        ),
    ] {
        fleet.change(spec).await?;
        ensure_eq!(
            hub.until_reason(SPLIT, WEB, reason).await?["status"]["availableReplicas"],
            2
        );
    }
    ensure_eq!(pod_names(&fleet.members[0]).await?, pods);

    let kubeconfig = fleet.members[0]
        .kubeconfig
        .replace(r#""token":"#, r#""tokenFile":"#);
    hub.put(
        SECRET,
        "quintet/east-kubeconfig",
        json!({"stringData": {"value": kubeconfig}}),
    )
    .await?;
    let target = hub
        .until_reason(SYNC_TARGET, "east", "InvalidKubeconfig")
        .await?;
    ensure!(
        text(&condition(&target, "Ready")["message"]).contains("tokenFile"),
        "{target}"
    );
    Ok(())
}

/// The time at which a member was first held back is decided once, and kept only in the status.
pub async fn a_conflict_does_not_lose_what_a_reconcile_decided() -> Result<()> {
    let mut fleet = Fleet::start(2, json!({})).await?;
    let hub = &fleet.hub.clone();
    fleet.controller.process.terminate().await?;
    let tap = Tap::default();
    let proxy = Proxy::to(&fleet.plane, "hub", &tap).await?;
    fleet.controller = fleet
        .release
        .start(&fleet.plane, "controller", proxy.address, |_, _| {})
        .await?;
    hub.apply("apps", EXAMPLE).await?;
    hub.until_reason(SPLIT, WEB, "Available").await?;

    tap.set_rule(|call| {
        if call.is_write() && call.resource() == SPLIT.plural {
            Action::Refuse(409)
        } else {
            Action::Forward
        }
    });
    hub.patch(
        SYNC_TARGET,
        "east",
        json!({"spec": {"unschedulable": true}}),
    )
    .await?;
    fleet.change(json!({"replicas": 12})).await?;
    let since = |split: &Value| {
        split["status"]["placements"][0]["heldBackSince"]
            .as_str()
            .map(str::to_owned)
    };
    let decided = eventually("a write is refused", async || {
        tap.calls()
            .iter()
            .find_map(|call| since(&call.json()))
            .context("none has the time")
    })
    .await?;
    tap.set_rule(|_| Action::Forward);
    let split = hub
        .until(SPLIT, WEB, "is held back", |split| since(split).is_some())
        .await?;
    ensure_eq!(since(&split), Some(decided));
    Ok(())
}

pub async fn a_slip_in_a_list_or_a_name_moves_nothing() -> Result<()> {
    let fleet = Fleet::start(2, json!({"failoverAfter": "1ms"})).await?;
    let hub = &fleet.hub;
    let grant = async |list| {
        hub.annotate(SYNC_TARGET, "east", "quintet.dev/namespaces", Some(list))
            .await
    };
    let targets = |first| json!({"replicas": 4, "targets": [{"name": first}, {"name": "north"}]});
    grant(r#"["apps"]"#).await?;
    hub.apply("apps", &EXAMPLE.replace("replicas: 11", "replicas: 0"))
        .await?;
    fleet.change(targets("east")).await?;
    fleet.until_summary("east=2 north=2").await?;
    hub.until_reason(SPLIT, WEB, "Available").await?;
    let pods = pod_names(&fleet.members[0]).await?;
    let until_refused = async |words: &str| {
        let split = hub.until_reason(SPLIT, WEB, "UnusableTarget").await?;
        ensure!(
            text(&condition(&split, "Ready")["message"]).contains(words),
            "{split}"
        );
        ensure_eq!(split["status"]["summary"], "east=2 north=2");
        Ok(())
    };

    grant("apps/").await?;
    hub.until_reason(SYNC_TARGET, "east", "InvalidAnnotation")
        .await?;
    until_refused("quintet.dev/namespaces").await?;
    grant("apps;\n").await?;
    hub.until_reason(SPLIT, WEB, "Available").await?;

    fleet.change(targets("eats")).await?;
    until_refused("spec.targets[0].name: there is no SyncTarget eats").await?;
    fleet.change(targets("east")).await?;
    hub.annotate(SPLIT, WEB, "quintet.dev/paused", Some("ture"))
        .await?;
    hub.until_reason(SPLIT, WEB, "InvalidAnnotation").await?;
    ensure_eq!(pod_names(&fleet.members[0]).await?, pods);
    Ok(())
}

//! Members in which replicas cannot run, or are scaled by somebody else.

use anyhow::{Result, ensure};
use e2e::{
    condition, ensure_eq, grant_to_hub,
    scenarios::deployment_splitter::{MEMBERS, SPLIT, SYNC_TARGET, WEB},
};
use quintet::meta::kinds::{DEPLOYMENT, SECRET};
use serde_json::json;

use super::{
    Fleet, deploy, image, never_below, pod_names, set_quota, template, until_message,
    until_replicas,
};

pub async fn replicas_move_to_where_they_can_run() -> Result<()> {
    let fleet = Fleet::start(2, json!({"spillAfter": "2s"})).await?;
    let hub = &fleet.hub;
    let [east, north] = [0, 1].map(|number| &fleet.members[number].api);
    set_quota(east, 1).await?;
    deploy(hub, WEB, json!({}), json!({"replicas": 10})).await?;
    fleet.until_shares([1, 9, 0]).await?;
    until_message(hub, WEB, "exceeded quota").await?;
    hub.until_events("apps", "Spilled").await?;
    // The quota has no room for a rollout either.
    hub.kubectl("-n apps set image deployment/web web=localhost/web:2")
        .await?;
    fleet.until_shares([0, 10, 0]).await?;

    // Only north has the namespace, and later only north has the Secret.
    for (name, member) in MEMBERS.into_iter().zip([east, north]) {
        grant_to_hub(member, "quintet-copies").await?;
        hub.annotate(SYNC_TARGET, name, "quintet.dev/namespaces", Some("*"))
            .await?;
    }
    let key = "fresh/web";
    let until_split = async |summary: &str, words: &str| {
        hub.until(SPLIT, key, &format!("is {summary}"), |split| {
            split["status"]["summary"] == summary && condition(split, "Ready")["status"] == "True"
        })
        .await?;
        until_message(hub, key, words).await
    };
    hub.namespace("fresh").await?;
    north.namespace("fresh").await?;
    north.put(SECRET, "fresh/token", json!({})).await?;
    deploy(
        hub,
        key,
        json!({"containers": [{"envFrom": [{"secretRef": {"name": "token"}}]}]}),
        json!({"replicas": 4}),
    )
    .await?;
    until_split("east=0 north=4", "\"fresh\" not found").await?;
    set_quota(east, 100).await?;
    east.namespace("fresh").await?;
    until_split("north=4", "secret \"token\" not found")
        .await
        .map(drop)
}

pub async fn a_refused_dependency_stops_no_scale_and_a_bad_image_stalls() -> Result<()> {
    let fleet = Fleet::start(1, json!({"copySecrets": true})).await?;
    let hub = &fleet.hub;
    let east = &fleet.members[0].api;
    let secret = "apps/token";
    grant_to_hub(east, "quintet-secrets").await?;
    hub.put(SECRET, secret, json!({"stringData": {"a": "1"}}))
        .await?;
    let pod = json!({"volumes": [{"name": "token", "secret": {"secretName": "token"}}]});
    deploy(hub, WEB, pod, json!({"replicas": 2, "copySecrets": true})).await?;
    fleet.until_shares([2, 0, 0]).await?;

    hub.delete(SECRET, secret).await?;
    hub.put(
        SECRET,
        secret,
        json!({"type": "example.com/token", "stringData": {"a": "2"}}),
    )
    .await?;
    fleet.change(json!({"replicas": 6})).await?;
    fleet.until_shares([6, 0, 0]).await?;
    ensure_eq!(east.get(SECRET, secret).await?["type"], "example.com/token");

    // A new template waits for its Secret, and the scale does not.
    east.patch(SECRET, secret, json!({"immutable": true}))
        .await?;
    hub.patch(SECRET, secret, json!({"stringData": {"a": "3"}}))
        .await?;
    hub.until_reason(SPLIT, WEB, "Rejected").await?;
    hub.patch(
        DEPLOYMENT,
        WEB,
        json!({"spec": {"progressDeadlineSeconds": 2}}),
    )
    .await?;
    hub.kubectl("-n apps set image deployment/web web=localhost/broken:2")
        .await?;
    fleet.change(json!({"replicas": 3})).await?;
    until_replicas(&fleet.members, [3, 0, 0]).await?;
    ensure_eq!(image(&east.get(DEPLOYMENT, WEB).await?), "localhost/web:1");

    east.delete(SECRET, secret).await?;
    let split = hub
        .until_reason(SPLIT, WEB, "ProgressDeadlineExceeded")
        .await?;
    ensure_eq!(condition(&split, "Stalled")["status"], "True");
    hub.until_events("apps", "ProgressDeadlineExceeded").await?;
    hub.kubectl("-n apps set image deployment/web web=localhost/web:2")
        .await?;
    fleet.until_template_is("Available").await.map(drop)
}

pub async fn a_members_autoscaler_is_not_fought_and_its_replicas_survive_a_drain() -> Result<()> {
    let fleet = Fleet::start(2, json!({})).await?;
    let hub = &fleet.hub;
    let east = &fleet.members[0];
    deploy(hub, WEB, json!({}), json!({"replicas": 2})).await?;
    fleet.until_shares([1, 1, 0]).await?;

    // It needs no metrics to enforce its minimum.
    let autoscale = async || {
        east.api
            .kubectl("-n apps autoscale deployment/web --min 9 --max 9")
            .await
    };
    autoscale().await?;
    until_message(
        hub,
        WEB,
        "set spec.memberAutoscaling, or delete the autoscaler web",
    )
    .await?;
    hub.until_events("apps", "MemberAutoscaler").await?;
    until_replicas(&fleet.members, [9, 1, 0]).await?;
    let pods = pod_names(east).await?;
    hub.patch(
        DEPLOYMENT,
        WEB,
        json!({"spec": {"revisionHistoryLimit": 3}}),
    )
    .await?;
    east.api
        .until(DEPLOYMENT, WEB, "is updated", |copy| {
            copy["spec"]["revisionHistoryLimit"] == 3
        })
        .await?;
    ensure!(pod_names(east).await? == pods, "its pods were replaced");
    east.api.kubectl("-n apps delete hpa/web").await?;
    fleet.until_shares([1, 1, 0]).await?;

    fleet.change(json!({"memberAutoscaling": true})).await?;
    autoscale().await?;
    fleet.until_shares([9, 1, 0]).await?;
    never_below(10, &fleet.members, async {
        hub.patch(
            SYNC_TARGET,
            "east",
            json!({"spec": {"evictAfter": "2020-01-01T00:00:00Z"}}),
        )
        .await?;
        fleet.until_shares([0, 10, 0]).await?;
        // A copy for another template starts as large as the one that it replaces.
        hub.apply("apps", &template(0).replace("web", "next"))
            .await?;
        fleet
            .change(json!({"templateRef": {"name": "next"}}))
            .await?;
        fleet.members[1].api.until_gone(DEPLOYMENT, WEB).await?;
        ensure_eq!(
            fleet.members[1].api.get(DEPLOYMENT, "apps/next").await?["spec"]["replicas"],
            10
        );
        Ok(())
    })
    .await
}

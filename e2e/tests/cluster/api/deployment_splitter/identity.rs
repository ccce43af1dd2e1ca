//! Clusters that have two names, names that lead to another cluster, and hubs that share a member.

use anyhow::{Result, ensure};
use e2e::{
    ControlPlane, Release, ensure_eq,
    scenarios::deployment_splitter::{self as scenario, SPLIT, SYNC_TARGET, WEB},
};
use quintet::meta::kinds::{CONFIG_MAP, CRD, DEPLOYMENT, SECRET};
use serde_json::{Value, json};

use super::{
    Fleet, SETTINGS, deploy, image, pod_names, template, until_message, until_replicas,
    with_settings,
};

pub async fn adoption_and_a_deleted_crd_destroy_nothing() -> Result<()> {
    let fleet = Fleet::start(2, json!({"spillAfter": "1s"})).await?;
    let hub = &fleet.hub;
    for (member, replicas) in fleet.members.iter().zip([5, 3]) {
        member.api.apply("apps", &template(replicas)).await?;
        member
            .api
            .kubectl("-n apps rollout status deployment/web")
            .await?;
    }
    let east = &fleet.members[0].api;
    east.apply(
        "apps",
        &template(1)
            .replace("web", "theirs")
            .replace("app:", "tier:"),
    )
    .await?;
    east.kubectl("-n apps rollout status deployment/theirs")
        .await?;
    let pods = async || {
        Ok::<_, anyhow::Error>([
            pod_names(&fleet.members[0]).await?,
            pod_names(&fleet.members[1]).await?,
        ])
    };
    let before = pods().await?;

    // The total is not given, and `adopt` comes as an afterthought.
    hub.apply("apps", &template(0)).await?;
    let targets = json!([{"name": "east"}, {"name": "north"}]);
    hub.put(
        SPLIT,
        WEB,
        json!({"spec": {"templateRef": {"name": "web"}, "targets": targets}}),
    )
    .await?;
    ensure_eq!(
        hub.until_reason(SPLIT, WEB, "NameTaken").await?["spec"]["replicas"],
        1
    );
    fleet.change(json!({"adopt": true})).await?;
    fleet.until_shares([5, 3, 0]).await?;
    ensure_eq!(hub.get(SPLIT, WEB).await?["spec"]["replicas"], 8);

    // The hub joins itself, where a template has the name of its copy.
    let kubeconfig = fleet
        .plane
        .kubeconfig(fleet.plane.address, &fleet.plane.admin_token);
    scenario::register(
        hub,
        "hub",
        &kubeconfig,
        json!({"annotations": {"quintet.dev/namespaces": "apps"}}),
    )
    .await?;
    hub.put(CONFIG_MAP, SETTINGS, json!({"data": {"a": "1"}}))
        .await?;
    let on_the_hub = json!({"replicas": 2, "adopt": true, "targets": [{"name": "hub"}]});
    deploy(hub, "apps/own", with_settings(), on_the_hub).await?;
    until_message(hub, "apps/own", "it is the hub itself").await?;
    hub.kubectl("-n apps delete deploymentsplit/own").await?;
    ensure_eq!(
        hub.get(DEPLOYMENT, "apps/own").await?["spec"]["replicas"],
        0
    );
    for (kind, key) in [
        (DEPLOYMENT, "apps/own"),
        (DEPLOYMENT, WEB),
        (CONFIG_MAP, SETTINGS),
    ] {
        ensure_eq!(hub.get(kind, key).await?["metadata"]["labels"], Value::Null);
    }

    // An adoption that the member rejects can be backed out of.
    deploy(
        hub,
        "apps/theirs",
        json!({}),
        json!({"replicas": 1, "adopt": true, "targets": [{"name": "east"}]}),
    )
    .await?;
    hub.until_reason(SPLIT, "apps/theirs", "Rejected").await?;
    hub.kubectl("-n apps delete deploymentsplit/theirs").await?;
    ensure_eq!(
        east.get(DEPLOYMENT, "apps/theirs").await?["metadata"]["labels"],
        Value::Null
    );

    hub.delete(CRD, &SPLIT.resource()).await?;
    hub.until_gone(CRD, &SPLIT.resource()).await?;
    for (member, replicas) in fleet.members.iter().zip([5, 3]) {
        ensure_eq!(
            member.api.get(DEPLOYMENT, WEB).await?["spec"]["replicas"],
            replicas
        );
    }
    ensure_eq!(pods().await?, before);
    Ok(())
}

pub async fn a_cluster_is_known_under_any_name() -> Result<()> {
    let fleet = Fleet::start(3, json!({})).await?;
    let hub = &fleet.hub;
    let [east, north, west] = [0, 1, 2].map(|number| &fleet.members[number]);
    let granted = json!({"annotations": {"quintet.dev/namespaces": "apps"}});
    hub.delete(SYNC_TARGET, "west").await?;
    scenario::register(hub, "twin", &east.kubeconfig, granted).await?;
    hub.until_reason(SYNC_TARGET, "twin", "Connected").await?;
    deploy(hub, WEB, json!({}), json!({"replicas": 12})).await?;
    until_message(hub, WEB, "twin: it is the same cluster as SyncTarget east").await?;
    until_replicas(&fleet.members, [6, 6, 0]).await?;

    // A member is renamed.
    let pods = pod_names(east).await?;
    hub.delete(SYNC_TARGET, "east").await?;
    fleet.until_summary("north=6 twin=6").await?;
    hub.until_reason(SPLIT, WEB, "Available").await?;
    ensure_eq!(pod_names(east).await?, pods);

    // The wrong kubeconfig is pasted into a Secret.
    hub.put(
        SECRET,
        "quintet/north-kubeconfig",
        json!({"stringData": {"value": west.kubeconfig}}),
    )
    .await?;
    hub.until_reason(SPLIT, WEB, "ClusterChanged").await?;
    west.api.ensure_absent(DEPLOYMENT, WEB).await?;
    hub.put(
        SECRET,
        "quintet/north-kubeconfig",
        json!({"stringData": {"value": north.kubeconfig}}),
    )
    .await?;
    hub.until_reason(SPLIT, WEB, "Available").await?;
    until_replicas(&fleet.members, [6, 6, 0]).await
}

pub async fn a_second_hub_keeps_out_and_a_rebuilt_one_takes_over() -> Result<()> {
    let (fleet, plane) = tokio::try_join!(Fleet::start(1, json!({})), ControlPlane::start())?;
    let first = &fleet.hub;
    let second = &plane.api;
    let east = &fleet.members[0];
    let _controller = Release::install(&plane, "deployment-splitter", json!({}))
        .await?
        .run(&plane)
        .await?;
    second.namespace("apps").await?;
    scenario::join(second, east).await?;
    first
        .put(CONFIG_MAP, SETTINGS, json!({"data": {"hub": "first"}}))
        .await?;
    second
        .put(CONFIG_MAP, SETTINGS, json!({"data": {"hub": "second"}}))
        .await?;
    for (key, pod) in [(WEB, json!({})), ("apps/kept", with_settings())] {
        deploy(first, key, pod, json!({"replicas": 2})).await?;
        first.until_reason(SPLIT, key, "Available").await?;
    }
    let pods = pod_names(east).await?;

    deploy(second, WEB, json!({}), json!({"replicas": 5})).await?;
    second
        .kubectl("-n apps set image deployment/web web=localhost/other:1")
        .await?;
    until_message(second, WEB, "the copy belongs to another hub").await?;
    second.kubectl("-n apps delete deploymentsplit/web").await?;
    let copy = east.api.get(DEPLOYMENT, WEB).await?;
    ensure_eq!(
        (image(&copy), &copy["spec"]["replicas"]),
        ("localhost/web:1", &json!(2))
    );

    // The first hub is lost, and the second stands for what is rebuilt from Git.
    fleet.controller.process.terminate().await?;
    deploy(second, "apps/kept", with_settings(), json!({"replicas": 2})).await?;
    second
        .until_reason(SPLIT, "apps/kept", "TakingOver")
        .await?;
    second.until_reason(SPLIT, "apps/kept", "Available").await?;
    ensure_eq!(
        east.api.get(CONFIG_MAP, SETTINGS).await?["data"]["hub"],
        "second"
    );
    ensure!(pod_names(east).await? == pods, "pods were restarted");
    Ok(())
}

//! Apply and prune, against a real API server.

use anyhow::{Context, Result, ensure};
use e2e::{Api, ControlPlane, Webhook, ensure_eq, eventually, text};
use quintet::{
    cache::{Scope, Watch},
    children::{Children, Ownership},
    meta::{
        Owner,
        kinds::{CONFIG_MAP, DEPLOYMENT, SERVICE, SERVICE_ACCOUNT},
    },
};
use serde_json::{Value, json};

use crate::runner::{Test, tests};

pub fn tests() -> Vec<Test> {
    tests![
        drift_is_repaired_and_strangers_are_left_alone,
        admission_is_no_drift_and_a_fight_pauses_one_child,
    ]
}

pub async fn drift_is_repaired_and_strangers_are_left_alone() -> Result<()> {
    let plane = ControlPlane::start().await?;
    let api = &plane.api;
    api.namespace("ns").await?;
    let uid = text(&api.get(SERVICE_ACCOUNT, "ns/default").await?["metadata"]["uid"]).into();
    let owner = Owner {
        kind: SERVICE_ACCOUNT,
        key: "ns/default".into(),
        uid,
        paused: false,
    };
    let cluster = quintet::client::Cluster::connect(
        api.config.clone(),
        "test",
        std::time::Duration::from_secs(30),
    )?;
    let children = Children::start(
        Watch::new(&cluster, CONFIG_MAP, Scope::All),
        Ownership::by_owner_reference("test"),
    );
    let apply = async |key: &str, data: Value| {
        children
            .apply(&owner, key.into(), json!({"data": data}))
            .await
    };
    let data = async |key| anyhow::Ok(api.get(CONFIG_MAP, key).await?["data"].take());
    let until_cached = async |count: usize| {
        eventually("the cache has caught up", async || {
            ensure_eq!(children.of(&owner)?.len(), count);
            Ok(())
        })
        .await
    };
    until_cached(0).await?;

    ensure!(apply("ns/child", json!({"a": "1", "b": "2"})).await?);
    until_cached(1).await?;
    ensure!(
        !apply("ns/child", json!({"a": "1", "b": "2"})).await?,
        "an unchanged child was written"
    );
    ensure!(apply("ns/child", json!({"a": "1"})).await?);
    ensure_eq!(data("ns/child").await?, json!({"a": "1"}));

    // Edited, and out of the cache's sight.
    let vandalism =
        json!({"metadata": {"labels": null}, "data": {"a": "edited", "theirs": "kept"}});
    api.patch(CONFIG_MAP, "ns/child", vandalism).await?;
    until_cached(0).await?;
    ensure!(apply("ns/child", json!({"a": "1"})).await?);
    ensure_eq!(data("ns/child").await?, json!({"a": "1", "theirs": "kept"}));

    api.put(CONFIG_MAP, "ns/stranger", json!({"data": {"a": "theirs"}}))
        .await?;
    ensure_eq!(
        apply("ns/stranger", json!({"a": "1"}))
            .await
            .map_err(|error| error.reason.name()),
        Err("NameTaken")
    );
    children.remove(&owner, &"ns/stranger".into()).await?;
    ensure_eq!(data("ns/stranger").await?, json!({"a": "theirs"}));

    // What was derived from one version must not land on another.
    let slot = children.inspect(&owner, "ns/child".into()).await?;
    api.patch(CONFIG_MAP, "ns/child", json!({"data": {"a": "newer"}}))
        .await?;
    ensure_eq!(
        slot.apply(json!({"data": {"a": "2"}}))
            .await
            .map_err(|error| error.code),
        Err(Some(409))
    );

    apply("ns/extra", json!({})).await?;
    until_cached(2).await?;
    children
        .prune(
            &Owner {
                paused: true,
                ..owner.clone()
            },
            &[],
        )
        .await?;
    children.prune(&owner, &["child"]).await?;
    api.ensure_absent(CONFIG_MAP, "ns/extra").await?;
    api.get(CONFIG_MAP, "ns/child").await?;

    ensure_edits_of_a_service_are_undone(api, &cluster, &owner).await
}

/// An apply alone would merge these edits in.
async fn ensure_edits_of_a_service_are_undone(
    api: &Api,
    cluster: &quintet::client::Cluster,
    owner: &Owner,
) -> Result<()> {
    let services = Children::start(
        Watch::new(cluster, SERVICE, Scope::All),
        Ownership::by_owner_reference("test"),
    );
    let repair = async |spec: &Value| {
        eventually("it is written", async || {
            ensure!(
                services
                    .apply(owner, "ns/web".into(), json!({"spec": spec}))
                    .await?,
                "it was not"
            );
            Ok(api.get(SERVICE, "ns/web").await?["spec"].take())
        })
        .await
    };
    let spec = json!({"selector": {"app": "web"}, "ports": [{"name": "a", "port": 80}]});
    let original = repair(&spec).await?;
    for edit in [
        json!({"selector": {"extra": "label"}}),
        json!({"ports": [{"name": "a", "port": 81}]}),
    ] {
        api.patch(SERVICE, "ns/web", json!({"spec": edit})).await?;
        ensure_eq!(repair(&spec).await?, original);
    }
    let moved =
        repair(&json!({"selector": {"app": "web"}, "ports": [{"name": "b", "port": 82}]})).await?;
    ensure_eq!(moved["ports"].as_array().map(Vec::len), Some(1));
    Ok(())
}

const CONTAINERS: &str = "/spec/template/spec/containers";

/// Prefixes the first image each time that it is called, and injects a container.
fn mirror_and_inject(object: &mut Value) {
    if let Some(containers) = object.pointer_mut(CONTAINERS).and_then(Value::as_array_mut) {
        containers[0]["image"] = format!("mirror/{}", text(&containers[0]["image"])).into();
        if containers
            .iter()
            .all(|container| container["name"] != "proxy")
        {
            containers.push(json!({"name": "proxy", "image": "proxy"}));
        }
    }
}

pub async fn admission_is_no_drift_and_a_fight_pauses_one_child() -> Result<()> {
    let plane = ControlPlane::start().await?;
    let api = &plane.api;
    api.namespace("ns").await?;
    let _webhook = Webhook::register(api, &[DEPLOYMENT], mirror_and_inject).await?;
    let owner = Owner::named(SERVICE, "ns/owner".into());
    let cluster = api.cluster.as_manager("test");
    let start = |kind| {
        Children::start(
            Watch::new(&cluster, kind, Scope::All),
            Ownership::by_instance_label("test", "a"),
        )
    };
    let labels = json!({"app": "web"});
    let pod = json!({"metadata": {"labels": labels}, "spec": {"containers": [{"name": "web", "image": "web"}]}});
    let wanted =
        json!({"spec": {"replicas": 1, "selector": {"matchLabels": labels}, "template": pod}});
    // Applies once the cache shows the latest version.
    let apply = async |children: &Children, key: &str, wanted: &Value| {
        eventually("the cache is current", async || {
            let live = api
                .cluster
                .get::<quintet::meta::MetaOnly>(children.kind(), &key.into())
                .await?;
            let cached = children.cache().get(&key.into())?;
            ensure_eq!(
                cached.map(|child| child.meta.clone()),
                live.map(|live| live.metadata)
            );
            Ok(())
        })
        .await?;
        anyhow::Ok(children.apply(&owner, key.into(), wanted.clone()).await?)
    };
    let containers = async || {
        anyhow::Ok(
            api.get(DEPLOYMENT, "ns/web")
                .await?
                .pointer(CONTAINERS)
                .cloned(),
        )
    };

    ensure!(apply(&start(DEPLOYMENT), "ns/web", &wanted).await?);
    let admitted = containers().await?;
    let restarted = start(DEPLOYMENT);
    ensure!(
        !apply(&restarted, "ns/web", &wanted).await?,
        "admission's changes were taken for drift"
    );
    for edit in [
        "set image deployment/web web=edited",
        r#"patch deployment/web -p {"spec":{"template":{"spec":{"containers":[{"name":"web"},{"name":"debug","image":"a"}]}}}}"#,
    ] {
        api.kubectl(&format!("-n ns {edit}")).await?;
        ensure!(
            apply(&restarted, "ns/web", &wanted).await?,
            "{edit} was not repaired"
        );
        ensure_eq!(containers().await?, admitted);
    }

    let accounts = start(SERVICE_ACCOUNT);
    let account = json!({"imagePullSecrets": [{"name": "ours"}]});
    apply(&accounts, "ns/web", &account).await?;
    api.patch(
        SERVICE_ACCOUNT,
        "ns/web",
        json!({"imagePullSecrets": [{"name": "ours"}, {"name": "added"}]}),
    )
    .await?;
    ensure!(
        !apply(&accounts, "ns/web", &account).await?,
        "an added pull secret was taken for drift"
    );

    let other_manager = api.cluster.as_manager("other");
    let refusal = eventually("the controller gives way", async || {
        other_manager
            .merge(
                DEPLOYMENT,
                &"ns/web".into(),
                &json!({"spec": {"replicas": 7}}),
            )
            .await?;
        apply(&restarted, "ns/web", &wanted)
            .await
            .err()
            .context("it was repaired")
    })
    .await?;
    ensure!(
        refusal
            .to_string()
            .contains("the field manager other keeps changing Deployment ns/web"),
        "{refusal}"
    );
    ensure!(
        apply(&restarted, "ns/other", &wanted).await?,
        "another child was held up"
    );
    Ok(())
}

//! kcp's form, on a hub that runs no Deployment controller.

use anyhow::{Result, ensure};
use e2e::{
    condition, ensure_eq,
    proxy::{Action, Proxy, Tap},
    scenarios::deployment_splitter::{EXAMPLE, SYNC_TARGET, WEB},
};
use quintet::meta::kinds::DEPLOYMENT;
use serde_json::{Value, json};

use super::{Fleet, image};

pub async fn a_labelled_root_gets_leaves_and_a_rollout_status() -> Result<()> {
    let fleet = Fleet::start(2, json!({"splitRoots": true})).await?;
    let hub = &fleet.hub;
    let east = &fleet.members[0].api;
    let root = EXAMPLE
        .split_once("---")
        .unwrap_or_default()
        .0
        .replace("replicas: 0", "replicas: 4");
    hub.apply("apps", &root.replace("name: web\n", "name: unlabelled\n"))
        .await?;
    hub.apply("apps", &root).await?;
    hub.kubectl("-n apps label deployment/web quintet.dev/split=true team=a")
        .await?;
    let rollout = async || {
        hub.kubectl("-n apps rollout status deployment/web --timeout=2m")
            .await
    };
    let names = async || {
        hub.kubectl("-n apps get deployments -o jsonpath={.items[*].metadata.name}")
            .await
    };
    rollout().await?;
    ensure_eq!(names().await?, "unlabelled web web--east web--north");
    let root = hub.get(DEPLOYMENT, WEB).await?;
    let leaf = hub.get(DEPLOYMENT, "apps/web--east").await?;
    let owner = json!([{"apiVersion": "apps/v1", "kind": "Deployment", "name": "web", "uid": root["metadata"]["uid"]}]);
    ensure_eq!(leaf["metadata"]["ownerReferences"], owner);
    let labels = [
        "kcp.dev/owned-by",
        "state.workload.kcp.dev/east",
        "team",
        "quintet.dev/split",
    ];
    ensure_eq!(
        json!(labels.map(|name| &leaf["metadata"]["labels"][name])),
        json!(["web", "Sync", "a", null])
    );
    ensure_eq!(condition(&root, "Available")["status"], "True");

    hub.kubectl("-n apps scale deployment/web --replicas 6")
        .await?;
    hub.kubectl("-n apps set image deployment/web web=localhost/web:2")
        .await?;
    rollout().await?;
    let copy = east.get(DEPLOYMENT, "apps/web--east").await?;
    ensure_eq!(
        (image(&copy), &copy["status"]["updatedReplicas"]),
        ("localhost/web:2", &json!(3))
    );
    hub.kubectl("-n apps delete deployment/web--east").await?;
    hub.until(DEPLOYMENT, "apps/web--east", "is back", |leaf| {
        leaf["status"]["availableReplicas"] == 3
    })
    .await?;

    add_a_member_with_a_syncer(&fleet).await?;

    hub.kubectl("-n apps label deployment/web quintet.dev/split-")
        .await?;
    hub.until(DEPLOYMENT, WEB, "is let go", |root| {
        root["metadata"]["finalizers"].is_null()
    })
    .await?;
    ensure_eq!(names().await?, "unlabelled web");
    east.ensure_absent(DEPLOYMENT, "apps/web--east").await?;

    hub.kubectl("delete synctargets --all").await?;
    hub.kubectl("-n apps label deployment/web quintet.dev/split=true")
        .await?;
    let is_stranded =
        |root: &Value| condition(root, "Progressing")["reason"] == "NoRegisteredClusters";
    hub.until(DEPLOYMENT, WEB, "has no cluster", is_stranded)
        .await?;
    hub.kubectl("-n apps delete deployment/web").await?;
    ensure!(
        hub.get(DEPLOYMENT, "apps/unlabelled").await?["status"] == json!({}),
        "it was touched"
    );
    Ok(())
}

/// A member with no kubeconfig gets a leaf for its own syncer, which the test plays.
async fn add_a_member_with_a_syncer(fleet: &Fleet) -> Result<()> {
    let hub = &fleet.hub;
    let east = &fleet.members[0].api;
    hub.put(SYNC_TARGET, "west", json!({"spec": {}})).await?;
    hub.until(DEPLOYMENT, "apps/web--west", "has a share", |leaf| {
        leaf["spec"]["replicas"] == 2
    })
    .await?;
    ensure_eq!(
        east.get(DEPLOYMENT, "apps/web--east").await?["spec"]["replicas"],
        3
    );
    hub.kubectl("-n apps annotate deployment/web note=new")
        .await?;
    let leaf = hub
        .until(DEPLOYMENT, "apps/web--west", "is noted", |leaf| {
            leaf["metadata"]["annotations"]["note"] == "new"
        })
        .await?;
    let synced = json!({
        "observedGeneration": leaf["metadata"]["generation"],
        "replicas": 2, "updatedReplicas": 2, "readyReplicas": 2, "availableReplicas": 2,
    });
    let root = hub.get(DEPLOYMENT, WEB).await?;
    ensure!(
        root["status"]["observedGeneration"] != root["metadata"]["generation"],
        "west has not caught up: {root}"
    );
    hub.patch_status(DEPLOYMENT, "apps/web--west", synced)
        .await?;
    let is_done =
        |root: &Value| condition(root, "Progressing")["reason"] == "NewReplicaSetAvailable";
    east.until(DEPLOYMENT, "apps/web--east", "shrinks", |copy| {
        copy["spec"]["replicas"] == 2
    })
    .await?;
    hub.until(DEPLOYMENT, WEB, "is done", |root| {
        is_done(root) && root["status"]["replicas"] == 6
    })
    .await?;
    Ok(())
}

pub async fn a_release_reads_a_root_again_that_has_just_changed() -> Result<()> {
    let fleet = Fleet::start(1, json!({"splitRoots": true})).await?;
    let tap = Tap::default();
    let hub = &fleet.hub;
    hub.apply(
        "apps",
        &EXAMPLE
            .split_once("---")
            .unwrap_or_default()
            .0
            .replace("replicas: 0", "replicas: 1"),
    )
    .await?;
    hub.kubectl("-n apps label deployment/web quintet.dev/split=true")
        .await?;
    hub.kubectl("-n apps rollout status deployment/web --timeout=2m")
        .await?;
    fleet.controller.process.terminate().await?;

    let proxy = Proxy::to(&fleet.plane, "hub", &tap).await?;
    let mut conflicts = 0..2;
    tap.set_rule(move |call| {
        let is_refused =
            call.is_write() && call.resource() == "deployments" && conflicts.next().is_some();
        if is_refused {
            Action::Refuse(409)
        } else {
            Action::Forward
        }
    });
    let release = fleet
        .release
        .start(&fleet.plane, "release", proxy.address, |_, _| {})
        .await?;
    ensure!(release.process.wait().await?.success(), "it failed");
    ensure_eq!(
        tap.calls()
            .iter()
            .filter(|call| call.action() == Some(Action::Refuse(409)))
            .count(),
        2
    );
    ensure_eq!(
        hub.get(DEPLOYMENT, WEB).await?["metadata"]["finalizers"],
        Value::Null
    );
    fleet.members[0]
        .api
        .get(DEPLOYMENT, "apps/web--east")
        .await
        .map(drop)
}

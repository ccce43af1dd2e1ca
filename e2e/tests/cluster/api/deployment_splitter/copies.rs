//! What is written into a member, and what is left alone there.

use anyhow::{Result, ensure};
use e2e::{
    condition, ensure_eq, grant_to_hub,
    scenarios::deployment_splitter::{EXAMPLE, SPLIT, SYNC_TARGET, WEB},
    text,
};
use quintet::meta::kinds::{CONFIG_MAP, DEPLOYMENT, NAMESPACE, SECRET, SERVICE_ACCOUNT};
use serde_json::json;

use super::{Fleet, deploy, image, pod_names};

pub async fn dependencies_follow_and_go_with_their_last_user() -> Result<()> {
    let fleet = Fleet::start(1, json!({"copySecrets": true})).await?;
    let hub = &fleet.hub;
    let east = &fleet.members[0].api;
    for name in ["shared", "own", "kube-root-ca.crt"] {
        hub.put(
            CONFIG_MAP,
            &format!("apps/{name}"),
            json!({"data": {"a": "1", "b": "2"}}),
        )
        .await?;
    }
    hub.put(SECRET, "apps/pull", json!({"stringData": {"a": "1"}}))
        .await?;
    hub.put(
        SERVICE_ACCOUNT,
        "apps/runner",
        json!({"imagePullSecrets": [{"name": "pull"}]}),
    )
    .await?;
    let mounting = |names: &[&str]| {
        let volumes = names.iter().enumerate().map(
            |(number, name)| json!({"name": format!("v{number}"), "configMap": {"name": name}}),
        );
        json!({"serviceAccountName": "runner", "volumes": volumes.collect::<Vec<_>>()})
    };
    deploy(
        hub,
        WEB,
        mounting(&["shared", "own", "kube-root-ca.crt"]),
        json!({}),
    )
    .await?;
    deploy(hub, "apps/other", mounting(&["shared"]), json!({})).await?;
    let until_copied = async |expected: &str| {
        e2e::eventually(&format!("the member has {expected}"), async || {
            let line = "-n apps get configmaps,secrets,serviceaccounts -l quintet.dev/managed-by -o jsonpath={.items[*].metadata.name}";
            ensure_eq!(east.kubectl(line).await?, expected);
            Ok(())
        })
        .await
    };
    hub.until_reason(SPLIT, WEB, "Available").await?;
    until_copied("own shared runner").await?;

    fleet.change(json!({"copySecrets": true})).await?;
    hub.until(SPLIT, WEB, "lacks a right", |split| {
        text(&condition(split, "Ready")["message"]).contains("secrets is forbidden")
    })
    .await?;
    grant_to_hub(east, "quintet-secrets").await?;
    until_copied("own shared pull runner").await?;
    hub.put(CONFIG_MAP, "apps/shared", json!({"data": {"a": "changed"}}))
        .await?;
    east.until(CONFIG_MAP, "apps/shared", "is current", |config_map| {
        config_map["data"] == json!({"a": "changed"})
    })
    .await?;
    east.delete(CONFIG_MAP, "apps/own").await?;
    until_copied("own shared pull runner").await?;

    // Old pods keep what they use for as long as the rollout lasts.
    let broken =
        json!({"volumes": null, "containers": [{"name": "web", "image": "localhost/broken:1"}]});
    hub.patch(
        DEPLOYMENT,
        WEB,
        json!({"spec": {"template": {"spec": broken}}}),
    )
    .await?;
    east.until(DEPLOYMENT, WEB, "has tried", |copy| {
        copy["status"]["unavailableReplicas"] == 1
    })
    .await?;
    east.get(CONFIG_MAP, "apps/own").await?;
    hub.kubectl("-n apps set image deployment/web web=localhost/web:2")
        .await?;
    until_copied("shared pull runner").await?;
    for (key, left) in [(WEB, "shared runner"), ("apps/other", "")] {
        hub.delete(SPLIT, key).await?;
        hub.until_gone(SPLIT, key).await?;
        until_copied(left).await?;
    }

    ensure_a_namespace_is_created_only_on_request(&fleet).await
}

async fn ensure_a_namespace_is_created_only_on_request(fleet: &Fleet) -> Result<()> {
    let hub = &fleet.hub;
    let east = &fleet.members[0].api;
    for role in ["quintet-copies", "quintet-namespaces"] {
        grant_to_hub(east, role).await?;
    }
    hub.annotate(SYNC_TARGET, "east", "quintet.dev/namespaces", Some("*"))
        .await?;
    let labels = json!({"pod-security.kubernetes.io/enforce": "baseline", "team": "a"});
    hub.put(NAMESPACE, "fresh", json!({"metadata": {"labels": labels}}))
        .await?;
    deploy(hub, "fresh/web", json!({}), json!({})).await?;
    hub.until(SPLIT, "fresh/web", "lacks it", |split| {
        text(&condition(split, "Ready")["message"]).contains("\"fresh\" not found")
    })
    .await?;
    hub.patch(
        SPLIT,
        "fresh/web",
        json!({"spec": {"createNamespace": true}}),
    )
    .await?;
    hub.until_reason(SPLIT, "fresh/web", "Available").await?;
    let expected = json!({"pod-security.kubernetes.io/enforce": "baseline", "kubernetes.io/metadata.name": "fresh"});
    ensure_eq!(
        east.get(NAMESPACE, "fresh").await?["metadata"]["labels"],
        expected
    );
    Ok(())
}

pub async fn running_pods_survive_adoption_a_rebuilt_hub_and_a_release() -> Result<()> {
    let fleet = Fleet::start(1, json!({})).await?;
    let hub = &fleet.hub.clone();
    let east = &fleet.members[0].api.clone();
    let (template, _) = EXAMPLE.split_once("---").unwrap_or_default();
    east.apply("apps", &template.replace("replicas: 0", "replicas: 3"))
        .await?;
    east.kubectl("-n apps rollout restart deployment/web")
        .await?;
    east.kubectl("-n apps rollout status deployment/web")
        .await?;
    let pods = pod_names(&fleet.members[0]).await?;
    let manifests = EXAMPLE.replace("replicas: 11", "replicas: 3");

    hub.apply("apps", &manifests).await?;
    hub.until_reason(SPLIT, WEB, "NameTaken").await?;
    fleet
        .change(json!({"adopt": true, "deletionPolicy": "Orphan"}))
        .await?;
    hub.until_reason(SPLIT, WEB, "Available").await?;
    ensure_eq!(pod_names(&fleet.members[0]).await?, pods);

    hub.kubectl("-n apps delete deploymentsplit/web deployment/web")
        .await?;

    // What appears later is adopted too, with its ConfigMap, which keeps its own keys and
    // outlives the split.
    let pod = json!({"volumes": [{"name": "v", "configMap": {"name": "settings"}}]});
    hub.put(CONFIG_MAP, "apps/settings", json!({"data": {"a": "hub"}}))
        .await?;
    east.put(
        CONFIG_MAP,
        "apps/settings",
        json!({"data": {"a": "member", "local": "kept"}}),
    )
    .await?;
    deploy(hub, "apps/late", pod, json!({"replicas": 0, "adopt": true})).await?;
    hub.until_reason(SPLIT, "apps/late", "Available").await?;
    east.put(
        DEPLOYMENT,
        "apps/late",
        json!({"spec": hub.get(DEPLOYMENT, "apps/late").await?["spec"]}),
    )
    .await?;
    hub.patch(SPLIT, "apps/late", json!({"spec": {"replicas": 1}}))
        .await?;
    hub.until_reason(SPLIT, "apps/late", "Available").await?;
    hub.kubectl("-n apps delete deploymentsplit/late").await?;
    ensure_eq!(
        east.get(CONFIG_MAP, "apps/settings").await?["data"],
        json!({"a": "hub", "local": "kept"})
    );
    e2e::eventually("its pod is gone", async || {
        ensure_eq!(pod_names(&fleet.members[0]).await?, pods);
        Ok(())
    })
    .await?;

    hub.apply("apps", &manifests).await?;
    hub.until_reason(SPLIT, WEB, "Available").await?;

    fleet.controller.process.terminate().await?;
    let release = fleet
        .release
        .start(&fleet.plane, "release", fleet.plane.address, |_, _| {})
        .await?;
    ensure!(release.process.wait().await?.success(), "it failed");
    hub.delete(SPLIT, WEB).await?;
    hub.ensure_absent(SPLIT, WEB).await?;
    ensure_eq!(pod_names(&fleet.members[0]).await?, pods);

    // Another hub's copy is not there for the taking.
    let other_hub = e2e::Release::install(
        &fleet.plane,
        "deployment-splitter",
        json!({"hubId": "other"}),
    )
    .await?;
    let _controller = other_hub.run(&fleet.plane).await?;
    hub.apply("apps", &format!("{manifests}  adopt: true\n"))
        .await?;
    hub.until_reason(SPLIT, WEB, "NameTaken").await.map(drop)
}

pub async fn a_members_autoscaler_is_left_alone_and_drift_is_not() -> Result<()> {
    let fleet = Fleet::start(2, json!({})).await?;
    let hub = &fleet.hub;
    let east = &fleet.members[0].api;
    deploy(
        hub,
        WEB,
        json!({}),
        json!({"replicas": 3, "targets": [{"name": "east"}]}),
    )
    .await?;
    hub.until_reason(SPLIT, WEB, "Available").await?;
    let wanted = east.get(DEPLOYMENT, WEB).await?["spec"].take();
    for edit in [
        "scale deployment/web --replicas 1",
        "set env deployment/web A=1",
        "rollout pause deployment/web",
        "delete deployment/web",
    ] {
        east.kubectl(&format!("-n apps {edit}")).await?;
        east.until(
            DEPLOYMENT,
            WEB,
            &format!("is repaired after {edit}"),
            |copy| copy["spec"] == wanted,
        )
        .await?;
    }
    hub.until_events("apps", "Rescaled").await?;

    fleet.change(json!({"memberAutoscaling": true})).await?;
    let copy = east
        .until(DEPLOYMENT, WEB, "is let go", |copy| {
            copy["metadata"]["annotations"]["quintet.dev/member-autoscaling"] == "true"
        })
        .await?;
    ensure_eq!(copy["spec"]["replicas"], 3);
    east.kubectl("-n apps scale deployment/web --replicas 5")
        .await?;
    hub.kubectl("-n apps set image deployment/web web=localhost/web:2")
        .await?;
    fleet.until_template_is("Available").await?;
    fleet.until_summary("east=5").await?;
    let copy = east.get(DEPLOYMENT, WEB).await?;
    ensure_eq!(
        (image(&copy), &copy["spec"]["replicas"]),
        ("localhost/web:2", &json!(5))
    );

    // A copy that takes over from another is first raised by what that one runs.
    fleet
        .change(json!({"targets": [{"name": "east", "weight": 2}, {"name": "north"}]}))
        .await?;
    fleet.until_summary("east=5 north=1").await?;
    hub.until(SPLIT, WEB, "runs both copies", |split| {
        split["status"]["availableReplicas"] == 6
    })
    .await?;
    fleet
        .change(json!({"targets": [{"name": "north"}]}))
        .await?;
    east.until_gone(DEPLOYMENT, WEB).await?;
    let north = &fleet.members[1].api;
    ensure_eq!(
        north.get(DEPLOYMENT, WEB).await?["status"]["availableReplicas"],
        6
    );
    fleet
        .change(json!({"memberAutoscaling": false, "replicas": 2}))
        .await?;
    north
        .until(DEPLOYMENT, WEB, "is scaled by the hub again", |copy| {
            copy["spec"]["replicas"] == 2
        })
        .await
        .map(drop)
}

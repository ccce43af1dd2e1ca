//! `spec.autoscaling`. A CRD stands in for the members' metrics API, and the tests write its objects.

use anyhow::{Context, Result, ensure};
use e2e::{
    Api, ThirdParty,
    chart::objects_in,
    ensure_eq, eventually,
    scenarios::deployment_splitter::{SPLIT, WEB},
    text,
};
use futures::future::try_join_all;
use quintet::meta::{
    Kind,
    kinds::{AUTOSCALER, DEPLOYMENT},
};
use serde_json::{Value, json};

use super::fleet::{Fleet, deploy};

const AUTOSCALING: &str =
    include_str!("../../../../../examples/deployment-splitter-autoscaling.yaml");
const POD_METRICS: Kind = Kind::new("metrics.k8s.io/v1beta1", "PodMetrics", "pods");

fn requesting_100m() -> Value {
    json!({"containers": [{"resources": {"requests": {"cpu": "100m"}}}]})
}

/// Gives each running pod of `app` the next of the `millicores`. A pod that gets none has no metrics.
async fn set_usage(
    member: &Api,
    app: &str,
    millicores: &mut impl Iterator<Item = u32>,
) -> Result<()> {
    let pods = member
        .list(&format!(
            "/api/v1/namespaces/apps/pods?labelSelector=app={app}"
        ))
        .await?;
    for (pod, millicores) in pods.iter().zip(millicores) {
        let metrics = json!({
            "metadata": {"labels": {"app": app}},
            "timestamp": "2100-01-01T00:00:00Z",
            "window": "15s",
            "containers": [{"name": "web", "usage": {"cpu": format!("{millicores}m")}}],
        });
        member
            .put(
                POD_METRICS,
                &format!("apps/{}", text(&pod["metadata"]["name"])),
                metrics,
            )
            .await?;
    }
    Ok(())
}

pub async fn the_total_follows_the_members_cpu_and_missing_metrics_never_lower_it() -> Result<()> {
    let fleet = Fleet::start(
        2,
        json!({"extraArgs": ["--probe-period=500ms", "--metrics-period=200ms"]}),
    )
    .await?;
    let hub = &fleet.hub;
    let [east, north] = [0, 1].map(|index| fleet.members[index].api.clone());
    let until_state = async |words: &str, replicas: i32| {
        let says = |split: &Value| split["status"]["autoscaling"].to_string().contains(words);
        let split = hub
            .until(SPLIT, WEB, &format!("says {words}"), says)
            .await?;
        ensure_eq!(split["status"]["autoscaling"]["replicas"], replicas);
        Ok(())
    };
    ThirdParty::METRICS_API.install(&east).await?;
    deploy(hub, WEB, requesting_100m(), json!({})).await?;
    hub.apply("apps", AUTOSCALING).await?;
    fleet
        .change(
            json!({"autoscaling": {"behavior": {"scaleDown": {"stabilizationWindowSeconds": 0}}}}),
        )
        .await?;
    fleet.until_summary("east=1 north=1").await?;
    hub.until_reason(SPLIT, WEB, "Available").await?;

    // North's pod counts as idle, so 300m call for six replicas.
    set_usage(&east, "web", &mut [300].into_iter()).await?;
    fleet.until_summary("east=3 north=3").await?;
    hub.until_reason(SPLIT, WEB, "Available").await?;
    set_usage(&east, "web", &mut std::iter::repeat(1)).await?;
    until_state("cpu 1%/50%", 6).await?;
    until_state("north: it serves no metrics API", 6).await?;

    ThirdParty::METRICS_API.install(&north).await?;
    until_state("north: a pod has no cpu metrics", 6).await?;
    set_usage(&north, "web", &mut std::iter::repeat(1)).await?;
    fleet.until_summary("east=1 north=1").await?;
    hub.until_events("apps", "Autoscaled").await.map(drop)
}

/// The replicas, the millicores of those that have metrics, and the target.
type Case = (u32, &'static [u32], Value);

pub async fn one_reading_gives_the_same_total_as_kubernetes_own_autoscaler() -> Result<()> {
    let percent = |target: u32| json!({"type": "Utilization", "averageUtilization": target});
    let cases: [Case; 9] = [
        (3, &[100, 100, 20], percent(50)),
        (3, &[55, 55, 57], percent(50)),
        (3, &[56, 56, 56], percent(50)),
        (4, &[45, 45, 45, 45], percent(50)),
        (4, &[10, 30, 20, 44], percent(50)),
        (4, &[200, 130], percent(50)),
        (4, &[90, 90], percent(50)),
        (2, &[900, 900], percent(30)),
        (
            2,
            &[70, 33],
            json!({"type": "AverageValue", "averageValue": "25m"}),
        ),
    ];
    let fleet = Fleet::start(2, json!({"extraArgs": ["--metrics-period=1h"]})).await?;
    for member in &fleet.members {
        ThirdParty::METRICS_API.install(&member.api).await?;
    }
    let cases = cases.into_iter().enumerate();
    try_join_all(cases.map(|(number, case)| compare(&fleet, number, case)))
        .await
        .map(drop)
}

async fn compare(fleet: &Fleet, number: usize, (replicas, millicores, target): Case) -> Result<()> {
    let hub = &fleet.hub;
    let east = &fleet.members[0].api;
    let [ours, theirs] = ["ours", "theirs"].map(|whose| format!("{whose}{number}"));
    let [split, deployment] = [&ours, &theirs].map(|name| format!("apps/{name}"));
    deploy(
        hub,
        &split,
        requesting_100m(),
        json!({"replicas": replicas}),
    )
    .await?;
    let mut spec = hub.get(DEPLOYMENT, &split).await?["spec"].take();
    spec["replicas"] = replicas.into();
    east.put(
        DEPLOYMENT,
        &deployment,
        objects_in(&json!({"spec": spec}).to_string().replace(&ours, &theirs))?.remove(0),
    )
    .await?;
    hub.until_reason(SPLIT, &split, "Available").await?;
    east.until(DEPLOYMENT, &deployment, "runs", |it| {
        it["status"]["availableReplicas"] == replicas
    })
    .await?;
    let mut usage = millicores.iter().copied();
    for member in &fleet.members {
        set_usage(&member.api, &ours, &mut usage).await?;
    }
    set_usage(east, &theirs, &mut millicores.iter().copied()).await?;

    let mut rules = json!({
        "maxReplicas": 20,
        "metrics": [{"type": "Resource", "resource": {"name": "cpu", "target": target}}],
        "behavior": {"scaleDown": {"stabilizationWindowSeconds": 0}},
    });
    hub.patch(SPLIT, &split, json!({"spec": {"autoscaling": rules}}))
        .await?;
    rules["scaleTargetRef"] =
        json!({"apiVersion": "apps/v1", "kind": "Deployment", "name": theirs});
    east.put(AUTOSCALER, &deployment, json!({"spec": rules}))
        .await?;
    let expected = eventually("the HPA has decided", async || {
        let mut status = east.get(AUTOSCALER, &deployment).await?["status"].take();
        ensure!(
            status["currentMetrics"][0]["resource"].is_object(),
            "{status}"
        );
        status["desiredReplicas"]
            .take()
            .as_u64()
            .context("no decision")
    })
    .await?;
    let has_read = |split: &Value| split["status"]["autoscaling"]["usage"].is_string();
    let decided = hub.until(SPLIT, &split, "has a reading", has_read).await?;
    ensure_eq!(
        (
            number,
            decided["status"]["autoscaling"]["replicas"].as_u64()
        ),
        (number, Some(expected))
    );
    Ok(())
}

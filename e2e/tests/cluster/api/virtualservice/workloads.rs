//! Callers that have no Service, or that call nothing.

use anyhow::Result;
use e2e::{
    Node, ensure_eq, envoy, eventually,
    scenarios::virtualservice::{CART, SIDECAR, TELEMETRY, expect_imports},
};
use quintet::meta::{Kind, kinds};
use serde_json::{Value, json};

use super::{CHILD, FRONT, RECORD, Rig};

const JOB: Kind = Kind::new("batch/v1", "Job", "jobs");
const CRON_JOB: Kind = Kind::new("batch/v1", "CronJob", "cronjobs");

/// An annotated workload, and the labels of its pods.
fn workload(kind: Kind, name: &str) -> (Value, Value) {
    let labels = json!({"role": kind.plural});
    let mut template = json!({"metadata": {"labels": labels}, "spec": Node::pod_spec(&[])});
    template["spec"]["restartPolicy"] = if kind.group() == "batch" {
        "Never"
    } else {
        "Always"
    }
    .into();
    let (spec, labels) = match kind {
        JOB => (
            json!({"template": template}),
            json!({"batch.kubernetes.io/job-name": name}),
        ),
        CRON_JOB => (
            json!({"schedule": "@daily", "jobTemplate": {"spec": {"template": template}}}),
            labels,
        ),
        _ => (
            json!({"selector": {"matchLabels": labels}, "template": template}),
            labels,
        ),
    };
    (
        json!({"metadata": {"annotations": {"lazy-xds": "true"}}, "spec": spec}),
        labels,
    )
}

/// Each workload has the name of the Service `front`, which stays a caller of its own.
pub async fn workloads_are_callers_and_a_cron_jobs_learning_outlives_its_pods() -> Result<()> {
    let rig = Rig::with_heard_caller(json!({})).await?;
    let api = &rig.api;
    let (_replica, receiver) = rig.start().await?;
    let workloads = [kinds::DEPLOYMENT, kinds::STATEFUL_SET, JOB, CRON_JOB];
    let suffixed = |key: &str, kind: Kind| format!("{key}.{}", kind.name.to_lowercase());
    for kind in workloads {
        let (object, labels) = workload(kind, "front");
        api.put(kind, FRONT, object).await?;
        let telemetry = api.until_exists(TELEMETRY, &suffixed(CHILD, kind)).await?;
        ensure_eq!(
            telemetry["metadata"]["ownerReferences"][0]["uid"],
            api.get(kind, FRONT).await?["metadata"]["uid"]
        );

        api.put(
            kinds::POD,
            "mesh/run",
            json!({"metadata": {"labels": labels}, "spec": Node::pod_spec(&[])}),
        )
        .await?;
        api.patch_status(kinds::POD, "mesh/run", json!({"podIP": "127.0.0.1"}))
            .await?;
        // The controller may still know the earlier pod of that name.
        let sidecar = eventually("the caller is restricted", async || {
            envoy::log_call(&receiver, "run.mesh", "", "cart").await?;
            api.get(SIDECAR, &suffixed(CHILD, kind)).await
        });
        ensure_eq!(sidecar.await?["spec"]["workloadSelector"]["labels"], labels);
        api.kubectl("-n mesh delete pod run --force").await?;
    }

    // With no pod left, a deleted Sidecar comes back with what was learned.
    let scheduled = suffixed(CHILD, CRON_JOB);
    api.delete(SIDECAR, &scheduled).await?;
    api.until(SIDECAR, &scheduled, "imports cart", |it| {
        it["spec"].to_string().contains(CART)
    })
    .await?;
    let explanation = rig.command("explain mesh/front.cronjob").await?;
    anyhow::ensure!(
        explanation.contains("is restricted by Sidecar lazyxds-front.cronjob"),
        "{explanation}"
    );
    eventually("the CronJob has its Event", async || {
        let events = api.until_events("mesh", "Restricted").await?;
        anyhow::ensure!(
            events
                .iter()
                .any(|it| it["involvedObject"]["kind"] == "CronJob"
                    && it["involvedObject"]["name"] == "front"),
            "{events:?}"
        );
        Ok(())
    })
    .await?;

    api.annotate(CRON_JOB, FRONT, "lazy-xds", None).await?;
    api.delete(kinds::DEPLOYMENT, FRONT).await?;
    for kind in [CRON_JOB, kinds::DEPLOYMENT] {
        api.until_gone(RECORD, &suffixed(FRONT, kind)).await?;
        api.ensure_absent(SIDECAR, &suffixed(CHILD, kind)).await?;
        api.ensure_absent(TELEMETRY, &suffixed(CHILD, kind)).await?;
    }
    api.get(SIDECAR, &suffixed(CHILD, JOB)).await?;
    ensure_eq!(api.get(SIDECAR, CHILD).await?["metadata"]["generation"], 1);
    expect_imports(api, &[]).await
}

pub async fn a_pod_that_calls_nothing_is_heard_by_its_probe() -> Result<()> {
    let rig = Rig::with_caller(json!({"silenceAfter": "2s"})).await?;
    let api = &rig.api;
    for (name, mode, ip) in [
        ("cart", "true", "127.0.0.2"),
        ("watched", "observe", "127.0.0.3"),
    ] {
        let key = format!("mesh/{name}");
        rig.service(&key, "http", 80).await?;
        api.annotate(kinds::SERVICE, &key, "lazy-xds", Some(mode))
            .await?;
        api.patch_status(kinds::POD, &key, json!({"podIP": ip}))
            .await?;
    }
    let (_replica, receiver) = rig.start().await?;
    for key in [FRONT, "mesh/cart", "mesh/watched"] {
        api.until(RECORD, key, "has been quiet", |it| {
            it["status"]["warnings"]["LogsSilent"].is_string()
        })
        .await?;
    }

    // Neither a probe in another pod's name counts, nor one of a caller that is only observed.
    for (source, pod) in [
        ("127.0.0.1", "cart.mesh"),
        ("127.0.0.3", "watched.mesh"),
        ("127.0.0.1", "front.mesh"),
    ] {
        envoy::probe(source.parse()?, &receiver, pod).await?;
    }
    expect_imports(api, &[]).await?;
    for key in ["mesh/cart", "mesh/watched"] {
        ensure_eq!(api.get(RECORD, key).await?["spec"]["heard"], Value::Null);
    }
    Ok(())
}

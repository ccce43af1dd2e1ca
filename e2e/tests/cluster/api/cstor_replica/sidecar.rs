//! The chart's hooks, which put the controller into OpenEBS's pod and take it out. No pod runs here.

use anyhow::{Result, ensure};
use e2e::{
    Api, ControlPlane, Release, ensure_eq,
    scenarios::{cstor_objects::pool_deployment, cstor_replica::REPLICA},
};
use quintet::meta::kinds::DEPLOYMENT;
use serde_json::{Value, json};

const POOL: &str = "quintet/pool-a";

/// Runs the hook `name` with the chart's arguments and rights. Returns what it has said if it fails.
async fn hook(
    plane: &ControlPlane,
    release: &Release,
    name: &str,
    flags: &[&str],
) -> Result<Result<(), String>> {
    let job = release.start_command(plane, name, flags).await?;
    let status = job.process.wait().await?;
    Ok(if status.success() {
        Ok(())
    } else {
        Err(job.process.log())
    })
}

async fn template(api: &Api) -> Result<Value> {
    Ok(api.get(DEPLOYMENT, POOL).await?["spec"]["template"].take())
}

/// Gives the volume `data` a replica in each of these phases. The first is on the pool.
async fn set_replicas(api: &Api, phases: [&str; 3]) -> Result<()> {
    for (pool, phase) in ["ours", "second", "third"].into_iter().zip(phases) {
        let labels = json!({"cstorpoolinstance.openebs.io/uid": pool, "openebs.io/persistent-volume": "data"});
        let replica =
            json!({"metadata": {"labels": labels}, "spec": {}, "status": {"phase": phase}});
        api.put(REPLICA, &format!("quintet/data-{pool}"), replica)
            .await?;
    }
    Ok(())
}

pub async fn the_sidecar_is_replaced_in_its_pod_and_put_back() -> Result<()> {
    let plane = ControlPlane::with_crds_for("cstor-replica").await?;
    let api = &plane.api;
    let release = Release::install(
        &plane,
        "cstor-replica",
        json!({"pool": {"deployment": "pool-a"}}),
    )
    .await?;
    let fails_with = async |name, flags, words: &str| {
        let said = hook(&plane, &release, name, flags)
            .await?
            .err()
            .unwrap_or_default();
        ensure!(said.contains(words), "{name} says {said:?}");
        Ok(())
    };
    fails_with("take-over", &[], "no Deployment quintet/pool-a").await?;
    let openebs = pool_deployment(
        "pool-a",
        "ours",
        "openebs/pool-manager",
        "/var/openebs/sparse",
    );
    api.put(DEPLOYMENT, POOL, openebs.clone()).await?;
    let original = template(api).await?;

    set_replicas(api, ["Healthy", "Healthy", "Rebuilding"]).await?;
    fails_with("take-over", &[], "would stop while the pod restarts: data").await?;
    ensure_eq!(template(api).await?, original);
    set_replicas(api, ["Healthy"; 3]).await?;
    fails_with("take-over", &["--timeout=1s"], "has been put back").await?;
    ensure_eq!(template(api).await?, original);

    let roll_out = async {
        let is_patched = |deployment: &Value| deployment["spec"]["template"] != original;
        let generation = api
            .until(DEPLOYMENT, POOL, "is patched", is_patched)
            .await?["metadata"]["generation"]
            .take();
        let status = json!({"observedGeneration": generation, "replicas": 1, "updatedReplicas": 1, "readyReplicas": 1});
        api.patch_status(DEPLOYMENT, POOL, status).await
    };
    let (taken_over, ()) = tokio::try_join!(hook(&plane, &release, "take-over", &[]), roll_out)?;
    ensure_eq!(taken_over, Ok(()));
    let ours = template(api).await?;
    let sidecar = &ours["spec"]["containers"][0];
    ensure_eq!(
        [&sidecar["image"], &sidecar["command"][0]],
        ["openebs/pool-manager", "/quintet/cstor-replica"]
    );
    ensure!(
        sidecar["env"]
            .to_string()
            .contains(r#""QUINTET_IMPORT_FROM","value":"/var/openebs/sparse""#),
        "{sidecar}"
    );
    ensure_eq!(
        ours["spec"]["containers"][1],
        original["spec"]["containers"][1]
    );

    // The operator sends its whole Deployment as a strategic merge patch. Neither that nor an upgrade
    // with the same values restarts the pod.
    set_replicas(api, ["Healthy", "Offline", "Healthy"]).await?;
    let mut patch = api.command("kubectl");
    e2e::run(
        patch.args([
            "-n",
            "quintet",
            "patch",
            "deployment/pool-a",
            "--patch",
            &openebs.to_string(),
        ]),
        "",
    )
    .await?;
    ensure_eq!(hook(&plane, &release, "take-over", &[]).await?, Ok(()));
    ensure_eq!(template(api).await?, ours);

    fails_with("hand-back", &[], "would stop").await?;
    let annotations = json!({"isRestoreVol": "true", "openebs.io/restore-completed": "true"});
    let held_back = json!({"metadata": {"annotations": annotations}, "status": {"phase": "Error"}});
    api.patch(REPLICA, "quintet/data-ours", held_back).await?;
    fails_with("hand-back", &[], "would put data-ours into service").await?;
    set_replicas(api, ["Healthy", "Offline", "Healthy"]).await?;
    ensure_eq!(
        hook(&plane, &release, "hand-back", &["--allow-outage"]).await?,
        Ok(())
    );
    ensure_eq!(template(api).await?, original);
    Ok(())
}

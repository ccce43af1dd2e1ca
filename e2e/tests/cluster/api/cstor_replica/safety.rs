use anyhow::{Result, ensure};
use e2e::{
    Release, ensure_eq, eventually,
    scenarios::cstor_replica::{self as scenario, EXAMPLE, OWN_REPLICA, REPLICA},
    text,
};
use serde_json::{Value, json};

use super::Rig;

pub async fn nothing_is_destroyed_or_released_in_doubt() -> Result<()> {
    let mut rig = Rig::with_volume().await?;
    let api = &rig.api.clone();
    let replica = api.get(REPLICA, OWN_REPLICA).await?;
    let finalizers = json!({"metadata": {"finalizers": [replica["metadata"]["finalizers"][0], "example.com/theirs"]}});
    let is_released =
        |replica: &Value| replica["metadata"]["finalizers"] == json!(["example.com/theirs"]);
    api.patch(REPLICA, OWN_REPLICA, finalizers.clone()).await?;
    for name in ["lost", "orphan"] {
        rig.add(name, finalizers.clone()).await?;
        rig.until(name, "Offline", "").await?;
    }

    api.namespace("copies").await?;
    api.apply("copies", EXAMPLE).await?;
    let is_refused = |copy: &Value| {
        text(&copy["status"]["message"]).contains("belongs to replica openebs/pvc-ours")
    };
    api.until(REPLICA, "copies/pvc-ours", "is refused", is_refused)
        .await?;
    api.delete(REPLICA, "copies/pvc-ours").await?;
    api.until_gone(REPLICA, "copies/pvc-ours").await?;

    let set_id = |id: &str| format!("zfs set io.openebs:zvol_replica_id={id} cstor-pool/pvc-ours");
    rig.engine.run(&set_id("another")).await?;
    rig.engine.crash().await?;
    for key in [OWN_REPLICA, "openebs/lost"] {
        api.delete(REPLICA, key).await?;
    }
    rig.until("pvc-ours", "Offline", "the engine is not answering")
        .await?;
    rig.engine.start().await?;
    rig.until("lost", "Offline", "the pool cstor-pool is not imported")
        .await?;
    api.annotate(REPLICA, "openebs/lost", "quintet.dev/abandon", Some("true"))
        .await?;
    api.until(REPLICA, "openebs/lost", "is released", is_released)
        .await?;
    rig.engine.import().await?;
    rig.until("pvc-ours", "Offline", "belongs to replica another")
        .await?;
    rig.engine
        .run(&set_id(text(&replica["spec"]["replicaid"])))
        .await?;
    api.until(REPLICA, OWN_REPLICA, "is released", is_released)
        .await?;

    api.patch(
        REPLICA,
        "openebs/orphan",
        json!({"metadata": {"labels": {"cstorvolume.openebs.io/name": null}}}),
    )
    .await?;
    ensure!(
        rig.command("abandon openebs/orphan").await.is_err(),
        "a replica that is in use was abandoned"
    );
    api.delete(REPLICA, "openebs/orphan").await?;
    rig.until("orphan", "Offline", "has this replica's id")
        .await?;
    rig.controller = None;
    rig.command("abandon openebs/orphan").await?;
    ensure!(
        is_released(&api.get(REPLICA, "openebs/orphan").await?),
        "it is held"
    );
    ensure_eq!(rig.engine.volumes().await?, ["lost", "orphan"]);
    Ok(())
}

/// The stand-in kills the controller after its first call, then its second, and so on, until a run gets through.
pub async fn a_crash_after_any_engine_call_ends_the_same() -> Result<()> {
    let rig = Rig::prepare().await?;
    let api = &rig.api;
    let engine = &rig.engine;
    let survive = async |calls: u32, is_done: &dyn Fn(Option<&Value>) -> bool| {
        engine.control("crash-after", Some(&calls.to_string()))?;
        let mut controller = rig.run_with(&[]).await?;
        let mut crashed = false;
        eventually("it is done", async || {
            if controller.process.has_ended()? {
                (controller, crashed) = (rig.run_with(&[]).await?, true);
            }
            let replica = api
                .cluster
                .get::<Value>(REPLICA, &OWN_REPLICA.into())
                .await?;
            ensure!(is_done(replica.as_ref()), "it is {replica:?}");
            Ok(())
        })
        .await?;
        anyhow::Ok(crashed)
    };
    for calls in 1..100 {
        let (phase, quorum) = if calls % 2 == 0 {
            ("", "on")
        } else {
            ("Recreate", "off")
        };
        let id = if phase.is_empty() { "" } else { "JOINER" };
        rig.add(
            "pvc-ours",
            json!({"spec": {"replicaid": id}, "status": {"phase": phase}}),
        )
        .await?;
        let crashed = survive(calls, &|found| {
            found.is_some_and(|replica| replica["status"]["phase"] == "Offline")
        })
        .await?;
        let id = api.get(REPLICA, OWN_REPLICA).await?["spec"]["replicaid"].take();
        ensure_eq!(
            engine
                .properties("pvc-ours", "quorum,io.openebs:zvol_replica_id")
                .await?,
            format!("{quorum} {}", text(&id))
        );
        engine.connect("pvc-ours", 3).await?;
        api.delete(REPLICA, OWN_REPLICA).await?;
        let crashed = survive(calls, &|found| found.is_none()).await? || crashed;
        ensure_eq!(engine.volumes().await?, [""; 0]);
        if !crashed {
            ensure!(calls > 20, "a destroy took only {calls} calls");
            return Ok(());
        }
    }
    anyhow::bail!("no run got through")
}

pub async fn a_late_clone_has_no_quorum_and_a_paused_one_waits() -> Result<()> {
    let rig = Rig::with_volume().await?;
    rig.engine
        .run("zfs snapshot cstor-pool/pvc-ours@nightly")
        .await?;
    let elsewhere = json!({"cstorpoolinstance.openebs.io/uid": "sibling", "openebs.io/persistent-volume": "copy"});
    rig.add(
        "peer",
        json!({"metadata": {"labels": elsewhere}, "status": {"phase": "Healthy"}}),
    )
    .await?;
    let labels = json!({"openebs.io/cloned": "true", "openebs.io/persistent-volume": "copy"});
    let annotations = json!({"openebs.io/source-volume": "pvc-ours", "openebs.io/snapshot": "nightly", "quintet.dev/paused": "true"});
    rig.add("copy", json!({"metadata": {"labels": labels, "annotations": annotations}, "spec": {"replicaid": "C"}}))
        .await?;
    rig.until("copy", "Init", "paused").await?;
    ensure_eq!(rig.engine.volumes().await?, ["pvc-ours"]);
    let foreseen = rig
        .command("check --cspi-id=our-instance --pool-name=pool")
        .await?;
    ensure!(
        foreseen.contains("openebs/copy: wait: it is paused"),
        "{foreseen}"
    );
    rig.api
        .annotate(REPLICA, "openebs/copy", "quintet.dev/paused", None)
        .await?;
    rig.until("copy", "Offline", "").await?;
    ensure_eq!(rig.engine.properties("copy", "quorum").await?, "off");
    Ok(())
}

async fn without_resyncs() -> Result<Rig> {
    let mut rig = Rig::prepare().await?;
    let mut values = scenario::values("node");
    values["resyncInterval"] = 3600.into();
    rig.release = Release::install(&rig.plane, "cstor-replica", values).await?;
    rig.controller = Some(rig.run_with(&[]).await?);
    Ok(rig)
}

pub async fn a_short_outage_abandons_nothing() -> Result<()> {
    let rig = without_resyncs().await?;
    rig.add(
        "pvc-ours",
        json!({"metadata": {"annotations": {"quintet.dev/abandon": "true"}}}),
    )
    .await?;
    rig.until("pvc-ours", "Offline", "").await?;
    rig.engine.control("down", Some(""))?;
    rig.api.delete(REPLICA, OWN_REPLICA).await?;
    rig.until("pvc-ours", "Offline", "the engine is not answering")
        .await
        .map(drop)
}

/// No resync comes between the change on disk and the deletion.
pub async fn a_destroy_is_decided_from_a_fresh_inventory() -> Result<()> {
    let rig = without_resyncs().await?;
    rig.add("pvc-ours", json!({})).await?;
    rig.until("pvc-ours", "Offline", "").await?;
    rig.engine
        .run("zfs set io.openebs:zvol_replica_id=another cstor-pool/pvc-ours")
        .await?;
    rig.api.delete(REPLICA, OWN_REPLICA).await?;
    rig.until("pvc-ours", "Offline", "belongs to replica another")
        .await?;
    ensure_eq!(
        rig.engine
            .properties("pvc-ours", "io.openebs:targetip")
            .await?,
        "127.0.0.1"
    );
    Ok(())
}

use anyhow::{Result, ensure};
use e2e::{
    ThirdParty, ensure_eq,
    proxy::{Action, Proxy, Tap},
    scenarios::cstor_replica::{EXAMPLE, OWN_REPLICA, REPLICA},
};
use k8s_openapi::jiff::{SignedDuration, Timestamp};
use serde_json::{Value, json};

use super::Rig;

fn naming(volume: &str) -> Value {
    json!({"labels": {"cstorvolume.openebs.io/name": volume}})
}

impl Rig {
    async fn remove(&self, name: &str) -> Result<()> {
        self.api.delete(REPLICA, &format!("openebs/{name}")).await?;
        self.api
            .until_gone(REPLICA, &format!("openebs/{name}"))
            .await
    }
}

pub async fn data_stays_while_a_live_replica_has_a_claim() -> Result<()> {
    let rig = Rig::with_volume().await?;
    let api = &rig.api;
    let engine = &rig.engine;
    let id = api.get(REPLICA, OWN_REPLICA).await?["spec"]["replicaid"].take();
    // A volume that was destroyed and made again would lack it.
    let witness = "cstor-pool/pvc-ours@witness";
    engine.run(&format!("zfs snapshot {witness}")).await?;

    rig.add(
        "successor",
        json!({"metadata": naming("pvc-ours"), "spec": {"replicaid": id}}),
    )
    .await?;
    api.until(REPLICA, "openebs/successor", "has a phase", |replica| {
        replica["status"]["phase"].is_string()
    })
    .await?;
    rig.remove("pvc-ours").await?;
    rig.until("successor", "Offline", "has not connected")
        .await?;
    engine.properties("pvc-ours@witness", "name").await?;

    // As before replicas had ids.
    engine
        .run("zfs set io.openebs:zvol_replica_id= cstor-pool/pvc-ours")
        .await?;
    rig.add("stray", json!({"metadata": naming("pvc-ours")}))
        .await?;
    rig.until("stray", "Init", "belongs to replica openebs/successor")
        .await?;
    rig.remove("stray").await?;
    engine.properties("pvc-ours@witness", "name").await?;

    rig.add("other", json!({})).await?;
    rig.until("other", "Offline", "").await?;
    api.annotate(
        REPLICA,
        "openebs/other",
        "quintet.dev/abandon",
        Some("true"),
    )
    .await?;
    for (volume, delete) in [("typo", false), ("pvc-ours", false), ("pvc-ours", true)] {
        if delete {
            api.delete(REPLICA, "openebs/other").await?;
        }
        // The message has to be written anew.
        api.patch(
            REPLICA,
            "openebs/other",
            json!({"metadata": naming(volume), "status": {"message": null}}),
        )
        .await?;
        rig.until(
            "other",
            "Offline",
            "the dataset other has this replica's id",
        )
        .await?;
    }
    ensure_eq!(engine.volumes().await?, ["other", "pvc-ours"]);
    engine
        .properties("pvc-ours@witness", "name")
        .await
        .map(drop)
}

pub async fn the_id_on_disk_outranks_age_and_labels() -> Result<()> {
    let rig = Rig::start().await?;
    rig.engine
        .run("zfs create -s -o io.openebs:zvol_replica_id=YOUNG -V 1073741824 cstor-pool/disputed")
        .await?;
    // Ages have whole seconds. Among equals, the first by name would win.
    for (name, id) in [("elder", "OLD"), ("younger", "YOUNG")] {
        rig.add(
            name,
            json!({"metadata": naming("disputed"), "spec": {"replicaid": id}}),
        )
        .await?;
    }
    rig.until("elder", "Init", "belongs to replica openebs/younger")
        .await?;
    rig.until("younger", "Offline", "has not connected").await?;

    // The elder's label does not make it the owner, so the data would be left with nobody.
    rig.api
        .patch(
            REPLICA,
            "openebs/younger",
            json!({"metadata": naming("typo")}),
        )
        .await?;
    rig.api.delete(REPLICA, "openebs/younger").await?;
    rig.until(
        "younger",
        "Offline",
        "the dataset disputed has this replica's id",
    )
    .await?;
    ensure_eq!(rig.engine.volumes().await?, ["disputed"]);
    Ok(())
}

pub async fn an_id_that_another_replica_has_is_not_adopted() -> Result<()> {
    let rig = Rig::with_volume().await?;
    rig.api
        .patch(REPLICA, OWN_REPLICA, json!({"metadata": naming("typo")}))
        .await?;
    rig.add("claimant", json!({"metadata": naming("pvc-ours")}))
        .await?;
    rig.until("claimant", "Init", "belongs to replica openebs/pvc-ours")
        .await?;
    rig.until("pvc-ours", "Offline", "has this replica's id")
        .await?;

    let sibling = json!({"labels": {"cstorpoolinstance.openebs.io/uid": "sibling", "cstorvolume.openebs.io/name": "moved"}});
    rig.add(
        "theirs",
        json!({"metadata": sibling, "spec": {"replicaid": "THEIRS"}}),
    )
    .await?;
    rig.engine
        .run("zfs create -s -o io.openebs:zvol_replica_id=THEIRS -V 1073741824 cstor-pool/moved")
        .await?;
    rig.add("moved", json!({})).await?;
    rig.until("moved", "Init", "belongs to replica openebs/theirs")
        .await?;
    ensure_eq!(rig.engine.volumes().await?, ["moved", "pvc-ours"]);
    Ok(())
}

pub async fn a_stray_does_not_displace_a_replica_from_before_ids() -> Result<()> {
    let rig = Rig::start().await?;
    rig.engine
        .run("zfs create -s -o io.openebs:zvol_replica_id=NONE -V 5368709120 cstor-pool/old")
        .await?;
    rig.engine
        .run("zfs set io.openebs:zvol_replica_id= cstor-pool/old")
        .await?;
    rig.add("old", json!({"status": {"phase": "Offline"}}))
        .await?;
    rig.add(
        "a-stray",
        json!({"metadata": naming("old"), "spec": {"replicaid": "STRAY"}}),
    )
    .await?;
    rig.until("a-stray", "Init", "belongs to replica openebs/old")
        .await?;
    rig.remove("a-stray").await?;
    ensure_eq!(
        rig.engine
            .properties("old", "io.openebs:zvol_replica_id")
            .await?,
        ""
    );
    Ok(())
}

pub async fn a_successor_in_an_api_that_is_not_watched_yet_keeps_the_data() -> Result<()> {
    let rig = Rig::prepare().await?;
    let tap = Tap::default();
    let proxy = Proxy::to(&rig.plane, "hub", &tap).await?;
    // To the caches, the old API stays absent.
    tap.set_rule(|call| {
        if call.has_parameter("limit=") && call.to_string().contains("v1alpha1") {
            Action::Refuse(404)
        } else {
            Action::Forward
        }
    });
    let controller = rig.run_via(proxy.address, &[]).await?;
    rig.add("pvc-ours", json!({})).await?;
    let id = rig.until("pvc-ours", "Offline", "").await?["spec"]["replicaid"].take();
    rig.engine
        .run("zfs snapshot cstor-pool/pvc-ours@witness")
        .await?;

    ThirdParty::LEGACY_CSTOR.install(&rig.api).await?;
    let successor = EXAMPLE.replace(
        "apiVersion: cstor.openebs.io/v1",
        "apiVersion: openebs.io/v1alpha1",
    );
    rig.api
        .apply("openebs", &format!("{successor}  replicaid: {id}\n"))
        .await?;
    let rereads = controller
        .metric("controller_runtime_reconcile_total", "\"requeue\"")
        .await?;
    rig.api.delete(REPLICA, OWN_REPLICA).await?;
    controller
        .until_metric("controller_runtime_reconcile_total", "\"requeue\"", |now| {
            now > rereads + 5
        })
        .await?;
    tap.clear_rule();
    rig.api.until_gone(REPLICA, OWN_REPLICA).await?;
    rig.engine
        .properties("pvc-ours@witness", "name")
        .await
        .map(drop)
}

pub async fn a_siblings_pool_is_not_taken_for_its_own() -> Result<()> {
    let rig = Rig::start().await?;
    let theirs = json!({"labels": {"cstorpoolinstance.openebs.io/uid": "sibling"}});
    rig.add(
        "theirs",
        json!({"metadata": theirs, "spec": {"replicaid": "THEIRS"}}),
    )
    .await?;
    rig.engine
        .run("zfs create -s -o io.openebs:zvol_replica_id=THEIRS -V 1073741824 cstor-pool/theirs")
        .await?;
    rig.add(
        "pvc-ours",
        json!({"spec": {"replicaid": "OURS"}, "status": {"phase": "Healthy"}}),
    )
    .await?;
    rig.until("pvc-ours", "Offline", "this is the wrong pool")
        .await?;
    // A volume has one name on all its pools.
    rig.add("namesake", json!({"metadata": naming("theirs")}))
        .await?;
    rig.until("namesake", "Init", "this is the wrong pool")
        .await?;
    rig.api.delete(REPLICA, OWN_REPLICA).await?;
    ensure!(
        rig.command("check --cspi-id our-instance --pool-name pool")
            .await?
            .contains("amiss: this is the wrong")
    );
    rig.api
        .patch(REPLICA, OWN_REPLICA, json!({"status": {"message": null}}))
        .await?;
    rig.until("pvc-ours", "Offline", "this is the wrong pool")
        .await?;
    ensure_eq!(rig.engine.volumes().await?, ["theirs"]);
    Ok(())
}

pub async fn a_second_controller_is_seen_without_managed_fields() -> Result<()> {
    let rig = Rig::with_volume().await?;
    let heartbeat = |minutes| {
        let time = format!(
            "{:.0}",
            Timestamp::now() + SignedDuration::from_mins(minutes)
        );
        json!({"metadata": {"managedFields": [{}]}, "status": {"lastUpdateTime": time}})
    };
    rig.api.patch(REPLICA, OWN_REPLICA, heartbeat(1)).await?;
    rig.until("pvc-ours", "Offline", "another controller is writing")
        .await?;
    rig.api.patch(REPLICA, OWN_REPLICA, heartbeat(-10)).await?;
    rig.until("pvc-ours", "Offline", "has not connected")
        .await?;
    ensure_eq!(
        rig.api.get(REPLICA, OWN_REPLICA).await?["metadata"]["managedFields"][0]["manager"],
        "cstor-replica"
    );
    Ok(())
}

pub async fn a_refusal_or_a_wait_shows_in_the_status() -> Result<()> {
    let rig = Rig::start().await?;
    let api = &rig.api;
    let engine = &rig.engine;
    engine.control("refuse", Some("create"))?;
    rig.add("pvc-ours", json!({})).await?;
    rig.until("pvc-ours", "Init", "pool I/O is currently suspended")
        .await?;
    api.until_events("openebs", "FailCreate").await?;
    engine.control("refuse", Some("destroy"))?;
    rig.until("pvc-ours", "Offline", "").await?;

    let source = json!({"openebs.io/source-volume": "pvc-ours", "openebs.io/snapshot": "later"});
    rig.add(
        "copy",
        json!({"metadata": {"labels": {"openebs.io/cloned": "true"}, "annotations": source}}),
    )
    .await?;
    rig.until("copy", "Init", "waiting for the snapshot")
        .await?;
    api.annotate(REPLICA, OWN_REPLICA, "quintet.dev/abandon", Some("true"))
        .await?;
    api.delete(REPLICA, OWN_REPLICA).await?;
    rig.until("pvc-ours", "Offline", "waits for the clones copy")
        .await?;
    engine.connect("pvc-ours", 1).await?;
    rig.until("pvc-ours", "Healthy", "waits for the clones copy")
        .await?;
    engine
        .run("zfs set io.openebs:readonly=on cstor-pool/pvc-ours")
        .await?;
    rig.until(
        "pvc-ours",
        "Healthy",
        "waits for the clones copy; the volume is read-only",
    )
    .await?;

    rig.remove("copy").await?;
    rig.until(
        "pvc-ours",
        "DeletionFailed",
        "pool I/O is currently suspended",
    )
    .await?;
    engine.control("refuse", None)?;
    api.until_gone(REPLICA, OWN_REPLICA).await
}

use anyhow::{Context, Result, ensure};
use e2e::{
    ensure_eq, eventually,
    scenarios::cstor_replica::{OWN_REPLICA, REPLICA},
};
use serde_json::{Value, json};

use super::Rig;

pub async fn clones_are_made_and_hold_their_source() -> Result<()> {
    let rig = Rig::with_volume().await?;
    let api = &rig.api;
    let engine = &rig.engine;
    let origin = json!({"openebs.io/source-volume": "pvc-ours", "openebs.io/snapshot": "nightly"});
    rig.add("copy", json!({"metadata": {"labels": {"openebs.io/cloned": "true"}, "annotations": origin}, "spec": {"capacity": "6Gi"}})).await?;
    rig.until("copy", "Init", "waiting for the snapshot pvc-ours@nightly")
        .await?;
    engine
        .run("zfs snapshot cstor-pool/pvc-ours@nightly")
        .await?;
    rig.until(
        "copy",
        "Offline",
        "has 5368709120 bytes, not the 6442450944",
    )
    .await?;
    ensure_eq!(
        engine.properties("copy", "origin,quorum").await?,
        "cstor-pool/pvc-ours@nightly on"
    );
    let _connection = engine.connect("pvc-ours", 3).await?;
    let source = rig.until("pvc-ours", "Degraded", "").await?;
    ensure_eq!(
        source["status"]["snapshots"]
            .as_object()
            .context("no snapshots")?
            .keys()
            .collect::<Vec<_>>(),
        ["nightly"]
    );

    // Neither a broken spec nor an unknown version stands in the way of a deletion.
    let broken =
        json!({"spec": {"capacity": "", "targetIP": ""}, "versionDetails": {"desired": "9.9.9"}});
    api.patch(REPLICA, OWN_REPLICA, broken).await?;
    rig.until("pvc-ours", "Degraded", "cannot go from version")
        .await?;
    api.delete(REPLICA, OWN_REPLICA).await?;
    rig.until("pvc-ours", "Degraded", "deletion waits for the clones copy")
        .await?;
    ensure_eq!(
        engine.volumes().await?,
        ["copy", "pvc-ours", "pvc-ours_rebuild_clone"]
    );
    api.delete(REPLICA, "openebs/copy").await?;
    api.until_gone(REPLICA, OWN_REPLICA).await?;
    ensure_eq!(engine.volumes().await?, [""; 0]);
    Ok(())
}

pub async fn phases_survive_crashes_stops_and_outages() -> Result<()> {
    let mut rig = Rig::with_volume().await?;
    let connection = rig.engine.connect("pvc-ours", 1).await?;
    let healthy =
        rig.until("pvc-ours", "Healthy", "").await?["status"]["lastTransitionTime"].take();
    rig.controller = None;
    let controller = rig.run_with(&[]).await?.ready().await?;
    controller
        .until_metric("cstor_replica_phase", "Healthy", |replicas| replicas == 1)
        .await?;
    ensure_eq!(
        rig.api.get(REPLICA, OWN_REPLICA).await?["status"]["lastTransitionTime"],
        healthy
    );

    controller.process.terminate().await?;
    rig.until("pvc-ours", "Offline", "has stopped").await?;
    let controller = rig.run_with(&[]).await?;
    rig.until("pvc-ours", "Healthy", "").await?;

    rig.engine.crash().await?;
    drop(connection);
    rig.until("pvc-ours", "Offline", "the engine is not answering")
        .await?;
    rig.add("new", json!({})).await?;
    rig.engine.start().await?;
    rig.until("new", "Init", "the pool cstor-pool is not imported")
        .await?;
    controller.process.terminate().await?;

    let _controller = rig
        .run_with(&[format!("--import-from={}", rig.engine.path("").display())])
        .await?;
    for name in ["pvc-ours", "new"] {
        rig.until(name, "Offline", "has not connected").await?;
        ensure_eq!(rig.engine.properties(name, "quorum").await?, "on");
    }
    let events = rig.api.until_events("openebs", "Created").await?;
    ensure!(
        events.iter().all(|event| event["count"] == 1) && events.len() <= 2,
        "a volume was made again: {events:?}"
    );
    Ok(())
}

pub async fn a_target_reaches_the_disk_after_a_restore_or_a_change() -> Result<()> {
    let rig = Rig::start().await?;
    let api = &rig.api;
    let engine = &rig.engine;
    let version = json!({"desired": "3.6.0", "status": {"current": "3.3.0"}});
    rig.add(
        "pvc-ours",
        json!({"metadata": {"annotations": {"isRestoreVol": "true"}}, "versionDetails": version}),
    )
    .await?;
    let restoring = rig
        .until("pvc-ours", "Error", "waiting for the restore")
        .await?;
    ensure_eq!(
        [
            &restoring["versionDetails"]["status"]["current"],
            &restoring["versionDetails"]["status"]["state"]
        ],
        ["3.6.0", "Reconciled"]
    );
    ensure_eq!(
        engine.properties("pvc-ours", "io.openebs:targetip").await?,
        ""
    );
    api.annotate(
        REPLICA,
        OWN_REPLICA,
        "openebs.io/restore-completed",
        Some("true"),
    )
    .await?;
    api.until(REPLICA, OWN_REPLICA, "is restored", |replica| {
        replica["metadata"]["annotations"].is_null()
    })
    .await?;
    let _connection = engine.connect("pvc-ours", 1).await?;
    rig.until("pvc-ours", "Healthy", "").await?;

    api.patch(
        REPLICA,
        OWN_REPLICA,
        json!({"spec": {"targetIP": "nonsense"}}),
    )
    .await?;
    rig.until("pvc-ours", "Healthy", "spec.targetIP is not an IP address")
        .await?;
    api.patch(
        REPLICA,
        OWN_REPLICA,
        json!({"spec": {"targetIP": "127.0.0.2", "capacity": "1Gi"}}),
    )
    .await?;
    rig.until(
        "pvc-ours",
        "Offline",
        "the target at 127.0.0.2 has not connected",
    )
    .await?;
    ensure_eq!(
        engine.properties("pvc-ours", "volsize").await?,
        "5368709120"
    );
    Ok(())
}

pub async fn trouble_shows_in_the_message_and_in_metrics() -> Result<()> {
    let rig = Rig::with_volume().await?;
    let api = &rig.api;
    let controller = rig.controller.as_ref().context("no controller")?;
    let settled = rig
        .until(
            "pvc-ours",
            "Offline",
            "the target at 127.0.0.1 has not connected",
        )
        .await?;
    rig.add("odd", json!({"spec": {"capacity": "1000000000"}}))
        .await?;
    rig.until("odd", "Init", "multiple of the block size")
        .await?;
    let checks = controller
        .metric("cstor_replica_engine_calls_total", "zfs stats")
        .await?;
    controller
        .until_metric("cstor_replica_engine_calls_total", "zfs stats", |now| {
            now > checks + 6
        })
        .await?;
    ensure_eq!(
        api.get(REPLICA, OWN_REPLICA).await?["metadata"]["resourceVersion"],
        settled["metadata"]["resourceVersion"]
    );
    for reason in ["Synced", "FailValidate"] {
        ensure_eq!(
            api.until_events("openebs", reason)
                .await?
                .iter()
                .map(|event| &event["count"])
                .collect::<Vec<_>>(),
            [1]
        );
    }

    let label = json!({"openebs.io/persistent-volume": "pv"});
    api.patch(REPLICA, OWN_REPLICA, json!({"metadata": {"labels": label}}))
        .await?;
    let snapshots = json!({"nightly": {"logicalReferenced": 5}});
    let labels =
        json!({"openebs.io/persistent-volume": "pv", "cstorpoolinstance.openebs.io/uid": "other"});
    rig.add(
        "peer",
        json!({"metadata": {"labels": labels}, "status": {"snapshots": snapshots}}),
    )
    .await?;
    let failed = json!({
        "name": "cstor-pool/pvc-ours", "status": "Rebuilding", "quorum": 1, "readOnly": "on",
        "rebuildStatus": "FAILED", "rebuildBytes": 4096, "rebuildFailedCnt": 2,
    });
    rig.engine
        .control("stats", Some(&json!({"stats": [failed]}).to_string()))?;
    let replica = rig
        .until(
            "pvc-ours",
            "Rebuilding",
            "rebuild FAILED: 4096 bytes received, 2 failures; the target drives it; the volume is read-only",
        )
        .await?;
    ensure_eq!(replica["status"]["pendingSnapshots"], snapshots);
    for (name, value) in [
        ("read_only", 1),
        ("rebuild_bytes", 4096),
        ("rebuild_failures", 2),
    ] {
        controller
            .until_metric(&format!("cstor_replica_{name}"), OWN_REPLICA, |actual| {
                actual == value
            })
            .await?;
    }
    Ok(())
}

pub async fn a_resync_costs_four_calls_and_a_slow_destroy_no_other() -> Result<()> {
    let rig = Rig::start().await?;
    let api = &rig.api;
    let engine = &rig.engine;
    let controller = rig.controller.as_ref().context("no controller")?;
    engine
        .run("zfs create -o io.openebs:zvol_replica_id=A -V 8192 cstor-pool/stray")
        .await?;
    for number in 0..8 {
        rig.add(&format!("r{number}"), json!({})).await?;
    }
    for number in 0..8 {
        rig.until(&format!("r{number}"), "Offline", "").await?;
    }
    controller
        .until_metric("cstor_replica_unclaimed_dataset", "stray", |count| {
            count == 1
        })
        .await?;
    let counts = async || {
        let reconciles = controller
            .metric("controller_runtime_reconcile_total", "")
            .await?;
        anyhow::Ok([
            reconciles,
            controller
                .metric("cstor_replica_engine_calls_total", "")
                .await?,
        ])
    };
    let before = counts().await?;
    controller
        .until_metric("controller_runtime_reconcile_total", "", |reconciles| {
            reconciles >= before[0] + 40
        })
        .await?;
    let after = counts().await?;
    let resyncs = (after[0] - before[0]) / 8;
    let calls = after[1] - before[1];
    ensure!(
        calls <= 4 * (resyncs + 2),
        "{resyncs} resyncs took {calls} calls"
    );

    engine.control("hold", Some(""))?;
    for number in 0..6 {
        api.delete(REPLICA, &format!("openebs/r{number}")).await?;
    }
    controller
        .until_metric("cstor_replica_engine_calls_total", "zfs destroy", |begun| {
            begun >= 2
        })
        .await?;
    rig.add("late", json!({})).await?;
    rig.until("late", "Offline", "").await?;
    ensure_eq!(
        controller
            .metric("cstor_replica_engine_calls_total", "zfs destroy")
            .await?,
        2
    );
    engine.control("hold", None)?;
    eventually("the six are gone", async || {
        ensure_eq!(engine.volumes().await?, ["late", "r6", "r7", "stray"]);
        Ok(())
    })
    .await
}

pub async fn check_foresees_a_takeover_that_waits_for_openebs() -> Result<()> {
    let rig = Rig::prepare().await?;
    let api = &rig.api;
    let engine = &rig.engine;
    leave_a_pool_as_openebs_would(&rig).await?;
    let beat = async |seconds: i64| {
        let time = k8s_openapi::jiff::Timestamp::now()
            + k8s_openapi::jiff::SignedDuration::from_secs(seconds);
        let patch = json!({"status": {"lastUpdateTime": format!("{time:.0}")}});
        api.cluster
            .as_manager("pool-manager")
            .merge(REPLICA, &"openebs/kept".into(), &patch)
            .await
    };
    beat(2).await?;
    let before = api
        .list("/apis/cstor.openebs.io/v1/cstorvolumereplicas")
        .await?;
    ensure_eq!(
        rig.command("check --cspi-id=our-instance --pool-name=pool").await?,
        "\
wait: pool-manager is writing this pool's replicas; nothing is done until it has been quiet for two minutes
openebs/doomed: destroy: doomed
openebs/foreign: amiss: the dataset on disk belongs to replica X, not to spec.replicaid; it is left alone
openebs/kept: keep: Offline; the target at 127.0.0.1 has not connected
openebs/lost: create: lost, with quorum=off until it is rebuilt
openebs/paused: wait: it is paused, so the volume is not created or changed
cstor-pool/stray: unclaimed: it is left alone
"
    );
    ensure_eq!(
        api.list("/apis/cstor.openebs.io/v1/cstorvolumereplicas")
            .await?,
        before
    );

    engine.run("zpool export cstor-pool").await?;
    let controller = rig
        .run_with(&[format!("--import-from={}", engine.path("").display())])
        .await?
        .ready()
        .await?;
    for name in ["kept", "doomed", "lost"] {
        rig.until(name, "Healthy", "pool-manager is writing")
            .await?;
    }
    let calls = "cstor_replica_engine_calls_total";
    let command = "zpool get";
    let so_far = controller.metric(calls, command).await?;
    controller
        .until_metric(calls, command, |checks| checks > so_far + 1)
        .await?;
    ensure_eq!(controller.metric(calls, "zpool import").await?, 0);
    engine.import().await?;
    controller
        .until_metric("cstor_replica_pool_available", "", |available| {
            available == 1
        })
        .await?;
    ensure_eq!(
        engine.volumes().await?,
        ["doomed", "foreign", "kept", "stray"]
    );
    beat(-121).await?;
    api.until_gone(REPLICA, "openebs/doomed").await?;
    rig.until("lost", "Offline", "has not connected").await?;
    ensure_eq!(
        engine.volumes().await?,
        ["foreign", "kept", "lost", "stray"]
    );
    ensure_eq!(
        rig.until("foreign", "Offline", "belongs to replica X")
            .await?["status"]["capacity"],
        Value::Null
    );
    Ok(())
}

/// Makes volumes and replicas that match, that differ, and that lack each other.
async fn leave_a_pool_as_openebs_would(rig: &Rig) -> Result<()> {
    let api = &rig.api;
    let engine = &rig.engine;
    for (name, id) in [
        ("kept", "K"),
        ("doomed", "D"),
        ("foreign", "X"),
        ("stray", "S"),
    ] {
        let properties =
            format!("-o io.openebs:zvol_replica_id={id} -o io.openebs:targetip=127.0.0.1");
        engine
            .run(&format!(
                "zfs create {properties} -V 5368709120 cstor-pool/{name}"
            ))
            .await?;
    }
    let finalizers = json!({"finalizers": ["cstorvolumereplica.openebs.io/finalizer"]});
    for (name, id) in [
        ("kept", "K"),
        ("doomed", "D"),
        ("foreign", "F"),
        ("lost", "L"),
        ("paused", "P"),
    ] {
        rig.add(name, json!({"metadata": finalizers, "spec": {"replicaid": id}, "status": {"phase": "Healthy"}}))
            .await?;
    }
    api.annotate(
        REPLICA,
        "openebs/paused",
        "quintet.dev/paused",
        Some("true"),
    )
    .await?;
    api.delete(REPLICA, "openebs/doomed").await?;
    Ok(())
}

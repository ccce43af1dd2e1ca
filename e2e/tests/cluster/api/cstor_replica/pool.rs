//! The pool's own object, which OpenEBS's provisioners go by.

use anyhow::{Result, ensure};
use e2e::{
    Release, ThirdParty, ensure_eq,
    scenarios::{cstor_objects::INSTANCE, cstor_replica as scenario},
    text,
};
use quintet::meta::{Kind, kinds::NODE};
use serde_json::{Value, json};

use super::Rig;

const LEGACY_POOL: Kind = Kind::new("openebs.io/v1alpha1", "CStorPool", "cstorpools");
pub(super) const POOL: &str = "openebs/pool-a";

impl Rig {
    /// Creates the pool's object, and installs the chart with the `pool` values that its UID gives. Returns the UID.
    pub(super) async fn take_over(
        &mut self,
        kind: Kind,
        key: &str,
        object: Value,
        pool: impl Fn(&str) -> Value,
    ) -> Result<String> {
        self.api.put(kind, key, object).await?;
        let uid = text(&self.api.get(kind, key).await?["metadata"]["uid"]).to_owned();
        let mut values = scenario::values("node");
        values["pool"] = pool(&uid);
        self.release = Release::install(&self.plane, "cstor-replica", values).await?;
        self.controller = Some(self.run_with(&self.flags).await?);
        Ok(uid)
    }

    /// Starts on the node `node`, for an instance that a sidecar has left. Returns the metadata of a replica of it.
    async fn take_over_instance(&mut self, node_selector: Value) -> Result<Value> {
        ThirdParty::CSTOR_POOL.install(&self.api).await?;
        let instance =
            json!({"spec": {"nodeSelector": node_selector}, "status": {"phase": "OFFLINE"}});
        let pool = |uid: &str| json!({"node": "node", "cspiId": uid, "name": "pool"});
        let uid = self.take_over(INSTANCE, POOL, instance, pool).await?;
        Ok(json!({"labels": {"cstorpoolinstance.openebs.io/uid": uid}}))
    }

    pub(super) async fn until_pool(&self, kind: Kind, key: &str, status: Value) -> Result<Value> {
        let holds = |object: &Value| quintet::meta::json::is_subset(&status, &object["status"]);
        Ok(self
            .api
            .until(kind, key, &format!("has {status}"), holds)
            .await?["status"]
            .take())
    }

    pub(super) async fn stop(&mut self) -> Result<()> {
        match self.controller.take() {
            Some(controller) => controller.process.terminate().await.map(drop),
            None => Ok(()),
        }
    }
}

pub async fn a_pool_that_is_taken_over_is_online_and_read_only_while_it_is_full() -> Result<()> {
    let mut rig = Rig::prepare().await?;
    let metadata = rig
        .take_over_instance(json!({"kubernetes.io/hostname": "node"}))
        .await?;
    let status = rig
        .until_pool(
            INSTANCE,
            POOL,
            json!({"phase": "ONLINE", "readOnly": false}),
        )
        .await?;
    let bytes = |field| {
        quintet::parse::parse_quantity(text(&status["capacity"][field])).map_err(anyhow::Error::msg)
    };
    let gibibyte = f64::from(1 << 30);
    ensure!(
        bytes("used")? < gibibyte / 100.0 && (gibibyte * 0.8..gibibyte).contains(&bytes("total")?),
        "{status}"
    );
    rig.add("pvc-ours", json!({"metadata": metadata})).await?;
    rig.until("pvc-ours", "Offline", "").await?;
    let _connection = rig.engine.connect("pvc-ours", 1).await?;
    rig.until_pool(
        INSTANCE,
        POOL,
        json!({"provisionedReplicas": 1, "healthyReplicas": 1}),
    )
    .await?;

    rig.engine
        .run(&format!(
            "zfs set refreservation={:.0} cstor-pool/pvc-ours",
            bytes("total")? * 0.9
        ))
        .await?;
    rig.until_pool(INSTANCE, POOL, json!({"phase": "ONLINE", "readOnly": true}))
        .await?;
    let switch = "zpool get -H -o value io.openebs:readonly cstor-pool";
    ensure_eq!(rig.engine.run(switch).await?, "on\n");
    rig.api
        .until_events("openebs", "PoolReadOnlyThreshold")
        .await?;
    rig.api
        .patch(
            INSTANCE,
            POOL,
            json!({"spec": {"poolConfig": {"roThresholdLimit": 95}}}),
        )
        .await?;
    rig.until_pool(INSTANCE, POOL, json!({"readOnly": false}))
        .await?;
    ensure_eq!(rig.engine.run(switch).await?, "off\n");

    rig.engine.crash().await?;
    rig.until_pool(
        INSTANCE,
        POOL,
        json!({"phase": "OFFLINE", "healthyReplicas": 0}),
    )
    .await?;
    rig.engine.start().await?;
    rig.engine.import().await?;
    rig.until_pool(INSTANCE, POOL, json!({"phase": "ONLINE"}))
        .await?;
    rig.stop().await?;
    ensure_eq!(
        rig.api.get(INSTANCE, POOL).await?["status"]["phase"],
        "OFFLINE"
    );
    Ok(())
}

pub async fn a_legacy_pool_is_reported_on_in_its_own_words() -> Result<()> {
    let mut rig = Rig::prepare().await?;
    ThirdParty::LEGACY_CSTOR.install(&rig.api).await?;
    ThirdParty::LEGACY_CSTOR_POOL.install(&rig.api).await?;
    let pool =
        json!({"spec": {"poolSpec": {"roThresholdLimit": 85}}, "status": {"phase": "Healthy"}});
    let uid = rig
        .take_over(
            LEGACY_POOL,
            "pool-a",
            pool,
            |uid| json!({"node": "node", "cstorId": uid}),
        )
        .await?;
    rig.until_pool(LEGACY_POOL, "pool-a", json!({"phase": "Offline"}))
        .await?;
    rig.engine
        .run(&format!(
            "zpool create cstor-{uid} {}",
            rig.engine.disk("legacy")?
        ))
        .await?;
    rig.until_pool(
        LEGACY_POOL,
        "pool-a",
        json!({"phase": "Healthy", "readOnly": false}),
    )
    .await?;
    rig.engine
        .run(&format!("zpool set allocated=900M cstor-{uid}"))
        .await?;
    let full = json!({"readOnly": true, "capacity": {"total": "1008M", "used": "900M"}});
    rig.until_pool(LEGACY_POOL, "pool-a", full).await?;

    let devices = json!({"spec": {"group": [{"blockDevice": [{"name": "a"}, {"name": "b"}]}]}});
    rig.api.patch(LEGACY_POOL, "pool-a", devices).await?;
    rig.until_event(
        "default",
        "UnsupportedChange",
        "does not add disks to a legacy CStorPool",
    )
    .await?;
    rig.api
        .patch(
            LEGACY_POOL,
            "pool-a",
            json!({"metadata": {"finalizers": ["openebs.io/test"]}}),
        )
        .await?;
    rig.api.delete(LEGACY_POOL, "pool-a").await?;
    rig.until_pool(LEGACY_POOL, "pool-a", json!({"phase": "Healthy"}))
        .await?;
    rig.stop().await?;
    ensure_eq!(
        rig.api.get(LEGACY_POOL, "pool-a").await?["status"]["phase"],
        "Offline"
    );
    Ok(())
}

pub async fn an_empty_pool_on_a_siblings_node_is_not_taken_for_its_own() -> Result<()> {
    let mut rig = Rig::prepare().await?;
    rig.api
        .put(NODE, "node", json!({"metadata": {"labels": {"rack": "b"}}}))
        .await?;
    let metadata = rig.take_over_instance(json!({"rack": "a"})).await?;
    rig.add("pvc-ours", json!({"metadata": metadata, "spec": {"replicaid": "OURS"}, "status": {"phase": "Healthy"}}))
        .await?;
    rig.until(
        "pvc-ours",
        "Offline",
        "the instance openebs/pool-a is not on the node node",
    )
    .await?;
    let uid = text(&metadata["labels"]["cstorpoolinstance.openebs.io/uid"]);
    let verdicts = rig
        .command(&format!(
            "check --cspi-id={uid} --pool-name=pool --node=node"
        ))
        .await?;
    ensure!(
        verdicts.starts_with("cstor-pool: amiss: this is the wrong pool"),
        "{verdicts}"
    );
    ensure_eq!(
        rig.api.get(INSTANCE, POOL).await?["status"]["phase"],
        "OFFLINE"
    );

    // Nor is one with the dataset that a replica has left behind on moving to this pool.
    rig.engine
        .run("zfs create -s -o io.openebs:zvol_replica_id=MOVED -V 1048576 cstor-pool/pvc-moved")
        .await?;
    let moved = json!({"metadata": metadata, "spec": {"replicaid": "MOVED"}, "status": {"phase": "Healthy"}});
    rig.add("pvc-moved", moved).await?;
    let verdicts = rig
        .command(&format!(
            "check --cspi-id={uid} --pool-name=pool --node=node"
        ))
        .await?;
    ensure!(
        verdicts.starts_with("cstor-pool: amiss: this is the wrong pool"),
        "{verdicts}"
    );

    // The right node may also have the pool of another cluster.
    let cluster = json!({"apiVersion": INSTANCE.api_version, "kind": "CStorPoolCluster", "name": "a", "uid": "other"});
    let moved = json!({"metadata": {"ownerReferences": [cluster]}, "spec": {"nodeSelector": {"rack": "b"}}});
    rig.api.patch(INSTANCE, POOL, moved).await?;
    rig.until("pvc-ours", "Offline", "correct pool.name")
        .await?;
    ensure_eq!(rig.engine.volumes().await?, ["pvc-moved"]);

    rig.api
        .patch(
            INSTANCE,
            POOL,
            json!({"metadata": {"ownerReferences": null}}),
        )
        .await?;
    rig.until("pvc-ours", "Offline", "has not connected")
        .await?;
    rig.until_pool(INSTANCE, POOL, json!({"phase": "ONLINE"}))
        .await
        .map(drop)
}

/// Runs the command that the chart gives the kubelet.
pub async fn the_probe_fails_only_for_an_engine_that_a_restart_could_mend() -> Result<()> {
    let mut values = scenario::values("node");
    values["engine"] = json!({"image": "engine", "lockFile": "/lock", "deviceFolders": ["/dev"]});
    let objects =
        e2e::chart::objects_in(&e2e::chart::template(&["pool"], "cstor-replica", &values).await?)?;
    let deployment = objects
        .iter()
        .find(|object| object["kind"] == "Deployment")
        .unwrap_or(&Value::Null);
    let probe = &deployment["spec"]["template"]["spec"]["initContainers"][1]["livenessProbe"];
    let command: Vec<String> = serde_json::from_value(probe["exec"]["command"].clone())?;
    let passes = async |engine: &e2e::Engine| {
        let mut probe = tokio::process::Command::new("cstor-replica");
        e2e::run(probe.args(&command[1..]).envs(engine.environment()), "")
            .await
            .is_ok()
    };

    let mut engine = e2e::Engine::new().await?;
    ensure!(passes(&engine).await, "a sound pool fails");
    let written = engine
        .run("zfs list -H -o io.openebs:livenesstimestamp cstor-pool")
        .await?;
    ensure!(
        written.trim().parse::<u64>().is_ok(),
        "it wrote {written:?}"
    );
    if !e2e::is_sealed() {
        engine.control("refuse", Some("set"))?;
        ensure!(!passes(&engine).await, "a pool that takes no write passes");
    }
    engine.crash().await?;
    ensure!(
        !passes(&engine).await,
        "an engine that does not answer passes"
    );
    engine.start().await?;
    ensure!(
        passes(&engine).await,
        "an engine that waits for its import fails"
    );
    Ok(())
}

//! The controller as a process, beside the engine or its stand-in.

mod claims;
mod disks;
mod engine;
mod engine_data;
mod export;
mod lifecycle;
mod pool;
mod safety;
mod sidecar;
mod transfers;

use anyhow::Result;
use e2e::{
    Api, ControlPlane, Engine, Release, Replica,
    scenarios::cstor_replica::{self as scenario, EXAMPLE, OWN_REPLICA, REPLICA, until_phase},
    text,
};
use serde_json::{Value, json};

pub use self::{
    claims::*, disks::*, engine::*, engine_data::*, export::*, lifecycle::*, pool::*, safety::*,
    sidecar::*, transfers::*,
};
use crate::runner::{Need, Test, tests};

pub const BLKID: Need = Need::OptionalProgram("blkid");
pub const E2FSPROGS: Need = Need::OptionalProgram("mkfs.ext4");

pub fn tests() -> Vec<Test> {
    tests![
        data_stays_while_a_live_replica_has_a_claim,
        the_id_on_disk_outranks_age_and_labels,
        an_id_that_another_replica_has_is_not_adopted,
        a_stray_does_not_displace_a_replica_from_before_ids,
        a_successor_in_an_api_that_is_not_watched_yet_keeps_the_data,
        a_short_outage_abandons_nothing,
        a_siblings_pool_is_not_taken_for_its_own,
        an_empty_pool_on_a_siblings_node_is_not_taken_for_its_own,
        a_legacy_pool_is_reported_on_in_its_own_words,
        a_pool_that_is_taken_over_is_online_and_read_only_while_it_is_full,
        the_probe_fails_only_for_an_engine_that_a_restart_could_mend,
        a_late_clone_has_no_quorum_and_a_paused_one_waits,
        a_destroy_is_decided_from_a_fresh_inventory,
        a_second_controller_is_seen_without_managed_fields,
        a_refusal_or_a_wait_shows_in_the_status,
        the_engine_keeps_its_contract,
        core_job,
        clones_are_made_and_hold_their_source,
        phases_survive_crashes_stops_and_outages,
        a_target_reaches_the_disk_after_a_restore_or_a_change,
        nothing_is_destroyed_or_released_in_doubt,
        a_lost_volume_returns_without_quorum,
        a_patch_that_admission_undoes_is_reported,
        a_crash_after_any_engine_call_ends_the_same.slow(),
        trouble_shows_in_the_message_and_in_metrics,
        a_resync_costs_four_calls_and_a_slow_destroy_no_other.slow(),
        check_foresees_a_takeover_that_waits_for_openebs,
        the_engine_keeps_its_contract_about_streams,
        the_engine_keeps_its_contract_about_disks,
        known_data_is_backed_up_restored_to_a_second_pool_and_exported.needs(E2FSPROGS),
        an_interrupted_restore_fails_and_its_replica_gets_no_target,
        a_backup_fails_unless_its_server_has_all_of_it,
        a_pool_is_created_expanded_mended_and_destroyed.needs(BLKID),
        no_device_that_holds_anything_is_formatted
            .needs(BLKID)
            .needs(E2FSPROGS),
        a_pool_that_has_existed_is_imported_or_missed_but_never_made_anew,
        a_deleted_instance_waits_while_its_pool_may_be_on_a_disk,
        export_refuses_what_may_be_behind_or_would_be_overwritten,
        export_reads_a_pool_that_is_imported_read_only,
        an_export_that_is_stopped_leaves_nothing,
        export_takes_the_same_memory_for_ten_times_the_data.slow(),
        the_sidecar_is_replaced_in_its_pod_and_put_back,
    ]
}

pub struct Rig {
    controller: Option<Replica>,
    pub engine: Engine,
    pub api: Api,
    /// The flags of the controller that [`Self::take_over`] starts.
    flags: Vec<String>,
    release: Release,
    plane: ControlPlane,
}

impl Rig {
    /// With an empty pool, and no controller yet.
    pub async fn prepare() -> Result<Self> {
        Self::around(Engine::new().await?).await
    }

    async fn around(engine: Engine) -> Result<Self> {
        let plane = ControlPlane::with_crds_for("cstor-replica").await?;
        plane.api.namespace("openebs").await?;
        let release = Release::install(&plane, "cstor-replica", scenario::values("node")).await?;
        Ok(Self {
            controller: None,
            engine,
            api: plane.api.clone(),
            flags: Vec::new(),
            release,
            plane,
        })
    }

    async fn start() -> Result<Self> {
        let mut rig = Self::prepare().await?;
        rig.controller = Some(rig.run_with(&[]).await?);
        Ok(rig)
    }

    pub async fn with_volume() -> Result<Self> {
        let rig = Self::start().await?;
        rig.api.apply("openebs", EXAMPLE).await?;
        until_phase(&rig.api, "Offline").await?;
        Ok(rig)
    }

    /// Starts a controller that need not wait for the Lease of one that was killed.
    pub async fn run_with(&self, flags: &[String]) -> Result<Replica> {
        self.run_via(self.plane.address, flags).await
    }

    /// Starts a controller that holds the Lease.
    pub async fn run_as_leader(&self) -> Result<Replica> {
        let controller = self.release.start(
            &self.plane,
            "controller",
            self.plane.address,
            |command, _| {
                command.envs(self.engine.environment());
            },
        );
        controller.await
    }

    async fn run_via(&self, server: std::net::SocketAddr, flags: &[String]) -> Result<Replica> {
        let controller = self
            .release
            .start(&self.plane, "controller", server, |command, _| {
                command
                    .envs(self.engine.environment())
                    .arg("--leader-elect=false")
                    .args(flags);
            });
        controller.await
    }

    /// Creates the replica and volume `name`, as the example with `changes` merged in.
    async fn add(&self, name: &str, changes: Value) -> Result<()> {
        let mut replica: Value = serde_yaml::from_str(&EXAMPLE.replace("pvc-ours", name))?;
        json_patch::merge(&mut replica, &changes);
        Ok(self
            .api
            .cluster
            .create::<Value>(REPLICA, &quintet::meta::Key::new("openebs", name), &replica)
            .await
            .map(drop)?)
    }

    async fn until(&self, name: &str, phase: &str, words: &str) -> Result<Value> {
        let holds = |replica: &Value| {
            replica["status"]["phase"] == phase
                && text(&replica["status"]["message"]).contains(words)
        };
        self.api
            .until(
                REPLICA,
                &format!("openebs/{name}"),
                &format!("is {phase}: {words}"),
                holds,
            )
            .await
    }

    async fn until_event(&self, namespace: &str, reason: &str, words: &str) -> Result<()> {
        e2e::eventually(&format!("an Event says {words}"), async || {
            let events = self.api.until_events(namespace, reason).await?;
            let messages: Vec<&str> = events.iter().map(|event| text(&event["message"])).collect();
            anyhow::ensure!(
                messages.iter().any(|message| message.contains(words)),
                "they say {messages:?}"
            );
            Ok(())
        })
        .await
    }

    /// Runs `cstor-replica` with these arguments, as the cluster's administrator.
    async fn command(&self, arguments: &str) -> Result<String> {
        e2e::run(
            self.api
                .command("cstor-replica")
                .args(arguments.split(' '))
                .envs(self.engine.environment()),
            "",
        )
        .await
    }
}

pub async fn core_job() -> Result<()> {
    let rig = Rig::start().await?;
    scenario::core_job(
        &rig.api,
        async |line| rig.engine.run(line).await,
        async || rig.engine.connect("pvc-ours", 1).await,
    )
    .await
}

pub async fn a_lost_volume_returns_without_quorum() -> Result<()> {
    let rig = Rig::with_volume().await?;
    let id = rig.api.get(REPLICA, OWN_REPLICA).await?["spec"]["replicaid"].take();
    rig.engine.run("zfs destroy -r cstor-pool/pvc-ours").await?;
    // The real engine lists a volume before it has set its properties.
    e2e::eventually("it is back, with its id", async || {
        e2e::ensure_eq!(
            rig.engine
                .properties("pvc-ours", "io.openebs:zvol_replica_id")
                .await?,
            text(&id)
        );
        Ok(())
    })
    .await?;
    e2e::ensure_eq!(rig.engine.properties("pvc-ours", "quorum").await?, "off");
    let _connection = rig.engine.connect("pvc-ours", 1).await?;
    until_phase(&rig.api, "NewReplicaDegraded").await?;

    // So does one that joins a volume, with what it asks for at creation.
    let spec = json!({"replicaid": "JOINER", "compression": "gzip-3", "blockSize": 512, "capacity": "1.5G"});
    rig.add(
        "joiner",
        json!({"spec": spec, "status": {"phase": "Recreate"}}),
    )
    .await?;
    rig.until("joiner", "Offline", "").await?;
    e2e::ensure_eq!(
        rig.engine
            .properties("joiner", "quorum,compression,volblocksize,volsize")
            .await?,
        "off gzip-3 512 1610612736"
    );
    Ok(())
}

pub async fn a_patch_that_admission_undoes_is_reported() -> Result<()> {
    let rig = Rig::start().await?;
    let drop_the_id = |object: &mut Value| {
        if let Some(spec) = object.get_mut("spec").and_then(Value::as_object_mut) {
            spec.remove("replicaid");
        }
    };
    let _webhook = e2e::Webhook::register(&rig.api, &[REPLICA], drop_the_id).await?;
    rig.add("overruled", json!({})).await?;
    rig.until(
        "overruled",
        "Init",
        "admission undoes the controller's patch",
    )
    .await
    .map(drop)
}

//! A pool's whole life, with a backup and a restore. A transfer that a fault has interrupted is asked
//! for again, as Velero's user would. One that is `Done` must have moved all of its data.

use std::{
    cell::{Cell, RefCell},
    net::Ipv4Addr,
    process::Command,
    sync::Arc,
};

use anyhow::{Result, bail, ensure};
use e2e::{
    Api, ControlPlane, Engine, Release, ThirdParty, Velero, condition, ensure_eq,
    proxy::Tap,
    scenarios::{
        cstor_objects::{
            self, BACKUP, CLAIM, COMPLETED_BACKUP, INSTANCE, RESTORE, claim_device, raid_groups,
        },
        cstor_replica::{REPLICA, values},
    },
    text,
};
use parking_lot::Mutex;
use quintet::meta::{Key, Kind, Meta, sha256};
use serde::Deserialize;
use serde_json::{Value, json};
use tokio::io::AsyncWriteExt;
use tokio_util::task::AbortOnDropHandle;

use super::CstorReplica;
use crate::chaos::scenario::{SUBJECT, Scenario};

const POOL: &str = "apps/pool";
const SOURCE: &str = "apps/source";
const COPY: &str = "apps/copy";
const HISTORY: &str = "apps/daily-source";
const TRANSFER: &str = "apps/daily";
/// The first is the device that [`SUBJECT`] claims.
const DISKS: [&str; 3] = ["web", "added", "replacement"];
const DATA: &[u8] = &[7; 8192];
/// A run has at most one fault that ends a process.
const MOST_RETRIES: u32 = 1;

pub struct CstorPool {
    api: Api,
    engine: Engine,
    /// The UID of this run's instance.
    uid: RefCell<String>,
    retries: Cell<u32>,
    /// The addresses of the servers for backups and for restores.
    servers: [String; 2],
    /// The latest backup that has ended in good order.
    stored: Arc<Mutex<Vec<u8>>>,
    _serving: [AbortOnDropHandle<()>; 2],
}

impl Scenario for CstorPool {
    const CHART: &str = "cstor-replica";
    /// The instance must exist before its controller starts, so the first step claims its disk.
    const KIND: Kind = CLAIM;
    const WRITES: &[Kind] = &[INSTANCE, REPLICA, BACKUP, COMPLETED_BACKUP, RESTORE];
    const CHILD: Kind = CLAIM;
    const CRDS: &[Kind] = &[];
    const STEPS: &[&str] = &[
        "create", "back up", "restore", "expand", "replace", "destroy",
    ];
    const RANDOM: &[&str] = &["replicaid", "backupDest", "restoreSrc"];
    const HEARTBEATS: &[&str] = CstorReplica::HEARTBEATS;

    async fn install(plane: &mut ControlPlane, _: &Tap) -> Result<(Self, Release)> {
        ThirdParty::CSTOR_POOL.install(&plane.api).await?;
        ThirdParty::CSTOR_OPERATIONS.install(&plane.api).await?;
        // With a second instance, a list has a second page.
        plane
            .api
            .put(
                INSTANCE,
                "apps/sibling",
                cstor_objects::instance("stripe", "elsewhere"),
            )
            .await?;
        let (backups, restores) = (Velero::start().await?, Velero::start().await?);
        let servers = [backups.address.clone(), restores.address.clone()];
        let stored = Arc::<Mutex<Vec<u8>>>::default();
        let (to_store, to_serve) = (stored.clone(), stored.clone());
        let store = tokio::spawn(async move {
            loop {
                if let Ok(stream) = backups.store().await {
                    *to_store.lock() = stream;
                }
            }
        });
        let serve = tokio::spawn(async move {
            loop {
                if let Ok(mut connection) = restores.accept().await {
                    let stream = to_serve.lock().clone();
                    let _ = connection.write_all(&stream).await;
                }
            }
        });
        let scenario = Self {
            api: plane.api.clone(),
            engine: Engine::without_pool().await?,
            uid: RefCell::new("none-yet".into()),
            retries: Cell::default(),
            servers,
            stored,
            _serving: [store, serve].map(AbortOnDropHandle::new),
        };
        Ok((
            scenario,
            Release::install(plane, Self::CHART, values("node")).await?,
        ))
    }

    fn adjust(&self, command: &mut Command, _: Ipv4Addr) {
        command
            .envs(self.engine.environment())
            .env("OPENEBS_IO_CSPI_ID", &*self.uid.borrow());
        command.arg("--import-from").arg(self.engine.path(""));
    }

    fn objects(name: &str) -> Vec<(Kind, Value)> {
        vec![(CLAIM, cstor_objects::claim(name, None))]
    }

    /// Begins a run with blank disks, and with a new instance whose disk is not claimed yet.
    async fn clean_up(&self) -> Result<()> {
        for name in DISKS {
            let key = format!("apps/{name}");
            let _ = std::fs::remove_file(self.engine.path(name));
            claim_device(&self.api, &key, &self.engine.disk(name)?, None).await?;
            self.api
                .patch(CLAIM, &key, json!({"metadata": {"finalizers": null}}))
                .await?;
            self.api.delete(CLAIM, &key).await?;
        }
        self.api
            .put(INSTANCE, POOL, cstor_objects::instance("stripe", DISKS[0]))
            .await?;
        self.uid
            .replace(text(&self.api.get(INSTANCE, POOL).await?["metadata"]["uid"]).into());
        self.retries.set(0);
        self.stored.lock().clear();
        Ok(())
    }

    async fn check_good(&self, key: &Key, _: &[Ipv4Addr]) -> Result<()> {
        if key.to_string() == SUBJECT {
            self.ensure_pool(0).await?;
        }
        Ok(())
    }

    async fn act(&self, step: &str) -> Result<()> {
        let api = &self.api;
        match step {
            "back up" => {
                api.put(COMPLETED_BACKUP, HISTORY, json!({"spec": {}}))
                    .await?;
                self.add_replica(SOURCE, false).await
            }
            "restore" => self.add_replica(COPY, true).await,
            "expand" => self.change_disks(DISKS[1], None, "web added").await,
            "replace" => {
                self.change_disks(DISKS[2], Some(DISKS[0]), "replacement added")
                    .await
            }
            _ => {
                let objects = [
                    (INSTANCE, POOL),
                    (REPLICA, SOURCE),
                    (REPLICA, COPY),
                    (BACKUP, TRANSFER),
                    (RESTORE, TRANSFER),
                    (COMPLETED_BACKUP, HISTORY),
                ];
                for (kind, key) in objects {
                    api.delete(kind, key).await?;
                }
                Ok(())
            }
        }
    }

    async fn check(&self, step: &str, _: &[Ipv4Addr]) -> Result<()> {
        match step {
            "back up" => self.back_up().await,
            "restore" => self.restore().await,
            "expand" => self.ensure_ended("PoolExpansion").await,
            "replace" => {
                self.api.ensure_absent(CLAIM, SUBJECT).await?;
                self.ensure_ended("DiskReplacement").await
            }
            _ => {
                self.api.ensure_absent(INSTANCE, POOL).await?;
                ensure_eq!(self.engine.run("zpool get -Hp name -o name").await?, "");
                Ok(())
            }
        }
    }

    // The tests of bad objects use the scenario of replicas, which has the same controller.
    fn all_options(name: &str) -> Value {
        CstorReplica::all_options(name)
    }

    fn refused_extreme() -> (Value, &'static str) {
        CstorReplica::refused_extreme()
    }

    fn garbage() -> (Kind, Value, &'static str) {
        CstorReplica::garbage()
    }

    fn may_lose(step: &str, loss: &str) -> bool {
        loss.contains(&format!("{TRANSFER} was deleted")) || CstorReplica::may_lose(step, loss)
    }

    async fn outside(&self) -> Result<Value> {
        let datasets = "zfs list -H -r -t all -o name,quorum,io.openebs:targetip,dev.quintet:restoring cstor-pool";
        let dump = self
            .engine
            .run("zpool dump cstor-pool")
            .await
            .unwrap_or_default();
        let disks = DISKS.map(|name| dump.matches(&format!("/{name}\"")).count());
        Ok(json!({"datasets": self.engine.run(datasets).await.unwrap_or_default(), "disks": disks}))
    }

    fn crash_after_engine_calls(&self, calls: Option<u64>) -> Result<()> {
        self.engine.crash_controller_after(calls)
    }
}

impl CstorPool {
    async fn add_replica(&self, key: &str, is_restore: bool) -> Result<()> {
        let (kind, mut replica) = CstorReplica::objects(&Key::from(key).name).remove(0);
        replica["metadata"]["labels"]["cstorpoolinstance.openebs.io/uid"] =
            self.uid.borrow().as_str().into();
        replica["metadata"]["annotations"] = json!({"isRestoreVol": is_restore.to_string()});
        replica["spec"]["capacity"] = DATA.len().to_string().into();
        self.api.put(kind, key, replica).await
    }

    async fn change_disks(&self, new: &str, predecessor: Option<&str>, groups: &str) -> Result<()> {
        self.api
            .put(
                CLAIM,
                &format!("apps/{new}"),
                cstor_objects::claim(new, predecessor),
            )
            .await?;
        self.api
            .patch(
                INSTANCE,
                POOL,
                json!({"spec": {"dataRaidGroups": raid_groups(groups)}}),
            )
            .await
    }

    /// Plays the target, and then Velero.
    async fn back_up(&self) -> Result<()> {
        let engine = &self.engine;
        if engine.properties("source@one", "name").await.is_err() {
            let mut target = engine.connect("source", 1).await?;
            engine.write(&mut target, "source", 0, DATA).await?;
            engine.run("zfs snapshot cstor-pool/source@one").await?;
        }
        let backup =
            cstor_objects::backup(&self.uid.borrow(), "source", ["", "one"], &self.servers[0]);
        self.transfer(BACKUP, backup).await?;

        let sent = sha256(engine.pipe("zfs send cstor-pool/source@one", &[]).await?);
        ensure_eq!(sha256(&*self.stored.lock()), sent);
        ensure_eq!(
            self.api.get(COMPLETED_BACKUP, HISTORY).await?["spec"],
            json!({"lastSnapName": "one"})
        );
        self.ensure_replica(SOURCE, "Healthy").await?;
        self.ensure_pool(1).await.map(drop)
    }

    async fn restore(&self) -> Result<()> {
        let replica = self.api.get(REPLICA, COPY).await?;
        if replica["metadata"]["annotations"]["isRestoreVol"] == "true" {
            ensure!(
                replica["status"]["phase"] == "Error",
                "Velero waits: {}",
                replica["status"]
            );
            let restore = cstor_objects::restore(&self.uid.borrow(), "copy", &self.servers[1]);
            self.transfer(RESTORE, restore).await?;
            let completed =
                json!({"metadata": {"annotations": {"openebs.io/restore-completed": "true"}}});
            let read = Meta::deserialize(&replica["metadata"])?.version();
            self.api.cluster.patch(REPLICA, &read, completed).await?;
            bail!("the restore is being completed");
        }
        self.ensure_replica(COPY, "Offline").await?;
        self.ensure_pool(2).await.map(drop)
    }

    /// Asks for the transfer, again if it has failed. Fails until it is done.
    async fn transfer(&self, kind: Kind, request: Value) -> Result<()> {
        match self
            .api
            .cluster
            .get::<Value>(kind, &TRANSFER.into())
            .await?
        {
            Some(transfer) if transfer["status"] == "Done" => return Ok(()),
            Some(transfer) if transfer["status"] == "Failed" => {
                ensure!(
                    self.retries.get() < MOST_RETRIES,
                    "the {} has failed again",
                    kind.name
                );
                self.retries.set(self.retries.get() + 1);
                // The stream may have arrived just before the fault.
                let _ = self.engine.run("zfs destroy cstor-pool/copy@one").await;
                self.api.delete(kind, TRANSFER).await?;
            }
            Some(_) => {}
            None => self.api.put(kind, TRANSFER, request).await?,
        }
        bail!("the {} is not done", kind.name)
    }

    /// Fails unless the replica has the data, and its status shows that.
    async fn ensure_replica(&self, key: &str, phase: &str) -> Result<()> {
        let status = self.api.get(REPLICA, key).await?["status"].take();
        ensure!(
            status["phase"] == phase && status["snapshots"]["one"].is_object(),
            "{key} has the status {status}"
        );
        let export = format!("cstor-replica export {}@one", Key::from(key).name);
        ensure!(
            self.engine.pipe(&export, &[]).await? == DATA,
            "{key} has other data"
        );
        Ok(())
    }

    async fn ensure_pool(&self, volumes: u64) -> Result<Value> {
        let instance = self.api.get(INSTANCE, POOL).await?;
        let status = &instance["status"];
        let counts = [&status["provisionedReplicas"], &status["healthyReplicas"]];
        let is_sound = status["phase"] == "ONLINE" && condition(&instance, "Stalled").is_null();
        ensure!(
            is_sound && counts == [volumes, volumes.min(1)],
            "the pool has the status {status}"
        );
        Ok(instance)
    }

    async fn ensure_ended(&self, change: &str) -> Result<()> {
        let instance = self.ensure_pool(2).await?;
        ensure_eq!(condition(&instance, change)["status"], "False");
        self.ensure_replica(SOURCE, "Healthy").await
    }
}

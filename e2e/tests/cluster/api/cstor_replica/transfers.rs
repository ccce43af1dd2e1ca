//! Backups and restores, with a stand-in for Velero's plugin.

use anyhow::{Context, Result, ensure};
use e2e::{
    Release, ThirdParty, Velero, ensure_eq, ext4_image, run,
    scenarios::{
        cstor_objects::{BACKUP, COMPLETED_BACKUP, RESTORE, backup, restore},
        cstor_replica::{self as scenario, OWN_REPLICA, REPLICA},
    },
};
use quintet::meta::{Kind, sha256};
use serde_json::{Value, json};
use tokio::{io::AsyncWriteExt, process::Command};

use super::Rig;

const POOL: &str = "our-instance";
const HISTORY: &str = "openebs/daily-pvc-ours";
const SIZE: u64 = 8 << 20;

impl Rig {
    /// With a controller, and the empty volume `pvc-ours`.
    async fn for_transfers() -> Result<(Self, Velero)> {
        let mut rig = Self::prepare().await?;
        ThirdParty::CSTOR_OPERATIONS.install(&rig.api).await?;
        rig.controller = Some(rig.run_with(&[]).await?);
        rig.add("pvc-ours", json!({"spec": {"capacity": "8Mi"}}))
            .await?;
        rig.until("pvc-ours", "Offline", "").await?;
        Ok((rig, Velero::start().await?))
    }

    /// Writes to `pvc-ours`, and makes the snapshot `one`.
    async fn snapshot_some_data(&self) -> Result<()> {
        let mut target = self.engine.connect("pvc-ours", 1).await?;
        self.engine
            .write(&mut target, "pvc-ours", 0, &vec![7; 1 << 18])
            .await?;
        self.engine
            .run("zfs snapshot cstor-pool/pvc-ours@one")
            .await
            .map(drop)
    }

    /// Adds a replica of the instance `pool` that waits for a restore.
    async fn add_for_restore(&self, name: &str, pool: &str) -> Result<()> {
        let metadata = json!({"annotations": {"isRestoreVol": "true"}, "labels": {"cstorpoolinstance.openebs.io/uid": pool}});
        self.add(
            name,
            json!({"metadata": metadata, "spec": {"capacity": "8Mi"}}),
        )
        .await?;
        // Velero's plugin goes on only in this phase, in `Healthy` or in `Degraded`.
        self.until(name, "Error", "waiting for the restore")
            .await
            .map(drop)
    }

    async fn complete_restore(&self, name: &str) -> Result<()> {
        let key = format!("openebs/{name}");
        self.api
            .annotate(REPLICA, &key, "openebs.io/restore-completed", Some("true"))
            .await
    }

    async fn request(&self, kind: Kind, name: &str, transfer: Value) -> Result<()> {
        self.api
            .put(kind, &format!("openebs/{name}"), transfer)
            .await
    }

    async fn until_transfer(&self, kind: Kind, name: &str, status: &str) -> Result<()> {
        let key = format!("openebs/{name}");
        self.api
            .until(kind, &key, status, |transfer| transfer["status"] == status)
            .await
            .map(drop)
    }

    async fn until_failed(&self, kind: Kind, name: &str, cause: &str) -> Result<()> {
        self.until_transfer(kind, name, "Failed").await?;
        self.until_event("openebs", "TransferFailed", cause).await
    }

    async fn history(&self) -> Result<Value> {
        Ok(self.api.get(COMPLETED_BACKUP, HISTORY).await?["spec"].take())
    }

    async fn kill_controller(&mut self) -> Result<()> {
        self.controller
            .take()
            .context("no controller")?
            .process
            .kill()?;
        self.controller = Some(self.run_with(&[]).await?);
        Ok(())
    }
}

/// Two ext4 images, of which the second has one more file.
async fn two_versions() -> Result<[Vec<u8>; 2]> {
    let files = tempfile::tempdir()?;
    let mut random = fastrand::Rng::with_seed(1);
    let mut add = |name: &str, size| {
        let content: Vec<u8> = std::iter::repeat_with(|| random.u8(..))
            .take(size)
            .collect();
        std::fs::write(files.path().join(name), content)
    };
    add("a", 2 << 20)?;
    let first = ext4_image(files.path(), SIZE).await?;
    add("b", 100_000)?;
    Ok([first, ext4_image(files.path(), SIZE).await?])
}

pub async fn known_data_is_backed_up_restored_to_a_second_pool_and_exported() -> Result<()> {
    let (mut rig, velero) = Rig::for_transfers().await?;
    let images = two_versions().await?;
    rig.api
        .put(COMPLETED_BACKUP, HISTORY, json!({"spec": {}}))
        .await?;

    let mut target = rig.engine.connect("pvc-ours", 1).await?;
    let mut streams = Vec::new();
    let mut before = &vec![0; images[0].len()];
    for (image, snapshots) in images.iter().zip([["", "one"], ["one", "two"]]) {
        let chunks = image.chunks(1 << 16).zip(before.chunks(1 << 16));
        for (index, (chunk, _)) in (0..).zip(chunks).filter(|(_, (new, old))| new != old) {
            rig.engine
                .write(&mut target, "pvc-ours", index << 16, chunk)
                .await?;
        }
        before = image;
        let name = snapshots[1];
        rig.engine
            .run(&format!("zfs snapshot cstor-pool/pvc-ours@{name}"))
            .await?;
        rig.request(
            BACKUP,
            name,
            backup(POOL, "pvc-ours", snapshots, &velero.address),
        )
        .await?;
        streams.push(velero.store().await?);
        rig.until_transfer(BACKUP, name, "Done").await?;
    }
    ensure_eq!(
        rig.history().await?,
        json!({"lastSnapName": "two", "secondLastSnapName": "one"})
    );
    ensure!(
        streams[1].len() < streams[0].len(),
        "the second backup is not incremental"
    );
    // These are OpenEBS's commands.
    for (stream, arguments) in streams.iter().zip([
        "cstor-pool/pvc-ours@one",
        "-i cstor-pool/pvc-ours@one cstor-pool/pvc-ours@two",
    ]) {
        ensure_eq!(
            sha256(stream),
            sha256(
                rig.engine
                    .pipe(&format!("zfs send {arguments}"), &[])
                    .await?
            )
        );
    }

    // The first pool is lost, and a second instance has a new one.
    rig.stop().await?;
    drop(target);
    rig.engine.crash().await?;
    std::fs::remove_file(rig.engine.path("disk"))?;
    rig.engine.start().await?;
    rig.engine
        .run(&format!(
            "zpool create cstor-pool {}",
            rig.engine.disk("second")?
        ))
        .await?;
    let mut values = scenario::values("node");
    values["pool"]["cspiId"] = "second".into();
    rig.release = Release::install(&rig.plane, "cstor-replica", values).await?;
    rig.controller = Some(rig.run_with(&[]).await?);

    rig.add_for_restore("restored", "second").await?;
    for (stream, name) in streams.iter().zip(["one", "two"]) {
        rig.request(
            RESTORE,
            name,
            restore("second", "restored", &velero.address),
        )
        .await?;
        velero.serve(stream).await?;
        rig.until_transfer(RESTORE, name, "Done").await?;
    }
    rig.complete_restore("restored").await?;
    rig.until("restored", "Offline", "has not connected")
        .await?;
    let _target = rig.engine.connect("restored", 1).await?;
    rig.until("restored", "Healthy", "").await?;

    for (image, source) in images.iter().zip(["restored@one", "restored"]) {
        let file = rig
            .engine
            .path(&format!("{source}.img"))
            .display()
            .to_string();
        let printed = rig
            .engine
            .run(&format!("cstor-replica export {source} --output {file}"))
            .await?;
        ensure_eq!(printed, format!("{}  {file}\n", sha256(image)));
        ensure_eq!(sha256(std::fs::read(&file)?), sha256(image));
        run(Command::new("e2fsck").args(["-f", "-n", &file]), "").await?;
    }
    Ok(())
}

pub async fn an_interrupted_restore_fails_and_its_replica_gets_no_target() -> Result<()> {
    let (mut rig, velero) = Rig::for_transfers().await?;
    rig.snapshot_some_data().await?;
    let stream = rig
        .engine
        .pipe("zfs send cstor-pool/pvc-ours@one", &[])
        .await?;
    let half = &stream[..stream.len() / 2];
    let into = |volume| restore(POOL, volume, &velero.address);
    let volumes = ["cut", "killed", "deleted", "unseen"];
    for volume in volumes {
        rig.add_for_restore(volume, POOL).await?;
    }

    rig.request(RESTORE, "cut", into("cut")).await?;
    velero.serve(half).await?;
    rig.until_failed(RESTORE, "cut", "incomplete stream")
        .await?;

    rig.request(RESTORE, "killed", into("killed")).await?;
    let mut connection = velero.accept().await?;
    connection.write_all(half).await?;
    rig.kill_controller().await?;
    rig.until_failed(RESTORE, "killed", "the controller stopped")
        .await?;

    rig.request(RESTORE, "deleted", into("deleted")).await?;
    let mut connection = velero.accept().await?;
    connection.write_all(half).await?;
    rig.api.delete(RESTORE, "openebs/deleted").await?;
    ensure!(
        tokio::io::copy(&mut connection, &mut tokio::io::sink())
            .await
            .is_err(),
        "it was not reset"
    );

    // OpenEBS fails the restore of a pool whose pod is down.
    let mut failed = into("unseen");
    failed["status"] = "Failed".into();
    rig.request(RESTORE, "unseen", failed).await?;
    rig.until("unseen", "Error", "unseen is not done").await?;
    rig.api.delete(RESTORE, "openebs/unseen").await?;

    for volume in volumes {
        rig.complete_restore(volume).await?;
        rig.until(
            volume,
            "Error",
            &format!("the restore {volume} did not finish"),
        )
        .await?;
        ensure_eq!(
            rig.engine.properties(volume, "io.openebs:targetip").await?,
            ""
        );
    }

    // The two remedies that the message names.
    rig.api.delete(RESTORE, "openebs/cut").await?;
    rig.request(RESTORE, "again", into("cut")).await?;
    velero.serve(&stream).await?;
    rig.until_transfer(RESTORE, "again", "Done").await?;
    rig.until("cut", "Offline", "has not connected").await?;
    rig.engine.run("zfs destroy -r cstor-pool/killed").await?;
    rig.until("killed", "Offline", "has not connected").await?;
    ensure_eq!(rig.engine.properties("killed", "quorum").await?, "off");

    rig.request(RESTORE, "over-data", into("pvc-ours")).await?;
    rig.until_failed(RESTORE, "over-data", "may be in use")
        .await?;
    ensure!(rig.api.get(REPLICA, OWN_REPLICA).await?["status"]["snapshots"]["one"].is_object());
    Ok(())
}

pub async fn a_backup_fails_unless_its_server_has_all_of_it() -> Result<()> {
    let (mut rig, velero) = Rig::for_transfers().await?;
    rig.snapshot_some_data().await?;
    rig.api
        .put(COMPLETED_BACKUP, HISTORY, json!({"spec": {}}))
        .await?;
    let of = |snapshots| backup(POOL, "pvc-ours", snapshots, &velero.address);

    rig.request(BACKUP, "no-base", of(["gone", "one"])).await?;
    rig.until_failed(BACKUP, "no-base", "no snapshot pvc-ours@gone")
        .await?;
    rig.request(BACKUP, "junk", of(["", "one; reboot"])).await?;
    rig.until_transfer(BACKUP, "junk", "Invalid").await?;
    rig.until_event("openebs", "InvalidSpec", "spec.snapName")
        .await?;

    // The whole stream fits into the sockets, and the server closes without having read it.
    rig.request(BACKUP, "unread", of(["", "one"])).await?;
    let connection = velero.accept().await?;
    let controller = rig.controller.as_ref().context("no controller")?;
    controller
        .until_metric("cstor_replica_transferred_bytes_total", "backup", |bytes| {
            bytes > 1 << 18
        })
        .await?;
    drop(connection);
    rig.until_failed(BACKUP, "unread", "the connection to")
        .await?;
    controller
        .until_metric("cstor_replica_transfers_total", "Failed", |count| {
            count == 2
        })
        .await?;

    rig.request(BACKUP, "killed", of(["", "one"])).await?;
    let _connection = velero.accept().await?;
    rig.kill_controller().await?;
    rig.until_failed(BACKUP, "killed", "the controller stopped")
        .await?;
    ensure_eq!(rig.history().await?, json!({}));

    // A backup in the old API, whose schedule has its history there.
    let [old_backup, old_history] = [BACKUP, COMPLETED_BACKUP]
        .map(|kind| Kind::new("openebs.io/v1alpha1", kind.name, kind.plural));
    rig.api
        .put(
            old_history,
            HISTORY,
            json!({"spec": {"prevSnapName": "zero"}}),
        )
        .await?;
    rig.request(old_backup, "old", of(["", "one"])).await?;
    velero.store().await?;
    rig.until_transfer(old_backup, "old", "Done").await?;
    ensure_eq!(
        rig.api.get(old_history, HISTORY).await?["spec"],
        json!({"prevSnapName": "one", "snapName": "zero"})
    );

    // A controller that stopped between the history and the status had done its work.
    rig.api
        .patch(old_backup, "openebs/old", json!({"status": "InProgress"}))
        .await?;
    rig.until_transfer(old_backup, "old", "Done").await
}

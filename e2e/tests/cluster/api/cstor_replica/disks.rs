//! An instance's pool from its creation to its destruction.

use std::{io::Read, process::Command};

use anyhow::{Context, Result, ensure};
use e2e::{
    Engine, ThirdParty, condition, ensure_eq, run,
    scenarios::{
        cstor_objects::{BLOCK_DEVICE, CLAIM, INSTANCE, claim_device, instance, raid_groups},
        cstor_replica::{OWN_REPLICA, REPLICA},
    },
    text,
};
use quintet::{meta::sha256, parse::parse_quantity};
use serde_json::{Value, json};

use super::{Rig, pool::POOL};

impl Rig {
    /// With no pool and no controller, and with the blank and claimed devices `names`.
    async fn with_devices(names: &[&str]) -> Result<Self> {
        let mut rig = Self::around(Engine::without_pool().await?).await?;
        ThirdParty::CSTOR_POOL.install(&rig.api).await?;
        ThirdParty::CSTOR_OPERATIONS.install(&rig.api).await?;
        rig.flags = vec![format!("--import-from={}", rig.engine.path("").display())];
        for name in names {
            rig.add_device(name, None).await?;
        }
        Ok(rig)
    }

    async fn add_device(&self, name: &str, predecessor: Option<&str>) -> Result<()> {
        claim_device(
            &self.api,
            &format!("openebs/{name}"),
            &self.engine.disk(name)?,
            predecessor,
        )
        .await
    }

    /// Creates `instance`, and starts its controller. Returns the instance's UID.
    async fn serve(&mut self, instance: Value) -> Result<String> {
        let pool = |uid: &str| json!({"node": "node", "cspiId": uid, "name": "pool"});
        self.take_over(INSTANCE, POOL, instance, pool).await
    }

    async fn ask_for(&self, groups: &str) -> Result<()> {
        self.api
            .patch(
                INSTANCE,
                POOL,
                json!({"spec": {"dataRaidGroups": raid_groups(groups)}}),
            )
            .await
    }

    async fn until_condition(&self, name: &str, status: &str, words: &str) -> Result<Value> {
        let holds = |instance: &Value| {
            let found = condition(instance, name);
            found["status"] == status && text(&found["message"]).contains(words)
        };
        self.api
            .until(
                INSTANCE,
                POOL,
                &format!("has {name} {status}: {words}"),
                holds,
            )
            .await
    }

    async fn until_online(&self) -> Result<Value> {
        let holds = |instance: &Value| {
            instance["status"]["phase"] == "ONLINE" && condition(instance, "Stalled").is_null()
        };
        self.api.until(INSTANCE, POOL, "is online", holds).await
    }

    /// A digest of where a device would get a pool's label.
    fn start_of(&self, device: &str) -> Result<String> {
        let mut start = Vec::new();
        std::fs::File::open(self.engine.path(device))?
            .take(1 << 20)
            .read_to_end(&mut start)?;
        Ok(sha256(start))
    }
}

pub async fn a_pool_is_created_expanded_mended_and_destroyed() -> Result<()> {
    let mut rig = Rig::with_devices(&["a", "b", "c", "d", "log"]).await?;
    let blank = rig.start_of("a")?;
    let mut new = instance("mirror", "a b");
    new["spec"]["writeCacheRaidGroups"] = raid_groups("log");
    new["spec"]["poolConfig"]["writeCacheGroupType"] = "stripe".into();
    new["versionDetails"] = json!({"desired": "3.6.0", "status": {"current": "3.3.0"}});
    let uid = rig.serve(new).await?;
    let created = rig.until_online().await?;
    ensure_eq!(
        created["metadata"]["finalizers"],
        json!(["openebs.io/pool-protection"])
    );
    ensure_eq!(created["versionDetails"]["status"]["current"], "3.6.0");
    ensure_eq!(
        rig.engine
            .run("zfs list -Hp -o compression cstor-pool")
            .await?,
        "lz4\n"
    );

    let labels = json!({"cstorpoolinstance.openebs.io/uid": uid});
    rig.add(
        "pvc-ours",
        json!({"metadata": {"labels": labels}, "spec": {"capacity": "1Mi"}}),
    )
    .await?;
    rig.until("pvc-ours", "Offline", "").await?;
    let mut target = rig.engine.connect("pvc-ours", 1).await?;
    let data: Vec<u8> = std::iter::repeat_with(|| fastrand::u8(..))
        .take(1 << 20)
        .collect();
    rig.engine.write(&mut target, "pvc-ours", 0, &data).await?;

    rig.ask_for("a b, c d").await?;
    let total = |instance: &Value| {
        parse_quantity(text(&instance["status"]["capacity"]["total"])).unwrap_or_default()
    };
    rig.until_condition("PoolExpansion", "False", "").await?;
    rig.api
        .until(INSTANCE, POOL, "has grown", |grown| {
            total(grown) > total(&created) * 1.9
        })
        .await?;

    // Both of the first disks are replaced, so the data must have been copied.
    rig.engine
        .run(&format!(
            "zpool offline cstor-pool {}",
            rig.engine.path("b").display()
        ))
        .await?;
    let degraded = rig
        .until_condition("DiskUnavailable", "True", "cannot use b")
        .await?;
    ensure_eq!(degraded["status"]["phase"], "DEGRADED");
    rig.add_device("small", None).await?;
    std::fs::File::create(rig.engine.path("small"))?.set_len(100 << 20)?;
    rig.ask_for("a small, c d").await?;
    rig.until_condition("Stalled", "True", "small has 104857600 bytes, and needs")
        .await?;
    for (old, new, groups) in [("b", "e", "a e, c d"), ("a", "f", "f e, c d")] {
        replace(&rig, old, new, groups).await?;
    }
    rig.until_condition("DiskUnavailable", "False", "").await?;
    drop(target);
    rig.engine.crash().await?;
    rig.until_pool(INSTANCE, POOL, json!({"phase": "OFFLINE"}))
        .await?;
    rig.engine.start().await?;
    rig.until_online().await?;
    ensure_eq!(
        sha256(
            rig.engine
                .pipe("cstor-replica export --force pvc-ours", &[])
                .await?
        ),
        sha256(data)
    );

    rig.ask_for("f e").await?;
    rig.until_condition("Stalled", "True", "can neither remove a disk")
        .await?;

    rig.engine
        .run("zfs create -s -o io.openebs:zvol_replica_id=A -V 8192 cstor-pool/stray")
        .await?;
    rig.api.delete(INSTANCE, POOL).await?;
    rig.until_condition("Stalled", "True", "waits for the replicas pvc-ours")
        .await?;
    rig.api.delete(REPLICA, OWN_REPLICA).await?;
    rig.until_condition("Stalled", "True", "waits for the datasets stray")
        .await?;
    rig.engine.run("zfs destroy -r cstor-pool/stray").await?;
    rig.api.until_gone(INSTANCE, POOL).await?;
    ensure_eq!(rig.engine.run("zpool get -Hp name -o name").await?, "");
    ensure_eq!(rig.start_of("f")?, blank);
    Ok(())
}

/// Does as OpenEBS's operator does. The old disk is lost once its claim has gone.
async fn replace(rig: &Rig, old: &str, new: &str, groups: &str) -> Result<()> {
    let [old_claim, new_claim] = [old, new].map(|name| format!("openebs/{name}"));
    rig.add_device(new, Some(old)).await?;
    rig.engine.control("resilver", Some(""))?;
    rig.ask_for(groups).await?;
    if !e2e::is_sealed() {
        rig.until_event(
            "openebs",
            "DiskReplacement",
            &format!("with {}", rig.engine.path(new).display()),
        )
        .await?;
        rig.until_condition("DiskReplacement", "True", new).await?;
        let controller = rig.controller.as_ref().context("no controller")?;
        let dumps = controller
            .metric("cstor_replica_engine_calls_total", "zpool dump")
            .await?;
        controller
            .until_metric("cstor_replica_engine_calls_total", "zpool dump", |now| {
                now > dumps + 1
            })
            .await?;
        rig.api.get(CLAIM, &old_claim).await?;
        rig.engine.control("resilver", None)?;
    }
    rig.api.until_gone(CLAIM, &old_claim).await?;
    ensure!(
        !rig.engine
            .run("zpool dump cstor-pool")
            .await?
            .contains("replacing"),
        "the old disk is still needed"
    );
    std::fs::remove_file(rig.engine.path(old))?;
    rig.api
        .until(CLAIM, &new_claim, "has no predecessor", |claim| {
            claim["metadata"]["annotations"].is_null()
        })
        .await?;
    rig.until_condition("DiskReplacement", "False", "")
        .await
        .map(drop)
}

pub async fn no_device_that_holds_anything_is_formatted() -> Result<()> {
    let mut rig = Rig::with_devices(&["a", "ext4", "pooled", "elsewhere", "unclaimed"]).await?;
    let path = |name| rig.engine.path(name).display().to_string();
    let mut mkfs = Command::new("mkfs.ext4");
    mkfs.args(["-q", &path("ext4")]);
    run(&mut mkfs.into(), "").await?;
    rig.engine
        .run(&format!("zpool create other {}", path("pooled")))
        .await?;
    rig.engine.run("zpool export other").await?;
    let elsewhere = json!({"metadata": {"labels": {"kubernetes.io/hostname": "other"}}});
    rig.api
        .patch(BLOCK_DEVICE, "openebs/elsewhere", elsewhere)
        .await?;
    rig.api
        .patch(
            CLAIM,
            "openebs/unclaimed",
            json!({"metadata": {"labels": null}}),
        )
        .await?;

    // blkid does not know the stand-in's label, and so its zpool is the one to refuse.
    let has_pool = if e2e::is_sealed() {
        "holds zfs_member"
    } else {
        "is part of pool"
    };
    let refusals = [
        ("ext4", "holds ext4"),
        ("pooled", has_pool),
        ("elsewhere", "on the node other"),
        ("unclaimed", "no BlockDeviceClaim"),
    ];
    let starts = |rig: &Rig| {
        refusals
            .iter()
            .map(|(name, _)| rig.start_of(name))
            .collect::<Result<Vec<_>>>()
    };
    let before = starts(&rig)?;

    rig.serve(instance("stripe", "a ext4")).await?;
    let refused = rig.until_condition("Stalled", "True", "holds ext4").await?;
    ensure_eq!(refused["status"]["phase"], Value::Null);
    rig.ask_for("a").await?;
    rig.until_online().await?;
    for (name, cause) in refusals {
        // As an expansion, and as a replacement.
        for groups in [&format!("a {name}"), name] {
            rig.ask_for(groups).await?;
            rig.until_condition("Stalled", "True", cause).await?;
            rig.ask_for("a").await?;
            rig.until_online().await?;
        }
    }
    ensure_eq!(starts(&rig)?, before);
    Ok(())
}

pub async fn a_deleted_instance_waits_while_its_pool_may_be_on_a_disk() -> Result<()> {
    let mut rig = Rig::with_devices(&["a"]).await?;
    let disk = rig.engine.path("a");
    rig.engine
        .run(&format!("zpool create cstor-legacy {}", disk.display()))
        .await?;
    rig.engine.run("zpool export cstor-legacy").await?;
    let mut migrated = instance("stripe", "a");
    migrated["metadata"]["annotations"] =
        json!({"import.cspi.cstor.openebs.io/existing-pool-name": "cstor-legacy"});
    migrated["metadata"]["finalizers"] = json!(["openebs.io/pool-protection"]);
    // The controller cannot import the pool.
    rig.flags.clear();
    rig.serve(migrated).await?;

    rig.api.delete(INSTANCE, POOL).await?;
    rig.until_condition("Stalled", "True", "the pool cstor-legacy is on the disks")
        .await?;
    std::fs::remove_file(&disk)?;
    rig.until_condition("Stalled", "True", "the BlockDevice a is away")
        .await?;
    rig.engine.disk("a")?;
    rig.api.until_gone(INSTANCE, POOL).await
}

pub async fn a_pool_that_has_existed_is_imported_or_missed_but_never_made_anew() -> Result<()> {
    let mut rig = Rig::with_devices(&["a"]).await?;
    let disk = rig.engine.path("a");
    rig.engine
        .run(&format!("zpool create cstor-legacy {}", disk.display()))
        .await?;
    rig.engine
        .run("zfs create -s -o io.openebs:zvol_replica_id=A -V 8192 cstor-legacy/data")
        .await?;
    rig.engine.run("zpool export cstor-legacy").await?;

    // A migration from a legacy pool.
    let mut migrated = instance("stripe", "a");
    migrated["metadata"]["annotations"] =
        json!({"import.cspi.cstor.openebs.io/existing-pool-name": "cstor-legacy"});
    rig.flags.push("--replaces-sidecar".into());
    let uid = rig.serve(migrated).await?;
    ensure_eq!(
        rig.until_online().await?["metadata"]["annotations"],
        Value::Null
    );
    ensure_eq!(rig.engine.volumes().await?, ["data"]);
    let verdicts = rig
        .command(&format!("check --cspi-id={uid} --pool-name=pool"))
        .await?;
    ensure!(verdicts.starts_with("cstor-pool: keep"), "{verdicts}");

    // A blank disk has taken the path of the pool's.
    let away = tempfile::tempdir()?;
    rig.engine.crash().await?;
    std::fs::rename(&disk, away.path().join("a"))?;
    rig.engine.disk("a")?;
    let blank = rig.start_of("a")?;
    rig.engine.start().await?;
    let lost = rig
        .until_condition("PoolLost", "True", "no such pool available")
        .await?;
    ensure_eq!(lost["status"]["phase"], "OFFLINE");
    ensure_eq!(rig.start_of("a")?, blank);
    let controller = rig.controller.as_ref().context("no controller")?;
    controller.until_readyz(503, "is not imported").await?;
    std::fs::rename(away.path().join("a"), &disk)?;
    controller.until_readyz(200, "ok").await?;
    rig.until_condition("PoolLost", "False", "").await?;

    rig.api.delete(INSTANCE, POOL).await?;
    rig.until_condition("Stalled", "True", "waits for the datasets data")
        .await?;
    rig.api
        .annotate(INSTANCE, POOL, "quintet.dev/abandon", Some("true"))
        .await?;
    rig.api.until_gone(INSTANCE, POOL).await?;
    ensure_eq!(rig.engine.volumes().await?, ["data"]);
    Ok(())
}

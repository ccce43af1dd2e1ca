//! The next step of a backup or a restore, and what an unfinished restore means for its replica.

use std::sync::Arc;

use jiff::{SignedDuration, Timestamp};
use quintet::{
    meta::Meta,
    outcome::{Error, Result},
};
use serde_json::{Value, json};

use super::claims::{Claim, id_of};
use crate::{
    api::{HistoryApi, Reason, Replica, Transfer, TransferPhase, names::VOLUME_LABEL},
    model::{Flow, Inventory, Name, Stream, volume},
};

/// How long after its creation a transfer may still begin. Velero's plugin has one port for all
/// volumes, so a late transfer could overwrite another's backup, or be sent another's data.
const START_WINDOW: SignedDuration = SignedDuration::from_mins(5);

/// How far this process has come with a transfer.
#[derive(Clone, Debug, PartialEq)]
pub enum Progress {
    /// It has sent the write of `InProgress`, and no data.
    Announced,
    Running,
    /// The stream has ended: whole, after so many bytes, or with an error.
    Ended(Result<u64>),
}

#[derive(Debug, PartialEq)]
pub enum TransferStep {
    /// Checks the pool, and enters `InProgress`.
    Announce,
    Start,
    Wait,
    Succeed(u64),
    Fail(Error),
    /// Ends a transfer that another process began.
    Recover,
    /// The transfer has ended, or someone has ended it. Its stream is stopped.
    Forget,
}

pub fn next_step(transfer: &Transfer, progress: Option<Progress>, now: Timestamp) -> TransferStep {
    let is_late = now.duration_since(transfer.meta.creation_timestamp) > START_WINDOW;
    match (transfer.phase, progress) {
        _ if transfer.meta.is_deleting() => TransferStep::Forget,
        (TransferPhase::Done | TransferPhase::Failed | TransferPhase::Invalid, _) => TransferStep::Forget,
        (_, Some(Progress::Running)) => TransferStep::Wait,
        (_, Some(Progress::Ended(Ok(bytes)))) => TransferStep::Succeed(bytes),
        (_, Some(Progress::Ended(Err(error)))) => TransferStep::Fail(error),
        (TransferPhase::InProgress, None) => TransferStep::Recover,
        _ if is_late => TransferStep::Fail(refusal(
            "it could not begin within five minutes, and its server may be serving another volume by now".into(),
        )),
        (TransferPhase::InProgress, Some(Progress::Announced)) => TransferStep::Start,
        (TransferPhase::Pending, _) => TransferStep::Announce,
    }
}

/// The error for a transfer whose process ended before the transfer did.
pub fn interrupted() -> Error {
    refusal("the controller stopped during the transfer".into())
}

/// Fails unless the pool is ready for `stream`. A stall is final. `replicas` are all those of the pool.
pub fn check_volume(
    stream: &Stream,
    inventory: &Inventory,
    replicas: &[Arc<Replica>],
) -> Result<()> {
    let name = &stream.volume;
    let dataset = inventory.get(name.as_str());
    if let Flow::Send { snapshot, base } = &stream.flow {
        let has = |snapshot: &Name| {
            dataset.is_some_and(|dataset| dataset.snapshots.contains_key(snapshot.as_str()))
        };
        return match base
            .iter()
            .chain([snapshot])
            .find(|snapshot| !has(snapshot))
        {
            Some(missing) => Err(refusal(format!(
                "this pool has no snapshot {name}@{missing}"
            ))),
            None => Ok(()),
        };
    }

    let (Some(dataset), Some(replica)) = (dataset, holder(name, inventory, replicas)) else {
        let why = format!("waiting for a replica to make the volume {name} on this pool");
        return Err(Error::wait(Reason::TransferWaiting, why));
    };
    if replica.meta.is_paused() {
        let why = format!("waiting while the replica {} is paused", replica.meta.name);
        return Err(Error::wait(Reason::TransferWaiting, why));
    }
    // To receive is to overwrite. A volume that has had a target has also lost the annotation.
    if !dataset.target.is_empty() || !volume::is_restore(&replica.meta) {
        return Err(refusal(format!(
            "the volume {name} may be in use, and is left alone: a restore needs a replica that has \
             isRestoreVol and no target yet"
        )));
    }
    Ok(())
}

/// The replica whose volume is the dataset `name`.
fn holder<'a>(
    name: &Name,
    inventory: &Inventory,
    replicas: &'a [Arc<Replica>],
) -> Option<&'a Arc<Replica>> {
    let dataset = inventory.get(name.as_str())?;
    replicas.iter().find(|replica| {
        let claim = Claim {
            meta: &replica.meta,
            id: id_of(replica),
            inventory,
        };
        replica.meta.label(VOLUME_LABEL) == Some(name.as_str())
            && dataset.replica_id == claim.id
            && claim.check(replicas).is_ok()
    })
}

fn refusal(why: String) -> Error {
    Error::stall(Reason::TransferFailed, why)
}

/// Fails if the latest of the pool's `restores` into the volume of `replica` is not done.
///
/// OpenEBS reports a restore as done if the last replica that it lists is, whatever became of the
/// others. Velero's plugin then marks all replicas as completed.
pub fn check_restored(replica: &Meta, volume: &Name, restores: &[Transfer]) -> Result<()> {
    match latest_restore(replica, volume, restores) {
        Some(restore) if restore.phase != TransferPhase::Done => {
            Err(not_restored(&restore.meta.name))
        }
        _ => Ok(()),
    }
}

/// The volume that is yet to be marked with the restore that has `failed`, if there is one. A restore
/// that fails before its stream begins has set no mark. `restores` and `replicas` are the pool's.
pub fn volume_to_mark<'a>(
    failed: &Transfer,
    restores: impl IntoIterator<Item = &'a Transfer>,
    inventory: &Inventory,
    replicas: &[Arc<Replica>],
) -> Option<Name> {
    let name = Name::new(&failed.field("volumeName")).ok()?;
    let (dataset, replica) = (
        inventory.get(name.as_str())?,
        holder(&name, inventory, replicas)?,
    );
    let is_waiting =
        dataset.target.is_empty() && volume::is_restore(&replica.meta) && !replica.meta.is_paused();
    let is_latest = latest_restore(&replica.meta, &name, restores)? == failed;
    (is_waiting && is_latest && dataset.restoring.is_empty()).then_some(name)
}

/// Of two from the same second, the one that is not done counts as the later.
fn latest_restore<'a>(
    replica: &Meta,
    volume: &Name,
    restores: impl IntoIterator<Item = &'a Transfer>,
) -> Option<&'a Transfer> {
    restores
        .into_iter()
        .filter(|restore| restore.field("volumeName") == volume.as_str())
        .filter(|restore| restore.meta.creation_timestamp >= replica.creation_timestamp)
        .max_by_key(|restore| {
            (
                restore.meta.creation_timestamp,
                restore.phase != TransferPhase::Done,
            )
        })
}

/// The error for a replica that is marked as restored, although the CStorRestore `name` is not done.
pub(super) fn not_restored(name: &str) -> Error {
    Error::wait(
        Reason::NotRestored,
        format!(
            "the restore {name} did not finish, so the volume gets no target; repeat that restore, or \
             destroy its dataset to have it rebuilt from its peers"
        ),
    )
}

/// The name of the CStorCompletedBackup of a backup's schedule and volume.
pub fn history_name(backup: &Transfer) -> String {
    format!(
        "{}-{}",
        backup.field("backupName"),
        backup.field("volumeName")
    )
}

/// The patch that records `backup` in a CStorCompletedBackup with this `spec`, unless it is recorded.
pub fn history_patch(api: &HistoryApi, spec: &Value, backup: &Transfer) -> Option<Value> {
    let snapshot = backup.field("snapName");
    if api.fields.iter().any(|field| spec[field] == snapshot) {
        return None;
    }
    let [latest, previous] = api.fields;
    Some(json!({"spec": {latest: snapshot, previous: spec[latest]}}))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::{
        api::{Direction, HISTORY_APIS, names::IS_RESTORE},
        plan::fixtures::{inventory, replica_with},
    };

    fn transfer(phase: &str, created: i64, spec: &Value) -> Transfer {
        let metadata = json!({"name": phase, "creationTimestamp": at(created)});
        let object = json!({"metadata": metadata, "spec": spec, "status": phase});
        serde_json::from_str(&object.to_string()).unwrap()
    }

    fn at(second: i64) -> Timestamp {
        Timestamp::from_second(second).unwrap()
    }

    fn stream(direction: Direction, changes: &Value) -> Result<Stream> {
        let mut spec = json!({"volumeName": "v", "snapName": "s", "backupDest": "velero:9001", "restoreSrc": " [::1]:9000\n"});
        spec.as_object_mut()
            .unwrap()
            .extend(changes.as_object().unwrap().clone());
        Stream::new(direction, &transfer("", 0, &spec))
    }

    #[test]
    fn data_flows_only_after_this_process_has_announced_it_in_time() {
        let step =
            |phase, progress, now| next_step(&transfer(phase, 0, &Value::Null), progress, at(now));
        for phase in ["", "Pending", "Init"] {
            assert_eq!(step(phase, None, 300), TransferStep::Announce);
            assert_eq!(
                step(phase, Some(Progress::Announced), 0),
                TransferStep::Announce
            );
            assert!(matches!(step(phase, None, 301), TransferStep::Fail(_)));
        }
        assert_eq!(
            step("InProgress", Some(Progress::Announced), 0),
            TransferStep::Start
        );
        assert!(matches!(
            step("InProgress", Some(Progress::Announced), 301),
            TransferStep::Fail(_)
        ));
        assert_eq!(
            step("InProgress", Some(Progress::Running), 9000),
            TransferStep::Wait
        );
        assert_eq!(step("InProgress", None, 0), TransferStep::Recover);
        for phase in ["Done", "Failed", "Invalid", "junk"] {
            assert_eq!(
                step(phase, Some(Progress::Running), 0),
                TransferStep::Forget
            );
        }
    }

    #[test]
    fn no_field_can_become_an_option_or_another_dataset() {
        for (field, value) in [
            ("volumeName", "../other"),
            ("snapName", "s; reboot"),
            ("prevSnapName", "-R"),
            ("backupDest", "velero"),
            ("backupDest", "http://velero:9001"),
        ] {
            let refusal = stream(Direction::Backup, &json!({field: value})).unwrap_err();
            assert!(
                refusal.message.starts_with(&format!("spec.{field}")),
                "{refusal}"
            );
        }
    }

    #[test]
    fn a_backup_needs_both_of_its_snapshots() {
        let mut pool = inventory(&[("v", "ID")]);
        pool.get_mut("v").unwrap().snapshots.insert("s".into(), 0);
        let check =
            |changes| check_volume(&stream(Direction::Backup, &changes).unwrap(), &pool, &[]);
        assert_eq!(check(json!({"prevSnapName": ""})), Ok(()));
        for field in ["snapName", "prevSnapName"] {
            assert!(
                check(json!({field: "gone"}))
                    .unwrap_err()
                    .message
                    .ends_with("v@gone")
            );
        }
    }

    #[test]
    fn a_restore_overwrites_only_a_volume_that_waits_for_one() {
        let check = |annotations: Value, id, target: &str| {
            let mut pool = inventory(&[("v", "ID")]);
            pool.get_mut("v").unwrap().target = target.into();
            let replica = replica_with("r", "v", id, &json!({"annotations": annotations}), "Error");
            let stream = stream(Direction::Restore, &json!({})).unwrap();
            check_volume(&stream, &pool, &[replica]).map_err(|error| error.reason.name())
        };
        let waiting = json!({IS_RESTORE: "true"});
        assert_eq!(check(waiting.clone(), "ID", ""), Ok(()));
        assert_eq!(check(waiting.clone(), "OTHER", ""), Err("TransferWaiting"));
        assert_eq!(check(waiting, "ID", "127.0.0.1"), Err("TransferFailed"));
        assert_eq!(check(json!({}), "ID", ""), Err("TransferFailed"));
        let paused = json!({IS_RESTORE: "true", "quintet.dev/paused": "true"});
        assert_eq!(check(paused, "ID", ""), Err("TransferWaiting"));
    }

    #[test]
    fn the_latest_restore_since_the_replica_was_made_decides() {
        let replica = Meta {
            creation_timestamp: at(10),
            ..Meta::default()
        };
        let is_restored = |restores: &[(&str, i64, &str)]| {
            let restores: Vec<_> = restores
                .iter()
                .map(|(phase, created, volume)| {
                    transfer(phase, *created, &json!({"volumeName": volume}))
                })
                .collect();
            check_restored(&replica, &Name::new("v").unwrap(), &restores).is_ok()
        };
        assert!(is_restored(&[("Failed", 9, "v"), ("Failed", 11, "other")]));
        assert!(is_restored(&[("Done", 12, "v"), ("Failed", 11, "v")]));
        assert!(!is_restored(&[("Done", 11, "v"), ("Pending", 12, "v")]));
        assert!(!is_restored(&[("Failed", 11, "v"), ("Done", 11, "v")]));
    }

    #[test]
    fn a_backup_is_recorded_once() {
        let backup = transfer("InProgress", 0, &json!({"snapName": "b"}));
        let [old, new] = &HISTORY_APIS;
        let patch = history_patch(new, &json!({"lastSnapName": "a"}), &backup).unwrap();
        assert_eq!(
            patch["spec"],
            json!({"lastSnapName": "b", "secondLastSnapName": "a"})
        );
        assert_eq!(history_patch(new, &patch["spec"], &backup), None);
        let patch = history_patch(old, &json!({"prevSnapName": "a"}), &backup).unwrap();
        assert_eq!(patch["spec"], json!({"prevSnapName": "b", "snapName": "a"}));
    }
}

//! What a replica's status says of a volume that exists.

use jiff::Timestamp;
use quintet::meta::Meta;
use serde_json::{Map, Value, json};

use crate::{
    api::{Phase, ReplicaApi, Spec, Status},
    model::{
        Dataset, parse_size,
        volume::{has_drifted, is_being_restored, is_clone, is_restore},
    },
};

/// The phase of a replica that has `volume`.
pub fn phase_of(meta: &Meta, volume: &Dataset) -> Phase {
    let Some(activity) = &volume.activity else {
        // Velero's plugin goes on with a restore only while no replica is `Offline`.
        return if volume.target.is_empty() && !is_restore(meta) {
            Phase::Offline
        } else {
            Phase::Error
        };
    };
    let has_quorum = activity.quorum == 1;
    match activity.status.as_str() {
        "Offline" => Phase::Offline,
        "Healthy" => Phase::Healthy,
        "Degraded" if has_quorum => Phase::Degraded,
        "Degraded" => Phase::NewReplicaDegraded,
        "Rebuilding" if has_quorum => Phase::Rebuilding,
        "Rebuilding" => Phase::ReconstructingNewReplica,
        _ => Phase::Error,
    }
}

/// Whether `volume` is receiving data from a peer.
pub fn is_rebuilding(volume: &Dataset) -> bool {
    volume
        .activity
        .as_ref()
        .is_some_and(|activity| activity.status == "Rebuilding")
}

/// Brings `status` in line with `volume`. `peers` matter only while the volume is rebuilding.
pub fn fill(
    status: &mut Status,
    api: &ReplicaApi,
    meta: &Meta,
    volume: &Dataset,
    peers: &[Status],
    now: Timestamp,
) {
    status.enter(phase_of(meta, volume), now);

    // The space comes from a second listing, which a volume that has just been made can be missing from.
    let capacity = api
        .capacity
        .iter()
        .map(|&(key, property)| Some((key.to_owned(), json!(volume.space.get(property)?))));
    if let Some(capacity) = capacity.collect() {
        status.capacity = Value::Object(capacity);
    }
    let snapshots = volume
        .snapshots
        .iter()
        .map(|(name, size)| (name.clone(), json!({"logicalReferenced": size})));
    status.snapshots = or_null(snapshots.collect());
    status.pending_snapshots = or_null(pending_snapshots(status, volume, peers));
}

/// The snapshots that a rebuild has yet to bring. They stay listed while the rebuild is interrupted.
fn pending_snapshots(status: &Status, volume: &Dataset, peers: &[Status]) -> Map<String, Value> {
    let sources: Vec<&Value> = if status.phase() == Phase::Healthy {
        Vec::new()
    } else if is_rebuilding(volume) {
        peers.iter().map(|peer| &peer.snapshots).collect()
    } else {
        vec![&status.pending_snapshots]
    };
    let mut pending = Map::new();
    for (name, snapshot) in sources.into_iter().filter_map(Value::as_object).flatten() {
        if !volume.snapshots.contains_key(name) {
            let size = snapshot["logicalReferenced"].as_u64().unwrap_or_default();
            pending.insert(name.clone(), json!({"logicalReferenced": size}));
        }
    }
    pending
}

fn or_null(members: Map<String, Value>) -> Value {
    if members.is_empty() {
        Value::Null
    } else {
        members.into()
    }
}

/// The parts of `status.message`: whatever a user would want to know beyond the phase.
pub fn remarks(meta: &Meta, spec: &Spec, volume: &Dataset) -> Vec<String> {
    let mut remarks = Vec::from_iter(explain_phase(meta, volume));
    if is_being_restored(meta) && has_drifted(spec, &volume.target) {
        let actual = &volume.target;
        remarks.push(format!(
            "the volume keeps the target {actual}, not spec.targetIP, until the restore is \
             completed"
        ));
    }
    if volume
        .activity
        .as_ref()
        .is_some_and(|activity| activity.read_only == "on")
    {
        remarks.push("the volume is read-only, as when its pool is nearly full".into());
    }
    if !volume.target.is_empty() && !volume.restoring.is_empty() {
        remarks.push(format!(
            "another controller gave the volume a target although the restore {} did not finish, so \
             its data may be incomplete", volume.restoring));
    }
    // A larger volume is normal: the target resizes volumes, and the spec keeps the first size.
    if let Some(size) = volume.size
        && let Some(wanted) = parse_size(&spec.capacity)
        && size < wanted
    {
        let cause = if is_clone(meta) {
            ", as a clone has its snapshot's size"
        } else {
            ""
        };
        remarks.push(format!(
            "the volume has {size} bytes, not the {wanted} of spec.capacity{cause}; only its \
             target can resize it"
        ));
    }
    remarks
}

/// Why `volume` is not healthy, if it is not.
fn explain_phase(meta: &Meta, volume: &Dataset) -> Option<String> {
    Some(match (phase_of(meta, volume), &volume.activity) {
        (Phase::Healthy, _) => return None,
        (_, None) if volume.target.is_empty() && !volume.restoring.is_empty() => {
            format!("waiting for the restore: {} is not done", volume.restoring)
        }
        (_, None) if volume.target.is_empty() && is_being_restored(meta) => {
            "waiting for the restore: the volume gets its target once \
             openebs.io/restore-completed is \"true\""
                .into()
        }
        (_, None) if volume.target.is_empty() => "the volume has no target address".into(),
        (Phase::Offline, Some(_)) => format!("the target at {} has not connected", volume.target),
        (_, None) => "the engine does not report on the volume".into(),
        (Phase::Error, Some(activity)) => format!("the engine says {:.80?}", activity.status),
        (_, Some(activity))
            if activity.rebuild_status == "INIT" && activity.rebuild_failed_cnt == 0 =>
        {
            "waiting for the target to start a rebuild".into()
        }
        (_, Some(activity)) => format!(
            "rebuild {}: {} bytes received, {} failures; the target drives it",
            activity.rebuild_status, activity.rebuild_bytes, activity.rebuild_failed_cnt
        ),
    })
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::{api::V1, model::Activity};

    fn volume(status: &str, quorum: u64) -> Dataset {
        let activity = Some(Activity {
            status: status.into(),
            quorum,
            ..Activity::default()
        });
        Dataset {
            activity,
            snapshots: [("ours".into(), 1)].into(),
            ..Dataset::default()
        }
    }

    #[test]
    fn the_phase_comes_from_the_disk() {
        for (status, quorum, phase) in [
            ("Healthy", 0, "Healthy"),
            ("Offline", 1, "Offline"),
            ("Degraded", 1, "Degraded"),
            ("Degraded", 0, "NewReplicaDegraded"),
            ("Rebuilding", 1, "Rebuilding"),
            ("Rebuilding", 0, "ReconstructingNewReplica"),
            ("Unheard of", 1, "Error"),
        ] {
            assert_eq!(
                phase_of(&Meta::default(), &volume(status, quorum)).name(),
                phase
            );
        }
        assert_eq!(
            ["", "192.0.2.1"].map(|target| phase_of(
                &Meta::default(),
                &Dataset {
                    target: target.into(),
                    ..Dataset::default()
                }
            )),
            [Phase::Offline, Phase::Error]
        );
    }

    #[test]
    fn a_target_that_a_restore_holds_back_is_remarked_on() {
        let restore =
            serde_json::from_value(json!({"annotations": {"isRestoreVol": "true"}})).unwrap();
        let spec = Spec {
            target_ip: "192.0.2.1".into(),
            ..Spec::default()
        };
        let dialling = |target: &str| Dataset {
            target: target.into(),
            ..volume("Healthy", 1)
        };
        assert!(
            remarks(&restore, &spec, &dialling("192.0.2.2"))
                .concat()
                .contains("keeps the target 192.0.2.2")
        );
        assert_eq!(remarks(&restore, &spec, &dialling("192.0.2.1")), [""; 0]);
    }

    #[test]
    fn peers_snapshots_are_pending_from_a_rebuild_until_health() {
        let peer = |name: &str| {
            serde_json::from_value(json!({"snapshots": {name: {"logicalReferenced": 5, "old": 1}}}))
                .unwrap()
        };
        let mut status = Status::default();
        let peers = [peer("ours"), peer("theirs")];
        let theirs = json!({"theirs": {"logicalReferenced": 5}});
        for (state, pending) in [
            ("Degraded", &Value::Null),
            ("Rebuilding", &theirs),
            ("Offline", &theirs),
            ("Healthy", &Value::Null),
        ] {
            fill(
                &mut status,
                &V1,
                &Meta::default(),
                &volume(state, 1),
                &peers,
                Timestamp::UNIX_EPOCH,
            );
            assert_eq!(&status.pending_snapshots, pending, "{state}");
        }
    }
}

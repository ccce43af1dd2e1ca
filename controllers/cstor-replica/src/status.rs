//! What a replica's status says of a volume that exists.

use jiff::Timestamp;
use quintet::meta::Meta;
use serde_json::{Map, Value, json};

use crate::{
    api::{Api, OFFLINE, Spec, Status},
    engine::OnDisk,
    volume::{has_drifted, is_being_restored, is_clone, parse_size},
};

pub fn phase_of(volume: &OnDisk) -> &'static str {
    match volume
        .activity
        .as_ref()
        .map(|activity| (activity.status.as_str(), activity.quorum == 1))
    {
        None if volume.target.is_empty() => OFFLINE,
        Some(("Offline", _)) => OFFLINE,
        Some(("Healthy", _)) => "Healthy",
        Some(("Degraded", true)) => "Degraded",
        Some(("Degraded", false)) => "NewReplicaDegraded",
        Some(("Rebuilding", true)) => "Rebuilding",
        Some(("Rebuilding", false)) => "ReconstructingNewReplica",
        _ => "Error",
    }
}

pub fn is_rebuilding(volume: &OnDisk) -> bool {
    volume
        .activity
        .as_ref()
        .is_some_and(|activity| activity.status == "Rebuilding")
}

/// `peers` matter only while it is rebuilding.
pub fn fill(status: &mut Status, api: &Api, volume: &OnDisk, peers: &[Status], now: Timestamp) {
    let phase = phase_of(volume);
    status.enter(phase, now);
    // The pool is listed twice, and a new volume can be in one listing alone.
    if let [Some(total), Some(used)] = api
        .capacity
        .map(|(key, property)| Some((key, volume.space.get(property)?)))
    {
        status.capacity = json!({total.0: total.1, used.0: used.1});
    }
    let sized = volume
        .snapshots
        .iter()
        .map(|(name, size)| (name.clone(), json!({"logicalReferenced": size})));
    status.snapshots = or_null(sized.collect());
    let sources: Vec<&Value> = match phase {
        "Healthy" => Vec::new(),
        _ if is_rebuilding(volume) => peers.iter().map(|peer| &peer.snapshots).collect(),
        _ => vec![&status.pending_snapshots],
    };
    let offered = sources.into_iter().filter_map(Value::as_object).flatten();
    let missing = offered.filter(|(name, _)| !volume.snapshots.contains_key(*name)).map(|(name, snapshot)| {
        (name.clone(), json!({"logicalReferenced": snapshot["logicalReferenced"].as_u64().unwrap_or_default()}))
    });
    status.pending_snapshots = or_null(missing.collect());
}

fn or_null(members: Map<String, Value>) -> Value {
    if members.is_empty() {
        Value::Null
    } else {
        members.into()
    }
}

/// Whatever a user would want to know beyond the phase.
pub fn remarks(meta: &Meta, spec: &Spec, volume: &OnDisk) -> Vec<String> {
    let mut remarks = Vec::new();
    match (phase_of(volume), &volume.activity) {
        (OFFLINE, None) if is_being_restored(meta) => {
            remarks.push(
                "waiting for the restore: the volume gets its target once openebs.io/restore-completed is \"true\""
                    .into(),
            );
        }
        (OFFLINE, None) => remarks.push("the volume has no target address".into()),
        (OFFLINE, Some(_)) => {
            remarks.push(format!("the target at {} has not connected", volume.target));
        }
        ("Error", None) => remarks.push("the engine does not report on the volume".into()),
        ("Error", Some(activity)) => {
            remarks.push(format!("the engine says {:.80?}", activity.status));
        }
        ("Healthy", _) | (_, None) => {}
        (_, Some(activity))
            if activity.rebuild_status == "INIT" && activity.rebuild_failed_cnt == 0 =>
        {
            remarks.push("waiting for the target to start a rebuild".into());
        }
        (_, Some(activity)) => {
            let state = &activity.rebuild_status;
            let bytes = activity.rebuild_bytes;
            let failures = activity.rebuild_failed_cnt;
            remarks.push(format!(
                "rebuild {state}: {bytes} bytes received, {failures} failures; the target drives it"
            ));
        }
    }
    if is_being_restored(meta) && has_drifted(spec, &volume.target) {
        let actual = &volume.target;
        remarks
            .push(format!("the volume keeps the target {actual}, not spec.targetIP, until the restore is completed"));
    }
    if volume
        .activity
        .as_ref()
        .is_some_and(|activity| activity.read_only == "on")
    {
        remarks.push("the volume is read-only, as when its pool is nearly full".into());
    }
    // A larger volume is no news: the target resizes, and the spec keeps the first size.
    if let Some((size, wanted)) = volume
        .size
        .zip(parse_size(&spec.capacity))
        .filter(|(size, wanted)| size < wanted)
    {
        let cause = if is_clone(meta) {
            ", as a clone has its snapshot's size"
        } else {
            ""
        };
        remarks.push(format!(
            "the volume has {size} bytes, not the {wanted} of spec.capacity{cause}; only its target can resize it"
        ));
    }
    remarks
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::{api::V1, engine::Activity};

    fn volume(status: &str, quorum: u64) -> OnDisk {
        let activity = Some(Activity {
            status: status.into(),
            quorum,
            ..Activity::default()
        });
        OnDisk {
            activity,
            snapshots: [("ours".into(), 1)].into(),
            ..OnDisk::default()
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
            assert_eq!(phase_of(&volume(status, quorum)), phase);
        }
        assert_eq!(
            ["", "192.0.2.1"].map(|it| phase_of(&OnDisk {
                target: it.into(),
                ..OnDisk::default()
            })),
            ["Offline", "Error"]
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
        let dialling = |target: &str| OnDisk {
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
                &volume(state, 1),
                &peers,
                Timestamp::UNIX_EPOCH,
            );
            assert_eq!(&status.pending_snapshots, pending, "{state}");
        }
    }
}

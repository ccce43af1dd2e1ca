//! What becomes of a deleted replica's volume.

use std::{sync::Arc, time::Duration};

use quintet::{
    meta::Meta,
    outcome::{Error, Result},
};

use super::claims::{Claim, foreign};
use crate::{
    api::{
        Reason, Replica, ReplicaApi,
        names::{ABANDON, SOURCE_VOLUME},
    },
    model::{Dataset, Name, volume},
};

/// The next call that takes a volume towards its destruction.
#[derive(Debug, PartialEq)]
pub struct Destruction {
    pub volume: Name,
    pub step: DestroyStep,
}

/// The calls that destroy a volume, in their order. Each is planned from a fresh inventory.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum DestroyStep {
    /// Disconnects the target, which keeps the rebuild clone busy.
    ClearTarget,
    DestroyRebuildClone,
    DestroyVolume,
}

/// The next call for a deleted replica, or `None` if the pool has nothing of the replica's. Fails if
/// the volume must not be destroyed, or not yet. `replicas` are all those of the pool.
pub fn plan(claim: Claim, replicas: &[Arc<Replica>]) -> Result<Option<Destruction>> {
    claim.check_label(replicas)?;
    let (Ok(volume), Some(dataset)) = (volume::name_of(claim.meta), claim.dataset()) else {
        return Ok(None);
    };
    if claim.other_holder(replicas).is_some() {
        return Ok(None);
    }
    if !is_own(claim, dataset) {
        return Err(foreign(dataset));
    }
    check_no_clones(&dataset.clones)?;
    check_no_clones(&pending_clones(&volume, replicas))?;

    let step = if !dataset.target.is_empty() {
        DestroyStep::ClearTarget
    } else if dataset.has_rebuild_clone {
        DestroyStep::DestroyRebuildClone
    } else {
        DestroyStep::DestroyVolume
    };
    Ok(Some(Destruction { volume, step }))
}

/// Whether `dataset` is a volume that was made for the replica.
fn is_own(claim: Claim, dataset: &Dataset) -> bool {
    let on_disk = &dataset.replica_id;
    // OpenEBS stores an id in the spec only after it has made the volume.
    let is_unstored = claim.id.is_empty() && ReplicaApi::is_own_id(on_disk, &claim.meta.uid);
    dataset.size.is_some() && (on_disk.is_empty() || on_disk == claim.id || is_unstored)
}

/// The replicas that are yet to be cloned from `source`.
fn pending_clones(source: &Name, replicas: &[Arc<Replica>]) -> Vec<String> {
    let is_pending = |replica: &&Arc<Replica>| {
        volume::is_clone(&replica.meta)
            && replica.meta.annotation(SOURCE_VOLUME) == Some(source.as_str())
            && replica.status.phase().awaits_volume()
            && !replica.meta.is_deleting()
    };
    replicas
        .iter()
        .filter(is_pending)
        .map(|replica| replica.meta.name.clone())
        .collect()
}

fn check_no_clones(clones: &[String]) -> Result<()> {
    if clones.is_empty() {
        return Ok(());
    }
    Err(Error::wait(
        Reason::HasClones,
        format!("deletion waits for the clones {}", clones.join(", ")),
    ))
}

/// Whether the deletion of a replica, which waits because of `obstacle`, is to end all the same.
/// `outage` is how long the pool has been away, and after `lost_after` it counts as lost. Fails if
/// the annotation cannot be read.
pub fn is_abandoned(
    replica: &Meta,
    obstacle: &Error,
    outage: Option<Duration>,
    lost_after: Duration,
) -> Result<bool> {
    let can_be_mended =
        obstacle.reason == Reason::HasClones || obstacle.reason == Reason::Mislabelled;
    let may_return_soon = outage.is_some_and(|lasted| lasted < lost_after);
    Ok(replica.bool_annotation(ABANDON)? && !can_be_mended && !may_return_soon)
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::{DestroyStep::*, *};
    use crate::{
        api::V1ALPHA1,
        model::Inventory,
        plan::fixtures::{replica, replica_with, volume},
    };

    /// The step for the replica `a`, which has `id` and names `dataset`.
    fn step(id: &str, dataset: Dataset, others: &[Arc<Replica>]) -> Result<Option<DestroyStep>> {
        let deleted = replica_with(
            "a",
            "v",
            id,
            &json!({"deletionTimestamp": "2026-01-01T00:00:00Z"}),
            "Healthy",
        );
        let inventory = Inventory::from([("v".into(), dataset)]);
        let all = [std::slice::from_ref(&deleted), others].concat();
        Ok(plan(
            Claim {
                meta: &deleted.meta,
                id,
                inventory: &inventory,
            },
            &all,
        )?
        .map(|destruction| destruction.step))
    }

    #[test]
    fn a_volume_is_disconnected_and_then_destroyed_after_its_rebuild_clone() {
        let rebuilding = Dataset {
            has_rebuild_clone: true,
            ..volume("ID")
        };
        let connected = Dataset {
            target: "192.0.2.1".into(),
            ..rebuilding.clone()
        };
        let steps =
            [connected, rebuilding, volume("ID")].map(|dataset| step("ID", dataset, &[]).unwrap());
        assert_eq!(
            steps,
            [ClearTarget, DestroyRebuildClone, DestroyVolume].map(Some)
        );
    }

    #[test]
    fn other_peoples_data_is_never_destroyed() {
        for (id, dataset) in [
            ("OTHER", volume("ID")),
            ("", volume("ID")),
            ("ID", Dataset::default()),
        ] {
            assert_eq!(
                step(id, dataset, &[]).unwrap_err().reason,
                Reason::ForeignVolume
            );
        }
        assert_eq!(
            step("", volume("ID"), &[replica("holder", "v", "ID")]),
            Ok(None)
        );
        assert_eq!(
            step("", volume(""), &[replica("staying", "v", "")]),
            Ok(None)
        );
    }

    #[test]
    fn a_volume_whose_id_openebs_had_not_stored_yet_is_destroyed() {
        assert_eq!(
            step("", volume(&V1ALPHA1.replica_id("a")), &[]),
            Ok(Some(DestroyVolume))
        );
    }

    #[test]
    fn a_deletion_waits_for_clones_made_or_not() {
        let cloned = Dataset {
            clones: vec!["made".into()],
            ..volume("ID")
        };
        assert_eq!(
            step("ID", cloned, &[]).unwrap_err().message,
            "deletion waits for the clones made"
        );

        let clone = |source, phase| {
            let metadata = json!({"labels": {"openebs.io/cloned": "true"}, "annotations": {SOURCE_VOLUME: source}});
            [replica_with("pending", "copy", "", &metadata, phase)]
        };
        assert_eq!(
            step("ID", volume("ID"), &clone("v", "Init"))
                .unwrap_err()
                .message,
            "deletion waits for the clones pending"
        );
        assert_eq!(
            step("ID", volume("ID"), &clone("another", "Init")),
            Ok(Some(DestroyVolume))
        );
    }

    #[test]
    fn only_a_hopeless_wait_can_be_abandoned() {
        let minutes = Duration::from_mins;
        for (annotation, reason, outage, expected) in [
            ("true", Reason::EngineDown, Some(minutes(2)), true),
            ("true", Reason::ForeignVolume, None, true),
            ("true", Reason::EngineDown, Some(minutes(1)), false),
            ("true", Reason::HasClones, None, false),
            ("true", Reason::Mislabelled, None, false),
            ("false", Reason::EngineDown, Some(minutes(2)), false),
        ] {
            let replica = replica_with(
                "a",
                "v",
                "",
                &json!({"annotations": {ABANDON: annotation}}),
                "Offline",
            );
            assert_eq!(
                is_abandoned(&replica.meta, &Error::wait(reason, ""), outage, minutes(2)),
                Ok(expected),
                "{reason:?}"
            );
        }
    }
}

//! The next step for a replica, from its object and from what is on disk.

use quintet::{Error, Meta, Result};

use crate::{
    api::{Api, Spec},
    engine::{Activity, OnDisk},
    volume::NewVolume,
};

const RECREATE: &str = "Recreate";

/// Each step is stored before the next is taken, so a crash between any two is harmless.
#[derive(Debug, PartialEq)]
pub enum Step {
    StoreId(String),
    Create(NewVolume),
    Enter(&'static str),
}

pub fn plan(api: &Api, meta: &Meta, spec: &Spec, phase: &str, disk: Option<&OnDisk>) -> Result<Step> {
    if let Some(volume) = disk {
        check_identity(&spec.replicaid, volume)?;
        if spec.replicaid.is_empty() && !volume.replica_id.is_empty() {
            return Ok(Step::StoreId(volume.replica_id.clone()));
        }
        return Ok(Step::Enter(phase_of(volume.activity.as_ref())));
    }

    // Only a replica that never had data may vote while empty. Any other lost its volume, or joins
    // a volume that has data.
    let is_new = matches!(phase, "" | "Init");
    if !is_new && phase != RECREATE {
        return Ok(Step::Enter(RECREATE));
    }
    if meta.label("openebs.io/cloned") == Some("true") || meta.annotation("isRestoreVol") == Some("true") {
        return Err(Error::stall("Unsupported", "clones and restores are not supported; no volume was created"));
    }
    let volume = NewVolume::new(&meta.name, spec, is_new)?;
    match (spec.replicaid.is_empty(), is_new) {
        (false, _) => Ok(Step::Create(volume)),
        (true, true) => Ok(Step::StoreId(api.replica_id(&meta.uid))),
        (true, false) => Err(Error::invalid_spec("spec.replicaid must name the replica that is to be recreated")),
    }
}

/// Fails unless `volume` is this replica's and nobody else's data depends on it.
pub fn check_destroy(replica_id: &str, volume: &OnDisk) -> Result<()> {
    if replica_id.is_empty() && !volume.replica_id.is_empty() {
        return Err(foreign(volume));
    }
    check_identity(replica_id, volume)?;
    match volume.clones.as_slice() {
        [] => Ok(()),
        clones => Err(Error::wait("HasClones", format!("deletion waits for the clones {}", clones.join(", ")))),
    }
}

fn check_identity(replica_id: &str, volume: &OnDisk) -> Result<()> {
    let differs = !replica_id.is_empty() && !volume.replica_id.is_empty() && replica_id != volume.replica_id;
    if differs { Err(foreign(volume)) } else { Ok(()) }
}

fn foreign(volume: &OnDisk) -> Error {
    let message =
        format!("the volume on disk belongs to replica {}, not to spec.replicaid; it is left alone", volume.replica_id);
    Error::wait("ForeignVolume", message)
}

fn phase_of(activity: Option<&Activity>) -> &'static str {
    match activity.map(|activity| (activity.status.as_str(), activity.quorum == 1)) {
        Some(("Healthy", _)) => "Healthy",
        Some(("Offline", _)) | None => "Offline",
        Some(("Degraded", true)) => "Degraded",
        Some(("Degraded", false)) => "NewReplicaDegraded",
        Some(("Rebuilding", true)) => "Rebuilding",
        Some(("Rebuilding", false)) => "ReconstructingNewReplica",
        Some(_) => "Error",
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::api::V1;

    fn step(id: &str, phase: &str, disk: Option<&OnDisk>) -> Result<Step, &'static str> {
        let spec =
            Spec { replicaid: id.into(), target_ip: "127.0.0.1".into(), capacity: "1G".into(), ..Spec::default() };
        plan(&V1, &Meta::default(), &spec, phase, disk).map_err(|error| error.reason)
    }

    fn disk(id: &str, status: &str, quorum: u64) -> OnDisk {
        OnDisk {
            replica_id: id.into(),
            activity: Some(Activity { status: status.into(), quorum }),
            ..OnDisk::default()
        }
    }

    #[test]
    fn only_a_first_creation_gets_a_vote() {
        for (phase, quorum) in [("", "on"), ("Init", "on"), ("Recreate", "off")] {
            let Ok(Step::Create(volume)) = step("id", phase, None) else { panic!("{phase}") };
            assert!(volume.properties.contains(&("quorum", quorum.into())), "{phase}");
        }
        assert_eq!(step("id", "Healthy", None), Ok(Step::Enter("Recreate")));
    }

    #[test]
    fn an_id_is_stored_first_and_never_invented_for_an_old_replica() {
        assert_eq!(step("", "", None), Ok(Step::StoreId(V1.replica_id(""))));
        assert_eq!(step("", "Recreate", Some(&disk("old", "Healthy", 1))), Ok(Step::StoreId("old".into())));
        assert_eq!(step("", "Recreate", None), Err("InvalidSpec"));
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
            assert_eq!(step("id", "Recreate", Some(&disk("id", status, quorum))), Ok(Step::Enter(phase)));
        }
    }

    #[test]
    fn other_peoples_data_is_never_adopted_or_destroyed() {
        let volume = disk("id", "Healthy", 1);
        assert_eq!(step("other", "", Some(&volume)), Err("ForeignVolume"));
        assert_eq!(check_destroy("id", &volume), Ok(()));
        for id in ["other", ""] {
            assert_eq!(check_destroy(id, &volume).unwrap_err().reason, "ForeignVolume");
        }
        let cloned = OnDisk { clones: vec!["pool/copy".into()], ..volume };
        assert!(check_destroy("id", &cloned).unwrap_err().message.contains("pool/copy"));
    }
}

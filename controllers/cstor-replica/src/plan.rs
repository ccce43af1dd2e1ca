//! The next step for a replica, from its object and from what is on disk.

use quintet::{
    meta::Meta,
    outcome::{Error, Result},
};

use crate::{
    api::{Api, INIT, RECREATE, RESTORE_COMPLETED, Spec, Status},
    engine::{Inventory, Name, OnDisk},
    volume::{self, Content, NewVolume},
};

const EMPTY_VOLUME_LIMIT: u64 = 32 << 10;

/// Each step is stored before the next is planned, so a crash between any two is harmless.
#[derive(Debug, PartialEq)]
pub enum Step {
    /// Enters `Init` or `Recreate`.
    Await(&'static str),
    StoreId(String),
    Create(NewVolume),
    /// The engine aborts on a change of address, but takes none and then the new one.
    ClearTarget,
    SetTarget(String),
    /// Removes the annotations of a restore.
    EndRestore,
    Nothing,
}

pub struct Replica<'a> {
    pub api: &'a Api,
    pub meta: &'a Meta,
    pub spec: &'a Spec,
    pub status: &'a Status,
    pub volume: &'a Name,
}

impl Replica<'_> {
    /// A clone may have missed writes. So may a replica that came with an id, as from a backup.
    pub fn may_be_late(&self) -> bool {
        let id = &self.spec.replicaid;
        volume::is_clone(self.meta) || !(id.is_empty() || Api::is_own_id(id, &self.meta.uid))
    }

    /// `peers` are the statuses of the volume's other replicas. They matter only if it may be late.
    pub fn plan(&self, pool: &Inventory, peers: &[Status]) -> Result<Step> {
        pool.get(self.volume.as_str()).map_or_else(
            || self.bring_about(pool, peers),
            |volume| self.maintain(volume),
        )
    }

    fn bring_about(&self, pool: &Inventory, peers: &[Status]) -> Result<Step> {
        // Only a replica that never had data may vote while empty. Any other lost its volume, or
        // joins a volume that has data.
        let is_new = match self.status.phase() {
            "" => return Ok(Step::Await(INIT)),
            INIT => true,
            RECREATE => false,
            _ => return Ok(Step::Await(RECREATE)),
        };
        let is_late = self.is_late(peers);
        let volume = NewVolume::new(self.meta, self.spec, is_new && !is_late)?;
        if self.spec.replicaid.is_empty() {
            let why = "spec.replicaid must name the replica that is to be recreated; the CStorVolume's knownReplicas has it";
            let id = is_new.then(|| self.api.replica_id(&self.meta.uid));
            return id
                .map(Step::StoreId)
                .ok_or_else(|| Error::stall("FailCreate", why));
        }
        if let Content::Clone { source, snapshot } = &volume.content
            && !pool
                .get(source.as_str())
                .is_some_and(|source| source.snapshots.contains_key(snapshot.as_str()))
        {
            let why = format!(
                "waiting for the snapshot {source}@{snapshot}, which is not on this pool yet"
            );
            return Err(Error::wait("FailCreate", why));
        }
        Ok(Step::Create(volume))
    }

    fn is_late(&self, peers: &[Status]) -> bool {
        // Its id may have voted for writes that it no longer has. A clone's peers have its snapshot's data anyway.
        let has_lost_data = !volume::is_clone(self.meta) && peers.iter().any(has_data);
        self.may_be_late() && (has_lost_data || is_in_service(peers))
    }

    fn maintain(&self, volume: &OnDisk) -> Result<Step> {
        let id = &self.spec.replicaid;
        if volume.size.is_none()
            || (!id.is_empty() && !volume.replica_id.is_empty() && *id != volume.replica_id)
        {
            return Err(foreign(volume));
        }
        if id.is_empty() && !volume.replica_id.is_empty() {
            return Ok(Step::StoreId(volume.replica_id.clone()));
        }
        if volume::is_being_restored(self.meta) {
            return Ok(Step::Nothing);
        }
        let target = volume::target(self.spec)?;
        Ok(match volume.target.as_str() {
            "" => Step::SetTarget(target.into()),
            actual if volume::has_drifted(self.spec, actual) => Step::ClearTarget,
            _ if volume::is_on(self.meta.annotation(RESTORE_COMPLETED)) => Step::EndRestore,
            _ => Step::Nothing,
        })
    }
}

/// Whether the volume can have taken writes without us: its other replicas have formed a quorum.
fn is_in_service(peers: &[Status]) -> bool {
    let voting = peers
        .iter()
        .filter(|peer| matches!(peer.phase(), "Healthy" | "Degraded" | "Rebuilding"))
        .count();
    peers.iter().any(|peer| peer.phase() == "Healthy") || voting * 2 > peers.len() + 1
}

/// Whether a replica has been written to, connected or not. An empty volume reports a few kibibytes.
fn has_data(replica: &Status) -> bool {
    replica.capacity["used"]
        .as_str()
        .and_then(volume::parse_size)
        .is_some_and(|bytes| bytes > EMPTY_VOLUME_LIMIT)
}

/// Fails unless `volume` is this replica's and nobody else's data depends on it.
pub fn check_destroy(meta: &Meta, replica_id: &str, volume: &OnDisk) -> Result<()> {
    let on_disk = &volume.replica_id;
    // OpenEBS stores an id only after it has made the volume.
    let is_ours = on_disk.is_empty()
        || on_disk == replica_id
        || (replica_id.is_empty() && Api::is_own_id(on_disk, &meta.uid));
    match &volume.clones[..] {
        _ if !is_ours || volume.size.is_none() => Err(foreign(volume)),
        [] => Ok(()),
        clones => Err(has_clones(clones)),
    }
}

pub const FOREIGN: &str = "ForeignVolume";
pub const HAS_CLONES: &str = "HasClones";

pub fn has_clones(clones: &[String]) -> Error {
    Error::wait(
        HAS_CLONES,
        format!("deletion waits for the clones {}", clones.join(", ")),
    )
}

fn foreign(volume: &OnDisk) -> Error {
    let what = match volume.size {
        Some(_) => format!(
            "belongs to replica {}, not to spec.replicaid",
            volume.replica_id
        ),
        None => "is a file system".into(),
    };
    Error::wait(
        FOREIGN,
        format!("the dataset on disk {what}; it is left alone"),
    )
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;
    use crate::api::{V1, V1ALPHA1};

    fn status(phase: &str) -> Status {
        serde_json::from_value(json!({"phase": phase})).unwrap()
    }

    fn on_disk(id: &str, target: &str) -> OnDisk {
        let snapshots = [("nightly".into(), 1)].into();
        OnDisk {
            replica_id: id.into(),
            target: target.into(),
            size: Some(1),
            snapshots,
            ..OnDisk::default()
        }
    }

    /// The replica's volume is `a`. `pool` has the names of the volumes that exist.
    fn plan(
        metadata: Value,
        id: &str,
        phase: &str,
        pool: &[(&str, OnDisk)],
        peers: &[&str],
    ) -> Result<Step, &'static str> {
        let spec = Spec {
            replicaid: id.into(),
            target_ip: "127.0.0.1".into(),
            capacity: "1G".into(),
            ..Spec::default()
        };
        let meta = serde_json::from_value(metadata).unwrap();
        let volume = Name::new("a").unwrap();
        let pool = pool
            .iter()
            .map(|(name, volume)| ((*name).into(), volume.clone()))
            .collect();
        let peers: Vec<Status> = peers.iter().map(|phase| status(phase)).collect();
        let replica = Replica {
            api: &V1,
            meta: &meta,
            spec: &spec,
            status: &status(phase),
            volume: &volume,
        };
        replica
            .plan(&pool, &peers)
            .map_err(|error| error.reason.name())
    }

    fn property(step: Result<Step, &str>, name: &str) -> Option<String> {
        let Ok(Step::Create(volume)) = step else {
            panic!("{step:?}")
        };
        volume
            .properties
            .into_iter()
            .find(|it| it.0 == name)
            .map(|it| it.1)
    }

    #[test]
    fn only_a_first_creation_gets_a_vote() {
        let step = |phase| plan(json!({}), &V1.replica_id(""), phase, &[], &["Healthy"]);
        for (peer, quorum) in [("Init", "on"), ("Healthy", "off")] {
            assert_eq!(
                property(plan(json!({}), "given", "Init", &[], &[peer]), "quorum").unwrap(),
                quorum
            );
        }
        assert_eq!(
            ["Init", "Recreate"].map(|phase| property(step(phase), "quorum").unwrap()),
            ["on", "off"]
        );
        for phase in [
            "Healthy",
            "Offline",
            "Error",
            "Online",
            "Invalid",
            "DeletionFailed",
        ] {
            assert_eq!(step(phase), Ok(Step::Await("Recreate")));
        }
    }

    #[test]
    fn a_replica_that_brings_an_id_has_no_vote_beside_a_peer_with_data() {
        let spec = Spec {
            replicaid: "old".into(),
            target_ip: "127.0.0.1".into(),
            capacity: "1G".into(),
            ..Spec::default()
        };
        let volume = Name::new("a").unwrap();
        let replica = Replica {
            api: &V1,
            meta: &Meta::default(),
            spec: &spec,
            status: &status("Init"),
            volume: &volume,
        };
        for (used, quorum) in [("6K", "on"), ("1.02M", "off")] {
            let peer =
                serde_json::from_value(json!({"phase": "Offline", "capacity": {"used": used}}))
                    .unwrap();
            let step = replica
                .plan(&Inventory::new(), &[peer])
                .map_err(|error| error.reason.name());
            assert_eq!(property(step, "quorum").unwrap(), quorum);
        }
    }

    #[test]
    fn case_12_a_clone_waits_for_its_snapshot_and_has_no_vote_if_it_is_late() {
        let annotations =
            json!({"openebs.io/source-volume": "source", "openebs.io/snapshot": "nightly"});
        let clone = json!({"labels": {"openebs.io/cloned": "true"}, "annotations": annotations});
        assert_eq!(
            plan(
                clone.clone(),
                "id",
                "Init",
                &[("source", OnDisk::default())],
                &[]
            ),
            Err("FailCreate")
        );
        for (phase, peers, quorum) in [
            ("Init", &["Init", "Offline"][..], "on"),
            ("Init", &["Degraded", "Init"], "on"),
            ("Init", &["Degraded"], "on"),
            ("Init", &["Degraded", "Degraded"], "off"),
            ("Init", &["Healthy", "Offline"], "off"),
            ("Recreate", &[], "off"),
        ] {
            let step = plan(
                clone.clone(),
                "id",
                phase,
                &[("source", on_disk("s", ""))],
                peers,
            );
            assert_eq!(
                property(step, "quorum").unwrap(),
                quorum,
                "{phase} {peers:?}"
            );
        }
    }

    #[test]
    fn an_id_is_stored_first_and_never_invented_for_an_old_replica() {
        assert_eq!(
            plan(json!({}), "", "Init", &[], &[]),
            Ok(Step::StoreId(V1.replica_id("")))
        );
        assert_eq!(
            plan(json!({}), "", "Recreate", &[("a", on_disk("old", ""))], &[]),
            Ok(Step::StoreId("old".into()))
        );
        assert_eq!(plan(json!({}), "", "Recreate", &[], &[]), Err("FailCreate"));
    }

    #[test]
    fn the_target_is_changed_by_way_of_none_and_not_during_a_restore() {
        let step = |metadata: &Value, target| {
            plan(
                metadata.clone(),
                "id",
                "Healthy",
                &[("a", on_disk("id", target))],
                &[],
            )
        };
        let plain = json!({});
        let set = || Ok(Step::SetTarget("127.0.0.1".into()));
        assert_eq!(
            [
                step(&plain, "192.0.2.1"),
                step(&plain, ""),
                step(&plain, "127.0.0.1:6060")
            ],
            [Ok(Step::ClearTarget), set(), Ok(Step::Nothing)]
        );
        let mut restore = json!({"annotations": {"isRestoreVol": "true"}});
        assert_eq!(
            property(
                plan(restore.clone(), "id", "Init", &[], &[]),
                crate::engine::TARGET
            ),
            None
        );
        assert_eq!(step(&restore, ""), Ok(Step::Nothing));
        restore["annotations"][RESTORE_COMPLETED] = "true".into();
        assert_eq!(
            [step(&restore, ""), step(&restore, "127.0.0.1")],
            [set(), Ok(Step::EndRestore)]
        );
    }

    #[test]
    fn other_peoples_data_is_never_adopted_or_destroyed() {
        let meta = Meta::default();
        let volume = on_disk("id", "");
        assert_eq!(
            plan(json!({}), "other", "", &[("a", volume.clone())], &[]),
            Err(FOREIGN)
        );
        assert_eq!(check_destroy(&meta, "id", &volume), Ok(()));
        assert_eq!(
            check_destroy(&meta, "", &on_disk(&V1ALPHA1.replica_id(""), "")),
            Ok(())
        );
        for (id, volume) in [
            ("other", &volume),
            ("", &volume),
            ("id", &OnDisk::default()),
        ] {
            assert_eq!(
                check_destroy(&meta, id, volume).unwrap_err().reason,
                FOREIGN
            );
        }
        let cloned = OnDisk {
            clones: vec!["copy".into()],
            ..volume
        };
        assert!(
            check_destroy(&meta, "id", &cloned)
                .unwrap_err()
                .message
                .contains("copy")
        );
    }
}

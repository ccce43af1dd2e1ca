//! The next step for a replica, from its object and from the pool's inventory.

use quintet::{
    meta::Meta,
    outcome::{Error, Result},
};

use super::{
    claims::{Claim, foreign},
    transfer::not_restored,
};
use crate::{
    api::{Phase, Reason, ReplicaApi, Spec, Status, names::RESTORE_COMPLETED},
    model::{
        Dataset, Inventory, Name, parse_size,
        volume::{self, Content, NewVolume},
    },
};

/// The most bytes that a volume reports if it has never been written to.
const EMPTY_VOLUME_LIMIT: u64 = 32 << 10;

/// One change. Each is stored before the next is planned, so a crash between any two is harmless.
#[derive(Debug, PartialEq)]
pub enum Step {
    /// Enters `Init` or `Recreate`.
    Enter(Phase),
    /// Writes `spec.replicaid`.
    StoreId(String),
    Create(NewVolume),
    /// Clears the target address. The engine aborts on a direct change from one address to another.
    ClearTarget,
    SetTarget(String),
    /// Removes the annotations of a restore.
    EndRestore,
    Nothing,
}

/// The replica that a step is planned for.
pub struct PlanInput<'a> {
    pub api: &'a ReplicaApi,
    pub meta: &'a Meta,
    pub spec: &'a Spec,
    pub phase: Phase,
    pub volume: Name,
}

impl PlanInput<'_> {
    /// The replica's claim to its volume.
    pub fn claim<'a>(&'a self, inventory: &'a Inventory) -> Claim<'a> {
        Claim {
            meta: self.meta,
            id: &self.spec.replicaid,
            inventory,
        }
    }

    /// Whether the replica may have missed writes even though it is new. That is so for a clone, and
    /// for a replica that came with an id, as from a backup.
    pub fn may_have_missed_writes(&self) -> bool {
        let id = &self.spec.replicaid;
        let has_preset_id = !id.is_empty() && !ReplicaApi::is_own_id(id, &self.meta.uid);
        volume::is_clone(self.meta) || has_preset_id
    }

    /// The next step. `peers` are the statuses of the volume's replicas on other pools. They matter
    /// only if [`Self::may_have_missed_writes`].
    pub fn next_step(&self, inventory: &Inventory, peers: &[Status]) -> Result<Step> {
        match inventory.get(self.volume.as_str()) {
            Some(dataset) => self.maintain(dataset),
            None => self.create(inventory, peers),
        }
    }

    fn create(&self, inventory: &Inventory, peers: &[Status]) -> Result<Step> {
        let is_first_creation = match self.phase {
            Phase::Unset => return Ok(Step::Enter(Phase::Init)),
            Phase::Init => true,
            Phase::Recreate => false,
            _ => return Ok(Step::Enter(Phase::Recreate)),
        };
        // An empty volume may count towards the quorum only if no write has ever been made without it.
        let has_quorum = is_first_creation && !self.has_missed_writes(peers);
        let new_volume = NewVolume::new(self.meta, self.spec, has_quorum)?;

        if self.spec.replicaid.is_empty() {
            if is_first_creation {
                return Ok(Step::StoreId(self.api.replica_id(&self.meta.uid)));
            }
            let why = "spec.replicaid must name the replica that is to be recreated; the \
                       CStorVolume's knownReplicas has it";
            return Err(Error::stall(Reason::FailCreate, why));
        }
        if let Content::Clone { source, snapshot } = &new_volume.content
            && !inventory
                .get(source.as_str())
                .is_some_and(|source| source.snapshots.contains_key(snapshot.as_str()))
        {
            let why = format!(
                "waiting for the snapshot {source}@{snapshot}, which is not on this pool yet"
            );
            return Err(Error::wait(Reason::FailCreate, why));
        }
        Ok(Step::Create(new_volume))
    }

    fn has_missed_writes(&self, peers: &[Status]) -> bool {
        // A preset id may have acknowledged the data that the peers have. A clone's peers have data
        // in any case, from the snapshot.
        let has_lost_data = !volume::is_clone(self.meta) && peers.iter().any(has_data);
        self.may_have_missed_writes() && (has_lost_data || is_in_service(peers))
    }

    fn maintain(&self, dataset: &Dataset) -> Result<Step> {
        let id = &self.spec.replicaid;
        let on_disk = &dataset.replica_id;
        if dataset.size.is_none() || (!id.is_empty() && !on_disk.is_empty() && id != on_disk) {
            return Err(foreign(dataset));
        }
        if id.is_empty() && !on_disk.is_empty() {
            return Ok(Step::StoreId(on_disk.clone()));
        }
        if volume::is_being_restored(self.meta) {
            return Ok(Step::Nothing);
        }

        if dataset.target.is_empty() && !dataset.restoring.is_empty() {
            return Err(not_restored(&dataset.restoring));
        }

        let target = volume::target(self.spec)?;
        Ok(if dataset.target.is_empty() {
            Step::SetTarget(target.into())
        } else if volume::has_drifted(self.spec, &dataset.target) {
            Step::ClearTarget
        } else if volume::is_true(self.meta.annotation(RESTORE_COMPLETED)) {
            Step::EndRestore
        } else {
            Step::Nothing
        })
    }
}

/// Whether a replica's `peers` have formed a quorum without it, and so can have taken writes.
fn is_in_service(peers: &[Status]) -> bool {
    let with_quorum = peers
        .iter()
        .filter(|peer| {
            matches!(
                peer.phase(),
                Phase::Healthy | Phase::Degraded | Phase::Rebuilding
            )
        })
        .count();
    let replicas = peers.len() + 1;
    peers.iter().any(|peer| peer.phase() == Phase::Healthy) || with_quorum * 2 > replicas
}

/// Whether a replica has been written to, whether or not it is connected now.
fn has_data(replica: &Status) -> bool {
    let used = replica.capacity["used"].as_str().and_then(parse_size);
    used.is_some_and(|bytes| bytes > EMPTY_VOLUME_LIMIT)
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;
    use crate::{api::V1, model::TARGET};

    fn status(phase: &str) -> Status {
        serde_json::from_value(json!({"phase": phase})).unwrap()
    }

    fn on_disk(id: &str, target: &str) -> Dataset {
        let snapshots = [("nightly".into(), 1)].into();
        Dataset {
            replica_id: id.into(),
            target: target.into(),
            size: Some(1),
            snapshots,
            ..Dataset::default()
        }
    }

    /// The replica's volume is `a`. `pool` has the names of the volumes that exist.
    fn plan(
        metadata: Value,
        id: &str,
        phase: &str,
        pool: &[(&str, Dataset)],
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
        let replica = PlanInput {
            api: &V1,
            meta: &meta,
            spec: &spec,
            phase: status(phase).phase(),
            volume,
        };
        replica
            .next_step(&pool, &peers)
            .map_err(|error| error.reason.name())
    }

    fn property(step: Result<Step, &str>, name: &str) -> Option<String> {
        let Ok(Step::Create(volume)) = step else {
            panic!("{step:?}")
        };
        volume
            .properties
            .into_iter()
            .find(|(property, _)| *property == name)
            .map(|(_, value)| value)
    }

    #[test]
    fn only_a_first_creation_has_quorum() {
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
            assert_eq!(step(phase), Ok(Step::Enter(Phase::Recreate)));
        }
    }

    #[test]
    fn a_replica_with_a_preset_id_has_no_quorum_beside_a_peer_with_data() {
        let spec = Spec {
            replicaid: "old".into(),
            target_ip: "127.0.0.1".into(),
            capacity: "1G".into(),
            ..Spec::default()
        };
        let volume = Name::new("a").unwrap();
        let replica = PlanInput {
            api: &V1,
            meta: &Meta::default(),
            spec: &spec,
            phase: status("Init").phase(),
            volume,
        };
        for (used, quorum) in [("6K", "on"), ("1.02M", "off")] {
            let peer =
                serde_json::from_value(json!({"phase": "Offline", "capacity": {"used": used}}))
                    .unwrap();
            let step = replica
                .next_step(&Inventory::new(), &[peer])
                .map_err(|error| error.reason.name());
            assert_eq!(property(step, "quorum").unwrap(), quorum);
        }
    }

    #[test]
    fn a_clone_waits_for_its_snapshot_and_has_no_quorum_if_its_peers_serve() {
        let annotations =
            json!({"openebs.io/source-volume": "source", "openebs.io/snapshot": "nightly"});
        let clone = json!({"labels": {"openebs.io/cloned": "true"}, "annotations": annotations});
        assert_eq!(
            plan(
                clone.clone(),
                "id",
                "Init",
                &[("source", Dataset::default())],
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
            property(plan(restore.clone(), "id", "Init", &[], &[]), TARGET),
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
    fn another_replicas_volume_or_a_file_system_is_never_adopted() {
        for dataset in [on_disk("id", ""), Dataset::default()] {
            assert_eq!(
                plan(json!({}), "other", "", &[("a", dataset)], &[]),
                Err("ForeignVolume")
            );
        }
    }
}

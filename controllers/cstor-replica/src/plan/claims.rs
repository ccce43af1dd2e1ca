//! Whose each dataset is, when several replicas name it or none does.

use std::{collections::HashSet, sync::Arc};

use quintet::{
    meta::{Key, Meta},
    outcome::{Error, Result},
};

use crate::{
    api::{Reason, Replica, names::VOLUME_LABEL},
    model::{Dataset, Inventory},
};

/// A replica's claim to the dataset that its volume label names.
#[derive(Clone, Copy)]
pub struct Claim<'a> {
    pub meta: &'a Meta,
    /// The replica's `spec.replicaid`, which may be empty.
    pub id: &'a str,
    pub inventory: &'a Inventory,
}

impl<'a> Claim<'a> {
    /// The dataset that the label names, whoever holds it.
    pub fn dataset(self) -> Option<&'a Dataset> {
        self.inventory.get(self.meta.label(VOLUME_LABEL)?)
    }

    /// The volumes whose replicas [`Self::check`] must be given.
    pub fn related_volumes(self) -> Vec<&'a str> {
        let mut volumes = self.other_datasets_with_id();
        volumes.push(volume_label(self.meta));
        volumes
    }

    /// Fails unless the replica may have the dataset that it names.
    pub fn check(self, replicas: &[Arc<Replica>]) -> Result<()> {
        self.check_label(replicas)?;
        match self.other_holder(replicas) {
            Some(holder) => Err(belongs_to(&holder)),
            None => Ok(()),
        }
    }

    /// Fails if the replica's label has been lost or changed, which its id on another dataset shows.
    /// That dataset is in order if another replica both names it and has the id.
    pub fn check_label(self, replicas: &[Arc<Replica>]) -> Result<()> {
        for name in self.other_datasets_with_id() {
            if !replicas
                .iter()
                .any(|other| volume_label(&other.meta) == name && id_of(other) == self.id)
            {
                let why = format!(
                    "the dataset {name} has this replica's id, but its label does not name it; correct the label"
                );
                return Err(Error::wait(Reason::Mislabelled, why));
            }
        }
        Ok(())
    }

    /// The replica that holds the dataset, if that is another one.
    pub fn other_holder(self, replicas: &[Arc<Replica>]) -> Option<Key> {
        let claimants: Vec<_> = replicas
            .iter()
            .filter(|other| volume_label(&other.meta) == volume_label(self.meta))
            .collect();
        if claimants
            .iter()
            .all(|claimant| claimant.meta.uid == self.meta.uid)
        {
            return None;
        }
        let holder = claimants
            .into_iter()
            .min_by_key(|claimant| self.rank(claimant))?;
        if holder.meta.uid == self.meta.uid {
            None
        } else {
            Some(holder.meta.key())
        }
    }

    /// Orders the replicas that name one dataset. The least holds it.
    fn rank(self, claimant: &Replica) -> impl Ord + use<> {
        let id = id_of(claimant);
        let has_id = |dataset: &Dataset| !id.is_empty() && dataset.replica_id == id;
        let is_id_on_dataset = self.dataset().is_some_and(has_id);
        let is_id_on_any_dataset = self.inventory.values().any(has_id);
        (
            !is_id_on_dataset,
            is_id_on_any_dataset,
            claimant.meta.is_deleting(),
            claimant.status.phase().awaits_volume(),
            claimant.meta.creation_timestamp,
        )
    }

    /// The datasets that have the replica's id, unless the named dataset has it.
    fn other_datasets_with_id(self) -> Vec<&'a str> {
        if self.id.is_empty()
            || self
                .dataset()
                .is_some_and(|dataset| dataset.replica_id == self.id)
        {
            return Vec::new();
        }
        let with_id = self
            .inventory
            .iter()
            .filter(|(_, dataset)| dataset.replica_id == self.id);
        with_id.map(|(name, _)| name.as_str()).collect()
    }
}

/// Fails if any of `replicas` but `claimant` has `id`. A replica without an id takes the one on its
/// dataset only after this check, against the replicas of all pools.
pub fn check_id_is_free(claimant: &Meta, id: &str, replicas: &[Arc<Replica>]) -> Result<()> {
    match replicas
        .iter()
        .find(|other| id_of(other) == id && other.meta.uid != claimant.uid)
    {
        Some(holder) => Err(belongs_to(&holder.meta.key())),
        None => Ok(()),
    }
}

/// The datasets that none of `replicas` names.
pub fn unclaimed(inventory: &Inventory, replicas: &[Arc<Replica>]) -> Vec<String> {
    let claimed: HashSet<&str> = replicas
        .iter()
        .map(|replica| volume_label(&replica.meta))
        .collect();
    inventory
        .keys()
        .filter(|name| !claimed.contains(name.as_str()))
        .cloned()
        .collect()
}

/// Whether `error` means that the dataset which a replica names says nothing about that replica.
pub fn is_refused(error: &Error) -> bool {
    [
        Reason::ForeignVolume,
        Reason::Mislabelled,
        Reason::WrongPool,
    ]
    .iter()
    .any(|reason| error.reason == *reason)
}

/// A replica's `spec.replicaid`, which may be empty.
pub fn id_of(replica: &Replica) -> &str {
    replica.spec.as_ref().map_or("", |spec| &spec.replicaid)
}

/// The error for a dataset that is a file system, or has another replica's id.
pub(super) fn foreign(dataset: &Dataset) -> Error {
    let what = match dataset.size {
        Some(_) => format!(
            "belongs to replica {}, not to spec.replicaid",
            dataset.replica_id
        ),
        None => "is a file system".into(),
    };
    Error::wait(
        Reason::ForeignVolume,
        format!("the dataset on disk {what}; it is left alone"),
    )
}

fn belongs_to(holder: &Key) -> Error {
    Error::wait(
        Reason::ForeignVolume,
        format!("the volume belongs to replica {holder}; it is left alone"),
    )
}

fn volume_label(replica: &Meta) -> &str {
    replica.label(VOLUME_LABEL).unwrap_or_default()
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::plan::fixtures::{inventory, replica, replica_with};

    fn check(replica: &Replica, inventory: &Inventory, all: &[Arc<Replica>]) -> Result<()> {
        let claim = Claim {
            meta: &replica.meta,
            id: id_of(replica),
            inventory,
        };
        let mut related = all.to_vec();
        related.retain(|other| claim.related_volumes().contains(&volume_label(&other.meta)));
        claim.check(&related)
    }

    #[test]
    fn of_two_replicas_that_name_a_dataset_exactly_one_holds_it() {
        let inventory = inventory(&[("v", "ID"), ("w", "ELSEWHERE")]);
        let deleted = json!({"deletionTimestamp": "2026-01-01T00:00:00Z"});
        let newer = json!({"creationTimestamp": "2026-01-01T00:00:00Z"});
        for (why, holder, other) in [
            (
                "its id is on the dataset",
                replica_with("holder", "v", "ID", &deleted, "Init"),
                replica("other", "v", ""),
            ),
            (
                "its id is on no other dataset",
                replica_with("holder", "v", "", &deleted, "Init"),
                replica("other", "v", "ELSEWHERE"),
            ),
            (
                "it is not being deleted",
                replica_with("holder", "v", "", &newer, "Init"),
                replica_with("other", "v", "", &deleted, "Healthy"),
            ),
            (
                "it has had a volume",
                replica_with("holder", "v", "", &newer, "Offline"),
                replica_with("other", "v", "", &json!({}), "Init"),
            ),
            (
                "it is older",
                replica("holder", "v", ""),
                replica_with("other", "v", "", &newer, "Healthy"),
            ),
        ] {
            let all = [other.clone(), holder.clone()];
            let other_holder = |replica: &Replica| {
                Claim {
                    meta: &replica.meta,
                    id: id_of(replica),
                    inventory: &inventory,
                }
                .other_holder(&all)
            };
            assert_eq!(other_holder(&holder), None, "{why}");
            assert_eq!(other_holder(&other), Some(holder.meta.key()), "{why}");
        }
    }

    #[test]
    fn a_changed_label_is_found_by_the_id_on_disk() {
        let inventory = inventory(&[("v", "ID")]);
        let relabelled = replica("a", "typo", "ID");
        for others in [vec![], vec![replica("stranger", "v", "")]] {
            let all = [vec![relabelled.clone()], others].concat();
            assert_eq!(
                check(&relabelled, &inventory, &all).unwrap_err().reason,
                Reason::Mislabelled
            );
        }
        let all = [relabelled.clone(), replica("original", "v", "ID")];
        assert_eq!(check(&relabelled, &inventory, &all), Ok(()));
    }

    #[test]
    fn an_id_on_disk_is_not_taken_from_another_replica() {
        let claimant = replica("claimant", "v", "");
        assert_eq!(
            check_id_is_free(
                &claimant.meta,
                "ID",
                &[claimant.clone(), replica("peer", "v", "OTHER")]
            ),
            Ok(())
        );
        let error =
            check_id_is_free(&claimant.meta, "ID", &[replica("moved", "v", "ID")]).unwrap_err();
        assert!(error.message.contains("ns/moved"), "{error}");
    }

    #[test]
    fn a_dataset_that_no_label_names_is_unclaimed() {
        let inventory = inventory(&[("v", "ID"), ("stray", "ID")]);
        assert_eq!(unclaimed(&inventory, &[replica("a", "v", "ID")]), ["stray"]);
    }
}

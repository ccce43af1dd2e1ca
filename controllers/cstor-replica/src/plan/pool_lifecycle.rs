//! Whether a pool may be created or destroyed, and what is refused of a legacy pool.

use std::sync::Arc;

use quintet::outcome::{Error, Result};

use crate::{
    api::{Reason, Replica},
    model::{Inventory, PoolObject, Topology},
};

/// How many names a message lists.
const NAMES_SHOWN: usize = 5;

/// Whether a pool that is on no disk is to be created. One that has existed is never created again
/// unasked, since its disks may only be away.
pub fn is_to_be_created(instance: &PoolObject) -> bool {
    instance.was_never_created()
        && instance.former_name().is_none()
        && !instance.meta.is_deleting()
        && !instance.is_paused()
}

/// Fails unless a deleted instance's pool holds nothing that anyone could want. `datasets` are
/// `None` if the pool is on no disk.
pub fn check_empty(replicas: &[Arc<Replica>], datasets: Option<&Inventory>) -> Result<()> {
    let mut names: Vec<&str> = replicas.iter().map(|replica| &*replica.meta.name).collect();
    names.sort_unstable();
    names.dedup();
    check_none("replicas", &names)?;
    let datasets = datasets.into_iter().flat_map(Inventory::keys);
    check_none(
        "datasets",
        &datasets.map(String::as_str).collect::<Vec<_>>(),
    )
}

fn check_none(what: &str, names: &[&str]) -> Result<()> {
    if names.is_empty() {
        return Ok(());
    }
    let shown = names[..names.len().min(NAMES_SHOWN)].join(", ");
    let more = if names.len() > NAMES_SHOWN {
        " and more"
    } else {
        ""
    };
    Err(Error::wait(
        Reason::PoolInUse,
        format!("deletion waits for the {what} {shown}{more}"),
    ))
}

/// Fails if a legacy pool's object asks for anything but the pool as it is. `topology` is `None`
/// while the pool is not imported.
pub fn check_legacy(object: &PoolObject, topology: Option<&Topology>) -> Result<()> {
    let disks = topology.map(|groups| {
        groups
            .iter()
            .map(|group| group.members.len())
            .sum::<usize>()
    });
    let action = match disks {
        _ if object.meta.is_deleting() => "destroy",
        None if object.was_never_created() => "create",
        Some(disks) if object.legacy_devices > disks => "add disks to",
        _ => return Ok(()),
    };
    Err(Error::wait(
        Reason::UnsupportedChange,
        format!(
            "cstor-replica does not {action} a legacy CStorPool; hand the pool back to OpenEBS's \
             sidecar for that, or migrate it to a CStorPoolCluster"
        ),
    ))
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;
    use crate::{
        api::names::{DISABLE_RECONCILE, FORMER_POOL_NAME},
        model::{Disk, Group, RaidType, Role},
        plan::fixtures::{inventory, replica},
    };

    fn object(metadata: &Value, phase: &str) -> PoolObject {
        let spec = json!({"group": [{"blockDevice": [{}, {}]}]});
        serde_json::from_value(
            json!({"metadata": metadata, "spec": spec, "status": {"phase": phase}}),
        )
        .unwrap()
    }

    fn deleted() -> Value {
        json!({"deletionTimestamp": "2020-01-01T00:00:00Z"})
    }

    #[test]
    fn only_a_pool_that_never_was_is_created() {
        assert!(is_to_be_created(&object(&json!({}), "")));
        assert!(!is_to_be_created(&object(&json!({}), "OFFLINE")));
        for metadata in [
            deleted(),
            json!({"annotations": {FORMER_POOL_NAME: "cstor-old"}}),
            json!({"annotations": {DISABLE_RECONCILE: "true"}}),
        ] {
            assert!(!is_to_be_created(&object(&metadata, "")), "{metadata}");
        }
    }

    #[test]
    fn a_replica_or_a_dataset_holds_a_deleted_pool() {
        let refusal =
            |replicas: &[_], datasets| check_empty(replicas, datasets).unwrap_err().message;
        assert_eq!(check_empty(&[], Some(&Inventory::new())), Ok(()));
        assert!(refusal(&[replica("r", "v", "ID")], None).ends_with("replicas r"));
        assert!(refusal(&[], Some(&inventory(&[("stray", "")]))).ends_with("datasets stray"));
    }

    #[test]
    fn a_legacy_pool_is_kept_and_nothing_more() {
        let stripe = |disks| {
            vec![Group {
                role: Role::Data,
                raid: RaidType::Stripe,
                members: vec![Disk::default(); disks],
            }]
        };
        let healthy = object(&json!({}), "Healthy");
        for topology in [None, Some(&stripe(2)), Some(&stripe(3))] {
            assert_eq!(check_legacy(&healthy, topology), Ok(()));
        }
        for (refused, action) in [
            (check_legacy(&healthy, Some(&stripe(1))), "add disks to"),
            (check_legacy(&object(&json!({}), "Init"), None), "create"),
            (
                check_legacy(&object(&deleted(), "Healthy"), Some(&stripe(2))),
                "destroy",
            ),
        ] {
            assert!(
                refused
                    .unwrap_err()
                    .message
                    .contains(&format!("does not {action} a legacy"))
            );
        }
    }
}

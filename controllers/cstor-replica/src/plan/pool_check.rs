//! Whether the controller may work on the pool that its engine has.
//!
//! The pools of one CStorPoolCluster, called siblings here, all have the same name in zfs. On a
//! sibling's pool, every volume of the controller's replicas would seem to be lost.

use std::{collections::HashSet, sync::Arc};

use jiff::Timestamp;
use quintet::{
    meta::Labels,
    outcome::{Error, Result},
};

use super::claims::id_of;
use crate::{
    api::{Reason, Replica, names::HOSTNAME_LABEL},
    model::{ForeignWrite, Inventory, Name, PoolObject, QUIET_PERIOD},
};

/// Fails if one of `writes` shows that another controller is running.
pub fn check_uncontested(writes: &[ForeignWrite], now: Timestamp) -> Result<()> {
    match writes
        .iter()
        .find(|write| now.duration_since(write.time).abs() < QUIET_PERIOD)
    {
        Some(write) => Err(Error::contested(format!(
            "{} is writing this pool's replicas; nothing is done until it has been quiet for two minutes",
            write.manager
        ))),
        None => Ok(()),
    }
}

/// Fails unless `pool` is named after the CStorPoolCluster of `instance`.
pub fn check_cluster(pool: &Name, instance: &PoolObject) -> Result<()> {
    match instance.cluster_uid() {
        Some(uid) if pool.as_str().strip_prefix("cstor-") != Some(uid) => {
            Err(wrong_pool(&format!(
                "the instance {} belongs to the cluster {uid}; correct pool.name",
                instance.meta.key()
            )))
        }
        _ => Ok(()),
    }
}

/// Fails unless `instance` may be on `node`, where a CStorPoolCluster has only one pool. `labels`
/// are the Node's, if it exists.
pub fn check_node(instance: &PoolObject, node: &str, labels: Option<Labels>) -> Result<()> {
    let labels = labels.unwrap_or_else(|| [(HOSTNAME_LABEL.into(), node.into())].into());
    if instance.may_be_on(&labels) {
        return Ok(());
    }
    Err(wrong_pool(&format!(
        "the instance {} is not on the node {node}; correct pool.node",
        instance.meta.key()
    )))
}

/// Whether the pool has datasets with ids, and none of those ids is one of its own `replicas`'.
pub fn has_only_unknown_ids(inventory: &Inventory, replicas: &[Arc<Replica>]) -> bool {
    let ids: HashSet<&str> = inventory
        .values()
        .map(|dataset| &*dataset.replica_id)
        .filter(|id| !id.is_empty())
        .collect();
    !ids.is_empty() && !replicas.iter().any(|replica| ids.contains(id_of(replica)))
}

/// Fails if a pool that [`has_only_unknown_ids`] has the volume of a sibling's replica.
pub fn check_siblings(inventory: &Inventory, replicas_of_siblings: &[Arc<Replica>]) -> Result<()> {
    for replica in replicas_of_siblings {
        let id = id_of(replica);
        if let Some((name, _)) = inventory
            .iter()
            .find(|(_, dataset)| !id.is_empty() && dataset.replica_id == id)
        {
            return Err(wrong_pool(&format!(
                "its {name} is {}'s, and it has none of this instance's replicas",
                replica.meta.key()
            )));
        }
    }
    Ok(())
}

fn wrong_pool(why: &str) -> Error {
    Error::wait(Reason::WrongPool, format!("this is the wrong pool: {why}"))
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::plan::fixtures::{inventory, replica};

    #[test]
    fn another_controller_counts_until_it_has_been_quiet_for_two_minutes() {
        let at = |second| Timestamp::from_second(second).unwrap();
        let writes = [ForeignWrite {
            manager: "pool-manager".into(),
            time: at(1000),
        }];
        assert_eq!(
            [881, 1119, 1120].map(|now| check_uncontested(&writes, at(now)).is_ok()),
            [false, false, true]
        );
    }

    #[test]
    fn an_instance_must_belong_to_the_pools_cluster_and_node() {
        let owner = json!({"apiVersion": "cstor.openebs.io/v1", "kind": "CStorPoolCluster", "name": "c", "uid": "uid"});
        let instance = serde_json::from_value(
            json!({"metadata": {"ownerReferences": [owner]}, "spec": {"hostName": "a"}}),
        )
        .unwrap();
        assert_eq!(
            ["cstor-uid", "cstor-other"].map(|pool| check_cluster(
                &Name::new(pool).unwrap(),
                &instance
            )
            .is_ok()),
            [true, false]
        );
        assert_eq!(
            ["a", "b"].map(|node| check_node(&instance, node, None).is_ok()),
            [true, false]
        );
        assert_eq!(
            check_node(
                &instance,
                "a.example",
                Some([(HOSTNAME_LABEL.into(), "a".into())].into())
            ),
            Ok(())
        );
    }

    #[test]
    fn a_pool_with_only_a_siblings_volumes_is_refused() {
        let own = [replica("own", "v", "OWN")];
        let siblings = inventory(&[("v", "SIBLING"), ("plain", "")]);
        assert!(has_only_unknown_ids(&siblings, &own));
        assert!(!has_only_unknown_ids(
            &inventory(&[("v", "OWN"), ("w", "SIBLING")]),
            &own
        ));
        assert!(!has_only_unknown_ids(&inventory(&[("plain", "")]), &own));
        assert_eq!(
            check_siblings(&siblings, &[replica("peer", "v", "SIBLING")])
                .unwrap_err()
                .reason,
            Reason::WrongPool
        );
        assert_eq!(
            check_siblings(&siblings, &[replica("new", "v", "")]),
            Ok(())
        );
    }
}

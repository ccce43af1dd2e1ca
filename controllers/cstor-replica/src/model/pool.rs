//! Which pool the controller serves, and so which replicas it manages.

use jiff::Timestamp;
use quintet::meta::Meta;

use super::name::Name;
use crate::api::{
    PoolApi, ReplicaApi, V1, V1ALPHA1,
    names::{INSTANCE_LABEL, LEGACY_POOL_LABEL},
};

/// The identity of the controller's pool.
#[derive(Clone)]
pub struct Pool {
    /// The pool's name in zfs.
    pub name: Name,
    /// The API of the pool's own object.
    pub api: PoolApi,
    /// The UID of that object.
    pub uid: Name,
    /// The node of the engine, if it is known.
    pub node: Option<String>,
    /// When the controller started in the place of OpenEBS's sidecar, if it did.
    pub sidecar_ended: Option<Timestamp>,
}

impl Pool {
    /// The APIs in which the pool can have replicas.
    pub fn replica_apis(&self) -> Vec<&'static ReplicaApi> {
        match self.api {
            PoolApi::Instance => vec![&V1, &V1ALPHA1],
            PoolApi::Legacy => vec![&V1ALPHA1],
        }
    }

    /// The label selector of the pool's replicas, backups and restores.
    pub fn selector(&self) -> String {
        format!("{}={}", self.label(), self.uid)
    }

    /// The label selector of other pools' replicas.
    pub fn selector_of_others(&self) -> String {
        format!("{0},{0}!={1}", self.label(), self.uid)
    }

    /// Whether a replica that [`Self::selector`] picks is on this pool. In `v1alpha1`, a replica that
    /// also names a legacy pool is on that pool. No selector can say "absent or empty".
    pub fn has(&self, api: &ReplicaApi, replica: &Meta) -> bool {
        let names_legacy_pool = replica
            .label(LEGACY_POOL_LABEL)
            .is_some_and(|uid| !uid.is_empty());
        self.api == PoolApi::Legacy || api.kind == V1.kind || !names_legacy_pool
    }

    fn label(&self) -> &'static str {
        match self.api {
            PoolApi::Instance => INSTANCE_LABEL,
            PoolApi::Legacy => LEGACY_POOL_LABEL,
        }
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn in_the_old_api_a_legacy_pools_label_comes_first() {
        let name = Name::new("a").unwrap();
        let pool = Pool {
            name: name.clone(),
            api: PoolApi::Instance,
            uid: name,
            node: None,
            sidecar_ended: None,
        };
        let naming =
            |uid| serde_json::from_value(json!({"labels": {LEGACY_POOL_LABEL: uid}})).unwrap();
        assert!(!pool.has(&V1ALPHA1, &naming("legacy")));
        assert!(pool.has(&V1ALPHA1, &naming("")) && pool.has(&V1, &naming("legacy")));
    }
}

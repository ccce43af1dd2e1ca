//! Which pool this controller serves, and so which replicas are its own.

pub mod object;
pub mod pass;
mod plan;

use anyhow::{anyhow, bail};
use quintet::{
    cache::{Scope, Watch},
    meta::{Kind, Meta},
};

use self::object::PoolApi;
use crate::{
    api::{Api, INSTANCE_LABEL, LEGACY_POOL_LABEL, V1, V1ALPHA1},
    engine::Name,
};

#[derive(clap::Args)]
pub struct PoolOptions {
    /// The UID of our CStorPoolInstance
    #[arg(long, env = "OPENEBS_IO_CSPI_ID", value_name = "UID")]
    cspi_id: Option<String>,
    /// The UID of that instance's CStorPoolCluster, after which the pool is named
    #[arg(long, env = "OPENEBS_IO_POOL_NAME", value_name = "UID")]
    pool_name: Option<String>,
    /// The UID of our legacy CStorPool, if the pool is not an instance
    #[arg(long, env = "OPENEBS_IO_CSTOR_ID", value_name = "UID")]
    cstor_id: Option<String>,
    /// The node of the engine, which tells an instance's pool from an empty one of its siblings'
    #[arg(long, env = "QUINTET_NODE", value_name = "NAME")]
    node: Option<String>,
}

#[derive(Clone)]
pub struct Pool {
    pub name: Name,
    pub apis: Vec<&'static Api>,
    /// The API of the pool's own object, and that object's UID.
    pub api: PoolApi,
    pub uid: Name,
    pub node: Option<String>,
    label: &'static str,
}

impl PoolOptions {
    pub fn identify(&self) -> anyhow::Result<Pool> {
        let given = [&self.cspi_id, &self.pool_name, &self.cstor_id]
            .map(|id| id.as_deref().filter(|id| !id.is_empty()));
        let (label, uid, named_after, apis) = match given {
            [Some(instance), Some(cluster), _] => {
                (INSTANCE_LABEL, instance, cluster, vec![&V1, &V1ALPHA1])
            }
            [None, _, Some(pool)] => (LEGACY_POOL_LABEL, pool, pool, vec![&V1ALPHA1]),
            _ => bail!("name the pool, with --cspi-id and --pool-name, or with --cstor-id"),
        };
        let name = |text: &str| Name::new(text).map_err(|why| anyhow!("the pool's id {why}"));
        let api = if label == INSTANCE_LABEL {
            PoolApi::Instance
        } else {
            PoolApi::Legacy
        };
        let node = self.node.clone().filter(|node| !node.is_empty());
        Ok(Pool {
            name: name(&format!("cstor-{named_after}"))?,
            apis,
            api,
            uid: name(uid)?,
            node,
            label,
        })
    }
}

impl Pool {
    /// Where the pool's object is, given where `watch` looks for replicas. No selector can name a UID.
    pub fn watch_objects(&self, watch: impl Fn(Kind) -> Watch) -> Watch {
        match self.api {
            PoolApi::Instance => watch(self.api.kind()),
            PoolApi::Legacy => watch(self.api.kind()).within(Scope::All),
        }
    }

    /// Other pools' replicas never even reach us.
    pub fn selector(&self) -> String {
        format!("{}={}", self.label, self.uid)
    }

    pub fn selector_of_others(&self) -> String {
        format!("{0},{0}!={1}", self.label, self.uid)
    }

    /// In the old API a legacy pool's label comes first, which a selector cannot say of a blank one.
    pub fn has(&self, api: &Api, replica: &Meta) -> bool {
        let names_legacy_pool = replica
            .label(LEGACY_POOL_LABEL)
            .is_some_and(|uid| !uid.is_empty());
        self.label == LEGACY_POOL_LABEL || api.kind == V1.kind || !names_legacy_pool
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn in_the_old_api_a_legacy_pools_label_comes_first() {
        let options = PoolOptions {
            cspi_id: Some("a".into()),
            pool_name: Some("b".into()),
            cstor_id: None,
            node: None,
        };
        let pool = options.identify().unwrap();
        let naming =
            |uid| serde_json::from_value(json!({"labels": {LEGACY_POOL_LABEL: uid}})).unwrap();
        assert!(!pool.has(&V1ALPHA1, &naming("legacy")));
        assert!(pool.has(&V1ALPHA1, &naming("")) && pool.has(&V1, &naming("legacy")));
    }
}

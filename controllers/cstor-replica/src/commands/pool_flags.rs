//! The flags that say which pool a command is for.

use anyhow::{anyhow, bail};

use crate::{
    api::PoolApi,
    model::{Name, Pool},
};

#[derive(clap::Args)]
pub struct PoolFlags {
    /// The UID of the pool's CStorPoolInstance
    #[arg(long, env = "OPENEBS_IO_CSPI_ID", value_name = "UID")]
    cspi_id: Option<String>,
    /// The UID of that instance's CStorPoolCluster, after which the pool is named
    #[arg(long, env = "OPENEBS_IO_POOL_NAME", value_name = "UID")]
    pool_name: Option<String>,
    /// The UID of the pool's legacy CStorPool, if the pool is not an instance
    #[arg(long, env = "OPENEBS_IO_CSTOR_ID", value_name = "UID")]
    cstor_id: Option<String>,
    /// The node of the engine, which tells an instance's pool from an empty one of its siblings'
    #[arg(long, env = "QUINTET_NODE", value_name = "NAME")]
    node: Option<String>,
}

impl PoolFlags {
    /// The pool that the flags name. An empty flag counts as absent.
    pub fn pool(&self) -> anyhow::Result<Pool> {
        let given = |flag: &Option<String>| flag.clone().filter(|value| !value.is_empty());
        let (api, uid, named_after) = match (
            given(&self.cspi_id),
            given(&self.pool_name),
            given(&self.cstor_id),
        ) {
            (Some(instance), Some(cluster), _) => (PoolApi::Instance, instance, cluster),
            (None, _, Some(pool)) => (PoolApi::Legacy, pool.clone(), pool),
            _ => bail!("name the pool, with --cspi-id and --pool-name, or with --cstor-id"),
        };
        let name = |text: &str| Name::new(text).map_err(|why| anyhow!("the pool's id {why}"));
        Ok(Pool {
            name: name(&format!("cstor-{named_after}"))?,
            api,
            uid: name(&uid)?,
            node: given(&self.node),
            sidecar_ended: None,
        })
    }
}

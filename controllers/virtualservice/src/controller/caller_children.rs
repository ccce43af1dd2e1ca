//! The children of one kind, of which each caller has at most one.

use quintet::{
    children::Children,
    meta::{Key, Owner},
    outcome::Result,
};
use serde_json::Value;

use crate::{api::names::child_of, metrics::METRICS};

/// Finds a child by its name. A Service and a workload may have the same name, so the key of the
/// owner alone does not tell their children apart.
#[derive(Clone)]
pub struct CallerChildren(pub Children);

impl CallerChildren {
    pub fn exists(&self, caller: &Key, owner: &Owner) -> Result<bool> {
        let name = child_of(caller).name;
        Ok(self
            .0
            .of(owner)?
            .iter()
            .any(|child| child.meta.name == name))
    }

    pub async fn apply(&self, caller: &Key, owner: &Owner, wanted: &Value) -> Result<()> {
        let wrote = self
            .0
            .apply(owner, child_of(caller), wanted.clone())
            .await?;
        METRICS.count_write(self.0.kind(), wrote);
        Ok(())
    }

    pub async fn delete(&self, caller: &Key, owner: &Owner) -> Result<()> {
        let name = child_of(caller).name;
        self.0.retain(owner, |child| child.name != name).await
    }
}

//! The CStorCompletedBackup of a backup's schedule. OpenEBS creates it, and the controller fills it in.

use quintet::{
    client::Cluster,
    meta::{Key, PartialObject},
    outcome::Result,
};
use serde_json::Value;

use crate::{
    api::{HISTORY_APIS, HistoryApi, Transfer},
    plan::transfer::{history_name, history_patch},
};

/// Makes `backup` the base of its schedule's next backup.
pub(super) async fn record(cluster: &Cluster, backup: &Transfer) -> Result<()> {
    if let Some((api, history)) = find(cluster, backup).await?
        && let Some(patch) = history_patch(api, &history.spec, backup)
    {
        cluster
            .patch(api.kind, &history.metadata.version(), patch)
            .await?;
    }
    Ok(())
}

/// Whether `backup` has been recorded.
pub(super) async fn has(cluster: &Cluster, backup: &Transfer) -> Result<bool> {
    let found = find(cluster, backup).await?;
    Ok(found.is_some_and(|(api, history)| history_patch(api, &history.spec, backup).is_none()))
}

async fn find(
    cluster: &Cluster,
    backup: &Transfer,
) -> Result<Option<(&'static HistoryApi, PartialObject<Value>)>> {
    let key = Key::new(&backup.meta.namespace, history_name(backup));
    for api in HISTORY_APIS.iter().filter(|_| key.is_valid()) {
        if let Some(history) = cluster.get(api.kind, &key).await? {
            return Ok(Some((api, history)));
        }
    }
    Ok(None)
}

//! Writes the claims and refusals that [`crate::plan::claims`] decides on.

use std::{
    convert::Infallible,
    time::{Duration, Instant},
};

use jiff::Timestamp;
use quintet::{children::Child, meta::kinds, outcome::Result};
use serde_json::json;
use tokio::time::sleep;

use super::{client::MemberClient, connection::Connection};
use crate::plan::claims;

const PERIOD: Duration = Duration::from_secs(2);

/// Looks at every copy in a member, again and again. This runs apart from the reconciles, so that a
/// workload that is paused or cannot be planned still keeps its copies.
pub async fn run(connection: &Connection) -> Infallible {
    let up_since = Instant::now();
    loop {
        for session in connection.sessions() {
            for (key, copy) in session.copies.cache().list(None).unwrap_or_default() {
                if let Err(error) = annotate(&session.client, &copy, up_since.elapsed()).await {
                    let member = connection.target();
                    tracing::info!("cannot settle whose {key} is in {member}: {error}");
                }
            }
        }
        sleep(PERIOD).await;
    }
}

async fn annotate(client: &MemberClient, copy: &Child, up_for: Duration) -> Result<()> {
    let is_foreign = client.ownership.is_from_another_cluster(&copy.meta);
    let annotations = if is_foreign {
        claims::claim(&copy.meta, &client.hub, up_for, Timestamp::now())
    } else {
        claims::refusals(&copy.meta)
    };
    let Some(annotations) = annotations else {
        return Ok(());
    };
    let workload = copy.owner_key().and_then(|key| client.workloads.find(&key));
    if claims::may_write(workload.as_ref(), is_foreign) {
        let patch = json!({"metadata": {"annotations": annotations}});
        client
            .cluster
            .patch(kinds::DEPLOYMENT, &copy.meta.version(), patch)
            .await?;
    }
    Ok(())
}

//! The only write that a standby controller makes: taking lost resolvers out of the slices.
//!
//! A node can take the leader and a resolver with it. Until the leader's Lease has run out, every
//! Service would go on sending a share of its requests to that resolver. Any replica can safely
//! take the resolver out, since the patch lands only on the version that was read, and adds
//! nothing.

use std::{net::IpAddr, sync::Arc, time::Duration};

use k8s_openapi::api::discovery::v1::EndpointSlice;
use quintet::{
    app::App, cache::Cache, children::Child, client::Cluster, meta::kinds, outcome::Result,
};
use serde_json::json;
use tokio::{sync::Notify, time::sleep};

use super::context::Context;
use crate::{
    model::endpoints::Slice,
    plan::{slices::leads_to_resolvers, standby::survivors},
};

const RETRY_PAUSE: Duration = Duration::from_millis(500);

/// Starts the task that does so whenever the resolvers' endpoints change.
pub fn remove_lost_resolvers_on_standby(app: &mut App, context: &Context) {
    let resolvers = context.watches.resolvers.slices.clone();
    let slices = context.watches.slices.cache().clone();
    let changed = Arc::new(Notify::new());
    let on_change = changed.clone();
    resolvers.on_any_change(move || on_change.notify_one());

    let cluster = context.cluster.clone();
    let task = async move {
        loop {
            match remove_lost_resolvers(&cluster, &resolvers, &slices).await {
                Ok(()) => changed.notified().await,
                Err(error) => {
                    tracing::debug!("{error}");
                    sleep(RETRY_PAUSE).await;
                }
            }
        }
    };
    let shutdown = app.shutdown.clone();
    app.serve(async move {
        shutdown.run_until_cancelled(task).await;
        Ok(())
    });
}

/// Patches each slice that lists a lost resolver. A slice that cannot be written does not hold up
/// the others.
async fn remove_lost_resolvers(
    cluster: &Cluster,
    resolvers: &Cache<Slice>,
    slices: &Cache<Child>,
) -> Result<()> {
    let mut result = Ok(());
    for (key, slice) in slices.list(None)? {
        if !leads_to_resolvers(&key.name) {
            continue;
        }
        if cluster.check_leadership().is_ok() {
            break;
        }
        let resolvers = resolvers.list(None)?;
        let alive = resolvers
            .iter()
            .flat_map(|(_, slice)| slice.ready.iter().chain(&slice.terminating));
        let alive: Vec<IpAddr> = alive.map(|resolver| resolver.address).collect();
        if let Some(endpoints) = survivors(slice.decode::<EndpointSlice>()?.endpoints, &alive) {
            let written = cluster
                .unfenced()
                .patch(
                    kinds::ENDPOINT_SLICE,
                    &slice.meta.version(),
                    json!({"endpoints": endpoints}),
                )
                .await;
            result = result.and(written.map(drop));
        }
    }
    result
}

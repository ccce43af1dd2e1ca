//! The one thing that a standby controller writes.
//!
//! A node can take the leader and a resolver with it. Until the leader's Lease has run out, every
//! Service would go on sending a share of its requests to that resolver. Taking it out is safe for
//! any replica to do: the patch lands only on the version that was read, and adds nothing.

use std::{net::IpAddr, sync::Arc, time::Duration};

use k8s_openapi::api::discovery::v1::{Endpoint, EndpointSlice};
use quintet::{
    app::App,
    cache::Cache,
    children::Child,
    client::Cluster,
    meta::{json, kinds},
    outcome::Result,
};
use serde_json::json;
use tokio::{sync::Notify, time::sleep};

use crate::{model::endpoints::Slice, plan::slices::leads_to_resolvers};

const RETRY_PAUSE: Duration = Duration::from_millis(500);

pub fn remove_lost_resolvers(app: &mut App, resolvers: Cache<Slice>, slices: Cache<Child>) {
    let changed = Arc::new(Notify::new());
    let on_change = changed.clone();
    resolvers.on_any_change(move || on_change.notify_one());
    let cluster = app.cluster.clone();
    let shutdown = app.shutdown.clone();
    let guard = async move {
        loop {
            match sweep(&cluster, &resolvers, &slices).await {
                Ok(()) => changed.notified().await,
                Err(error) => {
                    tracing::debug!("{error}");
                    sleep(RETRY_PAUSE).await;
                }
            }
        }
    };
    app.serve(async move {
        shutdown.run_until_cancelled(guard).await;
        Ok(())
    });
}

/// A slice that cannot be written does not hold up the others.
async fn sweep(cluster: &Cluster, resolvers: &Cache<Slice>, slices: &Cache<Child>) -> Result<()> {
    let mut result = Ok(());
    for (key, slice) in slices
        .list(None)?
        .into_iter()
        .filter(|(key, _)| leads_to_resolvers(&key.name))
    {
        if cluster.check_leadership().is_ok() {
            break;
        }
        let resolvers = resolvers.list(None)?;
        let alive = resolvers
            .iter()
            .flat_map(|(_, it)| it.ready.iter().chain(&it.terminating));
        let alive: Vec<IpAddr> = alive.map(|resolver| resolver.address).collect();
        if let Some(endpoints) = survivors(slice.decode::<EndpointSlice>()?.endpoints, &alive) {
            let patch = json::on_version(
                &slice.meta.resource_version,
                json!({"endpoints": endpoints}),
            );
            result = result.and(
                cluster
                    .unfenced()
                    .merge(kinds::ENDPOINT_SLICE, &key, &patch)
                    .await
                    .map(drop),
            );
        }
    }
    result
}

/// `None` if all are `alive`, or none is: what to do then is the leader's decision.
fn survivors(mut endpoints: Vec<Endpoint>, alive: &[IpAddr]) -> Option<Vec<Endpoint>> {
    let before = endpoints.len();
    endpoints.retain(|it| {
        it.addresses
            .iter()
            .any(|address| address.parse().is_ok_and(|it| alive.contains(&it)))
    });
    (!endpoints.is_empty() && endpoints.len() < before).then_some(endpoints)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_lost_resolver_is_removed_unless_it_was_the_last() {
        let endpoint = |address: &str| Endpoint {
            addresses: vec![address.into()],
            ..Endpoint::default()
        };
        let both = || vec![endpoint("192.0.2.1"), endpoint("192.0.2.2")];
        let first = [192, 0, 2, 1].into();
        let second = [192, 0, 2, 2].into();
        assert_eq!(
            survivors(both(), &[second]),
            Some(vec![endpoint("192.0.2.2")])
        );
        assert_eq!(survivors(both(), &[first, second]), None);
        assert_eq!(survivors(both(), &[]), None);
    }
}

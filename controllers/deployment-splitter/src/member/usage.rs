//! Reads what a workload's pods use in a member.

use quintet::{meta::kinds, outcome::Result};
use tokio::sync::Semaphore;

use super::client::MemberClient;
use crate::model::usage::{POD_METRICS, PodUsage};

/// How many workloads' usage is read from one member at once.
const CONCURRENT_READS: usize = 2;

/// The reader of one member's pods and metrics API. Neither is cached: the metrics API cannot be
/// watched, and few of a member's pods belong to a split that is autoscaled.
pub struct UsageReader(Semaphore);

impl UsageReader {
    pub(super) fn new() -> Self {
        Self(Semaphore::new(CONCURRENT_READS))
    }

    /// The pods in `namespace` that `selector` picks, with their metrics.
    pub(super) async fn read(
        &self,
        client: &MemberClient,
        namespace: &str,
        selector: &str,
    ) -> Result<Vec<PodUsage>> {
        let _permit = self.0.acquire().await;
        let metrics = match client.cluster.list(POD_METRICS, namespace, selector).await {
            Err(error) if error.is_not_found() => {
                return Err(error.context("it serves no metrics API, as metrics-server would"));
            }
            result => result?,
        };
        let pods = client.cluster.list(kinds::POD, namespace, selector).await?;
        Ok(PodUsage::join(pods, metrics))
    }
}

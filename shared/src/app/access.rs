//! Asks the API server whether we hold the permissions that we will need, so that a missing RBAC
//! rule shows on `/readyz` and not at the first deletion, weeks later.

use std::time::Duration;

use futures::{StreamExt, stream};
use serde_json::{Value, json};
use tokio::{sync::watch, time::sleep};

use crate::{
    client::Cluster,
    meta::{Key, Kind, kinds::ACCESS_REVIEW},
    outcome::Result,
};

const FIRST_RECHECK: Duration = Duration::from_millis(500);
const MAX_RECHECK: Duration = Duration::from_secs(8);

#[derive(Clone, PartialEq)]
pub(crate) struct Permission {
    pub kind: Kind,
    /// A verb, or `verb/subresource`.
    pub action: &'static str,
    pub namespace: Option<String>,
    /// The one object that it concerns, if not all.
    pub name: Option<String>,
}

impl Permission {
    /// Asks until the server answers. To start all reviews again after each failure would never end on a busy one.
    async fn review(self, cluster: &Cluster) -> Option<String> {
        let mut pause = FIRST_RECHECK;
        loop {
            match self.complaint(cluster).await {
                Ok(complaint) => return complaint,
                Err(error) => {
                    tracing::warn!("{error}");
                    sleep(pause.max(error.retry_after)).await;
                    pause = (pause * 2).min(MAX_RECHECK);
                }
            }
        }
    }

    /// `None` if we hold it.
    async fn complaint(&self, cluster: &Cluster) -> Result<Option<String>> {
        let (verb, subresource) = self.action.split_once('/').unwrap_or((self.action, ""));
        let review = json!({"spec": {"resourceAttributes": {
            "group": self.kind.group(), "resource": self.kind.plural, "subresource": subresource,
            "verb": verb, "namespace": self.namespace, "name": self.name,
        }}});
        let answer: Value = cluster
            .create(ACCESS_REVIEW, &Key::default(), &review)
            .await?;
        Ok((answer["status"]["allowed"] != true).then(|| {
            let place = self.namespace.as_ref().map_or_else(
                || "cluster-wide".into(),
                |name| format!("in namespace {name}"),
            );
            format!(
                "RBAC does not let us {verb} {}{} {place}",
                self.kind.resource(),
                &self.action[verb.len()..]
            )
        }))
    }
}

/// Keeps `missing` current: at start, while anything is missing, and after any call is refused.
pub(crate) async fn review(
    cluster: Cluster,
    needed: Vec<Permission>,
    missing: watch::Sender<Vec<String>>,
) {
    let mut pause = FIRST_RECHECK;
    loop {
        let reviews = stream::iter(needed.clone())
            .map(|permission| permission.review(&cluster))
            .buffered(4);
        let complaints: Vec<String> = reviews
            .collect::<Vec<_>>()
            .await
            .into_iter()
            .flatten()
            .collect();
        let all_held = complaints.is_empty();
        missing.send_replace(complaints);
        // Also paces the reviews when the refusals come from a quota or an admission policy.
        sleep(pause).await;
        pause = (pause * 2).min(MAX_RECHECK);
        if all_held {
            cluster.refused.notified().await;
        }
    }
}

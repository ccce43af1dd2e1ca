//! Asks the API server whether the controller has the permissions that it will need. A missing RBAC
//! rule then shows on `/readyz`, and not at the first deletion, weeks later.

use std::time::Duration;

use backon::{BackoffBuilder, ExponentialBuilder, Retryable};
use futures::{StreamExt, stream};
use k8s_openapi::api::authorization::v1::{
    ResourceAttributes, SelfSubjectAccessReview, SelfSubjectAccessReviewSpec,
};
use serde::Deserialize;
use tokio::{sync::watch, time::sleep};

use crate::{
    client::Cluster,
    meta::{Ignored, Key, Kind, PartialObject, kinds::ACCESS_REVIEW},
    outcome::{Error, Result},
};

const BACKOFF: ExponentialBuilder = ExponentialBuilder::new()
    .with_min_delay(Duration::from_millis(500))
    .with_max_delay(Duration::from_secs(8))
    .without_max_times();
const CONCURRENT_REVIEWS: usize = 4;

/// The permissions that a process needs, and those of them that RBAC denies.
pub(super) struct AccessReview {
    needed: Vec<Permission>,
    denied: watch::Sender<Vec<String>>,
}

/// One action on one kind.
#[derive(Clone, PartialEq)]
pub(super) struct Permission {
    pub kind: Kind,
    /// A verb, or `verb/subresource`.
    pub action: &'static str,
    /// `None` is the whole cluster.
    pub namespace: Option<String>,
    /// `None` is every object.
    pub name: Option<String>,
}

#[derive(Default, Deserialize)]
struct ReviewStatus {
    allowed: bool,
}

impl Default for AccessReview {
    fn default() -> Self {
        Self {
            needed: Vec::new(),
            denied: watch::Sender::new(vec!["checking RBAC permissions".into()]),
        }
    }
}

impl AccessReview {
    pub fn add(&mut self, permission: Permission) {
        if !self.needed.contains(&permission) {
            self.needed.push(permission);
        }
    }

    /// One line for each permission that is denied.
    pub fn denied(&self) -> watch::Receiver<Vec<String>> {
        self.denied.subscribe()
    }

    /// Reviews all permissions: at start, while any is denied, and after any call is forbidden.
    /// Never returns.
    pub async fn run(&self, cluster: &Cluster) {
        for pause in BACKOFF.build() {
            let reviews: Vec<_> = self
                .needed
                .iter()
                .map(|permission| permission.denial(cluster))
                .collect();
            let denials: Vec<_> = stream::iter(reviews)
                .buffered(CONCURRENT_REVIEWS)
                .collect()
                .await;
            let denied: Vec<String> = denials.into_iter().flatten().collect();
            let is_all_allowed = denied.is_empty();
            self.denied.send_replace(denied);
            // This also paces the reviews when it is a quota or an admission policy that forbids.
            sleep(pause).await;
            if is_all_allowed {
                cluster.forbidden.notified().await;
            }
        }
    }
}

impl Permission {
    /// A message, if RBAC denies the permission. Each review is retried by itself: on a busy server,
    /// to start all of them again after any failure would never end.
    async fn denial(&self, cluster: &Cluster) -> Option<String> {
        let is_allowed = (|| self.is_allowed(cluster))
            .retry(BACKOFF)
            .adjust(|error: &Error, pause| pause.max(Some(error.retry_after)))
            .notify(|error, _| tracing::warn!("{error}"))
            .await;
        if is_allowed == Ok(true) {
            return None;
        }
        let (verb, subresource) = self.verb_and_subresource();
        let subresource = subresource.map_or_else(String::new, |name| format!("/{name}"));
        let place = match &self.namespace {
            Some(name) => format!("in namespace {name}"),
            None => "cluster-wide".into(),
        };
        Some(format!(
            "RBAC does not let the controller {verb} {}{subresource} {place}",
            self.kind.resource()
        ))
    }

    async fn is_allowed(&self, cluster: &Cluster) -> Result<bool> {
        let (verb, subresource) = self.verb_and_subresource();
        let attributes = ResourceAttributes {
            group: Some(self.kind.group().into()),
            resource: Some(self.kind.plural.into()),
            subresource: subresource.map(Into::into),
            verb: Some(verb.into()),
            namespace: self.namespace.clone(),
            name: self.name.clone(),
            ..ResourceAttributes::default()
        };
        let review = SelfSubjectAccessReview {
            spec: SelfSubjectAccessReviewSpec {
                resource_attributes: Some(attributes),
                non_resource_attributes: None,
            },
            ..SelfSubjectAccessReview::default()
        };
        let answer: PartialObject<Ignored, ReviewStatus> = cluster
            .create(ACCESS_REVIEW, &Key::default(), &review)
            .await?;
        Ok(answer.status.allowed)
    }

    fn verb_and_subresource(&self) -> (&'static str, Option<&'static str>) {
        match self.action.split_once('/') {
            Some((verb, subresource)) => (verb, Some(subresource)),
            None => (self.action, None),
        }
    }
}

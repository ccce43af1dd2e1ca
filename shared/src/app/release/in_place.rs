//! A running controller's release of what its installation no longer covers, which needs no hook.
//!
//! | What it finds | What it releases |
//! |---|---|
//! | Its Deployment has a new `--watch-namespaces` | The namespaces that have left the list |
//! | At SIGTERM, its Deployment or its namespace is being deleted | Everything |
//! | At SIGTERM, neither | Nothing |

use std::time::Duration;

use futures::future::BoxFuture;
use k8s_openapi::api::apps::v1::Deployment;
use tokio::time::{Instant, sleep, timeout};
use tokio_util::sync::CancellationToken;

use super::{Extent, RbacFinalizer, Releasing, Remaining};
use crate::{
    cache::Scope,
    client::Cluster,
    meta::{Key, MetaOnly, kinds},
    outcome::{Next, Result},
};

/// How often the Deployment is read.
const FOLLOW_PERIOD: Duration = Duration::from_secs(2);
/// How often the finalizers on our rights are checked.
const REVIEW_PERIOD: Duration = Duration::from_secs(30);
const POLL: Duration = Duration::from_millis(200);

// A token stops working a minute after its account is deleted, finalizer or not. The three limits fit into that.
const LOOK_LIMIT: Duration = Duration::from_secs(5);
const RELEASE_LIMIT: Duration = Duration::from_secs(48);
const HAND_BACK_LIMIT: Duration = Duration::from_secs(7);
/// The part of [`RELEASE_LIMIT`] in which passes may wait for pods and clients.
const PATIENCE: Duration = Duration::from_secs(40);
/// An uninstall deletes one object after another. It must be through before the order of our last writes is chosen.
const UNINSTALL_TIME: Duration = Duration::from_secs(3);

pub(crate) struct InPlace {
    pub cluster: Cluster,
    /// Names our Deployment, ServiceAccount and Lease.
    pub controller: Key,
    /// The namespaces that this process watches.
    pub scope: Scope,
    pub releasing: Releasing,
    pub remaining: Vec<Remaining>,
    /// What follows a release of everything.
    pub last_steps: Vec<Box<dyn Fn() -> BoxFuture<'static, Result<()>> + Send + Sync>>,
}

impl InPlace {
    /// Returns when the process may stop, which is after `terminated`.
    pub async fn run(&self, terminated: &CancellationToken) {
        let Some(Some(rights)) = terminated
            .run_until_cancelled(until_ok(FOLLOW_PERIOD, || self.rights()))
            .await
        else {
            return terminated.cancelled().await;
        };
        let mut settled = Scope::All;
        terminated
            .run_until_cancelled(self.follow(&rights, &mut settled))
            .await;

        match timeout(LOOK_LIMIT, until_ok(POLL, || self.kept_at_exit())).await {
            Ok(kept) if kept == settled || kept == Scope::All => {}
            Ok(kept) => self.release(&rights, kept).await,
            Err(_) => {
                tracing::warn!("cannot tell whether we are being removed, so nothing is released")
            }
        }
        let hand_back = async {
            if !self.has_successor(&rights).await.unwrap_or(false) {
                until_ok(POLL, || rights.hand_back()).await;
            }
        };
        if self.leads() && timeout(HAND_BACK_LIMIT, hand_back).await.is_err() {
            tracing::warn!(
                "our finalizer stays on our account and roles until the next leader or `release` removes it"
            );
        }
    }

    /// `None` if no Deployment runs this process.
    async fn rights(&self) -> Result<Option<RbacFinalizer>> {
        match self.deployment().await? {
            Some(_) => RbacFinalizer::of(&self.cluster, &self.controller)
                .await
                .map(Some),
            None => Ok(None),
        }
    }

    /// Whether the next leader will hold the same `rights`. They then stay held, since an uninstall could come first.
    async fn has_successor(&self, rights: &RbacFinalizer) -> Result<bool> {
        Ok(self.releasing.kept() == Scope::All
            && self
                .deployment()
                .await?
                .is_some_and(|deployment| runs_releasing_pods(&deployment))
            && rights.are_unchanged().await?)
    }

    /// Keeps up with the Deployment. `settled` is the last scope outside which everything was released.
    async fn follow(&self, rights: &RbacFinalizer, settled: &mut Scope) {
        let mut review_at = Instant::now();
        loop {
            let step = async {
                let Some(deployment) = self.deployment().await?.filter(is_live) else {
                    return Ok(());
                };
                let kept = kept(&self.scope, Some(&deployment));
                self.releasing.set(Extent {
                    kept: kept.clone(),
                    is_overdue: false,
                });
                if kept != *settled && (kept == Scope::All || self.pending().is_empty()) {
                    *settled = kept.clone();
                    review_at = Instant::now();
                }
                if !self.leads() {
                    review_at = Instant::now();
                } else if review_at <= Instant::now() && rights.review(kept != *settled).await? {
                    review_at = Instant::now() + REVIEW_PERIOD;
                }
                Result::<()>::Ok(())
            };
            match step.await {
                Ok(()) if self.leads() => sleep(FOLLOW_PERIOD).await,
                // A new leader holds its rights at once.
                Ok(()) => drop(timeout(FOLLOW_PERIOD, self.until_leading()).await),
                Err(error) if error.next == Next::Requeue => sleep(POLL).await,
                Err(error) => {
                    tracing::warn!("{error}");
                    sleep(FOLLOW_PERIOD).await;
                }
            }
        }
    }

    async fn kept_at_exit(&self) -> Result<Scope> {
        let namespace = self
            .cluster
            .get::<MetaOnly>(kinds::NAMESPACE, &Key::global(&self.controller.namespace))
            .await?;
        // Kubernetes may delete a namespace's pods before anything else in it.
        if namespace.is_none_or(|namespace| namespace.metadata.is_deleting()) {
            return Ok(Scope::NONE);
        }
        Ok(kept(&self.scope, self.deployment().await?.as_ref()))
    }

    async fn release(&self, rights: &RbacFinalizer, kept: Scope) {
        tracing::info!("releasing what no controller will manage after us");
        let is_removal = kept == Scope::NONE;
        let started = Instant::now();
        let finished = async {
            loop {
                self.releasing.set(Extent {
                    kept: kept.clone(),
                    is_overdue: started.elapsed() > PATIENCE,
                });
                sleep(POLL).await;
                if !self.leads() {
                    // A standby stays in case the leader has died.
                    if !is_removal || !rights.are_held().await {
                        return;
                    }
                } else if self.pending().is_empty()
                    && (!is_removal || started.elapsed() > UNINSTALL_TIME)
                {
                    break;
                }
            }
            if is_removal {
                for step in &self.last_steps {
                    until_ok(POLL, step).await;
                }
            }
            tracing::info!("it is released");
        };
        if timeout(RELEASE_LIMIT, finished).await.is_err() {
            tracing::error!(
                "out of time, so run `release` for the rest: {}",
                self.pending().join("; ")
            );
        }
    }

    async fn deployment(&self) -> Result<Option<Deployment>> {
        self.cluster.get(kinds::DEPLOYMENT, &self.controller).await
    }

    fn pending(&self) -> Vec<String> {
        self.remaining
            .iter()
            .filter_map(|remaining| remaining())
            .flatten()
            .collect()
    }

    async fn until_leading(&self) {
        while !self.leads() {
            sleep(POLL).await;
        }
    }

    fn leads(&self) -> bool {
        self.cluster.check_leadership().is_ok()
    }
}

async fn until_ok<T, F: Future<Output = Result<T>>>(pause: Duration, attempt: impl Fn() -> F) -> T {
    loop {
        match attempt().await {
            Ok(value) => return value,
            Err(error) => tracing::warn!("{error}"),
        }
        sleep(pause).await;
    }
}

fn is_live(deployment: &Deployment) -> bool {
    deployment.metadata.deletion_timestamp.is_none()
}

/// False for one that is scaled to zero, or rolled back to a version that knows no finalizer on its rights.
fn runs_releasing_pods(deployment: &Deployment) -> bool {
    let replicas = deployment.spec.as_ref().and_then(|spec| spec.replicas);
    is_live(deployment)
        && replicas != Some(0)
        && arguments_of(deployment).contains(&"--release-in-place")
}

fn arguments_of(deployment: &Deployment) -> Vec<&str> {
    let pod = deployment
        .spec
        .as_ref()
        .and_then(|spec| spec.template.spec.as_ref());
    let containers = pod.into_iter().flat_map(|pod| &pod.containers);
    containers
        .flat_map(|container| container.args.iter().flatten())
        .map(String::as_str)
        .collect()
}

/// The namespaces that `deployment` goes on managing, or all if it drops none of `ours`.
fn kept(ours: &Scope, deployment: Option<&Deployment>) -> Scope {
    let Some(deployment) = deployment.filter(|deployment| is_live(deployment)) else {
        return Scope::NONE;
    };
    let wanted = scope_in(&arguments_of(deployment));
    match ours {
        Scope::Namespaces(ours) if ours.iter().all(|namespace| wanted.contains(namespace)) => {
            Scope::All
        }
        _ => wanted,
    }
}

/// What `--watch-namespaces` comes to. A list that cannot be read counts as all, and so releases nothing.
fn scope_in(arguments: &[&str]) -> Scope {
    let joined = arguments
        .iter()
        .filter_map(|argument| argument.strip_prefix("--watch-namespaces="));
    let separate = arguments
        .windows(2)
        .filter(|pair| pair[0] == "--watch-namespaces")
        .map(|pair| pair[1]);
    let lists: Vec<Scope> = joined
        .chain(separate)
        .map(|list| Scope::parse(list).unwrap_or(Scope::All))
        .collect();
    Scope::union(&lists)
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn scope(list: &str) -> Scope {
        Scope::parse(list).unwrap()
    }

    fn deployment(arguments: &str) -> Deployment {
        let container =
            json!({"name": "controller", "args": arguments.split(' ').collect::<Vec<_>>()});
        serde_json::from_value(
            json!({"spec": {"selector": {}, "template": {"spec": {"containers": [container]}}}}),
        )
        .unwrap()
    }

    #[test]
    fn only_a_namespace_that_leaves_the_list_is_released() {
        for (ours, arguments, expected) in [
            ("a,b", "run --watch-namespaces=a", "a"),
            ("*", "run --watch-namespaces=a", "a"),
            ("a,b", "run --watch-namespaces=b,a,c", "*"),
            ("a,b", "run --watch-namespaces=", "*"),
            ("a,b", "run --watch-namespaces=a --watch-namespaces b", "*"),
            ("a,b", "run --watch-namespaces=no_name", "*"),
            ("*", "run", "*"),
        ] {
            assert_eq!(
                kept(&scope(ours), Some(&deployment(arguments))),
                scope(expected),
                "{ours}: {arguments}"
            );
        }
    }

    #[test]
    fn no_successor_follows_a_scale_to_zero_or_a_rollback_to_an_older_version() {
        let mut current = deployment("run --release-in-place");
        assert!(runs_releasing_pods(&current));
        current.spec.as_mut().unwrap().replicas = Some(0);
        assert!(!runs_releasing_pods(&current));
        assert!(!runs_releasing_pods(&deployment("run")));
    }

    #[test]
    fn a_deployment_that_goes_keeps_nothing() {
        let mut going = deployment("run");
        going.metadata.deletion_timestamp =
            serde_json::from_value(json!("2026-01-01T00:00:00Z")).unwrap();
        assert_eq!(kept(&Scope::All, Some(&going)), Scope::NONE);
        assert_eq!(kept(&Scope::All, None), Scope::NONE);
    }
}

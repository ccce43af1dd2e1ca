//! A running controller's release of what its installation no longer covers. It needs no hook.
//!
//! | The controller finds | It releases |
//! |---|---|
//! | A new `--watch-namespaces` in its Deployment | The namespaces that have left the list |
//! | At SIGTERM, that its Deployment or its namespace is being deleted | Everything |
//! | At SIGTERM, neither | Nothing |

use std::time::Duration;

use tokio::time::{Instant, sleep, timeout};
use tokio_util::sync::CancellationToken;

use super::{checks::ReleaseChecks, deployment::OwnDeployment, rbac_finalizer::RbacFinalizer};
use crate::{
    cache::Scope,
    client::Cluster,
    controller::Releasing,
    meta::{Key, kinds},
    outcome::{Next, Result},
};

/// How often the Deployment is read.
const FOLLOW_PERIOD: Duration = Duration::from_secs(2);
/// How often the RBAC finalizer is reconciled.
const RBAC_PERIOD: Duration = Duration::from_secs(30);
const POLL_PERIOD: Duration = Duration::from_millis(200);

// A token stops working a minute after its account is deleted, even if the account has a finalizer.
// These three timeouts add up to that minute.
const READ_TIMEOUT: Duration = Duration::from_secs(5);
const RELEASE_TIMEOUT: Duration = Duration::from_secs(48);
const RBAC_TIMEOUT: Duration = Duration::from_secs(7);

/// The part of [`RELEASE_TIMEOUT`] in which reconciles may wait for pods and clients.
const OVERDUE_AFTER: Duration = Duration::from_secs(40);
/// How long an uninstall is given to delete its objects one after another. The order in which the
/// RBAC finalizer is removed depends on which of them are deleted.
const UNINSTALL_TIME: Duration = Duration::from_secs(3);

/// The release of a running controller.
pub(super) struct InPlace<'a> {
    pub cluster: &'a Cluster,
    /// Names the controller's Deployment, ServiceAccount and Lease.
    pub controller: &'a Key,
    /// The namespaces that this process watches.
    pub scope: &'a Scope,
    pub releasing: &'a Releasing,
    pub checks: &'a ReleaseChecks,
}

/// How far [`InPlace::follow`] has come.
struct Followed {
    /// The last scope outside which everything has been released.
    settled: Scope,
    /// When the RBAC finalizer is next reconciled.
    rbac_due: Instant,
}

impl InPlace<'_> {
    /// Returns when the process may stop, which is some time after `terminated`.
    pub async fn run(&self, terminated: &CancellationToken) {
        let read = until_ok(FOLLOW_PERIOD, || self.rbac_finalizer());
        let Some(rbac) = terminated.run_until_cancelled(read).await.flatten() else {
            return terminated.cancelled().await;
        };
        let mut followed = Followed {
            settled: Scope::All,
            rbac_due: Instant::now(),
        };
        terminated
            .run_until_cancelled(self.follow(&rbac, &mut followed))
            .await;

        match timeout(READ_TIMEOUT, until_ok(POLL_PERIOD, || self.kept_at_exit())).await {
            Ok(kept) if kept == followed.settled || kept == Scope::All => {}
            Ok(kept) => self.release(&rbac, kept).await,
            Err(_) => tracing::warn!(
                "cannot tell whether the controller is being removed, so nothing is released"
            ),
        }

        let remove = async {
            if !self.has_successor(&rbac).await.unwrap_or(false) {
                until_ok(POLL_PERIOD, || rbac.remove()).await;
            }
        };
        if self.leads() && timeout(RBAC_TIMEOUT, remove).await.is_err() {
            tracing::warn!(
                "the finalizer stays on the controller's account and roles until the next leader or `release` removes it"
            );
        }
    }

    /// `None` if no Deployment runs this process.
    async fn rbac_finalizer(&self) -> Result<Option<RbacFinalizer>> {
        if self.deployment().await?.is_none() {
            return Ok(None);
        }
        Ok(Some(
            RbacFinalizer::read(self.cluster, self.controller).await?,
        ))
    }

    /// Whether the next leader will need the same RBAC objects. They then keep the finalizer, since
    /// an uninstall could come before that leader has added it again.
    async fn has_successor(&self, rbac: &RbacFinalizer) -> Result<bool> {
        Ok(self.releasing.kept() == Scope::All
            && self
                .deployment()
                .await?
                .is_some_and(|deployment| deployment.has_successor())
            && rbac.is_unchanged().await?)
    }

    /// Keeps up with the Deployment, and never returns.
    async fn follow(&self, rbac: &RbacFinalizer, followed: &mut Followed) {
        loop {
            match self.follow_once(rbac, followed).await {
                Ok(()) if self.leads() => sleep(FOLLOW_PERIOD).await,
                // A new leader adds the RBAC finalizer at once.
                Ok(()) => drop(timeout(FOLLOW_PERIOD, self.until_leading()).await),
                Err(error) if error.next == Next::Requeue => sleep(POLL_PERIOD).await,
                Err(error) => {
                    tracing::warn!("{error}");
                    sleep(FOLLOW_PERIOD).await;
                }
            }
        }
    }

    async fn follow_once(&self, rbac: &RbacFinalizer, followed: &mut Followed) -> Result<()> {
        let kept = match self.deployment().await? {
            Some(deployment) if !deployment.is_deleting => deployment.kept(self.scope),
            _ => return Ok(()),
        };
        self.releasing.set(kept.clone(), false);
        if kept != followed.settled && (kept == Scope::All || self.remaining().is_empty()) {
            followed.settled = kept.clone();
            followed.rbac_due = Instant::now();
        }

        if !self.leads() {
            followed.rbac_due = Instant::now();
        } else if followed.rbac_due <= Instant::now() {
            let is_releasing = kept != followed.settled;
            let is_settled = rbac.reconcile(is_releasing).await?;
            if is_settled {
                followed.rbac_due = Instant::now() + RBAC_PERIOD;
            }
        }
        Ok(())
    }

    /// The namespaces that a controller will still manage after this process.
    async fn kept_at_exit(&self) -> Result<Scope> {
        // Kubernetes may delete a namespace's pods before anything else in the namespace.
        let namespace = Key::global(&self.controller.namespace);
        if self
            .cluster
            .is_deleting_or_gone(kinds::NAMESPACE, &namespace)
            .await?
        {
            return Ok(Scope::NONE);
        }
        let deployment = self.deployment().await?;
        Ok(deployment.map_or(Scope::NONE, |deployment| deployment.kept(self.scope)))
    }

    /// Releases all namespaces but `kept`, as far as the time allows.
    async fn release(&self, rbac: &RbacFinalizer, kept: Scope) {
        tracing::info!("releasing what no controller will manage after this one");
        if timeout(RELEASE_TIMEOUT, self.until_released(rbac, kept))
            .await
            .is_err()
        {
            tracing::error!(
                "out of time, so run `release` for the rest: {}",
                self.remaining().join("; ")
            );
        }
    }

    async fn until_released(&self, rbac: &RbacFinalizer, kept: Scope) {
        let is_removal = kept == Scope::NONE;
        let started = Instant::now();
        loop {
            self.releasing
                .set(kept.clone(), started.elapsed() > OVERDUE_AFTER);
            sleep(POLL_PERIOD).await;
            if self.leads() {
                let is_uninstalling = is_removal && started.elapsed() <= UNINSTALL_TIME;
                if self.remaining().is_empty() && !is_uninstalling {
                    break;
                }
            } else if !is_removal || !rbac.is_present().await {
                // Until the finalizer has gone, a standby stays in case the leader has died.
                return;
            }
        }
        if is_removal {
            for step in self.checks.last_steps() {
                until_ok(POLL_PERIOD, step).await;
            }
        }
        tracing::info!("the release is over");
    }

    async fn deployment(&self) -> Result<Option<OwnDeployment>> {
        self.cluster.get(kinds::DEPLOYMENT, self.controller).await
    }

    fn remaining(&self) -> Vec<String> {
        self.checks.remaining().unwrap_or_default()
    }

    async fn until_leading(&self) {
        while !self.leads() {
            sleep(POLL_PERIOD).await;
        }
    }

    fn leads(&self) -> bool {
        self.cluster.check_leadership().is_ok()
    }
}

/// Repeats `attempt` until it succeeds, and logs each failure.
async fn until_ok<T, F: Future<Output = Result<T>>>(pause: Duration, attempt: impl Fn() -> F) -> T {
    loop {
        match attempt().await {
            Ok(value) => return value,
            Err(error) => tracing::warn!("{error}"),
        }
        sleep(pause).await;
    }
}

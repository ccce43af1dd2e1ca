//! Leader election on a Lease. Every write is conditional, and no two clocks are ever compared.

use std::{sync::Arc, time::Duration};

use jiff::Timestamp;
use k8s_openapi::{
    api::coordination::v1::{Lease, LeaseSpec},
    apimachinery::pkg::apis::meta::v1::{MicroTime, ObjectMeta},
};
use parking_lot::Mutex;
use serde_json::json;
use tokio::time::{Instant, sleep, timeout, timeout_at};

use crate::{
    client::{Cluster, Fence},
    meta::{Key, ObjectVersion, PartialObject, kinds::LEASE},
    outcome::Result,
    telemetry::{LabelSet, METRICS},
};

/// How long a leader that shuts down tries to free the Lease.
const STEP_DOWN_TIMEOUT: Duration = Duration::from_secs(3);

/// The durations of an election, as in client-go.
#[derive(Clone, Copy, Debug)]
pub(super) struct Timing {
    /// How long a standby waits for a leader that does not renew.
    pub lease: Duration,
    /// How long a leader goes on without renewing.
    pub renew_deadline: Duration,
    /// The pause between renewals.
    pub retry: Duration,
}

/// The Lease as this replica last saw it, and since when it has been so, by this replica's clock.
struct ObservedLease {
    version: String,
    spec: LeaseSpec,
    since: Instant,
}

impl ObservedLease {
    fn holder(&self) -> &str {
        self.spec.holder_identity.as_deref().unwrap_or_default()
    }

    fn is_free(&self, now: Instant) -> bool {
        let seconds = self
            .spec
            .lease_duration_seconds
            .and_then(|seconds| seconds.try_into().ok());
        self.holder().is_empty() || now - self.since >= Duration::from_secs(seconds.unwrap_or(0))
    }
}

/// One replica in the election. It keeps the [`Fence`] open while the replica leads.
pub(super) struct Elector {
    cluster: Cluster,
    lease: Key,
    identity: String,
    timing: Timing,
    fence: Fence,
    observed: Option<ObservedLease>,
    refusal: Arc<Mutex<Option<String>>>,
}

impl Elector {
    pub fn new(cluster: Cluster, lease: Key, timing: Timing, fence: Fence) -> Self {
        let host = std::env::var("HOSTNAME").unwrap_or_else(|_| "process".into());
        let identity = format!("{host}_{:016x}", fastrand::u64(..));
        let elector = Self {
            cluster,
            lease,
            identity,
            timing,
            fence,
            observed: None,
            refusal: Arc::default(),
        };
        METRICS.slow_renewals.get_or_create_owned(&elector.labels());
        elector.set_deadline(None);
        elector
    }

    /// A readiness check: why the server refuses the Lease outright, as when its namespace does not
    /// exist.
    pub fn refusal(&self) -> impl Fn() -> Option<String> + use<> {
        let refusal = self.refusal.clone();
        move || refusal.lock().clone()
    }

    /// Returns once this replica leads.
    pub async fn acquire(&mut self) {
        while !self.attempt().await {
            // Half, so that the calls too fit into the period within which a standby takes over.
            sleep(self.timing.retry / 2).await;
        }
        tracing::info!(lease = %self.lease, identity = self.identity, "became the leader");
    }

    /// Renews the Lease, and returns once this replica no longer leads.
    pub async fn hold(&mut self) {
        while let Some(deadline) = self.fence.deadline()
            && self.holds()
        {
            let renewal = async {
                sleep(self.timing.retry).await;
                self.attempt().await
            };
            let _ = timeout_at(deadline, renewal).await;
        }
        self.set_deadline(None);
        tracing::warn!(lease = %self.lease, "lost the lease; stopping work");
    }

    /// Lets a standby take over at its next attempt. The workers must have stopped.
    pub async fn step_down(&mut self) {
        self.set_deadline(None);
        let release = async {
            // An interrupted renewal may have landed, so the remembered version may be stale.
            self.read().await?;
            match &self.observed {
                Some(observed) if self.holds() => {
                    self.write(LeaseSpec {
                        holder_identity: Some(String::new()),
                        ..observed.spec.clone()
                    })
                    .await
                }
                _ => Ok(()),
            }
        };
        if !matches!(timeout(STEP_DOWN_TIMEOUT, release).await, Ok(Ok(()))) {
            tracing::warn!("could not release the lease; it will expire");
        }
    }

    fn holds(&self) -> bool {
        self.observed
            .as_ref()
            .is_some_and(|observed| observed.holder() == self.identity)
    }

    /// Tries once to take or renew the Lease. Returns whether this replica now leads.
    async fn attempt(&mut self) -> bool {
        // Others time the lease from when they see the write, which is later than this.
        let started = Instant::now();
        // Half, so that one hung call leaves time for another.
        let claimed = timeout(self.timing.renew_deadline / 2, self.claim()).await;
        let error = claimed
            .as_ref()
            .ok()
            .and_then(|result| result.as_ref().err());
        *self.refusal.lock() = error
            .filter(|error| matches!(error.code, Some(400 | 403 | 404 | 422)))
            .map(ToString::to_string);
        match claimed {
            Ok(Ok(true)) => {
                self.set_deadline(Some(started + self.timing.renew_deadline));
                return true;
            }
            Ok(Ok(false)) => {}
            Ok(Err(error)) if error.code == Some(409) => {}
            Ok(Err(error)) => tracing::warn!("{error}"),
            Err(_) => tracing::warn!(lease = %self.lease, "the lease call timed out"),
        }
        false
    }

    async fn claim(&mut self) -> Result<bool> {
        if self.holds() {
            if self.write(self.held_spec()).await.is_ok() {
                return Ok(true);
            }
            METRICS.slow_renewals.get_or_create(&self.labels()).inc();
        }
        let exists = self.read().await?;
        if !self.holds()
            && self
                .observed
                .as_ref()
                .is_some_and(|observed| !observed.is_free(Instant::now()))
        {
            return Ok(false);
        }
        if exists {
            self.write(self.held_spec()).await?;
        } else {
            let lease = Lease {
                metadata: ObjectMeta {
                    name: Some(self.lease.name.clone()),
                    ..ObjectMeta::default()
                },
                spec: Some(self.held_spec()),
            };
            let created = self.cluster.create(LEASE, &self.lease, &lease).await?;
            self.remember(created);
        }
        Ok(true)
    }

    /// The spec that names this replica as the holder, as of now.
    fn held_spec(&self) -> LeaseSpec {
        let old = self
            .observed
            .as_ref()
            .map(|observed| observed.spec.clone())
            .unwrap_or_default();
        let now = Some(MicroTime(Timestamp::now()));
        let handovers = i32::from(self.observed.is_some() && !self.holds());
        LeaseSpec {
            holder_identity: Some(self.identity.clone()),
            lease_duration_seconds: Some(
                self.timing
                    .lease
                    .as_millis()
                    .div_ceil(1000)
                    .try_into()
                    .unwrap_or(i32::MAX),
            ),
            acquire_time: if self.holds() {
                old.acquire_time
            } else {
                now.clone()
            },
            renew_time: now,
            lease_transitions: Some(old.lease_transitions.unwrap_or(0).saturating_add(handovers)),
            ..LeaseSpec::default()
        }
    }

    /// Reads the Lease, and returns whether it exists. A deleted Lease stays remembered, because its
    /// holder does not know of the deletion yet and has the rest of its term.
    async fn read(&mut self) -> Result<bool> {
        let Some(lease) = self.cluster.get(LEASE, &self.lease).await? else {
            return Ok(false);
        };
        self.remember(lease);
        Ok(true)
    }

    fn remember(&mut self, lease: PartialObject<LeaseSpec>) {
        let since = match &self.observed {
            Some(observed) if observed.spec == lease.spec => observed.since,
            _ => Instant::now(),
        };
        self.observed = Some(ObservedLease {
            version: lease.metadata.resource_version,
            spec: lease.spec,
            since,
        });
    }

    /// Writes `spec`, if the Lease is still as it was observed.
    async fn write(&mut self, spec: LeaseSpec) -> Result<()> {
        let resource_version = self
            .observed
            .as_ref()
            .map(|observed| observed.version.clone())
            .unwrap_or_default();
        let at = ObjectVersion {
            key: self.lease.clone(),
            resource_version,
        };
        let written = self
            .cluster
            .patch(LEASE, &at, json!({"spec": spec}))
            .await?;
        self.observed = Some(ObservedLease {
            version: written.resource_version,
            spec,
            since: Instant::now(),
        });
        Ok(())
    }

    fn set_deadline(&self, deadline: Option<Instant>) {
        self.fence.set_deadline(deadline);
        METRICS
            .leading
            .get_or_create(&self.labels())
            .set(deadline.is_some().into());
    }

    fn labels(&self) -> LabelSet {
        vec![("name", self.lease.name.clone())]
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn expiry_ignores_the_holders_clock() {
        let since = Instant::now();
        let lease = |holder: &str, renewed| ObservedLease {
            version: String::new(),
            spec: LeaseSpec {
                holder_identity: Some(holder.into()),
                lease_duration_seconds: Some(15),
                renew_time: Some(MicroTime(renewed)),
                ..LeaseSpec::default()
            },
            since,
        };
        assert!(
            !lease("slow clock", Timestamp::UNIX_EPOCH).is_free(since + Duration::from_secs(14))
        );
        assert!(lease("fast clock", Timestamp::MAX).is_free(since + Duration::from_secs(15)));
        assert!(lease("", Timestamp::MAX).is_free(since));
    }
}

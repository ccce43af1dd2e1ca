//! Leader election on a Lease. Every write is conditional, and no two clocks are ever compared.

use std::{sync::Arc, time::Duration};

use jiff::Timestamp;
use k8s_openapi::{
    api::coordination::v1::{Lease, LeaseSpec},
    apimachinery::pkg::apis::meta::v1::MicroTime,
};
use parking_lot::Mutex;
use serde_json::json;
use tokio::time::{Instant, sleep, timeout, timeout_at};

use crate::{
    client::Cluster,
    meta::{Key, kinds::LEASE},
    outcome::Result,
    telemetry::metrics::METRICS,
};

/// Until when this process may act as the leader. A process that was frozen finds it shut even
/// before the elector has run again.
#[derive(Clone, Default)]
pub(crate) struct Fence(Arc<Mutex<Option<Instant>>>);

impl Fence {
    pub fn is_open(&self) -> bool {
        self.deadline()
            .is_some_and(|deadline| Instant::now() < deadline)
    }

    fn deadline(&self) -> Option<Instant> {
        *self.0.lock()
    }
}

#[derive(Clone, Copy, Debug)]
pub(crate) struct Timing {
    pub lease: Duration,
    pub renew_deadline: Duration,
    pub retry: Duration,
}

/// The lease as we last saw it, and since when it has looked like that by our clock.
struct ObservedLease {
    version: Option<String>,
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

pub(crate) struct Elector {
    cluster: Cluster,
    lease: Key,
    identity: String,
    timing: Timing,
    fence: Fence,
    seen: Option<ObservedLease>,
    /// Why the server refuses our Lease outright, as when its namespace does not exist.
    pub refusal: Arc<Mutex<Option<String>>>,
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
            seen: None,
            refusal: Arc::default(),
        };
        METRICS.slow_renewals.get_or_create_owned(&elector.labels());
        elector.set_deadline(None);
        elector
    }

    /// Returns once we lead.
    pub async fn acquire(&mut self) {
        while !self.attempt().await {
            // Half, so that the calls too fit into the period within which a standby takes over.
            sleep(self.timing.retry / 2).await;
        }
        tracing::info!(lease = %self.lease, identity = self.identity, "became the leader");
    }

    /// Renews, and returns once we no longer lead.
    pub async fn hold(&mut self) {
        while let Some(deadline) = self
            .fence
            .deadline()
            .filter(|_| self.fence.is_open() && self.holds())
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

    /// Lets a standby take over at its next attempt. Our work must have stopped.
    pub async fn release(&mut self) {
        self.set_deadline(None);
        let release = async {
            // An interrupted renewal may have landed, so the version that we remember is no use.
            self.read().await?;
            match self.seen.as_ref().filter(|_| self.holds()) {
                Some(seen) => {
                    self.write(LeaseSpec {
                        holder_identity: Some(String::new()),
                        ..seen.spec.clone()
                    })
                    .await
                }
                None => Ok(()),
            }
        };
        if !matches!(timeout(Duration::from_secs(3), release).await, Ok(Ok(()))) {
            tracing::warn!("could not release the lease; it will expire");
        }
    }

    fn holds(&self) -> bool {
        self.seen
            .as_ref()
            .is_some_and(|seen| seen.holder() == self.identity)
    }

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
            if self.write(self.our_spec()).await.is_ok() {
                return Ok(true);
            }
            METRICS.slow_renewals.get_or_create(&self.labels()).inc();
        }
        let exists = self.read().await?;
        if !self.holds()
            && self
                .seen
                .as_ref()
                .is_some_and(|seen| !seen.is_free(Instant::now()))
        {
            return Ok(false);
        }
        if exists {
            self.write(self.our_spec()).await?;
        } else {
            let lease = json!({"metadata": {"name": self.lease.name}, "spec": self.our_spec()});
            let created = self.cluster.create(LEASE, &self.lease, &lease).await?;
            self.remember(created);
        }
        Ok(true)
    }

    fn our_spec(&self) -> LeaseSpec {
        let old = self
            .seen
            .as_ref()
            .map(|seen| seen.spec.clone())
            .unwrap_or_default();
        let now = Some(MicroTime(Timestamp::now()));
        let handovers = i32::from(self.seen.is_some() && !self.holds());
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

    /// A deleted lease stays remembered: its holder does not know yet, and has the rest of its term.
    async fn read(&mut self) -> Result<bool> {
        let lease = self.cluster.get(LEASE, &self.lease).await?;
        Ok(lease.map(|lease| self.remember(lease)).is_some())
    }

    fn remember(&mut self, lease: Lease) {
        let spec = lease.spec.unwrap_or_default();
        let since = self
            .seen
            .as_ref()
            .filter(|seen| seen.spec == spec)
            .map_or_else(Instant::now, |seen| seen.since);
        self.seen = Some(ObservedLease {
            version: lease.metadata.resource_version,
            spec,
            since,
        });
    }

    async fn write(&mut self, spec: LeaseSpec) -> Result<()> {
        let version = self.seen.as_ref().and_then(|seen| seen.version.as_ref());
        let patch = json!({"metadata": {"resourceVersion": version}, "spec": spec});
        let written = self.cluster.merge(LEASE, &self.lease, &patch).await?;
        self.seen = Some(ObservedLease {
            version: Some(written.resource_version),
            spec,
            since: Instant::now(),
        });
        Ok(())
    }

    fn set_deadline(&self, deadline: Option<Instant>) {
        *self.fence.0.lock() = deadline;
        METRICS
            .leading
            .get_or_create(&self.labels())
            .set(deadline.is_some().into());
    }

    fn labels(&self) -> crate::telemetry::metrics::LabelSet {
        vec![("name", self.lease.name.clone())]
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn expiry_ignores_the_holders_clock() {
        let since = Instant::now();
        let sighting = |holder: &str, renewed| ObservedLease {
            version: None,
            spec: LeaseSpec {
                holder_identity: Some(holder.into()),
                lease_duration_seconds: Some(15),
                renew_time: Some(MicroTime(renewed)),
                ..LeaseSpec::default()
            },
            since,
        };
        assert!(
            !sighting("slow clock", Timestamp::UNIX_EPOCH).is_free(since + Duration::from_secs(14))
        );
        assert!(sighting("fast clock", Timestamp::MAX).is_free(since + Duration::from_secs(15)));
        assert!(sighting("", Timestamp::MAX).is_free(since));
    }

    #[tokio::test(start_paused = true)]
    async fn writes_stop_at_the_deadline_even_if_the_elector_never_runs_again() {
        let fence = Fence::default();
        let config = kube::Config::new("http://127.0.0.1:1".parse().unwrap());
        let cluster = Cluster::connect(config, "test", Duration::from_secs(1))
            .unwrap()
            .fenced(fence.clone());
        *fence.0.lock() = Some(Instant::now() + Duration::from_secs(10));
        assert_eq!(cluster.check_leadership(), Ok(()));
        tokio::time::advance(Duration::from_secs(10)).await;
        let key = Key::new("ns", "name");
        let object = json!({});
        let refusals = [
            cluster
                .create::<()>(LEASE, &key, &object)
                .await
                .unwrap_err(),
            cluster.apply(LEASE, &key, &object).await.unwrap_err(),
            cluster.merge(LEASE, &key, &object).await.unwrap_err(),
            cluster.delete(LEASE, &key, "uid").await.unwrap_err(),
        ];
        assert_eq!(refusals.map(|error| error.reason), ["NotLeader"; 4]);
    }
}

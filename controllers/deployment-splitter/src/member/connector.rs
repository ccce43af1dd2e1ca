//! The SyncTarget controller: starts a monitor for each kubeconfig, and reports what it finds.

use std::{sync::Arc, time::Duration};

use jiff::Timestamp;
use k8s_openapi::{api::core::v1::Secret, apimachinery::pkg::apis::meta::v1::Time};
use kube::Config;
use parking_lot::Mutex;
use quintet::{
    app::App,
    cache::{Cache, MetadataWatch, Scope, WatchEvent},
    client::Cluster,
    controller::Controller,
    meta::{Key, Meta, MetaOnly, kinds, sha256},
    outcome::{Done, Error, Outcome, Result},
    queue::{Priority, Queue},
};
use tokio_util::task::AbortOnDropHandle;

use super::{
    Options, Reach, Session, kubeconfig,
    monitor::Monitor,
    register::{Health, Register},
};
use crate::{
    api::target::{Managed, SYNC_TARGET, Spec, Status, granted_namespaces},
    plan::Timing,
    workload::Queues,
};

const CALL_LIMIT: Duration = Duration::from_secs(5);
const HEARTBEAT: Duration = Duration::from_secs(20);
const SECRET_SUFFIX: &str = "-kubeconfig";

#[derive(Clone)]
pub struct Members {
    pub targets: Cache<Managed>,
    pub(super) options: Options,
    /// Of the SyncTargets.
    pub(super) queue: Queue,
    pub(super) workloads: Queues,
    register: Arc<Mutex<Register>>,
    hub: Cluster,
    /// Where the kubeconfigs are.
    namespace: String,
    secrets: MetadataWatch,
}

pub fn manage(app: &mut App, options: Options, timing: Timing, workloads: Queues) -> Members {
    let queue = Queue::new("sync-target");
    let targets: Cache<Managed> = app.cache(app.watch(SYNC_TARGET).within(Scope::All));
    let secrets = app.metadata_watch(app.watch_own(kinds::SECRET));
    let changed = queue.clone();
    let all = targets.clone();
    secrets.on_event(move |news| match news {
        WatchEvent::Changed(key) => changed.add_all(
            key.name.strip_suffix(SECRET_SUFFIX).map(Key::global),
            Priority::Change,
        ),
        WatchEvent::Listed(_) => changed.add_all(all.keys(None), Priority::Background),
    });
    let affected = workloads.clone();
    targets.on_change(move |change| {
        // Heartbeats change only the status.
        if change
            .old
            .zip(change.new)
            .is_none_or(|(old, new)| !old.differs_only_in_status(new))
        {
            affected.add_all(None);
        }
    });
    let members = Members {
        targets: targets.clone(),
        options,
        queue: queue.clone(),
        workloads,
        register: Arc::new(Mutex::new(Register::new(timing.failover_after))),
        hub: app.cluster.clone(),
        namespace: app.namespace.clone(),
        secrets,
    };
    app.add_controller(&queue, &targets, members.clone());
    members
}

impl Controller for Members {
    type Spec = Spec;
    type Status = Status;

    async fn reconcile(
        &self,
        meta: &Meta,
        _: &Spec,
        status: &mut Status,
    ) -> quintet::outcome::Result<quintet::controller::Report> {
        let outcome: Outcome = async {
            let connected = self.connect(&meta.name).await;
            let granted = granted_namespaces(meta)?;
            connected?;
            let connection = match self.health(&meta.name) {
                Health::Up(connection) => connection,
                Health::Down(error) | Health::Denied(error) | Health::NoKubeconfig(error) => {
                    return Err(error);
                }
                // After a restart the status stays as it is until the monitor has something to say.
                Health::Connecting | Health::Listing => {
                    return Err(Error::requeue("Connecting", "no answer yet"));
                }
            };
            let now = Timestamp::now();
            let age = |Time(beat): &Time| now.duration_since(*beat).unsigned_abs();
            // Writing it brings another pass, which must not write again.
            if status
                .last_syncer_heartbeat_time
                .as_ref()
                .is_none_or(|beat| age(beat) >= HEARTBEAT / 2)
            {
                status.last_syncer_heartbeat_time = Some(Time(now));
            }
            if let Some((capacity, allocatable)) = connection.capacity() {
                status.capacity = Some(capacity);
                status.allocatable = Some(allocatable);
            }
            self.queue.add_after(meta.key(), HEARTBEAT);
            match connection
                .cover(&granted)
                .iter()
                .find_map(|session| session.problem())
            {
                Some(problem) => Err(problem),
                None => Ok(Done::ready(
                    "Connected",
                    format!("Kubernetes {}", connection.version),
                )),
            }
        }
        .await;
        Ok(outcome?.into())
    }

    /// With its SyncTarget still there, we have lost the Lease. Otherwise workloads may have copies to remove.
    fn forget(&self, key: &Key) {
        if self.has_target(&key.name) {
            self.register.lock().remove(&key.name);
        }
        self.expire();
    }
}

impl Members {
    pub fn reach(&self, name: &str, workload: &Key) -> Reach {
        self.register.lock().reach(name, workload)
    }

    /// Of all the members that are up.
    pub fn sessions(&self) -> Vec<Arc<Session>> {
        let connections = self.register.lock().connections();
        connections
            .iter()
            .flat_map(|connection| connection.sessions())
            .collect()
    }

    /// Connects to a member whose SyncTarget has been deleted. A connection that it still has will do, since
    /// the Secret is often deleted along with the SyncTarget.
    pub async fn connect_to_former(&self, name: &str) -> Result<()> {
        if matches!(self.health(name), Health::Up(_)) {
            Ok(())
        } else {
            self.connect(name).await
        }
    }

    /// Starts a monitor, unless one runs with the kubeconfig as it is now. Fails only if the hub does.
    async fn connect(&self, name: &str) -> Result<()> {
        let key = Key::new(&self.namespace, format!("{name}{SECRET_SUFFIX}"));
        let Some(bytes) = self
            .secrets
            .fetch::<Secret>(&key)
            .await?
            .and_then(|secret| secret.data?.remove("value"))
        else {
            self.stop(
                name,
                Error::wait(
                    "NoKubeconfig",
                    format!("put the member's kubeconfig in Secret {key}, key value"),
                ),
            );
            return Ok(());
        };
        let hash = sha256(&bytes.0);
        let running = self
            .register
            .lock()
            .entry(name)
            .monitor
            .as_ref()
            .map(|(running, _)| running.clone());
        if running.as_ref() == Some(&hash) {
            return Ok(());
        }
        let config = kubeconfig::load(&bytes.0, self.options.trust_kubeconfigs).await;
        let connect = |config: Config| {
            let server =
                sha256(format!("{} {:?}", config.cluster_url, config.root_cert))[..16].to_owned();
            Ok((self.hub.connect_peer(config, CALL_LIMIT)?, server))
        };
        let (cluster, server) = match config.and_then(connect) {
            Ok(connected) => connected,
            Err(error) => {
                self.stop(
                    name,
                    Error::wait("InvalidKubeconfig", format!("Secret {key}: {error}")),
                );
                return Ok(());
            }
        };
        let monitor = Monitor {
            name: name.into(),
            cluster,
            server,
            hub: self.hub_identity().await?,
            members: self.clone(),
        };
        // After a mere rotation the old connection serves until the new one is ready.
        if running.is_none() {
            self.announce(name, Health::Connecting);
        }
        self.register.lock().entry(name).monitor =
            Some((hash, AbortOnDropHandle::new(tokio::spawn(monitor.run()))));
        Ok(())
    }

    fn stop(&self, name: &str, why: Error) {
        self.register.lock().entry(name).monitor = None;
        self.announce(name, Health::NoKubeconfig(why));
    }

    /// A cluster is commonly known by the UID of `kube-system`, which cannot be deleted.
    async fn hub_identity(&self) -> Result<String> {
        let namespace = self
            .hub
            .get::<MetaOnly>(kinds::NAMESPACE, &Key::global("kube-system"))
            .await?;
        namespace
            .map(|it| it.metadata.uid)
            .ok_or_else(|| Error::retry("ApiError", "the hub has no kube-system"))
    }

    pub(super) fn health(&self, name: &str) -> Health {
        self.register.lock().entry(name).health.clone()
    }

    pub(super) fn announce(&self, name: &str, health: Health) {
        let is_verdict = matches!(health, Health::Up(_) | Health::Down(_) | Health::Denied(_));
        let is_news = self.register.lock().set(name, health);
        if is_news {
            self.workloads.add_all(None);
            if is_verdict {
                self.queue.add(Key::global(name), Priority::Change);
            }
        }
    }

    pub(super) fn granted(&self, name: &str) -> Result<Scope> {
        match self.targets.get(&Key::global(name))? {
            Some(target) if !target.meta.is_deleting() => granted_namespaces(&target.meta),
            _ => Ok(Scope::NONE),
        }
    }

    pub(super) fn expire(&self) {
        self.register.lock().expire(|name| self.has_target(name));
    }

    fn has_target(&self, name: &str) -> bool {
        !matches!(self.targets.get(&Key::global(name)), Ok(None))
    }
}

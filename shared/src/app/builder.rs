//! One controller process: what it is made of, and its life from start-up to shutdown.

use std::{sync::Arc, time::Duration};

use anyhow::Context;
use futures::FutureExt;
use tokio::{
    sync::{Notify, watch},
    task::JoinSet,
    time::{sleep, timeout},
};
use tokio_util::{sync::CancellationToken, task::TaskTracker};

use crate::{
    app::{
        Flags,
        access::{self, Permission},
        admin::Admin,
        leader::{Elector, Fence},
        readiness::{CacheSync, Check, Readiness},
        release::{self, InPlace, RbacFinalizer, Release, ReleaseFlags},
        shutdown::{DRAIN_LIMIT, Stopped, on_signal, supervise},
        work::Work,
    },
    cache::{Cache, MetadataWatch, Projection, Scope, SyncState, Watch},
    children::{Children, Ownership},
    client::Cluster,
    controller::{
        Controller, Events, Object, Reconciler, Releasing, Status,
        resource::{self, ResourceReconciler},
        run_loop::RunLoop,
        status_schema::StatusSchema,
        unsaved_status::UnsavedStatus,
    },
    meta::{Key, Kind, kinds},
    outcome::Result,
    queue::Queue,
    telemetry::subscriber::Telemetry,
};

pub(crate) const CALL_LIMIT: Duration = Duration::from_secs(30);
const CONTACT_PAUSE: Duration = Duration::from_secs(1);

/// A controller process while it is being wired up. [`App::run`] sets it to work.
pub struct App {
    /// Names this installation among others of the same controller.
    pub instance: String,
    /// Our own namespace.
    pub namespace: String,
    /// The namespaces that we manage.
    pub scope: Scope,
    /// Writes through it fail unless this replica leads.
    pub cluster: Cluster,
    pub events: Events,
    /// The namespaces that we are giving up.
    pub releasing: Releasing,
    /// Cancelled by SIGTERM and SIGINT, once any release that they call for is over.
    pub shutdown: CancellationToken,
    /// How long after that [`Self::serve`]'s services may go on.
    pub drain_limit: Duration,
    /// How many passes each queue runs at once.
    pub workers: u16,
    terminated: CancellationToken,
    release: Option<Release>,
    releases_in_place: bool,
    in_place: InPlace,
    elector: Option<Elector>,
    cache_sync: CacheSync,
    /// Some cache given to [`Self::add_optional`] has turned readable.
    filled: Arc<Notify>,
    loops: Vec<(Arc<RunLoop>, watch::Receiver<SyncState>)>,
    checks: Vec<Check>,
    permissions: Vec<Permission>,
    services: JoinSet<anyhow::Result<()>>,
    admin: Admin,
    event_writer: (TaskTracker, CancellationToken),
    telemetry: Telemetry,
}

impl App {
    pub async fn new(name: &'static str, flags: &Flags) -> anyhow::Result<Self> {
        Self::start(name, flags, None).await
    }

    /// For the `release` command. Stops the installed controller and takes its place: [`Self::add_controller`]
    /// then finalizes every object, and [`Self::run`] ends when that is done, or its time is up.
    pub async fn releasing(
        name: &'static str,
        flags: &Flags,
        release: &ReleaseFlags,
    ) -> anyhow::Result<Self> {
        Self::start(name, flags, Some(release.begin())).await
    }

    async fn start(
        name: &'static str,
        flags: &Flags,
        release: Option<Release>,
    ) -> anyhow::Result<Self> {
        let timing = flags.lease_timing()?;
        let terminated = on_signal()?;
        let telemetry = Telemetry::start(name, flags.log_format);
        let config = flags.cluster.client_config().await?;
        let namespace = flags
            .namespace
            .clone()
            .unwrap_or_else(|| config.default_namespace.clone());
        let instance = flags.instance.clone().unwrap_or_else(|| name.into());
        let admin = Admin::start(flags.admin_address)?;
        let mut cluster =
            Cluster::connect(config, name, CALL_LIMIT).context("cannot use the kubeconfig")?;
        match release {
            Some(_) => terminated
                .run_until_cancelled(cluster.check_reachable())
                .await
                .context("interrupted")??,
            None => terminated
                .run_until_cancelled(first_contact(&cluster, &admin))
                .await
                .ok_or(Stopped)?,
        }
        tracing::info!(
            version = env!("CARGO_PKG_VERSION"),
            server = &*cluster.host,
            namespace,
            "starting {name}"
        );

        let event_writer = (TaskTracker::new(), CancellationToken::new());
        let (events, writer) = Events::new(cluster.clone(), name, event_writer.1.clone());
        event_writer.0.spawn(writer);
        let controller = Key::new(&namespace, &instance);
        let mut elector = None;
        let contested = match release {
            Some(release) => {
                let stopped = terminated
                    .run_until_cancelled(release.stop_controller(&cluster, &controller))
                    .await;
                stopped.context("interrupted")??
            }
            None => true,
        };
        if !contested {
            tracing::warn!(
                "there is no Lease {controller}; if a controller runs, give its --namespace and --instance"
            );
        }
        if flags.leader_elect && contested {
            let fence = Fence::default();
            elector = Some(Elector::new(
                cluster.clone(),
                controller.clone(),
                timing,
                fence.clone(),
            ));
            cluster = cluster.fenced(fence);
        }
        let scope = flags.watched.scope();
        let releasing = Releasing::all_but(if release.is_some() {
            Scope::NONE
        } else {
            Scope::All
        });
        let releases_in_place = flags.release_in_place && release.is_none();
        let in_place = InPlace {
            cluster: cluster.clone(),
            controller,
            scope: scope.clone(),
            releasing: releasing.clone(),
            remaining: Vec::new(),
            last_steps: Vec::new(),
        };
        Ok(Self {
            instance,
            namespace,
            scope,
            cluster,
            events,
            releasing,
            shutdown: if releases_in_place {
                CancellationToken::new()
            } else {
                terminated.clone()
            },
            terminated,
            drain_limit: DRAIN_LIMIT,
            release,
            releases_in_place,
            in_place,
            workers: flags.workers,
            elector,
            cache_sync: CacheSync::default(),
            filled: Arc::default(),
            loops: Vec::new(),
            checks: Vec::new(),
            permissions: Vec::new(),
            services: JoinSet::new(),
            admin,
            event_writer,
            telemetry,
        })
    }

    /// `kind` in the namespaces that we manage.
    pub fn watch(&self, kind: Kind) -> Watch {
        Watch::new(&self.cluster, kind, self.scope.clone())
    }

    /// `kind` in our own namespace.
    pub fn watch_own(&self, kind: Kind) -> Watch {
        self.watch(kind).within(Scope::only(&self.namespace))
    }

    /// Starts a required cache: until it is filled, no pass starts and `/readyz` fails.
    pub fn cache<T: Projection>(&mut self, watch: Watch) -> Cache<T> {
        let cache = Cache::start(watch);
        self.add_required(&cache);
        cache
    }

    /// Starts a cache of a kind that need not be installed.
    pub fn optional_cache<T: Projection>(&mut self, watch: Watch) -> Cache<T> {
        let cache = Cache::start(watch);
        self.add_optional(&cache);
        cache
    }

    /// Makes a cache that was started elsewhere an optional one.
    pub fn add_optional<T: Projection>(&mut self, cache: &Cache<T>) {
        self.check_rbac(cache.watch(), &["list", "watch"]);
        let filled = self.filled.clone();
        cache.on_synced(move || filled.notify_one());
    }

    /// Starts a required watch of objects that specs refer to.
    pub fn metadata_watch(&mut self, watch: Watch) -> MetadataWatch {
        self.check_rbac(&watch, &["get"]);
        let referenced = MetadataWatch::start(watch);
        self.cache_sync.required.push((
            referenced.reflectors.watch().kind,
            referenced.reflectors.sync_signal(),
        ));
        referenced
    }

    /// Starts a required cache of objects that we write, whose changes enqueue their owners.
    pub fn children(&mut self, watch: Watch, manager: Ownership, owners: &Queue) -> Children {
        let children = self.optional_children(watch, manager, owners);
        self.add_required(children.cache());
        children
    }

    /// Like [`Self::children`], for a kind that need not be installed.
    pub fn optional_children(
        &mut self,
        watch: Watch,
        manager: Ownership,
        owners: &Queue,
    ) -> Children {
        self.check_rbac(
            &watch,
            &["get", "list", "watch", "create", "patch", "delete"],
        );
        let children = Children::start(watch, manager);
        self.add_optional(children.cache());
        children.enqueue_owners(owners);
        children
    }

    /// Makes a cache that was started elsewhere a required one.
    pub fn add_required<T: Projection>(&mut self, cache: &Cache<T>) {
        self.cache_sync
            .required
            .push((cache.kind(), cache.sync_signal()));
    }

    /// Fails `/readyz` while RBAC denies one of `actions`, each a `verb` or a `verb/subresource`.
    pub fn check_rbac(&mut self, on: &Watch, actions: &[&'static str]) {
        for namespace in on.scope.parts() {
            for &action in actions {
                let permission = Permission {
                    kind: on.kind,
                    action,
                    namespace: namespace.clone(),
                    name: None,
                };
                if !self.permissions.contains(&permission) {
                    self.permissions.push(permission);
                }
            }
        }
    }

    /// Fails `/readyz` while `problem` names one.
    pub fn unready_while(&mut self, problem: impl Fn() -> Option<String> + Send + Sync + 'static) {
        self.checks
            .push(Box::new(move || problem().into_iter().collect()));
    }

    /// Has the leader run `controller` on `objects`, whenever they change or `queue` is told to.
    pub fn add_controller<C: Controller>(
        &mut self,
        queue: &Queue,
        objects: &Cache<Object<C::Spec, C::Status>>,
        controller: C,
    ) {
        self.check_rbac(
            objects.watch(),
            if C::Status::IS_SUBRESOURCE {
                &["patch/status"]
            } else {
                &["patch"]
            },
        );
        if C::FINALIZER.is_some() {
            self.check_rbac(objects.watch(), &["get", "patch"]);
        }
        let changed = queue.clone();
        objects.on_change(move |change| resource::enqueue(&changed, change));
        let held = objects.clone();
        let cache_sync = self.cache_sync.clone();
        let releasing = self.releasing.clone();
        self.release_until(move || release::unfinalized::<C>(&held, &cache_sync, &releasing));
        let events = self.events.clone();
        let releasing = self.releasing.clone();
        let schema = StatusSchema::default();
        self.add_reconciler(
            queue,
            objects,
            ResourceReconciler {
                controller,
                objects: objects.clone(),
                events,
                releasing,
                schema,
                unsaved: UnsavedStatus::default(),
            },
        );
    }

    /// A release is over once `remaining` names nothing of what [`Self::releasing`] covers, and we hold the
    /// Lease. `None` says that nothing could remain, whoever holds it.
    pub fn release_until(
        &mut self,
        remaining: impl Fn() -> Option<Vec<String>> + Send + Sync + 'static,
    ) {
        if let Some(release) = self.release {
            let finished = release.finished(self.cluster.clone(), remaining);
            let shutdown = self.shutdown.clone();
            self.services.spawn(async move {
                shutdown
                    .run_until_cancelled(finished)
                    .await
                    .context("interrupted")?
            });
        } else {
            self.in_place.remaining.push(Box::new(remaining));
        }
    }

    /// Runs `step` once everything is released, for what only a controller that stays would clean up.
    pub fn after_release<F>(&mut self, step: impl Fn() -> F + Send + Sync + 'static)
    where
        F: Future<Output = Result<()>> + Send + 'static,
    {
        self.in_place
            .last_steps
            .push(Box::new(move || step().boxed()));
    }

    /// Has the leader run `reconciler` on the keys in `queue`, and on all of `objects` at a resync.
    pub fn add_reconciler<T: Projection>(
        &mut self,
        queue: &Queue,
        objects: &Cache<T>,
        reconciler: impl Reconciler,
    ) {
        let sync_state = objects.sync_signal();
        let objects = objects.clone();
        self.loops.push((
            Arc::new(RunLoop::new(queue.clone(), reconciler, move || {
                objects.keys(None)
            })),
            sync_state,
        ));
    }

    /// Runs `service` on every replica, once the required caches that were started so far are
    /// filled. It should return soon after [`Self::shutdown`]; any other end stops the process.
    pub fn serve(&mut self, service: impl Future<Output = anyhow::Result<()>> + Send + 'static) {
        let mut cache_sync = self.cache_sync.clone();
        let shutdown = self.shutdown.clone();
        self.services.spawn(async move {
            if shutdown
                .run_until_cancelled(cache_sync.opened())
                .await
                .is_some()
            {
                service.await
            } else {
                Ok(())
            }
        });
    }

    /// Runs until shutdown, then drains.
    pub async fn run(mut self) -> anyhow::Result<()> {
        if self.loops.is_empty() {
            self.elector = None;
        } else {
            self.check_rbac(&self.watch(kinds::EVENT), &["create", "patch"]);
        }
        if let Some(refusal) = self.elector.as_ref().map(|elector| elector.refusal.clone()) {
            self.unready_while(move || refusal.lock().clone());
            self.check_rbac(&self.watch_own(kinds::LEASE), &["create"]);
            let namespace = Some(self.namespace.clone());
            let name = Some(self.instance.clone());
            let on_ours = |action| Permission {
                kind: kinds::LEASE,
                action,
                namespace: namespace.clone(),
                name: name.clone(),
            };
            self.permissions.extend(["get", "patch"].map(on_ours));
        }
        let (missing, missing_now) =
            watch::channel(vec!["checking our RBAC permissions".to_owned()]);
        let cache_sync = self.cache_sync.clone();
        let shutdown = self.shutdown.clone();
        self.unready_while(move || shutdown.is_cancelled().then(|| "shutting down".into()));
        self.checks.push(Box::new(move || cache_sync.problems()));
        self.checks.push(Box::new({
            let missing = missing_now.clone();
            move || missing.borrow().clone()
        }));
        let readiness = Readiness(Arc::new(self.checks));
        self.admin.report(readiness.clone());
        let work = Work {
            loops: self.loops,
            cache_sync: self.cache_sync,
            workers: self.workers,
            shutdown: self.shutdown.clone(),
        };

        let release_in_place = async {
            if self.releases_in_place {
                self.shutdown
                    .run_until_cancelled(Box::pin(self.in_place.run(&self.terminated)))
                    .await;
                self.shutdown.cancel();
            }
        };
        let main = async {
            let services = supervise(self.services, &self.shutdown, self.drain_limit);
            let (served, (), ()) = tokio::join!(services, work.run(self.elector), release_in_place);
            served?;
            if self.release.is_some() {
                for step in &self.in_place.last_steps {
                    step().await?;
                }
                // A controller that was killed has left its finalizer on them.
                let rights =
                    RbacFinalizer::of(&self.cluster.unfenced(), &self.in_place.controller).await?;
                Box::pin(rights.hand_back()).await?;
            }
            Ok(())
        };
        let result = tokio::select! {
            result = main => result,
            result = self.admin.stopped() => result,
            _ = async {
                let review = access::review(self.cluster.unfenced(), self.permissions, missing);
                tokio::join!(
                    review,
                    readiness.log_changes(),
                    self.releasing.on_change(|| work.resync()),
                    work.resync_when_permitted(missing_now),
                    work.resync_when_filled(&self.filled),
                )
            } => Ok(()),
        };
        let (writer, stop) = self.event_writer;
        stop.cancel();
        writer.close();
        let _ = timeout(Duration::from_secs(2), writer.wait()).await;
        self.telemetry.stop().await;
        result
    }
}

/// Waits for the API server, with one line for each reason. To exit would leave a pod in back-off after an outage.
async fn first_contact(cluster: &Cluster, admin: &Admin) {
    let mut logged = String::new();
    while let Err(error) = cluster.check_reachable().await {
        if error.message != logged {
            tracing::warn!("{error}; trying until it answers");
            admin.report(Readiness::waiting_for(&error.message));
            logged = error.message;
        }
        sleep(CONTACT_PAUSE).await;
    }
    admin.report(Readiness::waiting_for("starting"));
}

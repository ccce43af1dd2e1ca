//! [`App`]: what a controller adds to its process, and how the process then runs.

use std::time::Duration;

use anyhow::Context;
use tokio::task::JoinSet;
use tokio_util::sync::CancellationToken;

use super::{
    access::{AccessReview, Permission},
    flags::Flags,
    leader::Elector,
    process::Process,
    readiness::Readiness,
    release::{Mode, Release, ReleaseCommand, ReleaseFlags, unreleased},
    shutdown::{DRAIN_TIMEOUT, supervise},
    workers::Workers,
};
use crate::{
    cache::{Cache, MetadataWatch, Projection, Scope, Watch},
    children::{Children, Ownership},
    client::{Cluster, Fence, Subresource},
    controller::{
        Controller, Events, Object, Reconciler, Releasing, ResourceReconciler, RunLoop, Status,
    },
    meta::{Key, Kind, Meta, kinds},
    outcome::Result,
    queue::Queue,
};

/// A controller's process while it is being wired up. [`App::run`] then sets it to work.
pub struct App {
    /// Names this installation among others of the same controller. It is also the name of the
    /// controller's Deployment, ServiceAccount and Lease.
    pub instance: String,
    /// The controller's own namespace.
    pub namespace: String,
    /// The namespaces that the controller manages.
    pub scope: Scope,
    /// The controller's cluster. Writes fail unless this replica leads.
    pub cluster: Cluster,
    pub events: Events,
    /// The namespaces that are being released.
    pub releasing: Releasing,
    /// Cancelled after SIGTERM or SIGINT, once any release that the signal calls for is over.
    pub shutdown: CancellationToken,
    /// How long the services of [`Self::serve`] may go on after [`Self::shutdown`].
    pub drain_timeout: Duration,
    process: Process,
    workers: Workers,
    elector: Option<Elector>,
    release: Release,
    readiness: Readiness,
    access: AccessReview,
    services: JoinSet<anyhow::Result<()>>,
}

// Starting.
impl App {
    /// Starts the process of a controller, and waits for the API server.
    pub async fn new(name: &'static str, flags: &Flags) -> anyhow::Result<Self> {
        flags.lease_timing()?;
        let process = Process::start(name, flags).await?;
        process.wait_for_api_server().await?;
        log_start(name, &process);
        let mode = if flags.release_in_place {
            Mode::InPlace
        } else {
            Mode::Never
        };
        Self::assemble(name, flags, process, mode, flags.leader_elect)
    }

    /// Starts the process of a `release` command, which stops the installed controller and takes
    /// its place. The reconcilers then finalize every object, and [`Self::run`] ends when they have
    /// done so or the time is up.
    pub async fn releasing(
        name: &'static str,
        flags: &Flags,
        release: &ReleaseFlags,
    ) -> anyhow::Result<Self> {
        flags.lease_timing()?;
        let command = ReleaseCommand::new(release);
        let process = Process::start(name, flags).await?;
        process
            .unless_interrupted(process.cluster.check_reachable())
            .await??;
        log_start(name, &process);

        let controller = Key::new(&process.namespace, flags.instance(name));
        let stop = command.stop_controller(&process.cluster, &controller);
        let has_lease = process.unless_interrupted(stop).await??;
        if !has_lease {
            tracing::warn!(
                "there is no Lease {controller}; if a controller runs, give its --namespace and --instance"
            );
        }
        Self::assemble(
            name,
            flags,
            process,
            Mode::Command(command),
            flags.leader_elect && has_lease,
        )
    }

    fn assemble(
        name: &'static str,
        flags: &Flags,
        process: Process,
        mode: Mode,
        leader_elect: bool,
    ) -> anyhow::Result<Self> {
        let controller = Key::new(&process.namespace, flags.instance(name));
        let mut cluster = process.cluster.clone();
        let mut elector = None;
        if leader_elect {
            let fence = Fence::default();
            elector = Some(Elector::new(
                cluster.clone(),
                controller.clone(),
                flags.lease_timing()?,
                fence.clone(),
            ));
            cluster = cluster.fenced(fence);
        }
        // A release in place comes between the signal and the shutdown.
        let shutdown = match mode {
            Mode::InPlace => CancellationToken::new(),
            Mode::Never | Mode::Command(_) => process.terminated.clone(),
        };
        let scope = flags.watched.scope();
        let release = Release::new(mode, cluster.clone(), controller.clone(), scope.clone());
        Ok(Self {
            instance: controller.name,
            namespace: controller.namespace,
            scope,
            cluster,
            events: process.events.clone(),
            releasing: release.releasing().clone(),
            workers: Workers::new(flags.workers, shutdown.clone()),
            shutdown,
            drain_timeout: DRAIN_TIMEOUT,
            process,
            elector,
            release,
            readiness: Readiness::default(),
            access: AccessReview::default(),
            services: JoinSet::new(),
        })
    }

    /// How many reconciles each queue runs at once.
    pub fn workers_per_queue(&self) -> u16 {
        self.workers.per_queue
    }
}

// Watches and caches. Until every required cache is synced, no reconcile starts and `/readyz` fails.
impl App {
    /// `kind` in the namespaces that the controller manages.
    pub fn watch(&self, kind: Kind) -> Watch {
        Watch::new(&self.cluster, kind, self.scope.clone())
    }

    /// `kind` in the controller's own namespace.
    pub fn watch_own(&self, kind: Kind) -> Watch {
        self.watch(kind).within(Scope::only(&self.namespace))
    }

    /// Starts a required cache.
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

    /// Starts a required watch of the objects that specs may refer to.
    pub fn metadata_watch(&mut self, watch: Watch) -> MetadataWatch {
        self.check_rbac(&watch, &["get"]);
        let kind = watch.kind;
        let metadata_watch = MetadataWatch::start(watch);
        self.workers
            .cache_sync
            .required
            .push((kind, metadata_watch.sync_signal()));
        metadata_watch
    }

    /// Starts a required cache of objects that the controller writes. A change to a child adds its
    /// owner to the queue `owners`.
    pub fn children(&mut self, watch: Watch, ownership: Ownership, owners: &Queue) -> Children {
        let children = self.optional_children(watch, ownership, owners);
        self.add_required(children.cache());
        children
    }

    /// Like [`Self::children`], for a kind that need not be installed.
    pub fn optional_children(
        &mut self,
        watch: Watch,
        ownership: Ownership,
        owners: &Queue,
    ) -> Children {
        self.check_rbac(
            &watch,
            &["get", "list", "watch", "create", "patch", "delete"],
        );
        let children = Children::start(watch, ownership);
        self.add_optional(children.cache());
        children.enqueue_owners(owners);
        children
    }

    /// Makes a cache that was started elsewhere a required one.
    pub fn add_required<T: Projection>(&mut self, cache: &Cache<T>) {
        self.workers
            .cache_sync
            .required
            .push((cache.kind(), cache.sync_signal()));
    }

    /// Makes a cache that was started elsewhere an optional one.
    pub fn add_optional<T: Projection>(&mut self, cache: &Cache<T>) {
        self.check_rbac(cache.watch(), &["list", "watch"]);
        self.workers.resync_when_synced(cache);
    }
}

// Readiness.
impl App {
    /// Fails `/readyz` while RBAC denies one of `actions`, each a `verb` or a `verb/subresource`.
    pub fn check_rbac(&mut self, on: &Watch, actions: &[&'static str]) {
        for namespace in on.scope.parts() {
            for &action in actions {
                self.access.add(Permission {
                    kind: on.kind,
                    action,
                    namespace: namespace.clone(),
                    name: None,
                });
            }
        }
    }

    /// Fails `/readyz` while `problem` returns a message.
    pub fn unready_while(&mut self, problem: impl Fn() -> Option<String> + Send + Sync + 'static) {
        self.readiness.add(move || problem().into_iter().collect());
    }

    /// Adds the checks that every controller has, and starts answering `/readyz` with all checks.
    fn publish_readiness(&mut self) {
        if !self.workers.is_empty() {
            self.check_rbac(&self.watch(kinds::EVENT), &["create", "patch"]);
        }
        if let Some(elector) = &self.elector {
            self.unready_while(elector.refusal());
            self.check_rbac(&self.watch_own(kinds::LEASE), &["create"]);
            for action in ["get", "patch"] {
                self.access.add(Permission {
                    kind: kinds::LEASE,
                    action,
                    namespace: Some(self.namespace.clone()),
                    name: Some(self.instance.clone()),
                });
            }
        }
        let shutdown = self.shutdown.clone();
        self.unready_while(move || shutdown.is_cancelled().then(|| "shutting down".into()));
        let cache_sync = self.workers.cache_sync.clone();
        self.readiness.add(move || cache_sync.problems());
        let denied = self.access.denied();
        self.readiness.add(move || denied.borrow().clone());
        self.process.admin.report(self.readiness.clone());
    }
}

// Work.
impl App {
    /// Has the leader run `controller` on each of `objects` that changes or is added to `queue`.
    pub fn add_controller<C: Controller>(
        &mut self,
        queue: &Queue,
        objects: &Cache<Object<C::Spec, C::Status>>,
        controller: C,
    ) {
        let write_status = if C::Status::SUBRESOURCE == Subresource::Status {
            "patch/status"
        } else {
            "patch"
        };
        self.check_rbac(objects.watch(), &[write_status]);
        if let Some(finalizer) = C::FINALIZER {
            self.check_rbac(objects.watch(), &["get", "patch"]);
            self.release_finalizer(objects, finalizer, |object| &object.meta);
        }
        let reconciler = ResourceReconciler::new(
            controller,
            queue,
            objects,
            self.events.clone(),
            self.releasing.clone(),
        );
        self.add_reconciler(queue, objects, reconciler);
    }

    /// Has the leader run `reconciler` on the keys in `queue`, and at a resync on all of `objects`.
    pub fn add_reconciler<T: Projection>(
        &mut self,
        queue: &Queue,
        objects: &Cache<T>,
        reconciler: impl Reconciler,
    ) {
        let cache = objects.clone();
        self.add_reconciler_of_keys(queue, objects, move || cache.keys(None), reconciler);
    }

    /// Like [`Self::add_reconciler`], where the keys are not those of `objects`. A resync covers
    /// `all_keys`.
    pub fn add_reconciler_of_keys<T: Projection>(
        &mut self,
        queue: &Queue,
        objects: &Cache<T>,
        all_keys: impl Fn() -> Vec<Key> + Send + Sync + 'static,
        reconciler: impl Reconciler,
    ) {
        let run_loop = RunLoop::new(queue.clone(), reconciler, all_keys);
        self.workers.add(run_loop, objects.sync_signal());
    }

    /// Runs `service` on every replica, once the required caches that were started so far are
    /// synced. It should return soon after [`Self::shutdown`]. If it ends sooner, the process stops.
    pub fn serve(&mut self, service: impl Future<Output = anyhow::Result<()>> + Send + 'static) {
        let mut cache_sync = self.workers.cache_sync.clone();
        let shutdown = self.shutdown.clone();
        self.services.spawn(async move {
            match shutdown.run_until_cancelled(cache_sync.wait()).await {
                Some(()) => service.await,
                None => Ok(()),
            }
        });
    }
}

// Release. A reconciler finalizes the objects that `releasing` covers; these say when it has finished.
impl App {
    /// Makes a release last until none of the released `objects` has `finalizer`.
    pub fn release_finalizer<T: Projection>(
        &mut self,
        objects: &Cache<T>,
        finalizer: &'static str,
        meta_of: fn(&T) -> &Meta,
    ) {
        let objects = objects.clone();
        let cache_sync = self.workers.cache_sync.clone();
        let releasing = self.releasing.clone();
        self.release_until(move || {
            let mut remaining = unreleased(&objects, &releasing, |object| {
                meta_of(object).has_finalizer(finalizer)
            })?;
            remaining.extend(cache_sync.problems());
            Some(remaining)
        });
    }

    /// Makes a release last until `remaining` names nothing and this process holds the Lease.
    /// `None` says that nothing could remain, so that the Lease does not matter.
    pub fn release_until(
        &mut self,
        remaining: impl Fn() -> Option<Vec<String>> + Send + Sync + 'static,
    ) {
        self.release.checks.add_check(remaining);
    }

    /// Runs `step` once everything is released, for what only a running controller would clean up.
    pub fn after_release<F>(&mut self, step: impl Fn() -> F + Send + Sync + 'static)
    where
        F: Future<Output = Result<()>> + Send + 'static,
    {
        self.release.checks.add_last_step(step);
    }
}

// Running.
impl App {
    /// Runs until shutdown, and then lets the work in progress finish.
    pub async fn run(mut self) -> anyhow::Result<()> {
        if self.workers.is_empty() {
            self.elector = None;
        }
        self.publish_readiness();

        let terminated = &self.process.terminated;
        let work = async {
            let (served, (), released) = tokio::join!(
                supervise(self.services, &self.shutdown, self.drain_timeout),
                self.workers.run(self.elector),
                self.release.run(terminated, &self.shutdown),
            );
            served.and(released)?;
            self.release.clean_up().await
        };
        let background = async {
            tokio::join!(
                self.access.run(&self.process.cluster),
                self.readiness.log_changes(),
                self.releasing.on_change(|| self.workers.resync()),
                self.workers.resync_when_permitted(self.access.denied()),
                self.workers.resync_after_syncs(),
            )
        };
        let result = tokio::select! {
            result = work => result,
            result = self.process.admin.stopped() => result.context("the admin server stopped"),
            _ = background => Ok(()),
        };
        self.process.stop().await;
        result
    }
}

fn log_start(name: &str, process: &Process) {
    tracing::info!(
        version = env!("CARGO_PKG_VERSION"),
        server = &*process.cluster.host,
        namespace = process.namespace,
        "starting {name}"
    );
}

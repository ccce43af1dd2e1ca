//! The caches: the pool's own object, and its replicas and transfers in each API.

use std::sync::Arc;

use jiff::Timestamp;
use quintet::{
    app::App,
    cache::{Cache, Scope, SyncState, Watch},
    meta::Kind,
    outcome::Result,
    queue::{Priority, Queue},
};

use crate::{
    api::{PoolApi, Replica, ReplicaApi, Transfer, TransferApi},
    model::{Pool, PoolObject, ReplicaMeta, period_terms},
    plan::{claims::Claim, pool_check},
};

/// All that the controller caches.
#[derive(Clone)]
pub struct Caches {
    pub pool: Pool,
    /// One entry for each API in which the pool can have replicas.
    pub apis: Vec<ReplicaCaches>,
    /// The objects of all pools, since no selector can name a UID.
    pub pool_objects: Cache<PoolObject>,
}

/// The pool's replicas in one API.
#[derive(Clone)]
pub struct ReplicaCaches {
    pub api: &'static ReplicaApi,
    pub replicas: Cache<Replica>,
    pub metas: Cache<ReplicaMeta>,
}

/// The pool's transfers of one kind.
#[derive(Clone)]
pub struct TransferCache {
    pub api: TransferApi,
    pub cache: Cache<Transfer>,
}

impl TransferCache {
    /// Starts watching a kind that need not be installed. Returns the cache, and the queue that it feeds.
    pub fn start(app: &mut App, pool: &Pool, api: TransferApi) -> (Self, Queue) {
        let watch = app.watch(api.kind).labelled(pool.selector());
        app.check_rbac(&watch, &["patch"]);
        let cache = app.optional_cache(watch);
        let queue = Queue::new(api.controller);
        cache.enqueue_changed(&queue);
        (Self { api, cache }, queue)
    }
}

/// The queues that the caches feed.
pub struct Queues {
    /// In the order of [`Caches::apis`].
    pub replicas: Vec<Queue>,
    pub pool: Queue,
}

impl Caches {
    /// Starts watching. `watch` gives a kind in the namespaces that the controller manages.
    pub fn start(pool: Pool, watch: impl Fn(Kind) -> Watch) -> Self {
        let start = |api: &'static ReplicaApi| {
            let watch = watch(api.kind).labelled(pool.selector());
            ReplicaCaches {
                api,
                replicas: Cache::start(watch.clone()),
                metas: Cache::start(watch),
            }
        };
        Self {
            apis: pool.replica_apis().into_iter().map(start).collect(),
            pool_objects: Cache::start(pool_watch(&pool, &watch)),
            pool,
        }
    }

    /// The object of the controller's pool, if the pool has one.
    pub fn pool_object(&self) -> Result<Option<Arc<PoolObject>>> {
        let mut found = self.pool_objects.find(self.pool.uid.as_str())?;
        Ok(found.pop().map(|(_, object)| object))
    }

    /// The pool's replicas in one API.
    pub fn replicas_in(&self, api: &ReplicaCaches) -> Result<Vec<Arc<Replica>>> {
        let listed = api
            .replicas
            .list(None)?
            .into_iter()
            .map(|(_, replica)| replica);
        Ok(listed
            .filter(|replica| self.pool.has(api.api, &replica.meta))
            .collect())
    }

    /// The pool's replicas in all APIs.
    pub fn replicas(&self) -> Result<Vec<Arc<Replica>>> {
        let mut all = Vec::new();
        for api in &self.apis {
            all.extend(self.replicas_in(api)?);
        }
        Ok(all)
    }

    /// The replicas that bear on `claim`.
    pub fn related_to(&self, claim: Claim) -> Result<Vec<Arc<Replica>>> {
        let mut related = Vec::new();
        for volume in claim.related_volumes() {
            for api in &self.apis {
                let found = api
                    .replicas
                    .find(volume)?
                    .into_iter()
                    .map(|(_, replica)| replica);
                related.extend(found.filter(|replica| self.pool.has(api.api, &replica.meta)));
            }
        }
        Ok(related)
    }

    /// Fails while another controller is writing any replica of the pool.
    pub fn check_uncontested(&self) -> Result<()> {
        let now = Timestamp::now();
        let mut writes = Vec::new();
        for api in &self.apis {
            for term in period_terms(now) {
                writes.extend(
                    api.metas
                        .find(&term)?
                        .iter()
                        .filter_map(|(_, meta)| meta.foreign_write.clone()),
                );
            }
        }
        writes.retain(|write| Some(write.time) > self.pool.sidecar_ended);
        pool_check::check_uncontested(&writes, now)
    }

    /// Why the replicas cannot be read, if they cannot. Either API will do, but an API that is
    /// installed must be readable.
    pub fn problem(&self) -> Option<String> {
        let is_any_installed = self.is_any_api_installed();
        let problems = self
            .apis
            .iter()
            .filter_map(|api| match api.replicas.sync_state() {
                SyncState::Absent if is_any_installed => None,
                state => state.problem(api.api.kind),
            });
        problems.reduce(|all, problem| format!("{all}\n{problem}"))
    }

    /// Whether the cluster has, or may have, a CRD for the pool's replicas.
    pub fn is_any_api_installed(&self) -> bool {
        self.apis
            .iter()
            .any(|api| api.replicas.sync_state() != SyncState::Absent)
    }
}

impl Queues {
    /// Makes the queues, points the changes of `caches` at them, and adds the readiness checks.
    pub fn connect(app: &mut App, caches: &Caches) -> Self {
        let mut replicas = Vec::new();
        for api in &caches.apis {
            let queue = Queue::new(api.api.controller);
            app.check_rbac(&app.watch(api.api.kind), &["get", "list", "watch"]);
            api.metas.enqueue_changed(&queue);
            replicas.push(queue);
        }
        let checked = caches.clone();
        app.unready_while(move || checked.problem());

        let pool = Queue::new("cstor-pool");
        app.check_rbac(
            &pool_watch(&caches.pool, |kind| app.watch(kind)),
            &["get", "patch"],
        );
        app.add_optional(&caches.pool_objects);
        // A change of status waits for the resync. Otherwise, if OpenEBS's sidecar still runs, the
        // two would answer each other write for write.
        caches
            .pool_objects
            .enqueue(&pool, |change| match (change.old, change.new) {
                (Some(old), Some(new)) if old.asks_the_same_as(new) => Vec::new(),
                _ => vec![change.key.clone()],
            });
        Self { replicas, pool }
    }

    /// Enqueues every replica, and the pool.
    pub fn resync(&self, caches: &Caches) {
        for (api, queue) in caches.apis.iter().zip(&self.replicas) {
            queue.add_all(api.replicas.keys(None), Priority::Background);
        }
        self.pool.add_all(
            caches.pool_objects.keys_with(caches.pool.uid.as_str()),
            Priority::Background,
        );
    }
}

/// Where the pool's object is. A legacy pool is in no namespace.
fn pool_watch(pool: &Pool, watch: impl Fn(Kind) -> Watch) -> Watch {
    match pool.api {
        PoolApi::Instance => watch(pool.api.kind()),
        PoolApi::Legacy => watch(pool.api.kind()).within(Scope::All),
    }
}

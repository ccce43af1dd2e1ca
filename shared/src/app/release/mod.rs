//! Releasing: finalizing objects without deleting them, because no controller will look after them.
//!
//! The `release` [`command`] does that in a stopped controller's stead. A controller that finds itself removed, or
//! a namespace taken from it, does it [`in_place`], and keeps its [`rights`] until it has finished.

mod command;
mod in_place;
mod rbac_finalizer;

use tokio::sync::watch;

pub(crate) use self::{command::Release, in_place::InPlace, rbac_finalizer::RbacFinalizer};
use crate::{
    app::readiness::CacheSync,
    cache::{Cache, Scope, SyncState},
    controller::{Controller, Object, resource::ResourceReconciler},
};
pub use command::ReleaseFlags;

/// Names what is not yet released. `None` says that nothing could remain, whoever holds the Lease.
pub(crate) type Remaining = Box<dyn Fn() -> Option<Vec<String>> + Send + Sync>;

/// Which namespaces this process is releasing. Every key gets a pass when that changes.
#[derive(Clone)]
pub struct Releasing(watch::Sender<Extent>);

#[derive(PartialEq)]
struct Extent {
    kept: Scope,
    is_overdue: bool,
}

impl Releasing {
    pub(crate) fn all_but(kept: Scope) -> Self {
        Self(watch::Sender::new(Extent {
            kept,
            is_overdue: false,
        }))
    }

    /// The namespaces that are not being released.
    pub fn kept(&self) -> Scope {
        self.0.borrow().kept.clone()
    }

    /// Whether the objects of `namespace` are being released.
    pub fn covers(&self, namespace: &str) -> bool {
        !self.0.borrow().kept.contains(namespace)
    }

    /// Whether the process is about to end, so that a release must do what it can without waiting.
    pub fn is_overdue(&self) -> bool {
        self.0.borrow().is_overdue
    }

    /// Calls `handler` after each change, and never returns.
    pub async fn on_change(&self, handler: impl Fn()) {
        let mut changes = self.0.subscribe();
        while changes.changed().await.is_ok() {
            handler();
        }
    }

    fn set(&self, extent: Extent) {
        if *self.0.borrow() != extent {
            self.0.send_replace(extent);
        }
    }
}

/// What stands between the `objects` that are being released and their losing `C`'s finalizer.
pub(crate) fn unfinalized<C: Controller>(
    objects: &Cache<Object<C::Spec, C::Status>>,
    cache_sync: &CacheSync,
    releasing: &Releasing,
) -> Option<Vec<String>> {
    let held = objects.list(None).unwrap_or_default().into_iter();
    let held = held.filter(|(key, object)| {
        releasing.covers(&key.namespace) && ResourceReconciler::<C>::has_finalizer(&object.meta)
    });
    let held = held.map(|(key, _)| format!("{} {key} is not released", objects.kind().name));
    (objects.sync_state() != SyncState::Absent)
        .then(|| cache_sync.problems().into_iter().chain(held).collect())
}

//! Which namespaces a controller is releasing.
//!
//! To release an object is to finalize it without deleting it, because no controller will manage it
//! any longer.

use tokio::sync::watch;

use crate::cache::Scope;

/// The namespaces that this process is releasing. Every key is reconciled when they change.
#[derive(Clone)]
pub struct Releasing(watch::Sender<State>);

#[derive(PartialEq)]
struct State {
    kept: Scope,
    is_overdue: bool,
}

impl Releasing {
    /// Releases every namespace that is not `kept`.
    pub(crate) fn all_but(kept: Scope) -> Self {
        Self(watch::Sender::new(State {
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

    /// Sets what [`Self::kept`] and [`Self::is_overdue`] return.
    pub(crate) fn set(&self, kept: Scope, is_overdue: bool) {
        let state = State { kept, is_overdue };
        if *self.0.borrow() != state {
            self.0.send_replace(state);
        }
    }
}

//! The result of a reconcile that did not fail.

use std::time::Duration;

use super::reason::{AnyReason, CommonReason};

/// A reconcile that did all that it could. The reason and the message become the `Ready` condition.
#[derive(Clone, Debug, PartialEq)]
pub struct Done {
    /// Whether the cluster matches the spec, as opposed to being on its way there.
    pub ready: bool,
    pub reason: AnyReason,
    pub message: String,
    /// When to reconcile again, even if nothing changes.
    pub requeue_after: Option<Duration>,
    pub completion: Completion,
}

/// How far a successful reconcile came.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Completion {
    /// It ran to its end.
    Complete,
    /// It stopped early. See [`Done::requeue`].
    Requeue,
    /// It found no object. See [`Done::gone`].
    Gone,
}

impl Done {
    /// The cluster matches the spec.
    pub fn ready(reason: impl Into<AnyReason>, message: impl Into<String>) -> Self {
        Self {
            ready: true,
            reason: reason.into(),
            message: message.into(),
            requeue_after: None,
            completion: Completion::Complete,
        }
    }

    /// The cluster is on its way to the spec.
    pub fn pending(reason: impl Into<AnyReason>, message: impl Into<String>) -> Self {
        Self {
            ready: false,
            ..Self::ready(reason, message)
        }
    }

    /// There was nothing to do, and there is nothing to report.
    pub fn nothing() -> Self {
        Self::ready(CommonReason::NothingToDo, "")
    }

    /// Ends the reconcile without a status write, and has the key reconciled again. Use it after a
    /// write to the object itself, with which the status write would conflict, or in a release that
    /// is not yet done.
    pub fn requeue() -> Self {
        Self {
            completion: Completion::Requeue,
            ..Self::pending(CommonReason::Requeued, "")
        }
    }

    /// The key has no object. Whatever is held in memory for the key is dropped.
    pub fn gone() -> Self {
        Self {
            completion: Completion::Gone,
            ..Self::nothing()
        }
    }

    /// Asks for another reconcile after `delay`, even if nothing changes. The shortest delay wins.
    pub fn requeue_after(mut self, delay: Duration) -> Self {
        self.requeue_after = Some(self.requeue_after.map_or(delay, |other| other.min(delay)));
        self
    }
}

//! The result of one part of the pool's reconcile.

/// Whether a reconcile has changed something, so that the next must follow at once.
#[derive(PartialEq)]
pub(super) enum Work {
    Stepped,
    Idle,
}

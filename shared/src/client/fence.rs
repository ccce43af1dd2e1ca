//! The fence that stops a deposed leader's writes.

use std::sync::Arc;

use parking_lot::Mutex;
use tokio::time::Instant;

/// The time until which this process may act as the leader. The elector moves it on, and every
/// write checks it. A process that was frozen thus stops writing before its elector has run again.
#[derive(Clone, Default)]
pub(crate) struct Fence(Arc<Mutex<Option<Instant>>>);

impl Fence {
    /// The deadline, if this process leads and the deadline has not passed.
    pub fn deadline(&self) -> Option<Instant> {
        self.0.lock().filter(|deadline| Instant::now() < *deadline)
    }

    /// `None` says that this process does not lead.
    pub fn set_deadline(&self, deadline: Option<Instant>) {
        *self.0.lock() = deadline;
    }
}

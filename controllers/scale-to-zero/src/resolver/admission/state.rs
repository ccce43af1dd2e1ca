//! The admission state that all connections share.

use std::{sync::Arc, time::Duration};

use parking_lot::Mutex;
use tokio::{sync::watch, time::Instant};

use super::snapshot::Snapshot;
use crate::resolver::{limits::Limits, quota::Quota};

/// The shortest time between two log lines about refused clients.
const LOG_INTERVAL: Duration = Duration::from_secs(1);

/// What is needed to admit or refuse a client.
pub struct Admission {
    pub snapshot: watch::Sender<Snapshot>,
    /// Limits how many clients may wait for a decision.
    pub undecided: Arc<Quota>,
    last_logged: Mutex<Option<Instant>>,
}

impl Admission {
    /// Starts with an empty snapshot, under which every client has to wait.
    pub fn new(limits: &Limits) -> Self {
        Self {
            snapshot: watch::Sender::default(),
            undecided: Quota::new(limits.max_connections.div_ceil(10)),
            last_logged: Mutex::default(),
        }
    }

    /// Whether a refusal may be logged now. If so, the next may not for a second.
    pub fn may_log(&self) -> bool {
        let mut last_logged = self.last_logged.lock();
        let is_due = last_logged.is_none_or(|at| at.elapsed() >= LOG_INTERVAL);
        if is_due {
            *last_logged = Some(Instant::now());
        }
        is_due
    }
}

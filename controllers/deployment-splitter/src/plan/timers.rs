//! The waits of one plan.

use std::time::Duration;

use jiff::Timestamp;
use quintet::meta::elapsed;

use crate::api::Timing;

/// Says whether a wait is over, and remembers the shortest wait that is not.
#[derive(Clone, Copy)]
pub struct Timers {
    pub timing: Timing,
    pub now: Timestamp,
    /// When time alone would change the plan.
    pub requeue_after: Option<Duration>,
}

impl Timers {
    /// The timers of a plan that is made at `now`.
    pub fn new(timing: Timing, now: Timestamp) -> Self {
        Self {
            timing,
            now,
            requeue_after: None,
        }
    }

    /// Whether `wait` is over, of which `waited` has passed.
    pub fn is_over(&mut self, wait: Duration, waited: Duration) -> bool {
        let left = wait.saturating_sub(waited);
        if left.is_zero() {
            return true;
        }
        self.requeue_after = Some(self.requeue_after.map_or(left, |earlier| earlier.min(left)));
        false
    }

    /// Whether `wait` is over, which began at `start`.
    pub fn is_over_since(&mut self, wait: Duration, start: Timestamp) -> bool {
        self.is_over(wait, elapsed(start, self.now))
    }

    /// Whether `time` has come.
    pub fn has_reached(&mut self, time: Timestamp) -> bool {
        self.is_over(elapsed(self.now, time), Duration::ZERO)
    }
}

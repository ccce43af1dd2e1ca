//! Times that were written down, perhaps by another clock.

use std::time::Duration;

use jiff::Timestamp;

/// The time from `then` to `now`. It is zero if `then` is later, as by another replica's clock.
pub fn elapsed(then: Timestamp, now: Timestamp) -> Duration {
    now.duration_since(then).try_into().unwrap_or_default()
}

//! Tells drift, which is repaired at once, from a fight with another writer, in which repairs
//! back off.

use std::{collections::HashMap, time::Duration};

use tokio::time::Instant;

use crate::meta::Key;

/// A child that has needed this many repairs in a row is being fought over.
const MAX_QUICK_REPAIRS: u32 = 5;
/// A repair that lasts this long ends the streak.
const STREAK_GAP: Duration = Duration::from_mins(1);
const FIRST_BACKOFF: Duration = Duration::from_secs(20);
const MAX_BACKOFF: Duration = Duration::from_mins(10);

/// The recent writes of each child. It is safe to lose: a fight then shows again.
#[derive(Default)]
pub(super) struct Repairs {
    streaks: HashMap<Key, Streak>,
    swept: Option<Instant>,
}

/// Consecutive writes of the same wanted object to one child.
struct Streak {
    hash: String,
    /// The writes after the first.
    repairs: u32,
    last: Instant,
}

impl Streak {
    fn next_allowed(&self) -> Instant {
        match self.repairs.checked_sub(MAX_QUICK_REPAIRS) {
            Some(rounds) => {
                self.last
                    + FIRST_BACKOFF
                        .saturating_mul(2_u32.saturating_pow(rounds))
                        .min(MAX_BACKOFF)
            }
            None => self.last,
        }
    }

    fn is_over(&self, now: Instant) -> bool {
        now >= self.next_allowed() + STREAK_GAP
    }
}

impl Repairs {
    /// Whether the object with this `hash` must not be written to `child` yet. An object with another
    /// hash always may be.
    pub fn is_backing_off(&self, child: &Key, hash: &str, now: Instant) -> bool {
        self.streaks
            .get(child)
            .is_some_and(|streak| streak.hash == hash && now < streak.next_allowed())
    }

    /// Counts a write of the object with this `hash` to `child`.
    pub fn record(&mut self, child: &Key, hash: &str, now: Instant) {
        let repairs = match self.streaks.get(child) {
            Some(streak) if streak.hash == hash && !streak.is_over(now) => streak.repairs + 1,
            _ => 0,
        };
        self.streaks.insert(
            child.clone(),
            Streak {
                hash: hash.into(),
                repairs,
                last: now,
            },
        );
        if self.swept.is_none_or(|swept| now >= swept + STREAK_GAP) {
            self.streaks.retain(|_, streak| !streak.is_over(now));
            self.swept = Some(now);
        }
    }

    /// Ends the streak of a child that the controller has deleted.
    pub fn forget(&mut self, child: &Key) {
        self.streaks.remove(child);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_fight_delays_one_hash_of_one_child_and_longer_each_round() {
        let mut repairs = Repairs::default();
        let child = Key::from("ns/child");
        let start = Instant::now();
        for _ in 0..=MAX_QUICK_REPAIRS {
            assert!(!repairs.is_backing_off(&child, "hash", start));
            repairs.record(&child, "hash", start);
        }
        assert!(repairs.is_backing_off(&child, "hash", start));
        assert!(!repairs.is_backing_off(&child, "other hash", start));
        assert!(!repairs.is_backing_off(&"ns/other".into(), "hash", start));

        let later = start + FIRST_BACKOFF;
        assert!(!repairs.is_backing_off(&child, "hash", later));
        repairs.record(&child, "hash", later);
        assert!(repairs.is_backing_off(&child, "hash", later + FIRST_BACKOFF));
    }

    #[test]
    fn repairs_that_last_are_no_fight() {
        let mut repairs = Repairs::default();
        let child = Key::from("ns/child");
        for round in 0..2 * MAX_QUICK_REPAIRS {
            let now = Instant::now() + STREAK_GAP * round;
            repairs.record(&child, "hash", now);
            assert!(!repairs.is_backing_off(&child, "hash", now));
        }
    }
}

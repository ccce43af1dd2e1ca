//! Tells drift, which is repaired at once, from a fight, in which repairs are spaced out.

use std::{collections::HashMap, time::Duration};

use tokio::time::Instant;

use crate::meta::Key;

/// A child that has needed this many repairs in a row is being fought over.
const FIGHT: u32 = 5;
/// A repair that lasts this long ends the row.
const LASTING: Duration = Duration::from_mins(1);
const FIRST_PAUSE: Duration = Duration::from_secs(20);
const LONGEST_PAUSE: Duration = Duration::from_mins(10);

/// The recent writes of each child. It is safe to lose: a fight then shows again.
#[derive(Default)]
pub(super) struct Repairs {
    rows: HashMap<Key, Streak>,
    swept: Option<Instant>,
}

/// Writes of one and the same wanted object.
struct Streak {
    hash: String,
    /// The writes after the first.
    repairs: u32,
    last: Instant,
}

impl Streak {
    fn paused_until(&self) -> Instant {
        match self.repairs.checked_sub(FIGHT) {
            Some(rounds) => {
                self.last
                    + FIRST_PAUSE
                        .saturating_mul(2_u32.saturating_pow(rounds))
                        .min(LONGEST_PAUSE)
            }
            None => self.last,
        }
    }

    fn is_over(&self, now: Instant) -> bool {
        now >= self.paused_until() + LASTING
    }
}

impl Repairs {
    /// Whether the object with this `hash` must not be written to `child` yet. A new wish always may be.
    pub fn is_paused(&self, child: &Key, hash: &str, now: Instant) -> bool {
        self.rows
            .get(child)
            .is_some_and(|row| row.hash == hash && now < row.paused_until())
    }

    pub fn record(&mut self, child: &Key, hash: &str, now: Instant) {
        let repairs = match self.rows.get(child) {
            Some(row) if row.hash == hash && !row.is_over(now) => row.repairs + 1,
            _ => 0,
        };
        self.rows.insert(
            child.clone(),
            Streak {
                hash: hash.into(),
                repairs,
                last: now,
            },
        );
        if self.swept.is_none_or(|swept| now >= swept + LASTING) {
            self.rows.retain(|_, row| !row.is_over(now));
            self.swept = Some(now);
        }
    }

    /// For a child that we have deleted ourselves.
    pub fn forget(&mut self, child: &Key) {
        self.rows.remove(child);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_fight_pauses_one_wish_for_one_child_and_longer_each_round() {
        let mut repairs = Repairs::default();
        let child = Key::from("ns/child");
        let start = Instant::now();
        for _ in 0..=FIGHT {
            assert!(!repairs.is_paused(&child, "wish", start));
            repairs.record(&child, "wish", start);
        }
        assert!(repairs.is_paused(&child, "wish", start));
        assert!(!repairs.is_paused(&child, "new wish", start));
        assert!(!repairs.is_paused(&"ns/other".into(), "wish", start));

        let later = start + FIRST_PAUSE;
        assert!(!repairs.is_paused(&child, "wish", later));
        repairs.record(&child, "wish", later);
        assert!(repairs.is_paused(&child, "wish", later + FIRST_PAUSE));
    }

    #[test]
    fn repairs_that_last_are_no_fight() {
        let mut repairs = Repairs::default();
        let child = Key::from("ns/child");
        for round in 0..2 * FIGHT {
            let now = Instant::now() + LASTING * round;
            repairs.record(&child, "wish", now);
            assert!(!repairs.is_paused(&child, "wish", now));
        }
    }
}

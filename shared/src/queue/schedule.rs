//! The queue's rules, with the time as an argument.

use std::{
    collections::{BTreeMap, BTreeSet, HashMap},
    time::Duration,
};

use tokio::time::Instant;

use crate::meta::Key;

/// The rate limit over all keys: ten retries a second, after a burst of a hundred.
const RETRY_SPACING: Duration = Duration::from_millis(100);
const RETRY_BURST: u32 = 100;

/// The priority of a key. Real changes go ahead of start-up and resync work.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Priority {
    Change,
    Background,
}

/// The delay of a key's retries, which doubles with each failure in a row.
#[derive(Clone, Copy)]
pub struct Backoff {
    pub first: Duration,
    pub max: Duration,
}

impl Default for Backoff {
    fn default() -> Self {
        Self {
            first: Duration::from_millis(5),
            max: Duration::from_mins(5),
        }
    }
}

/// Where a key is in a queue.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum KeyState {
    /// The key is not in the queue.
    Idle,
    /// The key will be added after a delay, such as a backoff.
    Delayed,
    /// The key waits for a worker, or is being worked on.
    Active,
}

/// A place in the queue, ordered by priority and then by arrival.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
struct Position {
    priority: Priority,
    arrival: u64,
}

/// A key that needs a reconcile.
struct Dirty {
    position: Position,
    since: Instant,
}

/// The state of a queue.
#[derive(Default)]
pub(super) struct Schedule {
    backoff: Backoff,
    /// Whether retries wait only for their own backoff, and not for the rate limit over all keys.
    is_unlimited: bool,
    dirty: HashMap<Key, Dirty>,
    /// The dirty keys that are not running. One that is running joins them when it finishes.
    ready: BTreeMap<Position, Key>,
    /// The keys that are being worked on, and since when.
    running: HashMap<Key, Instant>,
    /// When each delayed key is due.
    due: HashMap<Key, Instant>,
    /// The same, in order of time.
    timers: BTreeSet<(Instant, Key)>,
    /// How often in a row each key has failed.
    failures: HashMap<Key, u32>,
    /// When the retries that were granted so far would end, at the overall rate.
    retries_end: Option<Instant>,
    /// How many times a key has turned dirty.
    pub adds: u64,
    arrivals: u64,
}

impl Schedule {
    /// A schedule whose retries wait for `backoff` alone.
    pub fn without_rate_limit(backoff: Backoff) -> Self {
        Self {
            backoff,
            is_unlimited: true,
            ..Self::default()
        }
    }

    /// Marks `key` as dirty, or raises its priority if it is dirty already.
    pub fn add(&mut self, key: Key, priority: Priority, now: Instant) {
        let since = if let Some(dirty) = self.dirty.get(&key) {
            if dirty.position.priority <= priority {
                return;
            }
            self.ready.remove(&dirty.position);
            dirty.since
        } else {
            self.adds += 1;
            now
        };
        self.arrivals += 1;
        let position = Position {
            priority,
            arrival: self.arrivals,
        };
        if !self.running.contains_key(&key) {
            self.ready.insert(position, key.clone());
        }
        self.dirty.insert(key, Dirty { position, since });
    }

    /// Marks `key` as dirty at the time `at`. A key has one timer, and the earlier time wins.
    pub fn add_at(&mut self, key: Key, at: Instant) {
        if let Some(&other) = self.due.get(&key) {
            if other <= at {
                return;
            }
            self.timers.remove(&(other, key.clone()));
        }
        self.timers.insert((at, key.clone()));
        self.due.insert(key, at);
    }

    /// Marks the first ready key as running. Returns it, and how long it has waited.
    pub fn start(&mut self, now: Instant) -> Option<(Key, Duration)> {
        self.fire_timers(now);
        let (_, key) = self.ready.pop_first()?;
        let dirty = self.dirty.remove(&key)?;
        self.running.insert(key.clone(), now);
        Some((key, now - dirty.since))
    }

    /// Ends the work on `key`, which is ready again if it has turned dirty in the meantime.
    pub fn finish(&mut self, key: &Key) {
        self.running.remove(key);
        if let Some(dirty) = self.dirty.get(key) {
            self.ready.insert(dirty.position, key.clone());
        }
    }

    /// Counts a failure of `key`, and returns how long the retry must wait. That is at least the
    /// `retry_after` that the server asked for.
    pub fn fail(&mut self, key: &Key, retry_after: Duration, now: Instant) -> Duration {
        let failures = self.failures.entry(key.clone()).or_default();
        let factor = 2u32.saturating_pow(*failures);
        let backoff = self
            .backoff
            .first
            .saturating_mul(factor)
            .min(self.backoff.max);
        // While the server asks for a wait, every change to the object ends in one more failure.
        // To count those would turn a wait of a second into a backoff of minutes.
        if retry_after.is_zero() {
            *failures = failures.saturating_add(1);
        }

        if self.is_unlimited {
            return backoff.max(retry_after);
        }
        let retries_end = self.retries_end.map_or(now, |end| end.max(now)) + RETRY_SPACING;
        let rate_limit = (retries_end - now).saturating_sub(RETRY_SPACING * RETRY_BURST);
        let delay = backoff.max(rate_limit);
        // If the key's own timer fires first, this retry never happens and uses none of the rate.
        if self.due.get(key).is_none_or(|due| *due > now + delay) {
            self.retries_end = Some(retries_end);
        }
        delay.max(retry_after)
    }

    /// Resets the backoff of `key`.
    pub fn forget(&mut self, key: &Key) {
        self.failures.remove(key);
    }

    /// Removes the timer of `key`.
    pub fn cancel_timer(&mut self, key: &Key) {
        if let Some(at) = self.due.remove(key) {
            self.timers.remove(&(at, key.clone()));
        }
    }

    /// Where `key` is.
    pub fn state(&self, key: &Key) -> KeyState {
        if self.dirty.contains_key(key) || self.running.contains_key(key) {
            KeyState::Active
        } else if self.due.contains_key(key) {
            KeyState::Delayed
        } else {
            KeyState::Idle
        }
    }

    /// Whether `key` is in backoff.
    pub fn is_failing(&self, key: &Key) -> bool {
        self.failures.contains_key(key)
    }

    /// Marks as dirty the delayed keys whose time has come.
    pub fn fire_timers(&mut self, now: Instant) {
        while self.next_timer().is_some_and(|at| at <= now)
            && let Some((at, key)) = self.timers.pop_first()
        {
            self.due.remove(&key);
            self.add(key, Priority::Change, at);
        }
    }

    /// When the first delayed key is due.
    pub fn next_timer(&self) -> Option<Instant> {
        self.timers.first().map(|(at, _)| *at)
    }

    /// How many keys of this `priority` wait for a worker.
    pub fn depth(&self, priority: Priority) -> usize {
        self.ready
            .keys()
            .filter(|position| position.priority == priority)
            .count()
    }

    /// When the work on each running key started.
    pub fn running_since(&self) -> impl Iterator<Item = Instant> {
        self.running.values().copied()
    }
}

#[cfg(test)]
mod tests {
    use std::collections::HashSet;

    use proptest::prelude::*;

    use super::{Priority::*, *};

    fn drain(schedule: &mut Schedule, now: Instant) -> Vec<String> {
        std::iter::from_fn(|| schedule.start(now))
            .map(|(key, _)| key.name)
            .collect()
    }

    #[test]
    fn changes_overtake_background_work_and_keep_their_order() {
        let mut schedule = Schedule::default();
        let now = Instant::now();
        for (name, priority) in [
            ("a", Background),
            ("b", Background),
            ("c", Change),
            ("b", Change),
            ("c", Background),
            ("c", Change),
        ] {
            schedule.add(name.into(), priority, now);
        }
        assert_eq!(drain(&mut schedule, now), ["c", "b", "a"]);
    }

    #[test]
    fn the_earliest_delayed_add_wins() {
        let mut schedule = Schedule::default();
        let now = Instant::now();
        for seconds in [9, 3, 6] {
            schedule.add_at("a".into(), now + Duration::from_secs(seconds));
        }
        assert!(drain(&mut schedule, now + Duration::from_secs(2)).is_empty());
        assert_eq!(drain(&mut schedule, now + Duration::from_secs(3)), ["a"]);
        assert_eq!(schedule.next_timer(), None);
    }

    #[test]
    fn backoff_doubles_per_key_levels_off_and_resets() {
        let mut schedule = Schedule::default();
        let mut now = Instant::now();
        let key = Key::from("a");
        let mut delays = Vec::new();
        for _ in 0..1000 {
            delays.push(schedule.fail(&key, Duration::ZERO, now));
            now += delays[delays.len() - 1];
        }
        assert_eq!(delays[..4], [5, 10, 20, 40].map(Duration::from_millis));
        assert_eq!(delays[999], Backoff::default().max);
        assert_eq!(
            schedule.fail(&"b".into(), Duration::ZERO, now),
            Backoff::default().first
        );
        schedule.forget(&key);
        assert_eq!(
            schedule.fail(&key, Duration::ZERO, now),
            Backoff::default().first
        );
    }

    #[test]
    fn retries_of_many_keys_are_limited_overall() {
        let mut schedule = Schedule::default();
        let now = Instant::now();
        let delays: Vec<_> = (0..200)
            .map(|n| schedule.fail(&Key::global(n.to_string()), Duration::ZERO, now))
            .collect();
        assert_eq!(delays[99], Backoff::default().first);
        assert_eq!(delays[100], Duration::from_millis(100));
        assert_eq!(delays[199], Duration::from_secs(10));
    }

    proptest! {
        #[test]
        fn every_add_gets_one_later_reconcile_and_those_of_a_key_never_overlap(
            steps in prop::collection::vec((0..4u8, 0..5u8), 0..200),
        ) {
            let mut schedule = Schedule::default();
            let now = Instant::now();
            let mut owed = HashSet::new();
            let mut running = HashSet::new();
            for (step, name) in steps {
                let key = Key::global(name.to_string());
                match step {
                    0 | 1 => {
                        schedule.add(key.clone(), if step == 0 { Change } else { Background }, now);
                        owed.insert(key);
                    }
                    2 => match schedule.start(now) {
                        Some((key, _)) => prop_assert!(owed.remove(&key) && running.insert(key)),
                        None => prop_assert!(owed.is_subset(&running)),
                    },
                    _ if running.remove(&key) => schedule.finish(&key),
                    _ => {}
                }
            }
            for key in &running {
                schedule.finish(key);
            }
            let mut rest = drain(&mut schedule, now);
            let mut owed: Vec<_> = owed.into_iter().map(|key| key.name).collect();
            rest.sort();
            owed.sort();
            prop_assert_eq!(rest, owed);
        }
    }

    #[test]
    fn retries_that_a_timer_forestalls_use_up_none_of_the_overall_rate() {
        let mut schedule = Schedule::default();
        let now = Instant::now();
        for key in (0..1000).map(|number| Key::global(number.to_string())) {
            schedule.add_at(key.clone(), now);
            schedule.fail(&key, Duration::ZERO, now);
        }
        assert_eq!(
            schedule.fail(&"other".into(), Duration::ZERO, now),
            Backoff::default().first
        );
    }
}

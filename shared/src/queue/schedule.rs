//! The queue's rules, with time as an argument.

use std::{
    collections::{BTreeMap, BTreeSet, HashMap},
    time::Duration,
};

use tokio::time::Instant;

use crate::meta::Key;

const FIRST_BACKOFF: Duration = Duration::from_millis(5);
const MAX_BACKOFF: Duration = Duration::from_mins(5);
/// Over all keys: ten retries a second, after a burst of a hundred.
const RETRY_SPACING: Duration = Duration::from_millis(100);
const RETRY_BURST: u32 = 100;

/// Real changes go ahead of start-up and resync work.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Priority {
    Change,
    Background,
}

/// A place in line: by priority, then by arrival.
type Position = (Priority, u64);

#[derive(Default)]
pub(super) struct Schedule {
    /// Keys that want a pass, and since when. Those that are running join `line` when they finish.
    wanted: HashMap<Key, (Position, Instant)>,
    line: BTreeMap<Position, Key>,
    running: HashMap<Key, Instant>,
    due: HashMap<Key, Instant>,
    timers: BTreeSet<(Instant, Key)>,
    failures: HashMap<Key, u32>,
    /// When the retries granted so far would be through, at the overall rate.
    retries_through: Option<Instant>,
    /// How many times a key has come to want a pass.
    pub adds: u64,
    tickets: u64,
}

impl Schedule {
    pub fn add(&mut self, key: Key, priority: Priority, now: Instant) {
        let since = match self.wanted.get(&key) {
            Some(&((held, _), _)) if held <= priority => return,
            Some(&(ticket, since)) => {
                self.line.remove(&ticket);
                since
            }
            None => {
                self.adds += 1;
                now
            }
        };
        self.tickets += 1;
        let ticket = (priority, self.tickets);
        if !self.running.contains_key(&key) {
            self.line.insert(ticket, key.clone());
        }
        self.wanted.insert(key, (ticket, since));
    }

    /// A key has one timer, and the earlier time wins.
    pub fn add_at(&mut self, key: Key, at: Instant) {
        if let Some(&earlier) = self.due.get(&key) {
            if earlier <= at {
                return;
            }
            self.timers.remove(&(earlier, key.clone()));
        }
        self.timers.insert((at, key.clone()));
        self.due.insert(key, at);
    }

    /// Starts a pass of the first key in line. Also says how long that key waited.
    pub fn start(&mut self, now: Instant) -> Option<(Key, Duration)> {
        self.fire_timers(now);
        let (_, key) = self.line.pop_first()?;
        let (_, since) = self.wanted.remove(&key)?;
        self.running.insert(key.clone(), now);
        Some((key, now - since))
    }

    pub fn finish(&mut self, key: &Key) {
        self.running.remove(key);
        if let Some(&(ticket, _)) = self.wanted.get(key) {
            self.line.insert(ticket, key.clone());
        }
    }

    /// Counts a failure, and says how long the retry must wait: at least the `pause` that the server asked for.
    pub fn fail(&mut self, key: &Key, pause: Duration, now: Instant) -> Duration {
        let failures = self.failures.entry(key.clone()).or_default();
        let backoff = FIRST_BACKOFF
            .saturating_mul(2u32.saturating_pow(*failures))
            .min(MAX_BACKOFF);
        // Every change meets the same pause, and a burst of them must not turn a second into minutes.
        *failures = failures.saturating_add(pause.is_zero().into());

        let through = self.retries_through.map_or(now, |through| through.max(now)) + RETRY_SPACING;
        let delay = backoff.max((through - now).saturating_sub(RETRY_SPACING * RETRY_BURST));
        // A retry that the key's own timer forestalls must not put off those of others.
        if self.due.get(key).is_none_or(|due| *due > now + delay) {
            self.retries_through = Some(through);
        }
        delay.max(pause)
    }

    pub fn forget(&mut self, key: &Key) {
        self.failures.remove(key);
    }

    pub fn is_failing(&self, key: &Key) -> bool {
        self.failures.contains_key(key)
    }

    pub fn fire_timers(&mut self, now: Instant) {
        while self.next_timer().is_some_and(|at| at <= now)
            && let Some((at, key)) = self.timers.pop_first()
        {
            self.due.remove(&key);
            self.add(key, Priority::Change, at);
        }
    }

    pub fn next_timer(&self) -> Option<Instant> {
        self.timers.first().map(|(at, _)| *at)
    }

    pub fn depth(&self, priority: Priority) -> usize {
        self.line
            .range((priority, 0)..=(priority, u64::MAX))
            .count()
    }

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
        assert_eq!(delays[999], MAX_BACKOFF);
        assert_eq!(
            schedule.fail(&"b".into(), Duration::ZERO, now),
            FIRST_BACKOFF
        );
        schedule.forget(&key);
        assert_eq!(schedule.fail(&key, Duration::ZERO, now), FIRST_BACKOFF);
    }

    #[test]
    fn retries_of_many_keys_are_limited_overall() {
        let mut schedule = Schedule::default();
        let now = Instant::now();
        let delays: Vec<_> = (0..200)
            .map(|n| schedule.fail(&Key::global(n.to_string()), Duration::ZERO, now))
            .collect();
        assert_eq!(delays[99], FIRST_BACKOFF);
        assert_eq!(delays[100], Duration::from_millis(100));
        assert_eq!(delays[199], Duration::from_secs(10));
    }

    proptest! {
        #[test]
        fn every_add_gets_one_later_pass_and_passes_of_a_key_never_overlap(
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
            FIRST_BACKOFF
        );
    }
}

//! Counts the downtime that leads to a failover.

use std::{collections::HashMap, time::Duration};

use tokio::time::Instant;

/// A second of uptime cancels this fraction of a second of downtime. So a member that flaps fails over
/// if it is down for more than a third of the time.
const RECOVERY_DIVISOR: u32 = 2;

/// While no member answers the fault is probably the hub's, and so that time counts against none of them.
pub struct Outages {
    /// Downtime beyond this is not remembered.
    limit: Duration,
    members: HashMap<String, Outage>,
    any_answers: bool,
}

#[derive(Clone, Copy)]
struct Outage {
    answers: bool,
    /// As of `since`.
    counted: Duration,
    since: Instant,
}

impl Outages {
    pub fn new(limit: Duration) -> Self {
        Self {
            limit,
            members: HashMap::new(),
            any_answers: false,
        }
    }

    /// `None` is a member that is no longer asked.
    pub fn set(&mut self, name: &str, answers: Option<bool>, now: Instant) {
        let settled = |(name, old): (&String, &Outage)| {
            (
                name.clone(),
                Outage {
                    counted: self.at(old, now),
                    since: now,
                    ..*old
                },
            )
        };
        self.members = self.members.iter().map(settled).collect();
        let counted = self
            .members
            .remove(name)
            .map(|old| old.counted)
            .unwrap_or_default();
        self.members.extend(answers.map(|answers| {
            (
                name.into(),
                Outage {
                    answers,
                    counted,
                    since: now,
                },
            )
        }));
        self.any_answers = self.members.values().any(|member| member.answers);
    }

    pub fn counted(&self, name: &str, now: Instant) -> Duration {
        self.members
            .get(name)
            .map(|outage| self.at(outage, now))
            .unwrap_or_default()
    }

    fn at(&self, outage: &Outage, now: Instant) -> Duration {
        let elapsed = now - outage.since;
        if outage.answers {
            outage.counted.saturating_sub(elapsed / RECOVERY_DIVISOR)
        } else if self.any_answers {
            (outage.counted + elapsed).min(self.limit)
        } else {
            Duration::ZERO
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const MINUTE: Duration = Duration::from_mins(1);

    /// The most that is counted against a member which is down, and then up, for so many seconds, again and again.
    fn worst(down: u64, up: u64, other_answers: bool) -> Duration {
        let mut outages = Outages::new(MINUTE);
        let mut now = Instant::now();
        let mut worst = Duration::ZERO;
        outages.set("other", Some(other_answers), now);
        for (answers, seconds) in [(false, down), (true, up)].repeat(20) {
            outages.set("flapping", Some(answers), now);
            now += Duration::from_secs(seconds);
            worst = worst.max(outages.counted("flapping", now));
        }
        worst
    }

    #[test]
    fn outages_add_up_unless_they_are_rare_or_the_hubs_own() {
        assert_eq!(worst(45, 7, true), MINUTE);
        assert_eq!(worst(30, 30, true), MINUTE);
        assert_eq!(worst(10, 50, true), Duration::from_secs(10));
        assert_eq!(worst(600, 7, false), Duration::ZERO);
    }
}

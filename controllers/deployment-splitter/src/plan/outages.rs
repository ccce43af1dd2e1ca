//! Tells an outage from a refusal, and counts the downtime that leads to a failover.

use std::{
    collections::HashMap,
    time::{Duration, Instant},
};

use quintet::outcome::{CommonReason, Error};

use crate::api::Reason;

/// A second of uptime cancels this fraction of a second of downtime. So a member that flaps fails
/// over if it is down for more than a third of the time.
const RECOVERY_DIVISOR: u32 = 2;

/// What a failed probe says of a member.
pub enum ProbeFailure {
    /// The member refuses the controller. So the member is running, and so are its pods.
    Denied(Error),
    Down(Error),
}

impl ProbeFailure {
    /// Classifies the `error` of a probe.
    pub fn of(error: &Error) -> Self {
        // `/readyz` also lists the checks that succeed.
        let lines: Vec<&str> = error
            .message
            .lines()
            .filter(|line| !line.starts_with("[+]"))
            .collect();
        let message = lines.join("; ");
        match error.code {
            Some(401) => Self::Denied(Error::retry(
                Reason::Unauthorized,
                "the member does not accept the kubeconfig's credentials; they may have expired",
            )),
            Some(403) => Self::Denied(Error::retry(CommonReason::Forbidden, message)),
            Some(429) => Self::Denied(Error::retry(Reason::Throttled, message)),
            None if error.reason == CommonReason::BadCredentials => {
                Self::Denied(Error::retry(error.reason, message))
            }
            _ => Self::Down(Error::retry(Reason::Unreachable, message)),
        }
    }
}

/// The downtime of each member. While no member answers, the fault is probably the hub's, so that
/// time counts against no member.
pub struct Outages {
    /// Downtime beyond this is not remembered.
    limit: Duration,
    members: HashMap<String, Outage>,
    any_answers: bool,
}

struct Outage {
    answers: bool,
    /// The downtime as of `since`.
    counted: Duration,
    since: Instant,
}

impl Outages {
    /// Counts up to `limit` for each member.
    pub fn new(limit: Duration) -> Self {
        Self {
            limit,
            members: HashMap::new(),
            any_answers: false,
        }
    }

    /// Records whether a member answers from `now` on. `None` is a member that is no longer probed.
    pub fn set(&mut self, name: &str, answers: Option<bool>, now: Instant) {
        let mut members = std::mem::take(&mut self.members);
        for outage in members.values_mut() {
            outage.counted = self.downtime(outage, now);
            outage.since = now;
        }
        let counted = members
            .remove(name)
            .map_or(Duration::ZERO, |old| old.counted);
        if let Some(answers) = answers {
            members.insert(
                name.into(),
                Outage {
                    answers,
                    counted,
                    since: now,
                },
            );
        }
        self.any_answers = members.values().any(|member| member.answers);
        self.members = members;
    }

    /// The downtime that counts against a member.
    pub fn counted(&self, name: &str, now: Instant) -> Duration {
        self.members
            .get(name)
            .map_or(Duration::ZERO, |outage| self.downtime(outage, now))
    }

    fn downtime(&self, outage: &Outage, now: Instant) -> Duration {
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

    /// The most that is counted against a member which is down, and then up, for so many seconds,
    /// again and again.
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
    fn a_member_that_refuses_the_controller_is_not_down() {
        let is_down = |reason: CommonReason, code| {
            let error = Error {
                code,
                ..Error::retry(reason, "")
            };
            matches!(ProbeFailure::of(&error), ProbeFailure::Down(_))
        };
        for code in [401, 403, 429] {
            assert!(!is_down(CommonReason::ApiError, Some(code)), "{code}");
        }
        assert!(!is_down(CommonReason::BadCredentials, None));
        assert!(is_down(CommonReason::ApiError, Some(500)));
        assert!(is_down(CommonReason::ApiUnreachable, None));
    }

    #[test]
    fn outages_add_up_unless_they_are_rare_or_the_hubs_own() {
        assert_eq!(worst(45, 7, true), MINUTE);
        assert_eq!(worst(30, 30, true), MINUTE);
        assert_eq!(worst(10, 50, true), Duration::from_secs(10));
        assert_eq!(worst(600, 7, false), Duration::ZERO);
    }
}

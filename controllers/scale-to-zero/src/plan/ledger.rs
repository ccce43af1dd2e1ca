//! Keeps the record of a workload's sleeps.

use jiff::Timestamp;

use crate::{
    api::{
        Status,
        savings::{Savings, Sleep},
    },
    model::requests::Requests,
};

/// The present sleep, and the sum of those that have ended.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Ledger {
    pub sleep: Option<Sleep>,
    pub savings: Savings,
}

impl Ledger {
    /// What `status` has stored.
    pub fn of(status: &Status) -> Self {
        Self {
            sleep: status.sleep,
            savings: status.savings.unwrap_or_default(),
        }
    }

    /// Records that `replicas` pods, each with `requests`, sleep. A sleep that has begun goes on.
    #[expect(
        clippy::cast_possible_truncation,
        reason = "rounded, and far below the limit"
    )]
    pub fn record_sleep(&mut self, requests: Requests, replicas: i32, now: Timestamp) {
        let total = |amount: f64| (amount * f64::from(replicas)).round() as i64;
        self.sleep.get_or_insert(Sleep {
            since: Timestamp::from_second(now.as_second()).unwrap_or(now),
            cpu_millicores: total(requests.cpu_cores * 1000.0),
            memory_mebibytes: total(requests.memory_bytes / f64::from(1 << 20)),
        });
    }

    /// Records that the workload is awake. Returns whether that ends a sleep.
    pub fn record_awake(&mut self, now: Timestamp) -> bool {
        self.savings = self.total(now);
        let has_woken = self.sleep.take().is_some();
        self.savings.wake_ups += i64::from(has_woken);
        has_woken
    }

    /// The savings up to the time `now`, with those of the present sleep.
    pub fn total(self, now: Timestamp) -> Savings {
        let Some(sleep) = self.sleep else {
            return self.savings;
        };
        let seconds = (now.as_second() - sleep.since.as_second()).max(0);
        let add = |sum: i64, rate: i64| sum.saturating_add(rate.saturating_mul(seconds));
        let ended = self.savings;
        Savings {
            asleep_seconds: add(ended.asleep_seconds, 1),
            wake_ups: ended.wake_ups,
            cpu_millicore_seconds: add(ended.cpu_millicore_seconds, sleep.cpu_millicores),
            memory_mebibyte_seconds: add(ended.memory_mebibyte_seconds, sleep.memory_mebibytes),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_sleep_is_counted_once_at_what_its_pods_requested() {
        let at = |second| Timestamp::from_second(second).unwrap();
        let requests = Requests {
            cpu_cores: 0.25,
            memory_bytes: f64::from(64 << 20),
        };
        let mut ledger = Ledger::default();
        assert!(!ledger.record_awake(at(0)));
        ledger.record_sleep(requests, 2, at(100));
        ledger.record_sleep(requests, 5, at(150));
        assert!(ledger.record_awake(at(200)) && !ledger.record_awake(at(250)));
        ledger.record_sleep(requests, 1, at(300));
        let expected = Savings {
            asleep_seconds: 110,
            wake_ups: 1,
            cpu_millicore_seconds: 100 * 500 + 10 * 250,
            memory_mebibyte_seconds: 100 * 128 + 10 * 64,
        };
        assert_eq!(ledger.total(at(310)), expected);
    }
}

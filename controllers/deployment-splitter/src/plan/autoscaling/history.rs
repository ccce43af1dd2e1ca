//! The stabilisation windows and the rate limits of `spec.autoscaling.behavior`.

use std::time::Duration;

use jiff::Timestamp;
use quintet::meta::elapsed;

use crate::{
    api::autoscaling::{PolicyType, ScalingPolicy, SelectPolicy},
    model::{
        autoscaler::{Autoscaler, Rules},
        rollout_status::count,
    },
};

/// An autoscaler's recent recommendations and changes. They are kept in memory, as an HPA's are.
#[derive(Default)]
pub struct History {
    recommendations: Vec<(Timestamp, u32)>,
    /// The replicas that were added, or taken away if negative.
    changes: Vec<(Timestamp, i64)>,
}

impl History {
    /// Records the `recommended` replicas, and returns the total that is to follow `current`.
    pub fn follow(
        &mut self,
        autoscaler: &Autoscaler,
        current: u32,
        recommended: u32,
        now: Timestamp,
    ) -> u32 {
        let Autoscaler {
            min, max, up, down, ..
        } = autoscaler;
        // What was recommended before a restart is unknown, so each window starts again.
        if self.recommendations.is_empty() {
            self.recommendations.push((now, current));
        }
        let stabilized = current.clamp(
            self.recommended_within(up.window, now)
                .fold(recommended, u32::min),
            self.recommended_within(down.window, now)
                .fold(recommended, u32::max),
        );
        let replicas = stabilized
            .min(current.saturating_add(self.allowance(up, 1, current, now)))
            .max(current.saturating_sub(self.allowance(down, -1, current, now)))
            .clamp(*min, *max);

        let window = up.window.max(down.window);
        self.recommendations
            .retain(|(time, _)| elapsed(*time, now) < window);
        self.recommendations.push((now, recommended));
        let longest = up.policies.iter().chain(&down.policies).map(period).max();
        self.changes
            .retain(|(time, _)| Some(elapsed(*time, now)) < longest);
        if replicas != current {
            self.changes
                .push((now, i64::from(replicas) - i64::from(current)));
        }
        replicas
    }

    fn recommended_within(&self, window: Duration, now: Timestamp) -> impl Iterator<Item = u32> {
        let all = self.recommendations.iter();
        all.filter(move |(time, _)| elapsed(*time, now) < window)
            .map(|(_, replicas)| *replicas)
    }

    /// By how many replicas `rules` let the total change now. The `direction` is 1 or -1.
    fn allowance(&self, rules: &Rules, direction: i64, current: u32, now: Timestamp) -> u32 {
        let allowances = rules.policies.iter().map(|policy| {
            let recent = self
                .changes
                .iter()
                .filter(|(time, _)| elapsed(*time, now) < period(policy));
            let changed: i64 = recent.map(|(_, change)| change).sum();
            let at_start = i64::from(current) - changed;
            let for_period = match policy.r#type {
                PolicyType::Pods => i64::from(policy.value),
                PolicyType::Percent => (at_start * i64::from(policy.value) + 99) / 100,
            };
            for_period - changed * direction
        });
        let allowance = match rules.select {
            SelectPolicy::Max => allowances.max(),
            SelectPolicy::Min => allowances.min(),
            SelectPolicy::Disabled => None,
        };
        u32::try_from(allowance.unwrap_or(0).max(0)).unwrap_or(u32::MAX)
    }
}

fn period(policy: &ScalingPolicy) -> Duration {
    Duration::from_secs(count(policy.period_seconds).into())
}

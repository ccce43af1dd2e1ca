//! Tells a wake-up that someone meant from one that an apply has caused in passing.
//!
//! Most charts have `replicas` in their manifests, so every `helm upgrade` and every sync of a
//! GitOps tool scales a sleeping workload up. With a sync more often than the cooldown, it would
//! never sleep again.

use std::time::{Duration, Instant};

use crate::model::workload::Workload;

/// A writer that undoes a sleep sooner than this is reacting to it.
const HASTY: Duration = Duration::from_secs(1);
/// After this many such reversals in a row, that writer gets its way for a cooldown.
const HASTY_LIMIT: u32 = 3;

/// What the workload looked like while it slept.
#[derive(Clone, Default)]
pub struct SleepingWorkload {
    template_hash: Option<u64>,
    last_scaled_down: Option<Instant>,
    hasty_reversals: u32,
}

impl SleepingWorkload {
    pub fn record_sleep(&mut self, workload: &Workload) {
        self.template_hash = Some(workload.template_hash());
    }

    /// Records that the controller has scaled the workload to zero.
    pub fn record_scale_down(&mut self, now: Instant) {
        let is_hasty = self.last_scaled_down.is_some_and(|at| now - at < HASTY);
        self.hasty_reversals = if is_hasty {
            self.hasty_reversals + 1
        } else {
            0
        };
        self.last_scaled_down = Some(now);
    }

    pub fn record_awake(&mut self) {
        *self = Self::default();
    }

    /// Whether an apply has given `workload` back the replicas that it had `before_sleep`, and has
    /// changed nothing about its pods. A new version is woken, so that its rollout is seen to work.
    pub fn is_merely_reapplied(&self, workload: &Workload, before_sleep: Option<i32>) -> bool {
        workload.replicas() > 0
            && before_sleep.is_none_or(|replicas| replicas == workload.replicas())
            && self.hasty_reversals < HASTY_LIMIT
            && self.template_hash.is_some_and(|hash| {
                workload.has_applied_replicas() && hash == workload.template_hash()
            })
    }
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;

    fn workload(replicas: i32, image: &str, mut writer: Value) -> Workload {
        writer["fieldsV1"] = json!({"f:spec": {"f:replicas": {}}});
        let template = json!({"spec": {"containers": [{"name": "app", "image": image}]}});
        let spec = json!({"replicas": replicas, "template": template});
        serde_json::from_value(json!({"metadata": {"managedFields": [writer]}, "spec": spec}))
            .unwrap()
    }

    fn helm() -> Value {
        json!({"manager": "helm"})
    }

    fn asleep() -> SleepingWorkload {
        let mut asleep = SleepingWorkload::default();
        asleep.record_sleep(&workload(0, "v1", json!({})));
        asleep
    }

    #[test]
    fn only_an_apply_that_changes_nothing_else_leaves_a_workload_asleep() {
        for (workload, expected) in [
            (workload(2, "v1", helm()), true),
            (workload(2, "v2", helm()), false),
            (workload(3, "v1", helm()), false),
            (
                workload(
                    2,
                    "v1",
                    json!({"manager": "kubectl", "subresource": "scale"}),
                ),
                false,
            ),
            (workload(2, "v1", json!({"manager": "kubectl-edit"})), false),
        ] {
            assert_eq!(asleep().is_merely_reapplied(&workload, Some(2)), expected);
            assert!(!SleepingWorkload::default().is_merely_reapplied(&workload, Some(2)));
        }
    }

    #[test]
    fn a_writer_that_reacts_at_once_is_not_fought_for_long() {
        let start = Instant::now();
        for (pause, is_put_back) in [(HASTY, true), (HASTY / 10, false)] {
            let mut asleep = asleep();
            for round in 0..=HASTY_LIMIT {
                asleep.record_scale_down(start + pause * round);
            }
            assert_eq!(
                asleep.is_merely_reapplied(&workload(2, "v1", helm()), Some(2)),
                is_put_back
            );
        }
    }
}

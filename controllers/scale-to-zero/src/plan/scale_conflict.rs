//! Notices when someone else, usually a GitOps tool, keeps undoing the controller's scaling.

use crate::{
    api::{Reason, names::NAME},
    model::warning::Warning,
};

/// The recent history of a workload's moves to and from zero replicas.
#[derive(Clone, Default)]
pub struct ScaleConflict {
    at_zero: Option<bool>,
    last_change_was_own: bool,
    zeroed_by_others: bool,
    /// How many of the controller's changes in a row someone else has undone.
    reversals: u32,
    other_writer: String,
}

impl ScaleConflict {
    /// Records that the controller has scaled the workload.
    pub fn record_own_scaling(&mut self, replicas: i32) {
        if self.last_change_was_own {
            self.reversals = 0;
        }
        self.at_zero = Some(replicas == 0);
        self.last_change_was_own = true;
        self.zeroed_by_others = false;
    }

    /// Records that the status shows the workload as diverted. If the controller has not seen its
    /// replicas yet, the workload may have been asleep until a moment ago.
    pub fn assume_asleep(&mut self) {
        self.at_zero.get_or_insert(true);
    }

    /// Whether someone else was seen to scale the workload to zero, and nobody has woken it since.
    pub fn is_zeroed_by_others(&self) -> bool {
        self.zeroed_by_others
    }

    /// Records the present replicas. Returns whether anyone but this ElastiService has woken the
    /// workload since the last call.
    pub fn observe(&mut self, replicas: i32, scaled_by: &str, busy: bool) -> bool {
        let at_zero = replicas == 0;
        let moved = self.at_zero.replace(at_zero) == Some(!at_zero);
        // An autoscaler that puts an idle workload to sleep agrees with the controller.
        let disagrees = moved && scaled_by != NAME && (busy || !at_zero);
        if disagrees && self.last_change_was_own {
            self.last_change_was_own = false;
            self.reversals = self.reversals.saturating_add(1);
            self.other_writer = scaled_by.into();
        }
        self.zeroed_by_others = at_zero && (moved || self.zeroed_by_others);
        moved && !at_zero
    }

    /// The warning, from the second reversal on. A single reversal may be a person with kubectl.
    pub fn warning(&self) -> Option<Warning> {
        if self.reversals < 2 {
            return None;
        }
        let message = format!(
            "{} keeps undoing the controller's scaling; omit replicas from its manifest, or have it ignored",
            self.other_writer
        );
        Some(Warning {
            reason: Reason::ReplicasContested,
            message,
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_second_reversal_in_a_row_is_a_fight_until_a_sleep_is_left_alone() {
        let mut scale_conflict = ScaleConflict::default();
        for is_fight in [false, true] {
            scale_conflict.record_own_scaling(0);
            assert!(
                scale_conflict.observe(1, "argocd", false)
                    && !scale_conflict.observe(1, "argocd", false)
            );
            assert_eq!(
                scale_conflict
                    .warning()
                    .is_some_and(|warning| warning.message.starts_with("argocd")),
                is_fight
            );
        }
        scale_conflict.record_own_scaling(0);
        scale_conflict.record_own_scaling(1);
        assert_eq!(scale_conflict.warning(), None);
    }

    #[test]
    fn a_wake_up_that_no_controller_saw_counts_once() {
        let mut scale_conflict = ScaleConflict::default();
        for is_woken in [true, false] {
            scale_conflict.assume_asleep();
            assert_eq!(scale_conflict.observe(1, "kubectl", false), is_woken);
        }
    }

    #[test]
    fn neither_a_sibling_nor_an_agreeing_autoscaler_is_a_conflict() {
        let mut scale_conflict = ScaleConflict::default();
        for (own, theirs, scaled_by) in [(0, 1, NAME), (0, 1, NAME), (1, 0, "keda"), (1, 0, "keda")]
        {
            scale_conflict.record_own_scaling(own);
            scale_conflict.observe(theirs, scaled_by, false);
            assert_eq!(scale_conflict.reversals, 0);
        }
    }
}

//! Notices when someone else, usually a GitOps tool, keeps undoing our scaling.

use crate::api::{Warning, names::NAME};

#[derive(Clone, Default)]
pub struct Contest {
    at_zero: Option<bool>,
    last_move_was_ours: bool,
    zeroed_by_others: bool,
    reversals: u32,
    rival: String,
}

impl Contest {
    pub fn we_scaled(&mut self, replicas: i32) {
        if self.last_move_was_ours {
            self.reversals = 0;
        }
        self.at_zero = Some(replicas == 0);
        self.last_move_was_ours = true;
        self.zeroed_by_others = false;
    }

    /// For a workload that was diverted when we last knew of it. If this is our first look, it may
    /// have been asleep until a moment ago.
    pub fn assume_asleep(&mut self) {
        self.at_zero.get_or_insert(true);
    }

    /// Whether we have seen someone else scale it to zero, and nobody has woken it since.
    pub fn is_zeroed_by_others(&self) -> bool {
        self.zeroed_by_others
    }

    /// Says whether the workload has been woken since we last looked, and not by this ElastiService.
    pub fn observe(&mut self, replicas: i32, scaled_by: &str, busy: bool) -> bool {
        let at_zero = replicas == 0;
        let moved = self.at_zero.replace(at_zero) == Some(!at_zero);
        // An autoscaler that puts an idle workload to sleep agrees with us.
        if moved
            && scaled_by != NAME
            && (busy || !at_zero)
            && std::mem::take(&mut self.last_move_was_ours)
        {
            self.reversals = self.reversals.saturating_add(1);
            self.rival = scaled_by.into();
        }
        self.zeroed_by_others = at_zero && (moved || self.zeroed_by_others);
        moved && !at_zero
    }

    /// Once may be a person with kubectl.
    pub fn warning(&self) -> Option<Warning> {
        let message = format!(
            "{} keeps undoing our scaling; omit replicas from its manifest, or have it ignored",
            self.rival
        );
        (self.reversals > 1).then_some(Warning {
            reason: "ReplicasContested",
            message,
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn case_17_a_second_reversal_in_a_row_is_a_fight_until_a_sleep_is_left_alone() {
        let mut contest = Contest::default();
        for is_fight in [false, true] {
            contest.we_scaled(0);
            assert!(contest.observe(1, "argocd", false) && !contest.observe(1, "argocd", false));
            assert_eq!(
                contest
                    .warning()
                    .is_some_and(|warning| warning.message.starts_with("argocd")),
                is_fight
            );
        }
        contest.we_scaled(0);
        contest.we_scaled(1);
        assert_eq!(contest.warning(), None);
    }

    #[test]
    fn a_wake_up_that_no_controller_saw_counts_once() {
        let mut contest = Contest::default();
        for is_woken in [true, false] {
            contest.assume_asleep();
            assert_eq!(contest.observe(1, "kubectl", false), is_woken);
        }
    }

    #[test]
    fn neither_a_sibling_nor_an_agreeing_autoscaler_is_a_rival() {
        let mut contest = Contest::default();
        for (ours, theirs, scaled_by) in
            [(0, 1, NAME), (0, 1, NAME), (1, 0, "keda"), (1, 0, "keda")]
        {
            contest.we_scaled(ours);
            contest.observe(theirs, scaled_by, false);
            assert_eq!(contest.reversals, 0);
        }
    }
}

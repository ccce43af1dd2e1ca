//! What one run meets: a fault alone, or a fault while a second one lasts.

use std::{fmt, sync::Arc};

use anyhow::Result;
use e2e::proxy::{Action, Call, Tap};

use super::{
    env::{HUB, TestEnv},
    fault::Fault,
    scenario::Scenario,
};

/// What stands between the two names of a pair.
pub const PLUS: &str = " + ";

#[derive(Clone)]
pub struct Faults {
    pub first: Fault,
    /// [`Fault::None`], or one that [lasts](Fault::is_lasting). It goes on for a new process, and for a standby.
    pub second: Fault,
}

impl From<Fault> for Faults {
    fn from(first: Fault) -> Self {
        Self {
            first,
            second: Fault::None,
        }
    }
}

impl fmt::Display for Faults {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.name(Fault::to_string))
    }
}

impl Faults {
    /// Every pair of `faults` that can be injected together.
    pub fn pairs(faults: &[Fault]) -> Vec<Self> {
        let pairs = faults
            .iter()
            .flat_map(|first| faults.iter().map(move |second| (first, second)));
        let pairs = pairs.filter(|(first, second)| go_together(first, second));
        pairs
            .map(|(first, second)| Self {
                first: first.clone(),
                second: second.clone(),
            })
            .collect()
    }

    pub fn each(&self) -> impl Iterator<Item = &Fault> {
        [&self.first, &self.second]
            .into_iter()
            .filter(|fault| **fault != Fault::None)
    }

    pub fn category(&self) -> String {
        self.name(Fault::category)
    }

    fn name(&self, of: impl Fn(&Fault) -> String) -> String {
        self.each().map(of).collect::<Vec<_>>().join(PLUS)
    }

    /// The fault that delays events, if any.
    pub fn delay(&self) -> Option<&Fault> {
        self.each()
            .find(|fault| matches!(fault, Fault::DelayEvents(_)))
    }

    /// Sets the rules for a run that is about to begin.
    pub fn arm<S: Scenario>(&self, env: &TestEnv<S>) -> Result<()> {
        self.arm_second(&env.tap);
        self.first.arm(env)
    }

    /// Sets the second fault's rule on `tap`.
    pub fn arm_second(&self, tap: &Tap) {
        let mut rule = self.second.rule(tap);
        tap.set_lasting_rule(move |call| match rule(call) {
            // To a new process, a member that refuses its first lists is down.
            Action::Refuse(_) if call.cluster != HUB && !call.is_write() => Action::Forward,
            action => action,
        });
    }

    /// The writes that are to arrive late, now that a step is over.
    pub fn late_writes<S: Scenario>(&self, env: &TestEnv<S>) -> Vec<Arc<Call>> {
        self.each()
            .flat_map(|fault| fault.late_writes(env))
            .collect()
    }
}

fn go_together(first: &Fault, second: &Fault) -> bool {
    use Fault::{Idle, LeaderExits, RelistAfterStep, SilenceWatchesAtStep};
    match (first, second) {
        // The second would be dealt to watches that the first has taken away.
        (LeaderExits(..) | RelistAfterStep(_), RelistAfterStep(_) | SilenceWatchesAtStep(_))
        | (Idle, _) => false,
        // Two that last are the same pair in either order.
        _ => second.is_lasting() && (!first.is_lasting() || first.category() < second.category()),
    }
}

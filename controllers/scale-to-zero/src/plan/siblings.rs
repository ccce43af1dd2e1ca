//! Siblings: the ElastiServices of other Services of the same workload. The workload sleeps only
//! once each of those Services is diverted and has settled.

use jiff::Timestamp;

use super::inputs::{SiblingState, TriggerState};

/// Another ElastiService of the same workload.
pub struct Sibling {
    pub name: String,
    pub state: SiblingState,
    /// It has a trigger or a schedule.
    pub starts_sleeps: bool,
}

/// The state of the sibling that is furthest from sleep.
pub fn least_advanced(siblings: &[Sibling]) -> SiblingState {
    siblings
        .iter()
        .map(|sibling| sibling.state)
        .min()
        .unwrap_or(SiblingState::ReadyToSleep)
}

/// The trigger state of an ElastiService that starts no sleeps itself. It is idle once a sibling
/// that does is on its way to sleep.
pub fn followed_trigger_state(siblings: &[Sibling], now: Timestamp) -> Option<TriggerState> {
    let is_leading =
        |sibling: &Sibling| sibling.starts_sleeps && sibling.state != SiblingState::Awake;
    siblings
        .iter()
        .any(is_leading)
        .then_some(TriggerState::Idle(now))
}

#[cfg(test)]
mod tests {
    use super::*;
    use SiblingState::{Awake, FallingAsleep, ReadyToSleep};

    #[test]
    fn one_awake_sibling_keeps_the_workload_awake() {
        let siblings = [ReadyToSleep, Awake, FallingAsleep].map(|state| Sibling {
            name: String::new(),
            state,
            starts_sleeps: true,
        });
        assert_eq!(least_advanced(&siblings), Awake);
        assert_eq!(least_advanced(&[]), ReadyToSleep);
    }

    #[test]
    fn only_a_sibling_with_triggers_leads_the_way_to_sleep() {
        let now = Timestamp::UNIX_EPOCH;
        let follow = |state, starts_sleeps| {
            followed_trigger_state(
                &[Sibling {
                    name: String::new(),
                    state,
                    starts_sleeps,
                }],
                now,
            )
        };
        assert_eq!(follow(FallingAsleep, true), Some(TriggerState::Idle(now)));
        assert_eq!(follow(FallingAsleep, false), None);
        assert_eq!(follow(Awake, true), None);
    }
}

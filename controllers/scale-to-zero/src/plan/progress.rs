//! Times a workload's starts, for the waiting page.

use std::time::Duration;

use jiff::Timestamp;
use quintet::meta::elapsed;

use super::{inputs::PodState, lifecycle::Plan, pods::PodReport};
use crate::{
    api::{Reason, tuning::WaitingPage},
    model::endpoints::Progress,
};

/// The present start, and the length of the last.
#[derive(Clone, Copy, Default)]
pub struct StartTimer {
    since: Option<Timestamp>,
    last_start: Option<Duration>,
}

impl StartTimer {
    pub fn observe(&mut self, plan: &Plan, pods: PodState, now: Timestamp) {
        if plan.done.reason == Reason::Waking && pods != PodState::Ready {
            self.since.get_or_insert(now);
        } else if let (Some(since), PodState::Ready) = (self.since.take(), pods) {
            self.last_start = Some(elapsed(since, now));
        }
    }

    /// What `page` is to show while the pods start.
    pub fn progress(self, page: &WaitingPage, pods: &PodReport) -> Option<Progress> {
        let problem = pods.problem.as_ref().filter(|_| page.shows_details);
        Some(Progress {
            since: self.since?,
            usual_seconds: self.last_start.map(|took| took.as_secs() + 1),
            details: problem.map(|problem| problem.message.clone()),
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::plan::{
        inputs::Observed,
        lifecycle::{
            self,
            tests::{SETTINGS, idle},
        },
        startup::StartupProblem,
    };

    #[test]
    fn the_second_start_is_measured_against_the_first_and_explained_only_if_asked() {
        let at = |second| Timestamp::from_second(second).unwrap();
        let mut timer = StartTimer::default();
        for (second, pods) in [
            (0, PodState::None),
            (3, PodState::None),
            (7, PodState::Ready),
            (50, PodState::None),
        ] {
            let observed = Observed {
                pods,
                last_active: Some(idle().now),
                ..idle()
            };
            timer.observe(&lifecycle::plan(&SETTINGS, &observed), pods, at(second));
        }
        let pods = PodReport {
            state: PodState::None,
            late_for: None,
            problem: Some(StartupProblem {
                message: "no image".into(),
                is_fatal: false,
            }),
            requeue_after: None,
        };
        for (shows_details, details) in [(false, None), (true, Some("no image".into()))] {
            let page = WaitingPage {
                shows_details,
                html: None,
            };
            let expected = Progress {
                since: at(50),
                usual_seconds: Some(8),
                details,
            };
            assert_eq!(timer.progress(&page, &pods), Some(expected));
        }
    }
}

//! Whether the workload's pods can answer requests.

use std::time::{Duration, Instant};

use quintet::cache::Listing;

use super::{inputs::PodState, startup::StartupProblem};
use crate::model::{endpoints::Slice, route::Route, workload::Workload};

/// How long the other ports are waited for once one port is open. A Service may declare a port on
/// which nothing ever listens.
const LISTENING_TIMEOUT: Duration = Duration::from_mins(1);
/// How long a start may put a sleep off. It is a Deployment's default progress deadline.
const LONGEST_START: Duration = Duration::from_mins(10);
/// How often the pods are read while requests wait for them. Pods are not watched.
const POD_POLL: Duration = Duration::from_secs(2);
const SLOWEST_POD_POLL: Duration = Duration::from_mins(1);

/// The endpoints of the private Service, each counted once for each routed port that it has.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct EndpointCounts {
    ready: usize,
    terminating: usize,
}

impl EndpointCounts {
    /// Counts the endpoints in the private Service's `slices`. `None` if there are no slices.
    pub fn of(slices: &Listing<Slice>, routes: &[Route]) -> Option<Self> {
        if slices.is_empty() {
            return None;
        }
        let mut counts = Self::default();
        for (_, slice) in slices {
            // A pod that lacks a named target port, as a worker with the same labels does, gets
            // no traffic.
            let served = routes
                .iter()
                .filter(|route| slice.port(&route.port.name).is_some());
            let ports = if routes.is_empty() { 1 } else { served.count() };
            counts.ready += slice.ready.len() * ports;
            counts.terminating += slice.terminating.len() * ports;
        }
        Some(counts)
    }
}

/// Whether some pod is ready. The workload's status counts only while the private Service has no
/// slices at all.
pub fn has_ready_pods(endpoints: Option<EndpointCounts>, workload: Option<&Workload>) -> bool {
    match endpoints {
        Some(endpoints) => endpoints.ready > 0,
        None => workload.is_some_and(Workload::has_ready_pods),
    }
}

/// What the state of the pods is judged from.
#[derive(Clone, Copy)]
pub struct PodInput<'a> {
    pub workload: Option<&'a Workload>,
    pub endpoints: Option<EndpointCounts>,
    /// The Service has `publishNotReadyAddresses`.
    pub publishes_unready_pods: bool,
    /// How many ports a resolver has found open, if Kubernetes would call the pods ready too soon.
    /// `None` if readiness can be trusted.
    pub open_ports: Option<usize>,
    /// Requests are held or open.
    pub is_busy: bool,
    pub settle: Duration,
}

/// The state of the workload's pods.
pub struct PodReport {
    pub state: PodState,
    /// For how long the workload has had replicas but no pod that can answer, once that is long
    /// enough to look for the cause.
    pub late_for: Option<Duration>,
    /// That cause.
    pub problem: Option<StartupProblem>,
    /// When to read the pods again, since no event marks the next change.
    pub requeue_after: Option<Duration>,
}

impl PodReport {
    /// Whether the pods are late but may yet become ready, as during a migration or a recovery
    /// that a sleep would cut short.
    pub fn is_starting(&self) -> bool {
        self.state == PodState::None && self.late_for.is_some_and(|time| time < LONGEST_START)
    }

    /// Records why the pods are late. A fatal problem ends the wait for them.
    pub fn set_problem(&mut self, problem: Option<StartupProblem>) {
        if self.state == PodState::None && problem.as_ref().is_some_and(|problem| problem.is_fatal)
        {
            self.state = PodState::Failed;
        }
        self.problem = problem;
    }
}

/// The times that the state of the pods depends on.
#[derive(Clone, Default)]
pub struct PodTimers {
    /// When the pods were last known to be stopping, for as long as they may still show as ready.
    stopping: Option<Instant>,
    /// Since when the workload has had replicas, but no pod that can answer.
    starting: Option<Instant>,
    /// Since when some port of the starting pods has been open.
    partly_listening: Option<Instant>,
}

impl PodTimers {
    /// Records that the workload has been scaled to zero.
    pub fn record_stop(&mut self, now: Instant) {
        self.stopping = Some(now);
    }

    /// Judges the pods, and brings the timers up to date.
    pub fn observe(&mut self, input: &PodInput, now: Instant) -> PodReport {
        let state = self.state(input, now);
        let mut report = PodReport {
            state,
            late_for: None,
            problem: None,
            requeue_after: None,
        };
        let has_replicas = input
            .workload
            .is_some_and(|workload| workload.replicas() > 0);
        if !has_replicas || state == PodState::Ready {
            self.starting = None;
            return report;
        }

        let waited = now - *self.starting.get_or_insert(now);
        report.requeue_after = Some(if input.is_busy {
            POD_POLL
        } else {
            waited.clamp(POD_POLL * 2, SLOWEST_POD_POLL)
        });
        if waited >= POD_POLL {
            report.late_for = Some(waited);
        }
        report
    }

    fn state(&mut self, input: &PodInput, now: Instant) -> PodState {
        let is_ready = has_ready_pods(input.endpoints, input.workload);
        // Such a Service also publishes a pod that gets its address only as it stops.
        let is_published = is_ready || input.publishes_unready_pods;
        if input.workload.is_some_and(Workload::is_stopping) {
            self.record_stop(now);
        }
        self.stopping
            .take_if(|since| !is_published || now - *since >= input.settle);
        if !is_ready || input.open_ports.is_none() {
            self.partly_listening = None;
        }

        if self.stopping.is_some() {
            PodState::Stopping
        } else if !is_ready {
            PodState::None
        } else if self.are_listening(input, now) {
            PodState::Ready
        } else {
            PodState::NotListening
        }
    }

    /// Whether the pods accept connections. Every replica counts, since a replica that is not ready
    /// yet would be published the moment that its container runs.
    fn are_listening(&mut self, input: &PodInput, now: Instant) -> bool {
        let Some(open_ports) = input.open_ports else {
            return true;
        };
        if open_ports > 0 {
            self.partly_listening.get_or_insert(now);
        }
        let all_are_open = input.workload.is_none_or(Workload::is_fully_ready)
            && open_ports >= input.endpoints.unwrap_or_default().ready;
        all_are_open
            || self
                .partly_listening
                .is_some_and(|since| now - since >= LISTENING_TIMEOUT)
    }
}

#[cfg(test)]
mod tests {
    use quintet::meta::Key;
    use serde_json::json;

    use super::*;
    use crate::model::{objects::tests::workload, route::tests::route};

    const SETTLE: Duration = Duration::from_secs(5);

    fn input(workload: &Workload, ready: usize) -> PodInput<'_> {
        PodInput {
            workload: Some(workload),
            endpoints: Some(EndpointCounts {
                ready,
                terminating: 0,
            }),
            publishes_unready_pods: false,
            open_ports: None,
            is_busy: false,
            settle: SETTLE,
        }
    }

    #[test]
    fn a_start_lasts_until_a_pod_is_ready_or_for_ten_minutes() {
        let woken = workload(1, &json!({}));
        let (mut timers, began) = (PodTimers::default(), Instant::now());
        let mut is_starting = |ready, minutes| {
            let now = began + Duration::from_mins(minutes);
            timers.observe(&input(&woken, ready), now).is_starting()
        };
        is_starting(0, 0);
        assert_eq!(
            [is_starting(0, 9), is_starting(0, 10), is_starting(1, 11)],
            [true, false, false]
        );
    }

    #[test]
    fn pods_that_were_just_stopped_do_not_count_as_ready() {
        let woken = workload(1, &json!({}));
        let now = Instant::now();
        let mut timers = PodTimers::default();
        timers.record_stop(now);
        assert_eq!(
            timers.observe(&input(&woken, 1), now).state,
            PodState::Stopping
        );
        assert_eq!(
            timers.clone().observe(&input(&woken, 0), now).state,
            PodState::None
        );
        assert_eq!(
            timers.observe(&input(&woken, 1), now + SETTLE).state,
            PodState::Ready
        );
    }

    #[test]
    fn pods_with_no_probe_are_ready_once_all_ports_are_open_or_one_has_been_for_long() {
        let running = workload(2, &json!({"readyReplicas": 2}));
        let now = Instant::now();
        let mut timers = PodTimers::default();
        let mut state = |open, at| {
            timers
                .observe(
                    &PodInput {
                        open_ports: Some(open),
                        ..input(&running, 2)
                    },
                    at,
                )
                .state
        };
        assert_eq!(state(0, now), PodState::NotListening);
        assert_eq!(state(1, now + LISTENING_TIMEOUT), PodState::NotListening);
        assert_eq!(state(2, now + LISTENING_TIMEOUT), PodState::Ready);
        assert_eq!(state(1, now + LISTENING_TIMEOUT * 2), PodState::Ready);
    }

    #[test]
    fn late_pods_are_polled_and_fail_only_on_a_fatal_problem() {
        let starting = workload(1, &json!({}));
        let now = Instant::now();
        let mut timers = PodTimers::default();
        assert_eq!(timers.observe(&input(&starting, 0), now).late_for, None);

        let late = Duration::from_hours(1);
        assert_eq!(
            timers
                .observe(&input(&starting, 0), now + late)
                .requeue_after,
            Some(SLOWEST_POD_POLL)
        );
        let mut report = timers.observe(
            &PodInput {
                is_busy: true,
                ..input(&starting, 0)
            },
            now + late,
        );
        assert_eq!(
            (report.late_for, report.requeue_after),
            (Some(late), Some(POD_POLL))
        );
        for (is_fatal, expected) in [(false, PodState::None), (true, PodState::Failed)] {
            report.set_problem(Some(StartupProblem {
                message: String::new(),
                is_fatal,
            }));
            assert_eq!(report.state, expected);
        }
    }

    #[test]
    fn a_pod_that_lacks_the_services_ports_is_not_a_ready_pod() {
        let running = workload(1, &json!({"readyReplicas": 1}));
        let is_ready = |port_name: &str| {
            let slice = json!({"metadata": {}, "addressType": "IPv4", "ports": [{"name": port_name, "port": 80}], "endpoints": [{"addresses": ["192.0.2.1"]}]});
            let slices = vec![(
                Key::default().into(),
                serde_json::from_value(slice).unwrap(),
            )];
            has_ready_pods(EndpointCounts::of(&slices, &[route()]), Some(&running))
        };
        assert!(is_ready("http"));
        assert!(!is_ready("metrics"));
        assert!(has_ready_pods(
            EndpointCounts::of(&Vec::new(), &[route()]),
            Some(&running)
        ));
    }
}

//! What the observers' reports add up to for one service.

use std::time::{Duration, Instant};

use jiff::Timestamp;
use quintet::outcome::{Error, Result};

use super::inputs::Demand;
use crate::{
    api::Reason,
    model::{
        activity::{Activity, Client, Coverage},
        endpoints::Endpoint,
    },
};

/// For how long a pod may be unseen before the status says so. Every new pod is, for a moment.
const UNSEEN_GRACE: Duration = Duration::from_secs(10);

/// The use of a workload's pods on all nodes.
#[derive(Debug, Default, PartialEq)]
pub struct Traffic {
    pub busy: bool,
    pub last_use: Option<Timestamp>,
    /// Who uses the pods, or last did.
    pub client: Option<Client>,
    /// Since when every ready pod has been watched. The time before may not have been idle.
    watched_since: Option<Timestamp>,
    /// Every observer that has a pod knows that the workload is falling asleep.
    is_alert: bool,
    /// Why some ready pod is not seen.
    pub unseen: Option<String>,
}

impl Traffic {
    /// Sums up the observers' `reports`, which must cover the `ready` pods.
    pub fn of<'a>(ready: impl Iterator<Item = &'a Endpoint>, reports: &[Activity]) -> Self {
        let is_calling =
            |report: &Activity| report.busy && report.client.is_none_or(|client| !client.is_idle);
        let foremost = reports
            .iter()
            .max_by_key(|report| (is_calling(report), report.busy, report.last_use));
        let mut traffic = Self {
            busy: foremost.is_some_and(|report| report.busy),
            last_use: reports.iter().filter_map(|report| report.last_use).max(),
            client: foremost.and_then(|report| report.client),
            is_alert: reports
                .iter()
                .all(|report| report.alert || report.pods.is_empty()),
            ..Self::default()
        };
        for Endpoint { pod, node, .. } in ready {
            let pod = pod.as_deref().unwrap_or_default();
            let why = match reports.iter().find_map(|report| report.pods.get(pod)) {
                Some(&Coverage::Since(since)) => {
                    traffic.watched_since = traffic.watched_since.max(Some(since));
                    continue;
                }
                Some(Coverage::Blind(why)) => why.clone(),
                None => format!(
                    "no observer on node {} reports it; look at the observer's pod there",
                    node.as_deref().unwrap_or_default()
                ),
            };
            traffic
                .unseen
                .get_or_insert(format!("the use of pod {pod} cannot be seen: {why}"));
        }
        traffic
    }

    /// Counts this use in the `demand` that the resolvers report.
    pub fn add_to(&self, demand: &mut Demand) {
        demand.busy |= self.busy;
        demand.last_request = demand
            .last_request
            .max(self.last_use)
            .max(self.watched_since);
        demand.pausing &= self.is_alert;
    }
}

/// Fails if observers are needed, and the installation has none.
pub fn check_observers(has_observers: bool) -> Result<()> {
    if has_observers {
        return Ok(());
    }
    Err(Error::wait(
        Reason::NotObserved,
        "no sleep starts: the use of a Service that has a selector is seen by observers on the nodes. Set the \
         chart's value observer.enabled to true",
    ))
}

/// Since when some pod has been unseen.
#[derive(Clone, Copy, Default)]
pub struct UnseenTimer(Option<Instant>);

impl UnseenTimer {
    /// Fails once a pod has been `unseen` for long enough to say so. Until then, returns when to
    /// ask again.
    pub fn check(&mut self, unseen: Option<&str>, now: Instant) -> Result<Option<Duration>> {
        let Some(why) = unseen else {
            self.0 = None;
            return Ok(None);
        };
        let left = UNSEEN_GRACE.saturating_sub(now - *self.0.get_or_insert(now));
        if left.is_zero() {
            return Err(Error::wait(
                Reason::NotObserved,
                format!("no sleep starts: {why}"),
            ));
        }
        Ok(Some(left))
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::model::activity::Origin;

    fn at(second: i64) -> Timestamp {
        Timestamp::from_second(second).unwrap()
    }

    fn report(pod: &str, coverage: Coverage) -> Activity {
        Activity {
            pods: [(pod.into(), coverage)].into(),
            ..Activity::default()
        }
    }

    /// The traffic of the ready pods `a` and `b`.
    fn traffic(reports: &[Activity]) -> Traffic {
        let ready = ["a", "b"].map(|pod| Endpoint {
            address: [192, 0, 2, 1].into(),
            pod: Some(pod.into()),
            node: Some(format!("node-{pod}")),
        });
        Traffic::of(ready.iter(), reports)
    }

    #[test]
    fn every_ready_pod_must_be_seen() {
        let a = report("a", Coverage::Since(at(1)));
        let blind = |pod| report(pod, Coverage::Blind("it is dark".into()));
        assert!(
            traffic(std::slice::from_ref(&a))
                .unseen
                .unwrap()
                .contains("node-b")
        );
        assert!(
            traffic(&[a.clone(), blind("b")])
                .unseen
                .unwrap()
                .ends_with("pod b cannot be seen: it is dark")
        );
        let b = report("b", Coverage::Since(at(1)));
        assert_eq!(traffic(&[a, b, blind("starting")]).unseen, None);
    }

    #[test]
    fn the_cooldown_runs_from_the_last_use_or_from_when_the_last_pod_came_into_sight() {
        let last_request = |since| {
            let used = Activity {
                last_use: Some(at(50)),
                ..report("a", Coverage::Since(at(1)))
            };
            let mut demand = Demand::default();
            traffic(&[used, report("b", Coverage::Since(at(since)))]).add_to(&mut demand);
            demand.last_request
        };
        assert_eq!(
            [last_request(10), last_request(60)],
            [Some(at(50)), Some(at(60))]
        );
    }

    #[test]
    fn a_sleep_waits_for_every_observer_and_a_caller_is_named_before_an_idle_connection() {
        let busy = |pod, is_idle, alert| Activity {
            busy: true,
            alert,
            client: Some(Client {
                address: [192, 0, 2, 9].into(),
                origin: Origin::Elsewhere,
                port: 80,
                is_idle,
            }),
            ..report(pod, Coverage::Since(at(1)))
        };
        for is_alert in [false, true] {
            let traffic = traffic(&[
                busy("a", false, true),
                busy("b", true, is_alert),
                Activity::default(),
            ]);
            let mut demand = Demand {
                pausing: true,
                ..Demand::default()
            };
            traffic.add_to(&mut demand);
            assert_eq!((demand.busy, demand.pausing), (true, is_alert));
            assert!(!traffic.client.unwrap().is_idle);
        }
    }

    #[test]
    fn a_pod_is_reported_only_if_it_stays_unseen() {
        let now = Instant::now();
        let mut timer = UnseenTimer::default();
        assert_eq!(timer.check(Some("why"), now), Ok(Some(UNSEEN_GRACE)));
        assert_eq!(
            timer
                .check(Some("why"), now + UNSEEN_GRACE)
                .unwrap_err()
                .reason,
            Reason::NotObserved
        );
        assert_eq!(timer.check(None, now + UNSEEN_GRACE), Ok(None));
        assert_eq!(
            timer.check(Some("why"), now + UNSEEN_GRACE),
            Ok(Some(UNSEEN_GRACE))
        );
    }
}

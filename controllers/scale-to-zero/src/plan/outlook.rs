//! What the status says of an awake workload: when it will sleep, and who or what keeps it awake.

use jiff::Timestamp;
use quintet::meta::Key;

use super::{
    inputs::{Observed, TriggerState},
    traffic::Traffic,
    triggers::next_opening,
};
use crate::{
    api::Spec,
    model::activity::{Client, Origin},
};

/// The fields `sleepsAt` and `keptAwakeBy` of the status.
#[derive(Debug, Default, PartialEq)]
pub struct Outlook {
    pub sleeps_at: Option<Timestamp>,
    pub kept_awake_by: Option<String>,
}

/// What the outlook of a workload that nothing prevents from sleeping is made from.
pub struct OutlookInput<'a> {
    pub spec: &'a Spec,
    pub observed: &'a Observed,
    /// The time from which the cooldown runs.
    pub last_active: Option<Timestamp>,
    pub traffic: &'a Traffic,
    /// The pod that has the address of the traffic's client.
    pub client_pod: Option<&'a Key>,
    /// That client is a resolver.
    pub is_relayed: bool,
    /// Another ElastiService of the workload that is not on its way to sleep.
    pub awake_sibling: Option<&'a str>,
}

impl Outlook {
    /// The outlook of a workload that will not sleep while `cause` lasts.
    pub fn kept_by(cause: impl Into<String>) -> Self {
        Self {
            sleeps_at: None,
            kept_awake_by: Some(cause.into()),
        }
    }

    pub fn of(input: &OutlookInput) -> Self {
        let &OutlookInput {
            spec,
            observed,
            traffic,
            ..
        } = input;
        let client = traffic.client.map(|client| describe(client, input));
        if traffic.busy {
            return Self::kept_by(
                client.unwrap_or("more connections than the observer could read of".into()),
            );
        }
        if observed.demand.busy {
            return Self::kept_by("requests through the resolver");
        }
        match observed.trigger_state {
            TriggerState::Active(_) => Self::kept_by("a prometheus trigger"),
            TriggerState::OutsidePeriod(_) => {
                Self::until(next_sleep(spec, observed.now), "its schedule")
            }
            TriggerState::Unknown if !spec.starts_sleeps() => {
                Self::kept_by("having no trigger and no schedule")
            }
            TriggerState::Unknown => Self::default(),
            TriggerState::Idle(_) => Self::cooling_down(input, client),
        }
    }

    fn cooling_down(input: &OutlookInput, client: Option<String>) -> Self {
        let &OutlookInput {
            spec,
            observed,
            last_active,
            ..
        } = input;
        let quiet_since = last_active
            .unwrap_or(observed.created)
            .max(observed.created);
        let Ok(end) = quiet_since.checked_add(spec.cooldown()) else {
            return Self::default();
        };
        if end <= observed.now {
            let sibling = input.awake_sibling;
            return sibling.map_or_else(Self::default, |name| {
                Self::kept_by(format!("ElastiService {name}"))
            });
        }
        if next_opening(spec, end) != Some(end) {
            return Self::until(next_sleep(spec, end), "its schedule");
        }
        match client {
            Some(client) if input.traffic.last_use >= last_active => {
                Self::until(Some(end), format!("its cooldown after {client}"))
            }
            _ => Self::until(Some(end), "its cooldown"),
        }
    }

    fn until(end: Option<Timestamp>, cause: impl Into<String>) -> Self {
        Self {
            sleeps_at: end.and_then(|end| Timestamp::from_second(end.as_second()).ok()),
            ..Self::kept_by(cause)
        }
    }
}

/// When a workload that its schedule keeps awake at the time `from` will sleep.
fn next_sleep(spec: &Spec, from: Timestamp) -> Option<Timestamp> {
    next_opening(spec, from)?.checked_add(spec.cooldown()).ok()
}

fn describe(client: Client, input: &OutlookInput) -> String {
    let Client {
        address,
        origin,
        port,
        is_idle,
    } = client;
    let who = match (origin, input.client_pod) {
        _ if input.is_relayed => "a client that came during the wake-up".into(),
        (Origin::SamePod, _) => format!("{address} (a sidecar, or kubectl port-forward)"),
        (Origin::Node, _) => format!("{address} (the node, or a client behind it)"),
        (Origin::Elsewhere, Some(pod)) => format!("pod {pod} ({address})"),
        (Origin::Elsewhere, None) => address.to_string(),
    };
    let what = if is_idle {
        "an idle connection"
    } else {
        "traffic"
    };
    format!("{what} from {who} to port {port}")
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;
    use crate::{api::tests::spec, model::activity::Activity, plan::lifecycle::tests::idle};

    const CLIENT: Client = Client {
        address: std::net::IpAddr::V4(std::net::Ipv4Addr::new(10, 0, 0, 9)),
        origin: Origin::Elsewhere,
        port: 5432,
        is_idle: false,
    };

    fn at(second: i64) -> Timestamp {
        Timestamp::from_second(second).unwrap()
    }

    /// The outlook at the time 1,000, with the last activity at 500, as seconds and text.
    fn outlook(
        fields: Value,
        trigger_state: TriggerState,
        activity: Activity,
    ) -> (Option<i64>, String) {
        let outlook = Outlook::of(&OutlookInput {
            spec: &spec(fields),
            observed: &Observed {
                trigger_state,
                ..idle()
            },
            last_active: Some(at(500)),
            traffic: &Traffic::of([].iter(), &[activity]),
            client_pod: Some(&"shop/api-0".into()),
            is_relayed: false,
            awake_sibling: Some("db-hl"),
        });
        (
            outlook.sleeps_at.map(Timestamp::as_second),
            outlook.kept_awake_by.unwrap_or_default(),
        )
    }

    #[test]
    fn a_client_is_named_while_it_calls_and_during_the_cooldown_after_it() {
        let idle = TriggerState::Idle(at(990));
        let who = "from pod shop/api-0 (10.0.0.9) to port 5432";
        let activity = |busy, last_use, is_idle| Activity {
            busy,
            last_use,
            client: Some(Client { is_idle, ..CLIENT }),
            ..Activity::default()
        };
        for (activity, sleeps_at, cause) in [
            (activity(true, None, false), None, format!("traffic {who}")),
            (
                activity(true, None, true),
                None,
                format!("an idle connection {who}"),
            ),
            (
                activity(false, Some(at(500)), false),
                Some(1400),
                format!("its cooldown after traffic {who}"),
            ),
            (
                activity(false, Some(at(400)), false),
                Some(1400),
                "its cooldown".into(),
            ),
        ] {
            assert_eq!(outlook(json!({}), idle, activity), (sleeps_at, cause));
        }
        let over = outlook(json!({"cooldownPeriod": 60}), idle, Activity::default());
        assert_eq!(over, (None, "ElastiService db-hl".into()));
    }

    #[test]
    fn a_schedule_puts_the_sleep_off_until_a_cooldown_after_its_end() {
        for (hours, trigger_state) in [
            ("00:00-02:00", TriggerState::OutsidePeriod(at(990))),
            ("00:20-02:00", TriggerState::Idle(at(990))),
        ] {
            let outlook = outlook(
                json!({"awakeHours": hours}),
                trigger_state,
                Activity::default(),
            );
            assert_eq!(
                outlook,
                (Some(7200 + 900), "its schedule".into()),
                "{hours}"
            );
        }
    }
}

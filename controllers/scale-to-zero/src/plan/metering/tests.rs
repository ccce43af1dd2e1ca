use std::time::Duration;

use k8s_openapi::apimachinery::pkg::util::intstr::IntOrString;
use proptest::prelude::*;
use quintet::meta::PackedLabels;
use serde_json::{Value, json};

use super::*;

const COOLDOWN: Duration = Duration::from_mins(15);
const PROBE_SIZE: u64 = 110;
/// A short connection to the Service's port.
const REQUEST: Connection = Connection {
    id: 1,
    port: 80,
    peer: IpAddr::V4(std::net::Ipv4Addr::new(10, 0, 0, 9)),
    is_established: true,
    received: PROBE_SIZE,
    since_received: Duration::ZERO,
    idle: Duration::ZERO,
};

fn at(millisecond: i64) -> Timestamp {
    Timestamp::from_millisecond(1_000_000 + millisecond).unwrap()
}

/// A ready pod whose first container has `fields` and the port `web`.
fn pod(mut fields: Value, sidecars: &[Value]) -> Arc<ObservedPod> {
    fields["name"] = "app".into();
    fields["ports"] = json!([{"name": "web", "containerPort": 80}]);
    let status = json!({
        "podIPs": [{"ip": "10.0.0.2"}], "hostIPs": [{"ip": "192.0.2.1"}],
        "conditions": [{"type": "Ready", "status": "True"}],
    });
    let spec = json!({"containers": ([&[fields], sidecars].concat())});
    serde_json::from_value(json!({"spec": spec, "status": status})).unwrap()
}

fn route() -> ObservedPort {
    ObservedPort {
        owner: "shop/web".into(),
        selectors: [PackedLabels::default(), PackedLabels::default()],
        target: IntOrString::String("web".into()),
        cooldown: COOLDOWN,
        ignored_ports: vec![IntOrString::Int(9090)],
        ignored_sources: Vec::new(),
        closes_idle_connections: false,
    }
}

fn meter(container: Value) -> Meter {
    Meter::new(pod(container, &[]), &[route()], at(0))
}

/// The probes of the chart that `helm create` writes.
fn stock_probes() -> Value {
    let probe = json!({"httpGet": {"path": "/", "port": "web"}});
    json!({"livenessProbe": probe, "readinessProbe": probe})
}

/// The times, in milliseconds, at which a connection from the node counts as a use. The
/// connections are given by their times and sizes, and are read four times a second.
fn uses(mut meter: Meter, mut connections: Vec<(i64, u64)>) -> Vec<i64> {
    connections.sort_unstable();
    let uses = connections.into_iter().filter(|&(time, received)| {
        let connection = Connection {
            received,
            ..REQUEST
        };
        let read = at(time + 250 - time % 250);
        meter.closed(&connection, Origin::Node, read).is_some()
    });
    uses.map(|(time, _)| time).collect()
}

/// A probe every ten seconds for an hour, from the time `first`.
fn every_ten_seconds(first: i64, size: u64) -> impl Iterator<Item = (i64, u64)> {
    (first..3_600_000)
        .step_by(10_000)
        .map(move |time| (time, size))
}

proptest! {
    #[test]
    fn probes_never_count_and_one_request_among_them_does(
        phases in [0..9_000_i64, 0..9_000_i64],
        initial_delay in prop_oneof![Just(0_i64), Just(120_000)],
        delays in prop::array::uniform23(0..700_i64),
        request in 300_000..3_000_000_i64,
    ) {
        let on_time = every_ten_seconds(phases[0], PROBE_SIZE)
            .chain(every_ten_seconds(initial_delay + phases[1], PROBE_SIZE));
        let mut connections: Vec<_> = on_time.zip(delays.into_iter().cycle()).map(|((time, size), delay)| (time + delay, size)).collect();
        prop_assert_eq!(uses(meter(stock_probes()), connections.clone()), [0; 0]);

        connections.push((request, PROBE_SIZE));
        let uses = uses(meter(stock_probes()), connections);
        prop_assert!(!uses.is_empty());
        prop_assert!(uses.iter().all(|time| (request..request + 25_000).contains(time)), "{:?}", uses);
    }
}

#[test]
fn a_probe_that_is_redirected_counts_as_one() {
    let redirected = |delay| {
        let hops = [(0, PROBE_SIZE), (3, PROBE_SIZE)]
            .into_iter()
            .chain([(delay, 150), (delay + 3, 150)]);
        let connections = hops.flat_map(|(first, size)| every_ten_seconds(first, size));
        uses(meter(stock_probes()), connections.collect())
    };
    assert_eq!(redirected(20), [0; 0]);
    assert!(redirected(3000).len() > 300);
}

#[test]
fn any_request_counts_but_a_tcp_check_or_one_to_an_ignored_port_does_not() {
    let mut meter = meter(json!({"readinessProbe": {"tcpSocket": {"port": 80}}}));
    let mut counts = |port, received, origin| {
        let connection = Connection {
            port,
            received,
            ..REQUEST
        };
        meter.closed(&connection, origin, at(0)).is_some()
    };
    for origin in [Origin::Elsewhere, Origin::Node, Origin::SamePod] {
        assert!(counts(80, 1, origin), "{origin:?}");
        assert!(
            !counts(80, 0, origin) && !counts(9090, 1, origin),
            "{origin:?}"
        );
    }
    assert!(counts(7000, 1, Origin::Elsewhere));
    assert!(!counts(7000, 1, Origin::SamePod));
}

#[test]
fn an_exec_probe_and_an_exporter_do_not_count_but_a_forwarded_session_does() {
    let mut probed = meter(json!({"livenessProbe": {"exec": {}, "timeoutSeconds": 5}}));
    assert_eq!(probed.closed(&REQUEST, Origin::SamePod, at(0)), None);
    for (time, counts) in [(0, false), (4000, false), (6000, true)] {
        let seen = probed.open(&REQUEST, Origin::SamePod, at(time));
        probed.end_scan(at(time));
        assert_eq!(
            (seen.is_some(), probed.connected.is_some()),
            (counts, counts)
        );
    }
    assert!(probed.closed(&REQUEST, Origin::SamePod, at(7000)).is_some());

    let exporter =
        json!({"name": "exporter", "ports": [{"name": "metrics", "containerPort": 9090}]});
    let mut scraped = Meter::new(pod(json!({}), &[exporter]), &[route()], at(0));
    assert_eq!(scraped.open(&REQUEST, Origin::SamePod, at(0)), None);
}

#[test]
fn an_idle_connection_keeps_the_pod_busy_unless_it_may_be_closed() {
    let idle = Connection {
        idle: Duration::from_mins(5),
        ..REQUEST
    };
    let activity = |closes_idle_connections, connection: Connection| {
        let route = ObservedPort {
            closes_idle_connections,
            ..route()
        };
        let mut meter = Meter::new(pod(json!({}), &[]), &[route], at(0));
        let mut usage = Usage::default();
        usage.record(
            meter
                .open(&connection, Origin::Elsewhere, at(300_000))
                .unwrap(),
            COOLDOWN,
        );
        meter.end_scan(at(300_000));
        usage.activity(meter.connected, COOLDOWN, at(300_000))
    };
    let kept = activity(false, idle);
    assert!(kept.busy && kept.client.unwrap().is_idle);
    let half_closed = Connection {
        is_established: false,
        ..idle
    };
    for quiet in [activity(true, idle), activity(false, half_closed)] {
        assert_eq!((quiet.busy, quiet.last_use), (false, Some(at(0))));
    }
    assert!(activity(true, REQUEST).busy);
}

#[test]
fn steady_traffic_from_many_clients_gives_one_report() {
    let mut usage = Usage::default();
    let call = |second: u8| {
        let connection = Connection {
            peer: [10, 0, 0, second % 4].into(),
            ..REQUEST
        };
        Use::of(&connection, Origin::Elsewhere, at(i64::from(second) * 1000))
    };
    for second in 0..=99 {
        usage.record(call(second), COOLDOWN);
        let activity = usage.activity(None, COOLDOWN, call(second).at);
        assert_eq!(
            (activity.busy, activity.last_use, activity.client),
            (true, None, call(0).client)
        );
    }
    let quiet = usage.activity(None, COOLDOWN, at(130_000));
    assert_eq!(
        (quiet.busy, quiet.last_use, quiet.client),
        (false, Some(at(99_000)), call(99).client)
    );
}

#[test]
fn the_node_is_known_by_its_addresses_and_by_those_of_its_probes() {
    let pod = pod(json!({}), &[]);
    for (peer, expected) in [
        ("127.0.0.6", Origin::SamePod),
        ("10.0.0.2", Origin::SamePod),
        ("192.0.2.1", Origin::Node),
        ("10.0.0.1", Origin::Node),
        ("10.0.0.3", Origin::Elsewhere),
    ] {
        assert_eq!(
            origin(peer.parse().unwrap(), &pod, &[[10, 0, 0, 1].into()]),
            expected,
            "{peer}"
        );
    }
}

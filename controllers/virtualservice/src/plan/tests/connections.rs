//! Connections that stay open are known before the Services that they lead to are dropped.

use std::time::Duration;

use jiff::Timestamp;
use serde_json::json;

use super::{CALLER, PAY, World, children::heard, yaml};
use crate::{
    api::Calls,
    model::record::Record,
    plan::{
        connections::{needs_seed, start_of_wait},
        pending::probe_counts_as_heard,
        retention,
        timing::Timing,
    },
};

const DB: &str = "*/db.data.svc.test";

/// With a lazy TCP Service, and a pod of the caller that was created at second 100.
fn with_pod(spec: &str) -> World {
    let metadata = json!({"labels": {"app": "front", "security.istio.io/tlsMode": "istio"}, "creationTimestamp": at(100)});
    World::new()
        .service(
            "data/db",
            "{clusterIPs: [10.0.0.5], ports: [{name: tcp, port: 5432}]}",
        )
        .pod("data/db-pod", "app: db")
        .object(
            "Pod",
            "shop/front-pod",
            json!({"metadata": metadata, "spec": yaml(spec)}),
        )
}

fn at(second: i64) -> Timestamp {
    Timestamp::constant(second, 0)
}

#[test]
fn a_host_in_an_argument_or_a_plain_value_is_imported() {
    for text in [
        "db.data",
        "postgres://me:pw@DB.data.svc:5432/x?ssl=on",
        "--db=db.data.svc.test.",
        "a:1,10.0.0.5:5432",
    ] {
        for field in [
            format!("args: ['{text}']"),
            format!("command: ['{text}']"),
            format!("env: [{{value: '{text}'}}]"),
        ] {
            with_pod(&format!("containers: [{{{field}}}]")).adds(&[DB]);
        }
    }
    with_pod("initContainers: [{args: ['nc cart 80']}]")
        .service("shop/cart", "{}")
        .adds(&["*/cart.shop.svc.test"]);
    let entry = with_pod("containers: [{args: ['http://a.example/']}]").with(
        "ServiceEntry",
        "out/a",
        "{hosts: [a.example], ports: [{number: 80, protocol: HTTP}]}",
    );
    entry
        .annotate("out/a", "lazy-xds", "true")
        .adds(&["*/a.example"]);

    for text in ["db", "my_db.data", "db.data.example", "10.0.0.50", "--cart"] {
        with_pod(&format!("containers: [{{args: ['{text}']}}]"))
            .service("shop/cart", "{}")
            .adds(&[]);
    }
    with_pod("containers: [{name: istio-proxy, args: [db.data]}]").adds(&[]);
}

#[test]
fn a_cron_job_names_its_hosts_between_its_runs_too() {
    let spec = "jobTemplate: {spec: {template: {spec: {containers: [{args: [pay.bank]}]}}}}";
    let world = World::new().with("CronJob", "jobs/report", spec).annotate(
        "jobs/report",
        "lazy-xds",
        "true",
    );
    assert!(
        world
            .imports_of("jobs/report.cronjob")
            .keys()
            .any(|import| import.to_string() == PAY)
    );
}

#[test]
fn a_pod_with_settings_that_cannot_be_read_holds_every_tcp_service() {
    for spec in [
        "containers: [{envFrom: [{}]}]",
        "containers: [{env: [{valueFrom: {secretKeyRef: {}}}]}]",
        "containers: [{env: [{valueFrom: {configMapKeyRef: {}}}]}]",
        "volumes: [{name: settings, configMap: {}}]",
    ] {
        with_pod(spec).adds(&[DB]);
    }
    with_pod(
        "{containers: [{env: [{valueFrom: {fieldRef: {}}}]}], volumes: [{name: tmp, emptyDir: {}},
        {name: kube-api-access-x, projected: {}}, {name: istiod-ca-cert, configMap: {}}]}",
    )
    .adds(&[]);
}

#[test]
fn the_hold_ends_when_the_pods_that_were_heard_have_gone_or_prometheus_has_answered() {
    let world = with_pod("containers: [{envFrom: [{}]}]");
    let index = world.index();
    let caller = &index.callers[&CALLER.into()];
    let with = |calls: Calls| World {
        learned: vec![(CALLER.into(), calls)],
        ..world.clone()
    };

    assert_eq!(start_of_wait(caller, &Calls::default(), at(100)), None);
    let wait = |second| start_of_wait(caller, &heard().calls, at(second)).unwrap();
    assert_eq!(
        start_of_wait(
            caller,
            &Calls {
                heard: Some(at(0)),
                ..wait(100)
            },
            at(200)
        ),
        None
    );
    with(wait(100)).adds(&[DB]);
    with(wait(99)).adds(&[]);

    let seed = |hosts: &[String]| retention::seed(&index, "shop", &Calls::default(), hosts, at(0));
    with(seed(&[])).adds(&[DB]);
    with(seed(&["example.com".into()])).adds(&[]);
}

#[test]
fn prometheus_is_asked_again_just_before_a_caller_is_restricted() {
    let is_due = |world: World, seeded: Option<i64>| {
        let calls = Calls {
            seeded: seeded.map(at),
            ..heard().calls
        };
        let record = Record {
            calls,
            ..Record::default()
        };
        needs_seed(&world.index().callers[&CALLER.into()], &record, at(1000))
    };
    assert!(is_due(World::observing(), None));
    assert!(!is_due(World::observing(), Some(0)));
    assert!(is_due(World::new(), Some(0)));
    assert!(!is_due(World::new(), Some(900)));
}

#[test]
fn a_probe_counts_only_after_a_minute_with_no_log() {
    let timing = Timing {
        silence_after: Duration::from_hours(1),
        forget_after: None,
    };
    let counts = |world: World, second| {
        probe_counts_as_heard(
            &Record::default(),
            world.index().callers.get(&CALLER.into()),
            timing,
            at(second),
        )
    };
    assert!(counts(World::new(), 60));
    assert!(!counts(World::new(), 59));
    assert!(!counts(World::observing(), 60));
}

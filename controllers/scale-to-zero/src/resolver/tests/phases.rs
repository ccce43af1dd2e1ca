//! What the resolver does in each phase that the controller announces.

use jiff::Timestamp;
use tokio::net::TcpSocket;

use super::{Door, Rig, greeter, read_to_close, read_until, soon};
use crate::{
    model::{endpoints::Phase, report::Usage},
    resolver::listening,
};

fn usage(rig: &Rig) -> Usage {
    rig.table
        .usage(Timestamp::now())
        .into_values()
        .next()
        .unwrap_or_default()
}

async fn until_usage(rig: &Rig, holds: impl Fn(&Usage) -> bool) {
    soon(crate::resolver::until(|| holds(&usage(rig)))).await;
}

fn with_pod(rig: &Rig, phase: Option<Phase>) -> Door {
    let door = rig.open(|_| {});
    door.lane.publish(vec![greeter()]);
    door.lane.set_phase(phase);
    door
}

#[tokio::test]
async fn a_port_leads_nowhere_unless_the_resolver_stands_in() {
    let rig = Rig::new("--settle-time=50ms");
    let door = with_pod(&rig, None);
    assert_eq!(read_to_close(&mut door.get("/").await).await, "");
    assert!(!door.has_been_used() && rig.table.find("web.shop").is_none());
}

#[tokio::test]
async fn a_client_that_is_ahead_of_our_own_watch_is_served() {
    let rig = Rig::new("--settle-time=1h");
    let door = with_pod(&rig, None);
    let mut client = door.get("/").await;
    soon(crate::resolver::until(|| {
        door.lane.tenant.connections.used() == 1
    }))
    .await;
    door.lane.set_phase(Some(Phase::Serving));
    read_until(&mut client, "hello").await;
}

#[tokio::test]
async fn a_request_is_not_given_to_a_pod_that_is_about_to_stop() {
    let rig = Rig::new("--settle-time=1h");
    let door = with_pod(&rig, Some(Phase::FallingAsleep));
    assert!(usage(&rig).pausing);
    let mut client = door.get("/").await;
    until_usage(&rig, |usage| usage.busy && !usage.served).await;
    door.lane.publish(Vec::new());
    door.until_waiting(1).await;
    assert!(!usage(&rig).served);
    door.lane.set_phase(Some(Phase::Serving));
    door.lane.publish(vec![greeter()]);
    read_until(&mut client, "hello").await;
    assert!(usage(&rig).served);
}

#[tokio::test]
async fn nor_is_it_kept_from_the_pods_by_a_controller_that_has_died() {
    let rig = Rig::new("--settle-time=50ms");
    read_until(
        &mut with_pod(&rig, Some(Phase::FallingAsleep)).get("/").await,
        "hello",
    )
    .await;
}

#[tokio::test]
async fn held_requests_are_answered_once_the_start_has_failed() {
    let rig = Rig::new("");
    let door = rig.open(|_| {});
    let mut held = door.get("/").await;
    door.until_waiting(1).await;
    door.lane.set_phase(Some(Phase::StartFailed));
    for client in [&mut held, &mut door.get("/").await] {
        assert!(
            read_until(client, "failed to start")
                .await
                .starts_with("http/1.1 503")
        );
    }
}

#[tokio::test]
async fn an_idle_client_is_reported_while_the_resolver_leaves_the_service() {
    let rig = Rig::new("");
    let door = with_pod(&rig, Some(Phase::Serving));
    let client = door.send("").await;
    door.lane.set_phase(Some(Phase::Leaving));
    until_usage(&rig, |usage| usage.connected).await;
    drop(client);
    until_usage(&rig, |usage| !usage.connected).await;
}

#[tokio::test]
async fn pods_with_no_probe_are_reported_as_they_begin_to_listen() {
    let rig = Rig::new("");
    let door = rig.open(|_| {});
    let late = TcpSocket::new_v4().unwrap();
    late.bind(([127, 0, 0, 1], 0).into()).unwrap();
    door.lane
        .publish(vec![late.local_addr().unwrap(), greeter()]);
    door.lane.set_phase(Some(Phase::Starting));
    tokio::spawn(listening::run(door.lane.clone(), rig.shared.news.clone()));
    until_usage(&rig, |usage| usage.listening == 1).await;
    let _listener = late.listen(1).unwrap();
    until_usage(&rig, |usage| usage.listening == 2).await;
    door.lane.set_phase(Some(Phase::Leaving));
    until_usage(&rig, |usage| usage.listening == 0).await;
}

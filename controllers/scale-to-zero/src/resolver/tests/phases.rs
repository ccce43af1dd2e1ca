//! What the resolver does in each phase that the controller announces.

use jiff::Timestamp;
use tokio::net::TcpSocket;

use super::{TestProxy, TestService, hello_pod, read_to_close, read_until, soon};
use crate::{
    model::{endpoints::Phase, report::Usage},
    resolver::listening,
};

fn usage(proxy: &TestProxy) -> Usage {
    proxy
        .table
        .usage(Timestamp::now())
        .into_values()
        .next()
        .unwrap_or_default()
}

async fn until_usage(proxy: &TestProxy, holds: impl Fn(&Usage) -> bool) {
    soon(crate::resolver::shared::until(|| holds(&usage(proxy)))).await;
}

fn with_pod(proxy: &TestProxy, phase: Option<Phase>) -> TestService {
    let service = proxy.open(|_| {});
    service.backend.publish(vec![hello_pod()]);
    service.backend.set_phase(phase);
    service
}

#[tokio::test]
async fn a_port_leads_nowhere_unless_a_slice_leads_to_it() {
    let proxy = TestProxy::new("--settle-time=50ms");
    let service = with_pod(&proxy, None);
    assert_eq!(read_to_close(&mut service.get("/").await).await, "");
    assert!(!service.has_been_used() && proxy.table.find("web.shop").is_none());
}

#[tokio::test]
async fn a_client_that_is_ahead_of_the_resolvers_watch_is_served() {
    let proxy = TestProxy::new("--settle-time=1h");
    let service = with_pod(&proxy, None);
    let mut client = service.get("/").await;
    soon(crate::resolver::shared::until(|| {
        service.backend.service.connections.used() == 1
    }))
    .await;
    service.backend.set_phase(Some(Phase::Serving));
    read_until(&mut client, "hello").await;
}

#[tokio::test]
async fn a_request_is_not_given_to_a_pod_that_is_about_to_stop() {
    let proxy = TestProxy::new("--settle-time=1h");
    let service = with_pod(&proxy, Some(Phase::FallingAsleep));
    assert!(usage(&proxy).pausing);
    let mut client = service.get("/").await;
    until_usage(&proxy, |usage| usage.busy && !usage.served).await;
    service.backend.publish(Vec::new());
    service.until_waiting(1).await;
    assert!(!usage(&proxy).served);
    service.backend.set_phase(Some(Phase::Serving));
    service.backend.publish(vec![hello_pod()]);
    read_until(&mut client, "hello").await;
    assert!(usage(&proxy).served);
}

#[tokio::test]
async fn a_request_is_not_kept_from_the_pods_by_a_controller_that_has_died() {
    let proxy = TestProxy::new("--settle-time=50ms");
    read_until(
        &mut with_pod(&proxy, Some(Phase::FallingAsleep)).get("/").await,
        "hello",
    )
    .await;
}

#[tokio::test]
async fn held_requests_are_answered_once_the_start_has_failed() {
    let proxy = TestProxy::new("");
    let service = proxy.open(|_| {});
    let mut held = service.get("/").await;
    service.until_waiting(1).await;
    service.backend.set_phase(Some(Phase::StartFailed));
    for client in [&mut held, &mut service.get("/").await] {
        assert!(
            read_until(client, "failed to start")
                .await
                .starts_with("http/1.1 503")
        );
    }
}

#[tokio::test]
async fn an_idle_client_is_reported_while_the_resolver_leaves_the_service() {
    let proxy = TestProxy::new("");
    let service = with_pod(&proxy, Some(Phase::Serving));
    let client = service.send("").await;
    service.backend.set_phase(Some(Phase::Leaving));
    until_usage(&proxy, |usage| usage.connected).await;
    drop(client);
    until_usage(&proxy, |usage| !usage.connected).await;
}

#[tokio::test]
async fn pods_with_no_probe_are_reported_as_they_begin_to_listen() {
    let proxy = TestProxy::new("");
    let service = proxy.open(|_| {});
    let late = TcpSocket::new_v4().unwrap();
    late.bind(([127, 0, 0, 1], 0).into()).unwrap();
    service
        .backend
        .publish(vec![late.local_addr().unwrap(), hello_pod()]);
    service.backend.set_phase(Some(Phase::Starting));
    tokio::spawn(listening::run(
        service.backend.clone(),
        proxy.shared.report_due.clone(),
    ));
    until_usage(&proxy, |usage| usage.listening == 1).await;
    let _listener = late.listen(1).unwrap();
    until_usage(&proxy, |usage| usage.listening == 2).await;
    service.backend.set_phase(Some(Phase::Leaving));
    until_usage(&proxy, |usage| usage.listening == 0).await;
}

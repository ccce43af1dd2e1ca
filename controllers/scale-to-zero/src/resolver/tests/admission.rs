//! Clients and the workload's NetworkPolicies. Each client has a loopback address of its own.

use serde_json::{from_value, json};
use tokio::net::TcpSocket;

use super::*;
use crate::model::network_policy::tests::policy;

const FRIEND: &str = "127.0.0.2";
const STRANGER: &str = "127.0.0.3";
const NEWCOMER: &str = "127.0.0.4";
const NODE: &str = "127.0.0.5";

impl TestProxy {
    /// Only pods with the label `role=friend` are admitted.
    fn isolated(flags: &str) -> Self {
        let proxy = Self::new(flags);
        let friends = policy(
            "friends",
            &json!({"ingress": [{"from": [{"podSelector": {"matchLabels": {"role": "friend"}}}]}]}),
        );
        let node = from_value(json!({"status": {"addresses": [{"address": NODE}]}})).unwrap();
        proxy.shared.admission.snapshot.send_modify(|snapshot| {
            snapshot.policies = Some([("shop".into(), vec![Arc::new(friends)])].into());
            snapshot
                .clients
                .namespaces
                .insert("shop".into(), quintet::meta::Labels::new());
            snapshot.clients.replace_node(None, Some(&node));
            snapshot.clients.is_loaded = true;
        });
        proxy.add_pod(FRIEND, "friend");
        proxy.add_pod(STRANGER, "stranger");
        proxy
    }

    fn add_pod(&self, address: &str, role: &str) {
        let metadata = json!({"namespace": "shop", "labels": {"role": role}});
        let pod =
            from_value(json!({"metadata": metadata, "status": {"podIPs": [{"ip": address}]}}))
                .unwrap();
        self.shared
            .admission
            .snapshot
            .send_modify(|snapshot| snapshot.clients.replace_pod(None, Some(&pod)));
    }

    async fn until_undecided(&self, count: usize) {
        soon(until(|| self.shared.admission.undecided.used() == count)).await;
    }
}

async fn connect_from(client: &str, address: SocketAddr) -> TcpStream {
    let socket = TcpSocket::new_v4().unwrap();
    socket
        .bind(SocketAddr::new(client.parse().unwrap(), 0))
        .unwrap();
    socket.connect(address).await.unwrap()
}

async fn get_from(client: &str, address: SocketAddr, path: &str) -> TcpStream {
    let mut socket = connect_from(client, address).await;
    let request = format!("GET {path} HTTP/1.1\r\nHost: web.shop\r\nConnection: close\r\n\r\n");
    // A refusal may already have closed it.
    let _ = socket.write_all(request.as_bytes()).await;
    socket
}

async fn answer_to(client: &str, address: SocketAddr, path: &str) -> String {
    read_to_close(&mut get_from(client, address, path).await).await
}

#[tokio::test]
async fn a_refused_pod_gets_no_answer_and_is_no_activity_on_any_port() {
    let proxy = TestProxy::isolated("");
    let service = proxy.open(|route| route.probe_rules = probe_rules("/healthz"));
    service.backend.publish(vec![hello_pod()]);
    let shared_port = proxy.listen_at(EntryPoint::Header(http::header::HOST, proxy.table.clone()));
    let pod = hello_pod();
    let retired = proxy.open(|route| {
        route.retired = Some(jiff::Timestamp::now());
        route.public_ip = Some(pod.ip());
        route.port.number = pod.port();
    });
    let addresses = [service.address, shared_port, retired.address];
    for address in addresses {
        assert_eq!(answer_to(STRANGER, address, "/").await, "");
        assert_eq!(answer_to(STRANGER, address, "/healthz").await, "");
    }
    let socket = TokioIo::new(connect_from(STRANGER, shared_port).await);
    let (mut sender, connection) =
        hyper::client::conn::http2::handshake(TokioExecutor::new(), socket)
            .await
            .unwrap();
    tokio::spawn(connection);
    let request = Request::get("http://web.shop/")
        .body(Full::new(Bytes::new()))
        .unwrap();
    assert!(soon(sender.send_request(request)).await.is_err());
    assert!(!service.has_been_used());

    for address in addresses {
        assert!(answer_to(FRIEND, address, "/").await.ends_with("hello"));
        assert!(answer_to(NODE, address, "/").await.ends_with("hello"));
    }
}

#[tokio::test]
async fn a_pod_that_is_not_known_yet_is_waited_for_but_only_so_many() {
    let proxy = TestProxy::isolated("--settle-time=10m --max-connections=20");
    let service = proxy.open(|_| {});
    service.backend.publish(vec![hello_pod()]);
    let mut first = get_from(NEWCOMER, service.address, "/").await;
    proxy.until_undecided(1).await;
    assert_eq!(answer_to(NEWCOMER, service.address, "/").await, "");
    assert!(!service.has_been_used());
    assert!(
        answer_to(FRIEND, service.address, "/")
            .await
            .ends_with("hello")
    );

    proxy.add_pod(NEWCOMER, "friend");
    assert!(read_to_close(&mut first).await.ends_with("hello"));
}

#[tokio::test]
async fn nobody_is_decided_on_before_the_first_list_and_an_unknown_address_is_then_refused() {
    let proxy = TestProxy::isolated("--settle-time=1ms");
    let service = proxy.open(|_| {});
    service.backend.publish(vec![hello_pod()]);
    let snapshot = &proxy.shared.admission.snapshot;
    let mut policies = None;
    snapshot.send_modify(|snapshot| policies = snapshot.policies.take());
    let mut friend = get_from(FRIEND, service.address, "/").await;
    proxy.until_undecided(1).await;

    snapshot.send_modify(|snapshot| {
        snapshot.policies = policies;
        snapshot.clients.is_loaded = false;
    });
    let mut unknown = get_from(NEWCOMER, service.address, "/").await;
    proxy.until_undecided(2).await;

    snapshot.send_modify(|snapshot| snapshot.clients.is_loaded = true);
    assert!(read_to_close(&mut friend).await.ends_with("hello"));
    assert_eq!(read_to_close(&mut unknown).await, "");
}

#[tokio::test]
async fn a_client_of_a_route_that_was_stored_without_its_template_waits_for_it() {
    let proxy = TestProxy::isolated("");
    let service = proxy.open(|route| route.template = None);
    service.backend.publish(vec![hello_pod()]);
    let mut client = get_from(FRIEND, service.address, "/").await;
    proxy.until_undecided(1).await;
    service.backend.set_route(&Route {
        template: Some(crate::model::network_policy::Destination::default()),
        ..route()
    });
    assert!(read_to_close(&mut client).await.ends_with("hello"));
}

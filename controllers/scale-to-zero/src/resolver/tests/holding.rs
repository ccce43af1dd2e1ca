//! Who waits, for how long, and in which order they are let go.

use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering};

use tokio::{net::TcpSocket, sync::mpsc};

use super::*;
use crate::api::tuning::Dial;

#[tokio::test]
async fn a_late_arrival_is_forwarded_even_on_a_retired_port() {
    let service = TestProxy::new("--settle-time=300ms").open(|_| {});
    let pod = hello_pod();
    service.backend.publish(vec![pod]);
    assert!(
        read_to_close(&mut service.get_once("/").await)
            .await
            .ends_with("hello")
    );

    service.backend.publish(Vec::new());
    let mut held = service.get_once("/").await;
    service.until_waiting(1).await;
    let mut retired = Route {
        retired: Some(jiff::Timestamp::now()),
        public_ip: Some(pod.ip()),
        ..route()
    };
    retired.port.number = pod.port();
    let retired_at = std::time::Instant::now();
    service.backend.set_route(&retired);
    assert!(read_to_close(&mut held).await.ends_with("hello"));
    assert!(
        retired_at.elapsed().as_millis() >= 300,
        "the Service could still have led back to a resolver"
    );
    assert!(
        read_to_close(&mut service.get_once("/").await)
            .await
            .ends_with("hello")
    );
}

#[tokio::test]
async fn a_kept_alive_client_is_served_and_then_moved_off() {
    let service = TestProxy::new("").open(|_| {});
    let pod = hello_pod();
    service
        .backend
        .state
        .send_modify(|state| state.early = [pod].into());
    let mut client = service.get("/").await;
    assert!(
        !read_until(&mut client, "hello")
            .await
            .contains("connection: close")
    );
    let (mut streams, connection) = service.http2().await;
    let mut ask = async || {
        streams
            .send_request(
                Request::get("http://web/")
                    .body(text(200, "").into_body())
                    .unwrap(),
            )
            .await
    };
    assert_eq!(ask().await.unwrap().status(), 200);

    service.backend.publish(vec![pod]);
    client.write_all(get("/").as_bytes()).await.unwrap();
    let last = read_to_close(&mut client).await;
    assert!(
        last.contains("connection: close") && last.ends_with("hello"),
        "{last}"
    );
    assert_eq!(ask().await.unwrap().status(), 200);
    soon(connection)
        .await
        .unwrap()
        .expect("GOAWAY ends it cleanly");
}

#[tokio::test]
async fn a_refused_connection_goes_back_to_waiting() {
    let service = TestProxy::new("").open(|_| {});
    let socket = TcpSocket::new_v4().unwrap();
    socket.bind(([127, 0, 0, 1], 0).into()).unwrap();
    service.backend.publish(vec![socket.local_addr().unwrap()]);
    let mut client = service.get("/").await;
    service.until_waiting(1).await;
    let (mut pod, _) = soon(socket.listen(1).unwrap().accept()).await.unwrap();
    read_until(&mut pod, "\r\n\r\n").await;
    pod.write_all(b"HTTP/1.1 204 No Content\r\n\r\n")
        .await
        .unwrap();
    read_until(&mut client, "http/1.1 204").await;
}

#[tokio::test]
async fn pods_are_dialled_unless_the_private_service_is_asked_for() {
    let pod = hello_pod();
    let private = http_pod(|_| async { text(200, "by service") });
    for (dial, expected) in [(None, "hello"), (Some(Dial::Service), "by service")] {
        let service = TestProxy::new("").open(|route| {
            route.private_ip = Some(private.ip());
            route.port.number = private.port();
            route.tuning.dial = dial;
        });
        let mut client = service.get_once("/").await;
        service.until_waiting(1).await;
        service.backend.publish(vec![pod]);
        assert!(read_to_close(&mut client).await.ends_with(expected));
    }
}

#[tokio::test]
async fn a_request_that_may_have_arrived_is_not_sent_again() {
    static SEEN: AtomicUsize = AtomicUsize::new(0);
    let crashing = || {
        raw_pod(|mut socket| async move {
            read_until(&mut socket, "\r\n\r\n").await;
            SEEN.fetch_add(1, Ordering::Relaxed);
        })
    };
    let service = TestProxy::new("").open(|_| {});
    service.backend.publish(vec![crashing(), crashing()]);
    assert_eq!(read_to_close(&mut service.get("/").await).await, "");
    assert_eq!(SEEN.load(Ordering::Relaxed), 1);
}

#[tokio::test]
async fn health_checks_neither_wake_nor_count() {
    let proxy = TestProxy::new("");
    let service =
        proxy.open(|route| (route.probe_rules, route.in_path) = (probe_rules("/healthz"), true));
    read_until(&mut service.get("/healthz").await, "canned").await;

    let tcp = proxy.open(|route| route.port.name = "tcp".into());
    let mut check = tcp.send("").await;
    check.shutdown().await.unwrap();
    read_to_close(&mut check).await;

    service.backend.publish(vec![hello_pod()]);
    read_until(&mut service.get("/healthz").await, "hello").await;
    assert!(!service.has_been_used());
    read_until(&mut service.get("/").await, "hello").await;
    assert!(service.has_been_used());
}

/// Runs `test` on a clock that stands still, so that a slow machine cannot make a timer fire.
/// The clock moves only by [`tokio::time::advance`].
async fn with_stopped_clock(test: impl Future<Output = ()>) {
    // A paused clock does not skip ahead while a blocking task runs. If the test hangs, this task
    // ends, and the test's own timeouts fire.
    let (_running, ended) = std::sync::mpsc::channel::<()>();
    tokio::task::spawn_blocking(move || ended.recv_timeout(TEST_TIMEOUT));
    tokio::time::pause();
    test.await;
}

/// Lets other tasks run until `holds`, without using the clock.
async fn yield_until(holds: impl Fn() -> bool) {
    let started = std::time::Instant::now();
    while !holds() {
        assert!(started.elapsed() < TEST_TIMEOUT, "it did not happen");
        tokio::task::yield_now().await;
    }
}

#[tokio::test]
async fn a_tcp_check_of_a_running_pod_does_not_count_but_one_that_sends_data_does() {
    let pod = raw_pod(|mut socket| async move { drop(read_to_close(&mut socket).await) });
    with_stopped_clock(async {
        for (sent, counts) in [("", false), ("ping", true)] {
            let service = TestProxy::new("").open(|route| route.port.name = "tcp".into());
            service.backend.publish(vec![pod]);
            let mut client = service.send(sent).await;
            client.shutdown().await.unwrap();
            read_to_close(&mut client).await;
            yield_until(|| service.backend.service.connections.used() == 0).await;
            assert_eq!(service.has_been_used(), counts, "{sent:?}");
        }
    })
    .await;
}

#[tokio::test]
async fn a_full_queue_gets_503_and_a_long_wait_504_while_another_service_is_served() {
    let proxy = TestProxy::new("--max-held=4");
    let flooded = proxy.open(|_| {});
    let _held = [flooded.get("/").await, flooded.get("/").await];
    flooded.until_waiting(2).await;
    let refused = read_until(&mut flooded.get("/").await, "waiting").await;
    assert!(
        refused.starts_with("http/1.1 503") && refused.contains("retry-after: 5"),
        "{refused}"
    );

    let other = proxy.open(|route| {
        route.owner = "shop/other".into();
        route.tuning.hold_timeout = Some(Duration::from_millis(50));
    });
    assert!(
        read_until(&mut other.get("/").await, "\r\n")
            .await
            .starts_with("http/1.1 504")
    );
    let small = TestProxy::new("--max-held-per-service=1").open(|_| {});
    let _held = small.get("/").await;
    small.until_waiting(1).await;
    assert!(
        read_until(&mut small.get("/").await, "waiting")
            .await
            .starts_with("http/1.1 503")
    );
}

#[tokio::test]
async fn a_client_that_hangs_up_leaves_the_queue() {
    let upload = format!(
        "POST / HTTP/1.1\r\nContent-Length: 99999\r\n\r\n{}",
        "x".repeat(50_000)
    );
    for (port, sent) in [
        ("http", get("/")),
        ("http", upload),
        ("tcp", String::new()),
        ("tls", "\x16\x03\x01".into()),
    ] {
        let service = TestProxy::new("").open(|route| route.port.name = port.into());
        let client = service.send(&sent).await;
        service.until_waiting(1).await;
        drop(client);
        service.until_waiting(0).await;
        soon(until(|| !service.has_open_requests())).await;
    }
}

#[tokio::test]
async fn slow_headers_and_surplus_connections_are_cut_off() {
    let service = TestProxy::new("--header-timeout=50ms").open(|_| {});
    for slow in ["", "GET /", "GET / HTTP/1.1\r\nHost:"] {
        assert_eq!(read_to_close(&mut service.send(slow).await).await, "");
    }
    let service = TestProxy::new("--max-connections=2").open(|_| {});
    let _held = service.get("/").await;
    service.until_waiting(1).await;
    assert_eq!(read_to_close(&mut service.get("/").await).await, "");
}

#[tokio::test]
async fn a_backlog_is_released_in_order_as_the_pod_answers() {
    let (arrivals, mut arrived) = mpsc::unbounded_channel();
    let pod = http_pod(move |request| {
        let (answer, answered) = tokio::sync::oneshot::channel::<()>();
        arrivals
            .send((request.uri().path().to_owned(), answer))
            .unwrap();
        async move { text(200, answered.await.map_or("hello", |()| "")) }
    });
    let service = TestProxy::new("--release-window=1").open(|_| {});
    let other = TestProxy::new("").open(|_| {});
    other.backend.publish(vec![hello_pod()]);
    let mut clients = Vec::new();
    for number in 0..20 {
        clients.push(service.get(&format!("/{number}")).await);
        service.until_waiting(number + 1).await;
    }
    with_stopped_clock(async {
        service.backend.publish(vec![pod]);
        for number in 0..20 {
            let (path, _answered_when_dropped) = soon(arrived.recv()).await.unwrap();
            assert_eq!(path, format!("/{number}"));
            // A whole request to another service gives the next one every chance to be sent too
            // early.
            read_to_close(&mut other.get_once("/").await).await;
            assert_eq!(
                service.backend.state.borrow().waiting,
                19 - number,
                "the window is one for the first second"
            );
        }
    })
    .await;
}

#[tokio::test]
async fn a_shutdown_serves_on_while_routed_and_waits_for_held_requests() {
    static ROUTED: AtomicBool = AtomicBool::new(true);
    static LOOKS: AtomicUsize = AtomicUsize::new(0);
    let proxy = TestProxy::new("--settle-time=1ms --drain-timeout=20s");
    let asleep = proxy.open(|_| {});
    let awake = proxy.open(|route| (route.owner, route.in_path) = ("shop/other".into(), true));
    awake.backend.publish(vec![hello_pod()]);
    let mut held = asleep.get("/").await;
    let mut idle = awake.get("/").await;
    read_until(&mut idle, "hello").await;

    let shared = proxy.shared.clone();
    let is_routed = || {
        LOOKS.fetch_add(1, Ordering::Relaxed);
        ROUTED.load(Ordering::Relaxed)
    };
    let drain = tokio::spawn(async move { shared.drain(is_routed).await });
    proxy.shared.shutting_down.cancel();
    soon(until(|| LOOKS.load(Ordering::Relaxed) > 2)).await;
    assert!(
        read_to_close(&mut awake.get("/").await)
            .await
            .contains("connection: close")
    );
    assert!(!proxy.shared.closing.is_cancelled());
    ROUTED.store(false, Ordering::Relaxed);
    soon(proxy.shared.closing.cancelled()).await;
    idle.write_all(get("/").as_bytes()).await.unwrap();
    let last = read_to_close(&mut idle).await;
    assert!(
        last.contains("connection: close") && last.ends_with("hello"),
        "{last}"
    );
    drop(idle);
    assert!(!drain.is_finished());
    asleep.backend.publish(vec![hello_pod()]);
    assert!(read_to_close(&mut held).await.ends_with("hello"));
    drop(held);
    soon(drain).await.unwrap();
}

#[tokio::test(start_paused = true)]
async fn by_default_a_shutdown_waits_for_an_open_connection_however_long_it_takes() {
    let shared = shared("");
    let connection = shared.open.token();
    shared.shutting_down.cancel();
    let mut drain = std::pin::pin!(shared.drain(|| false));
    assert!(
        tokio::time::timeout(Duration::from_hours(24), &mut drain)
            .await
            .is_err()
    );
    drop(connection);
    soon(drain).await;
}

#[tokio::test(start_paused = true)]
async fn a_shutdown_keeps_its_ports_open_while_a_slice_leads_to_them_and_it_has_clients() {
    let shared = shared("");
    let connection = shared.open.token();
    shared.shutting_down.cancel();
    let mut drain = std::pin::pin!(shared.drain(|| true));
    let _ = tokio::time::timeout(Duration::from_mins(10), &mut drain).await;
    assert!(!shared.closing.is_cancelled());
    drop(connection);
    soon(drain).await;
}

#[tokio::test(start_paused = true)]
async fn a_shutdown_does_not_close_its_ports_if_a_slice_leads_to_them_again() {
    let shared = shared("--settle-time=5s");
    let started = tokio::time::Instant::now();
    shared.shutting_down.cancel();
    shared
        .drain(|| (2..60).contains(&started.elapsed().as_secs()))
        .await;
    assert_eq!(started.elapsed().as_secs(), 65);
}

#[tokio::test]
async fn a_probe_request_does_not_wait_for_a_sleep_to_begin() {
    let proxy = TestProxy::new("--settle-time=1h");
    let service =
        proxy.open(|route| (route.probe_rules, route.in_path) = (probe_rules("/healthz"), true));
    service.backend.publish(vec![hello_pod()]);
    service
        .backend
        .set_phase(Some(crate::model::endpoints::Phase::FallingAsleep));
    read_until(&mut service.get("/healthz").await, "canned").await;
}

#[tokio::test]
async fn a_probe_request_is_answered_when_its_pod_goes() {
    let service = TestProxy::new("")
        .open(|route| (route.probe_rules, route.in_path) = (probe_rules("/healthz"), true));
    let ask = async |version| {
        if version == 1 {
            return drop(read_until(&mut service.get("/healthz").await, "canned").await);
        }
        let request = Request::get("http://web/healthz")
            .body(text(200, "").into_body())
            .unwrap();
        let response = soon(service.http2().await.0.send_request(request))
            .await
            .unwrap();
        assert_eq!(soon(response.collect()).await.unwrap().to_bytes(), "canned");
    };
    let not_listening = TcpSocket::new_v4().unwrap();
    not_listening.bind(([127, 0, 0, 1], 0).into()).unwrap();
    let closing = raw_pod(|mut socket| async move { drop(socket.read_u8().await) });
    for version in [1, 2] {
        for pod in [not_listening.local_addr().unwrap(), closing] {
            service.backend.publish(vec![pod]);
            ask(version).await;
        }
        let (silent, address) = listen();
        service.backend.publish(vec![address]);
        let vanish = async {
            let connection = soon(silent.accept()).await;
            service.backend.publish(Vec::new());
            connection
        };
        let _ = tokio::join!(ask(version), vanish);
    }
    assert!(!service.has_been_used());
}

/// A client that has sent as much of a large upload as TCP takes.
async fn stalled_upload(service: &TestService) -> TcpStream {
    let client = service
        .send("PUT / HTTP/1.1\r\nContent-Length: 999999999\r\n\r\n")
        .await;
    for _ in 0..16 {
        let _ = client.try_write(&vec![0; 64 << 10]);
    }
    client
}

#[tokio::test]
async fn socket_buffers_of_held_uploads_count_against_the_buffer_limit() {
    let service = TestProxy::new("--max-buffered-mib=1").open(|_| {});
    let mut clients = futures::future::join_all((0..40).map(|_| stalled_upload(&service))).await;
    let refusals = clients
        .iter_mut()
        .map(|client| Box::pin(read_until(client, "http/1.1 503")));
    futures::future::select_all(refusals).await;
    soon(until(|| service.backend.state.borrow().waiting <= 16)).await;
    drop(clients);
    soon(until(|| service.backend.service.pages.used() == 0)).await;
}

#[tokio::test]
async fn a_client_that_closes_behind_unread_data_leaves_the_queue() {
    let service = TestProxy::new("").open(|_| {});
    let client = stalled_upload(&service).await;
    service.until_waiting(1).await;
    drop(client);
    service.until_waiting(0).await;
}

#[tokio::test]
async fn a_held_client_that_has_only_half_closed_gets_the_pods_own_response() {
    const RESPONSE: &str = "HTTP/1.0 200 OK\r\n\r\nhello";
    let service = TestProxy::new("").open(|_| {});
    let mut client = service.get("/").await;
    client.shutdown().await.unwrap();
    soon(client.peek(&mut [0])).await.unwrap();
    service
        .backend
        .publish(vec![raw_pod(|mut socket| async move {
            read_to_close(&mut socket).await;
            socket.write_all(RESPONSE.as_bytes()).await.unwrap();
        })]);
    assert_eq!(
        read_to_close(&mut client).await,
        RESPONSE.to_ascii_lowercase()
    );
}

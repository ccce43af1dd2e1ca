//! What passes through, in each protocol.

use futures::stream;
use http::{HeaderMap, HeaderName};
use http_body_util::StreamBody;
use hyper::body::Frame;
use tokio::sync::mpsc;

use super::*;

/// Sends each part of a request's body back as it arrives, trailers included.
fn echo_pod() -> SocketAddr {
    http_pod(|request| async {
        let seen = format!(
            "{:?} {} {:?}",
            request.version(),
            request.uri(),
            request.headers().get("te")
        );
        Response::builder()
            .header("seen", seen)
            .header("trailer", "sum")
            .body(request.into_body().boxed_unsync())
            .unwrap()
    })
}

#[tokio::test]
async fn http1_bodies_stream_both_ways_with_trailers() {
    let service = TestProxy::new("").open(|_| {});
    let head = "POST /a?b=%20 HTTP/1.1\r\nHost: web\r\nTE: trailers\r\nTrailer: sum\r\nTransfer-Encoding: chunked\r\n\r\n";
    let mut client = service.send(&format!("{head}3\r\none\r\n")).await;
    service.until_waiting(1).await;
    service.backend.publish(vec![echo_pod()]);
    assert!(
        read_until(&mut client, "one\r\n")
            .await
            .contains("seen: http/1.1 /a?b=%20")
    );
    assert!(service.has_open_requests());
    client
        .write_all(b"3\r\ntwo\r\n0\r\nsum: 6\r\n\r\n")
        .await
        .unwrap();
    assert_eq!(
        read_until(&mut client, "\r\n\r\n").await,
        "3\r\ntwo\r\n0\r\nsum: 6\r\n\r\n"
    );
    soon(until(|| !service.has_open_requests())).await;
}

#[tokio::test]
async fn http2_streams_both_ways_with_trailers_on_an_undeclared_port() {
    let service = TestProxy::new("").open(|route| route.port.name = String::new());
    let (parts, mut outgoing) = mpsc::unbounded_channel();
    let body =
        StreamBody::new(stream::poll_fn(move |context| outgoing.poll_recv(context))).boxed_unsync();
    let request = Request::post("http://shop.example/call")
        .header("te", "trailers")
        .body(body)
        .unwrap();
    let (mut sender, _connection) = service.http2().await;
    let response = sender.send_request(request);
    service.until_waiting(1).await;
    service.backend.publish(vec![echo_pod()]);
    let mut response = soon(response).await.unwrap();
    assert_eq!(
        response.headers()["seen"],
        r#"HTTP/2.0 http://shop.example/call Some("trailers")"#
    );

    parts.send(Ok(Frame::data("one".into()))).unwrap();
    assert_eq!(
        soon(response.frame())
            .await
            .unwrap()
            .unwrap()
            .into_data()
            .unwrap(),
        "one"
    );
    let trailers = HeaderMap::from_iter([(HeaderName::from_static("grpc-status"), 7.into())]);
    parts.send(Ok(Frame::trailers(trailers.clone()))).unwrap();
    assert_eq!(
        soon(response.frame())
            .await
            .unwrap()
            .unwrap()
            .into_trailers()
            .unwrap(),
        trailers
    );
}

#[tokio::test]
async fn an_upgraded_connection_is_relayed_and_keeps_its_service_busy() {
    let service = TestProxy::new("").open(|_| {});
    service
        .backend
        .publish(vec![raw_pod(|mut socket| async move {
            assert!(
                read_until(&mut socket, "\r\n\r\n")
                    .await
                    .contains("upgrade: websocket")
            );
            socket
                .write_all(
                    b"HTTP/1.1 101 OK\r\nConnection: Upgrade\r\nUpgrade: websocket\r\n\r\nhi",
                )
                .await
                .unwrap();
            let (mut from, mut to) = socket.split();
            tokio::io::copy(&mut from, &mut to).await.unwrap();
        })]);
    let mut client = service
        .send("GET / HTTP/1.1\r\nHost: web\r\nConnection: Upgrade\r\nUpgrade: websocket\r\n\r\n")
        .await;
    assert!(
        read_until(&mut client, "\r\n\r\nhi")
            .await
            .contains("connection: upgrade")
    );
    service.backend.publish(Vec::new());
    client.write_all(b"frame").await.unwrap();
    read_until(&mut client, "frame").await;
    assert!(service.has_open_requests());
    drop(client);
    soon(until(|| !service.has_open_requests())).await;
}

#[tokio::test]
async fn opaque_bytes_pass_whoever_speaks_first_and_after_a_half_close() {
    let pod = raw_pod(|mut socket| async move {
        socket.write_all(b"220 ready;").await.unwrap();
        let said = read_to_close(&mut socket).await;
        socket.write_all(said.as_bytes()).await.unwrap();
    });
    for (port, first) in [
        ("", ""),
        ("", "get key\r\n"),
        ("tcp", "get / http/1.1\r\n\r\n"),
        ("grpc", "\x16\x03\x01"),
    ] {
        let service = TestProxy::new("").open(|route| route.port.name = port.into());
        let mut client = service.send(first).await;
        service.until_waiting(1).await;
        service.backend.publish(vec![pod]);
        read_until(&mut client, "220 ready;").await;
        client.write_all(b"quit").await.unwrap();
        client.shutdown().await.unwrap();
        assert_eq!(read_to_close(&mut client).await, format!("{first}quit"));
    }
}

#[tokio::test]
async fn a_redirect_to_the_callers_own_host_passes_through() {
    let service = TestProxy::new("").open(|_| {});
    service.backend.publish(vec![http_pod(|request| async move {
        let mut response = text(302, "");
        response
            .headers_mut()
            .insert("location", request.headers()["host"].clone());
        response
    })]);
    let answer = read_to_close(&mut service.get_once("/").await).await;
    assert!(
        answer.starts_with("http/1.1 302") && answer.contains("location: shop.example"),
        "{answer}"
    );
}

#[tokio::test]
async fn in_the_path_a_client_keeps_its_connection_and_its_pod() {
    let service = TestProxy::new("").open(|route| route.in_path = true);
    let named = |name| http_pod(move |_| async move { text(200, format!("{name};")) });
    let pods = vec![named("a"), named("b")];
    service.backend.publish(pods.clone());
    let mut client = service.send("").await;
    for (published, expected) in [(&pods[..], "a;"), (&pods[..], "a;"), (&pods[1..], "b;")] {
        service.backend.publish(published.into());
        client.write_all(get("/").as_bytes()).await.unwrap();
        assert!(read_until(&mut client, ";").await.ends_with(expected));
    }
}

#[tokio::test]
async fn a_header_reaches_only_services_that_have_a_route() {
    let proxy = TestProxy::new("");
    proxy.open(|_| {}).backend.publish(vec![hello_pod()]);
    let shared_port = proxy.listen_at(EntryPoint::Header(
        HeaderName::from_static("x-target"),
        proxy.table.clone(),
    ));
    for (headers, status) in [
        (
            "Host: elsewhere\r\nX-Target: web.shop.svc.cluster.local:80/*",
            200,
        ),
        ("Host: web.shop", 200),
        ("Host: web.shop\r\nX-Target: db.shop.svc", 404),
        ("Host: web.shop:81", 404),
        ("Host: web.shop.example", 404),
        (
            "Host: web.shop\r\nContent-Length: 1\r\nTransfer-Encoding: chunked",
            400,
        ),
        (
            &format!("Host: web.shop\r\nCookie: {}", "x".repeat(99_000)),
            431,
        ),
    ] {
        let mut client = send(shared_port, &format!("GET / HTTP/1.1\r\n{headers}\r\n\r\n")).await;
        assert!(
            read_until(&mut client, "\r\n")
                .await
                .contains(&status.to_string()),
            "{headers}"
        );
    }
}

#[tokio::test]
async fn each_pipelined_request_on_the_shared_port_goes_to_its_own_service() {
    let proxy = TestProxy::new("");
    for name in ["a", "b"] {
        let service =
            proxy.open(|route| (route.binding.service, route.in_path) = (name.into(), true));
        service.backend.publish(vec![http_pod(move |_| async move {
            text(200, format!("{name};"))
        })]);
    }
    let shared_port = proxy.listen_at(EntryPoint::Header(
        HeaderName::from_static("x-target"),
        proxy.table.clone(),
    ));
    let requests =
        ["a", "b", "a"].map(|name| format!("GET / HTTP/1.1\r\nHost: {name}.shop\r\n\r\n"));
    let mut client = send(shared_port, &requests.concat()).await;
    for expected in ["a;", "b;", "a;"] {
        assert!(read_until(&mut client, ";").await.ends_with(expected));
    }
}

#[tokio::test]
async fn with_session_affinity_all_resolvers_give_a_client_the_same_pod() {
    let mut pods =
        ["a", "b", "c"].map(|name| http_pod(move |_| async move { text(200, format!("{name};")) }));
    let mut answers = std::collections::BTreeSet::new();
    for _ in 0..3 {
        let service = TestProxy::new("").open(|route| route.client_affinity = true);
        pods.rotate_left(1);
        service.backend.publish(pods.into());
        for _ in 0..4 {
            answers.insert(
                read_until(&mut service.get("/").await, ";")
                    .await
                    .lines()
                    .last()
                    .map(str::to_owned),
            );
        }
    }
    assert_eq!(answers.len(), 1, "{answers:?}");
}

#[tokio::test]
async fn with_session_affinity_no_pod_is_used_before_it_is_published() {
    for client_affinity in [false, true] {
        let backend = TestProxy::new("")
            .open(|route| route.client_affinity = client_affinity)
            .backend;
        assert_eq!(
            backend.wants_early_release(&backend.state.borrow()),
            !client_affinity
        );
    }
}

#[tokio::test]
async fn an_idle_connection_is_not_counted_and_outlives_its_pod() {
    let service = TestProxy::new("").open(|route| route.in_path = true);
    let (listener, address) = listen();
    service.backend.publish(vec![address]);
    let mut client = service.get("/").await;
    let (mut pod, _) = soon(listener.accept()).await.unwrap();
    read_until(&mut pod, "\r\n\r\n").await;
    pod.write_all(b"HTTP/1.1 200 OK\r\nTransfer-Encoding: chunked\r\n\r\n0\r\nA: b\r\n\r\n")
        .await
        .unwrap();
    read_until(&mut client, "a: b\r\n\r\n").await;
    soon(until(|| !service.has_open_requests())).await;

    service.backend.publish(Vec::new());
    pod.shutdown().await.unwrap();
    read_to_close(&mut pod).await;
    client.write_all(get("/").as_bytes()).await.unwrap();
    service.until_waiting(1).await;
    service.backend.publish(vec![hello_pod()]);
    read_until(&mut client, "hello").await;
}

#[tokio::test]
async fn a_relayed_connection_that_may_be_closed_when_idle_is_left_to_the_observer() {
    let silent_pod = raw_pod(|socket| async move {
        std::future::pending::<()>().await;
        drop(socket);
    });
    for (port_name, first_bytes) in [("", "\0"), ("tcp", ""), ("http", &get("/"))] {
        let service = TestProxy::new("").open(|route| {
            route.port.name = port_name.into();
            route.observation = Some(crate::model::route::Observation {
                closes_idle_connections: true,
                ..Default::default()
            });
        });
        let _client = service.send(first_bytes).await;
        soon(until(|| service.has_open_requests())).await;
        service.backend.publish(vec![silent_pod]);
        soon(until(|| !service.has_open_requests())).await;
    }
}

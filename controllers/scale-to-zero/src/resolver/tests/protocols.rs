//! What passes through, in each protocol.

use futures::stream;
use http::{HeaderMap, HeaderName};
use http_body_util::StreamBody;
use hyper::body::Frame;
use tokio::sync::mpsc;

use super::*;

/// Sends each part of a request's body back as it arrives, trailers included.
fn mirror() -> SocketAddr {
    backend(|request| async {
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
async fn case_13_http1_bodies_stream_both_ways_with_trailers() {
    let door = Rig::new("").open(|_| {});
    let head = "POST /a?b=%20 HTTP/1.1\r\nHost: web\r\nTE: trailers\r\nTrailer: sum\r\nTransfer-Encoding: chunked\r\n\r\n";
    let mut client = door.send(&format!("{head}3\r\none\r\n")).await;
    door.until_waiting(1).await;
    door.lane.publish(vec![mirror()]);
    assert!(
        read_until(&mut client, "one\r\n")
            .await
            .contains("seen: http/1.1 /a?b=%20")
    );
    assert!(door.has_open_requests());
    client
        .write_all(b"3\r\ntwo\r\n0\r\nsum: 6\r\n\r\n")
        .await
        .unwrap();
    assert_eq!(
        read_until(&mut client, "\r\n\r\n").await,
        "3\r\ntwo\r\n0\r\nsum: 6\r\n\r\n"
    );
    soon(until(|| !door.has_open_requests())).await;
}

#[tokio::test]
async fn case_13_http2_streams_both_ways_with_trailers_on_an_undeclared_port() {
    let door = Rig::new("").open(|route| route.port.name = String::new());
    let (parts, mut outgoing) = mpsc::unbounded_channel();
    let body =
        StreamBody::new(stream::poll_fn(move |context| outgoing.poll_recv(context))).boxed_unsync();
    let request = Request::post("http://shop.example/call")
        .header("te", "trailers")
        .body(body)
        .unwrap();
    let (mut sender, _connection) = door.http2().await;
    let response = sender.send_request(request);
    door.until_waiting(1).await;
    door.lane.publish(vec![mirror()]);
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
async fn case_13_an_upgraded_connection_is_relayed_and_keeps_its_service_busy() {
    let door = Rig::new("").open(|_| {});
    door.lane.publish(vec![raw_backend(|mut socket| async move {
        assert!(
            read_until(&mut socket, "\r\n\r\n")
                .await
                .contains("upgrade: websocket")
        );
        socket
            .write_all(b"HTTP/1.1 101 OK\r\nConnection: Upgrade\r\nUpgrade: websocket\r\n\r\nhi")
            .await
            .unwrap();
        let (mut from, mut to) = socket.split();
        tokio::io::copy(&mut from, &mut to).await.unwrap();
    })]);
    let mut client = door
        .send("GET / HTTP/1.1\r\nHost: web\r\nConnection: Upgrade\r\nUpgrade: websocket\r\n\r\n")
        .await;
    assert!(
        read_until(&mut client, "\r\n\r\nhi")
            .await
            .contains("connection: upgrade")
    );
    door.lane.publish(Vec::new());
    client.write_all(b"frame").await.unwrap();
    read_until(&mut client, "frame").await;
    assert!(door.has_open_requests());
    drop(client);
    soon(until(|| !door.has_open_requests())).await;
}

#[tokio::test]
async fn case_13_opaque_bytes_pass_whoever_speaks_first_and_after_a_half_close() {
    let pod = raw_backend(|mut socket| async move {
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
        let door = Rig::new("").open(|route| route.port.name = port.into());
        let mut client = door.send(first).await;
        door.until_waiting(1).await;
        door.lane.publish(vec![pod]);
        read_until(&mut client, "220 ready;").await;
        client.write_all(b"quit").await.unwrap();
        client.shutdown().await.unwrap();
        assert_eq!(read_to_close(&mut client).await, format!("{first}quit"));
    }
}

#[tokio::test]
async fn case_15_a_redirect_to_the_callers_own_host_passes_through() {
    let door = Rig::new("").open(|_| {});
    door.lane.publish(vec![backend(|request| async move {
        let mut response = text(302, "");
        response
            .headers_mut()
            .insert("location", request.headers()["host"].clone());
        response
    })]);
    let answer = read_to_close(&mut door.get_once("/").await).await;
    assert!(
        answer.starts_with("http/1.1 302") && answer.contains("location: shop.example"),
        "{answer}"
    );
}

#[tokio::test]
async fn in_the_path_a_client_keeps_its_connection_and_its_pod() {
    let door = Rig::new("").open(|route| route.in_path = true);
    let named = |name| backend(move |_| async move { text(200, format!("{name};")) });
    let pods = vec![named("a"), named("b")];
    door.lane.publish(pods.clone());
    let mut client = door.send("").await;
    for (published, expected) in [(&pods[..], "a;"), (&pods[..], "a;"), (&pods[1..], "b;")] {
        door.lane.publish(published.into());
        client.write_all(get("/").as_bytes()).await.unwrap();
        assert!(read_until(&mut client, ";").await.ends_with(expected));
    }
}

#[tokio::test]
async fn a_header_reaches_only_services_that_have_a_route() {
    let rig = Rig::new("");
    rig.open(|_| {}).lane.publish(vec![greeter()]);
    let shared_port = rig.enter(Entry::Header(
        HeaderName::from_static("x-target"),
        rig.table.clone(),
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
    let rig = Rig::new("");
    for name in ["a", "b"] {
        let door = rig.open(|route| (route.binding.service, route.in_path) = (name.into(), true));
        door.lane.publish(vec![backend(move |_| async move {
            text(200, format!("{name};"))
        })]);
    }
    let shared_port = rig.enter(Entry::Header(
        HeaderName::from_static("x-target"),
        rig.table.clone(),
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
        ["a", "b", "c"].map(|name| backend(move |_| async move { text(200, format!("{name};")) }));
    let mut answers = std::collections::BTreeSet::new();
    for _ in 0..3 {
        let door = Rig::new("").open(|route| route.client_affinity = true);
        pods.rotate_left(1);
        door.lane.publish(pods.into());
        for _ in 0..4 {
            answers.insert(
                read_until(&mut door.get("/").await, ";")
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
        let lane = Rig::new("")
            .open(|route| route.client_affinity = client_affinity)
            .lane;
        assert_eq!(lane.wants_scouting(&lane.view.borrow()), !client_affinity);
    }
}

#[tokio::test]
async fn an_idle_connection_is_not_counted_and_outlives_its_pod() {
    let door = Rig::new("").open(|route| route.in_path = true);
    let (listener, address) = listen();
    door.lane.publish(vec![address]);
    let mut client = door.get("/").await;
    let (mut pod, _) = soon(listener.accept()).await.unwrap();
    read_until(&mut pod, "\r\n\r\n").await;
    pod.write_all(b"HTTP/1.1 200 OK\r\nTransfer-Encoding: chunked\r\n\r\n0\r\nA: b\r\n\r\n")
        .await
        .unwrap();
    read_until(&mut client, "a: b\r\n\r\n").await;
    soon(until(|| !door.has_open_requests())).await;

    door.lane.publish(Vec::new());
    pod.shutdown().await.unwrap();
    read_to_close(&mut pod).await;
    client.write_all(get("/").as_bytes()).await.unwrap();
    door.until_waiting(1).await;
    door.lane.publish(vec![greeter()]);
    read_until(&mut client, "hello").await;
}

//! What passes through, in each protocol.

use futures::stream;
use http::{HeaderMap, HeaderName};
use http_body_util::StreamBody;
use hyper::body::Frame;
use tokio::sync::mpsc;

use super::*;
use crate::resolver::until;

/// Sends each part of a request's body back as it arrives, trailers included.
fn mirror() -> SocketAddr {
    backend(|request| async {
        let seen = format!("{:?} {} {:?}", request.version(), request.uri(), request.headers().get("te"));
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
    let head =
        "POST /a?b=%20 HTTP/1.1\r\nHost: web\r\nTE: trailers\r\nTrailer: sum\r\nTransfer-Encoding: chunked\r\n\r\n";
    let mut client = door.send(&format!("{head}3\r\none\r\n")).await;
    door.until_waiting(1).await;
    door.lane.publish(vec![mirror()]);
    assert!(read_until(&mut client, "one\r\n").await.contains("seen: http/1.1 /a?b=%20"));
    assert!(door.has_open_requests());
    client.write_all(b"3\r\ntwo\r\n0\r\nsum: 6\r\n\r\n").await.unwrap();
    assert_eq!(read_to_close(&mut client).await, "3\r\ntwo\r\n0\r\nsum: 6\r\n\r\n");
    soon(until(|| !door.has_open_requests())).await;
}

#[tokio::test]
async fn case_13_http2_streams_both_ways_with_trailers_on_an_undeclared_port() {
    let door = Rig::new("").open(|route| route.port.name = String::new());
    let (parts, mut outgoing) = mpsc::unbounded_channel();
    let body = StreamBody::new(stream::poll_fn(move |context| outgoing.poll_recv(context))).boxed_unsync();
    let request = Request::post("http://shop.example/call").header("te", "trailers").body(body).unwrap();
    let (mut sender, _connection) = door.http2().await;
    let response = sender.send_request(request);
    door.until_waiting(1).await;
    door.lane.publish(vec![mirror()]);
    let mut response = soon(response).await.unwrap();
    assert_eq!(response.headers()["seen"], r#"HTTP/2.0 http://shop.example/call Some("trailers")"#);

    parts.send(Ok(Frame::data("one".into()))).unwrap();
    assert_eq!(soon(response.frame()).await.unwrap().unwrap().into_data().unwrap(), "one");
    let trailers = HeaderMap::from_iter([(HeaderName::from_static("grpc-status"), 7.into())]);
    parts.send(Ok(Frame::trailers(trailers.clone()))).unwrap();
    assert_eq!(soon(response.frame()).await.unwrap().unwrap().into_trailers().unwrap(), trailers);
}

#[tokio::test]
async fn case_13_an_upgraded_connection_is_relayed_and_keeps_its_service_busy() {
    let door = Rig::new("").open(|_| {});
    door.lane.publish(vec![raw_backend(|mut socket| async move {
        assert!(read_until(&mut socket, "\r\n\r\n").await.contains("upgrade: websocket"));
        socket.write_all(b"HTTP/1.1 101 OK\r\nConnection: Upgrade\r\nUpgrade: websocket\r\n\r\nhi").await.unwrap();
        let (mut from, mut to) = socket.split();
        tokio::io::copy(&mut from, &mut to).await.unwrap();
    })]);
    let mut client =
        door.send("GET / HTTP/1.1\r\nHost: web\r\nConnection: Upgrade\r\nUpgrade: websocket\r\n\r\n").await;
    assert!(read_until(&mut client, "\r\n\r\nhi").await.contains("connection: upgrade"));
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
    for (port, first) in [("", ""), ("", "get key\r\n"), ("tcp", "get / http/1.1\r\n\r\n"), ("grpc", "\x16\x03\x01")] {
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
        response.headers_mut().insert("location", request.headers()["host"].clone());
        response
    })]);
    let answer = read_to_close(&mut door.get("/").await).await;
    assert!(answer.starts_with("http/1.1 302") && answer.contains("location: shop.example"), "{answer}");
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
    let shared_port = rig.enter(Entry::Header(HeaderName::from_static("x-target"), rig.table.clone()));
    for (headers, status) in [
        ("Host: elsewhere\r\nX-Target: web.shop.svc.cluster.local:80/*", 200),
        ("Host: web.shop", 200),
        ("Host: web.shop\r\nX-Target: db.shop.svc", 404),
        ("Host: web.shop:81", 404),
        ("Host: web.shop.example", 404),
    ] {
        let mut client = send(shared_port, &format!("GET / HTTP/1.1\r\n{headers}\r\n\r\n")).await;
        assert!(read_until(&mut client, "\r\n").await.contains(&status.to_string()), "{headers}");
    }
}

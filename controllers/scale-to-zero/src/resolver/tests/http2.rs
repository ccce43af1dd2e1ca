//! What HTTP/2 and gRPC need beyond passing messages on.

use std::{
    future::poll_fn,
    sync::atomic::{AtomicUsize, Ordering},
};

use futures::future::join_all;
use h2::{Reason, RecvStream, client, server::SendResponse};
use http::HeaderMap;

use super::*;

/// A pod that, like gRPC's servers, limits each stream but not the connection.
fn h2_pod<F>(
    answer: impl Fn(Request<RecvStream>, SendResponse<Bytes>) -> F + Copy + Send + 'static,
) -> SocketAddr
where
    F: Future<Output = ()> + Send + 'static,
{
    raw_pod(move |socket| async move {
        let handshake = h2::server::Builder::new()
            .initial_connection_window_size(1 << 30)
            .handshake(socket);
        let mut connection = handshake.await.unwrap();
        while let Some(Ok((request, respond))) = connection.accept().await {
            tokio::spawn(answer(request, respond));
        }
    })
}

async fn connect(service: &TestService) -> client::SendRequest<Bytes> {
    let (sender, connection) = client::handshake(service.send("").await).await.unwrap();
    tokio::spawn(connection);
    sender
}

async fn call(
    sender: &client::SendRequest<Bytes>,
    path: &str,
    body: impl Into<Bytes>,
) -> client::ResponseFuture {
    let request =
        Request::post(format!("http://web{path}")).header("content-type", "application/grpc");
    let mut sender = soon(sender.clone().ready()).await.unwrap();
    let (response, mut upload) = sender
        .send_request(request.body(()).unwrap(), false)
        .unwrap();
    upload.send_data(body.into(), true).unwrap();
    response
}

async fn collect(body: &mut RecvStream) -> Vec<u8> {
    let mut bytes = Vec::new();
    while let Some(part) = soon(body.data()).await {
        let part = part.unwrap();
        body.flow_control().release_capacity(part.len()).unwrap();
        bytes.extend(part);
    }
    bytes
}

async fn echo(mut request: Request<RecvStream>, mut respond: SendResponse<Bytes>) {
    let body = collect(request.body_mut()).await;
    respond
        .send_response(Response::new(()), false)
        .unwrap()
        .send_data(body.into(), true)
        .unwrap();
}

fn awake(pod: SocketAddr) -> TestService {
    let service = TestProxy::new("").open(|route| route.in_path = true);
    service.backend.publish(vec![pod]);
    service
}

#[tokio::test]
async fn streams_that_the_pod_did_not_process_are_served() {
    static CONNECTIONS: AtomicUsize = AtomicUsize::new(0);
    static STREAMS: AtomicUsize = AtomicUsize::new(0);
    let refusing = h2_pod(|mut request, mut respond| async {
        if STREAMS.fetch_add(1, Ordering::Relaxed) >= 5 {
            return echo(request, respond).await;
        }
        request.body_mut().data().await;
        respond.send_reset(Reason::REFUSED_STREAM);
    });
    let terminating = raw_pod(move |mut socket| async move {
        if CONNECTIONS.fetch_add(1, Ordering::Relaxed) > 0 {
            let mut pod = TcpStream::connect(refusing).await.unwrap();
            return drop(tokio::io::copy_bidirectional(&mut socket, &mut pod).await);
        }
        read_until(&mut socket, "payload").await;
        let settings = b"\0\0\0\x04\0\0\0\0\0";
        let go_away_before_any_stream = b"\0\0\x08\x07\0\0\0\0\0\0\0\0\0\0\0\0\0";
        socket
            .write_all(&[&settings[..], go_away_before_any_stream].concat())
            .await
            .unwrap();
        let _ = socket.read_to_end(&mut Vec::new()).await;
    });
    let sender = connect(&awake(terminating)).await;
    let ask = async |number| {
        let sent = format!("payload {number};").repeat(5000);
        let mut response = soon(call(&sender, "/", sent.clone()).await).await.unwrap();
        assert!(
            collect(response.body_mut()).await == sent.as_bytes(),
            "{response:?}"
        );
    };
    join_all((0..10).map(ask)).await;
    assert_eq!(STREAMS.load(Ordering::Relaxed), 15);
}

#[tokio::test]
async fn uploads_that_the_pod_does_not_read_leave_room_for_other_calls() {
    let service = awake(h2_pod(|request, respond| async {
        if request.uri().path() == "/stuck" {
            std::future::pending::<()>().await;
        }
        echo(request, respond).await;
    }));
    let sender = connect(&service).await;
    let mut stuck = Vec::new();
    for _ in 0..40 {
        stuck.push(call(&sender, "/stuck", vec![0; 1 << 20]).await);
    }
    let mut response = soon(call(&sender, "/", vec![1; 1 << 20]).await)
        .await
        .unwrap();
    assert_eq!(collect(response.body_mut()).await.len(), 1 << 20);
}

#[tokio::test]
async fn interim_responses_large_trailers_and_reset_codes_pass() {
    let service = awake(h2_pod(|request, mut respond| async move {
        if request.uri().path() == "/reset" {
            return respond.send_reset(Reason::ENHANCE_YOUR_CALM);
        }
        respond
            .send_informational(Response::builder().status(103).body(()).unwrap())
            .unwrap();
        let mut trailers = HeaderMap::new();
        trailers.insert(
            "grpc-status-details-bin",
            "x".repeat(100_000).parse().unwrap(),
        );
        respond
            .send_response(Response::new(()), false)
            .unwrap()
            .send_trailers(trailers)
            .unwrap();
    }));
    let sender = connect(&service).await;
    let mut response = call(&sender, "/", "").await;
    let interim = soon(poll_fn(|context| response.poll_informational(context))).await;
    assert_eq!(interim.unwrap().unwrap().status(), 103);
    let trailers = soon(soon(response).await.unwrap().body_mut().trailers())
        .await
        .unwrap()
        .unwrap();
    assert_eq!(trailers["grpc-status-details-bin"].len(), 100_000);
    let reset = soon(call(&sender, "/reset", "").await).await.unwrap_err();
    assert_eq!(reset.reason(), Some(Reason::ENHANCE_YOUR_CALM));
}

#[tokio::test]
async fn either_side_can_reset_a_stream_that_is_under_way() {
    static SEEN_BY_POD: parking_lot::Mutex<Option<Reason>> = parking_lot::Mutex::new(None);
    let service = awake(h2_pod(|mut request, mut respond| async move {
        let mut download = respond.send_response(Response::new(()), false).unwrap();
        match request.body_mut().data().await.unwrap() {
            Ok(_) => download.send_reset(Reason::CONNECT_ERROR),
            Err(error) => *SEEN_BY_POD.lock() = error.reason(),
        }
    }));
    let mut sender = connect(&service).await;
    let mut begin = async || {
        let (response, upload) = sender
            .send_request(Request::post("http://web/").body(()).unwrap(), false)
            .unwrap();
        (soon(response).await.unwrap(), upload)
    };
    let (mut response, mut upload) = begin().await;
    upload.send_data("reset me".into(), false).unwrap();
    assert_eq!(
        soon(response.body_mut().data())
            .await
            .unwrap()
            .unwrap_err()
            .reason(),
        Some(Reason::CONNECT_ERROR)
    );

    let (_response, mut upload) = begin().await;
    upload.send_reset(Reason::ENHANCE_YOUR_CALM);
    soon(until(|| SEEN_BY_POD.lock().is_some())).await;
    assert_eq!(*SEEN_BY_POD.lock(), Some(Reason::ENHANCE_YOUR_CALM));
    soon(until(|| !service.has_open_requests())).await;
}

#[tokio::test]
async fn an_early_response_arrives_whole_though_the_pod_stops_the_upload() {
    let service = awake(h2_pod(|_, mut respond| async move {
        respond
            .send_response(Response::new(()), false)
            .unwrap()
            .send_data("enough".into(), true)
            .unwrap();
    }));
    let mut response = soon(call(&connect(&service).await, "/", vec![0; 4 << 20]).await)
        .await
        .unwrap();
    assert_eq!(
        soon(response.body_mut().data()).await.unwrap().unwrap(),
        "enough"
    );
    soon(until(|| !service.has_open_requests())).await;
}

#[tokio::test]
async fn grpc_callers_get_a_grpc_status_from_the_resolver() {
    let timed_out = TestProxy::new("--hold-timeout=10ms").open(|_| {});
    let crashing = awake(raw_pod(|mut socket| async move {
        drop(read_until(&mut socket, "payload").await);
    }));
    for (service, message) in [
        (timed_out, "no pod became ready in time"),
        (crashing, "the pod did not answer"),
    ] {
        let response = soon(call(&connect(&service).await, "/", "payload").await)
            .await
            .unwrap();
        assert_eq!(response.status(), 200);
        assert_eq!(
            [
                &response.headers()["grpc-status"],
                &response.headers()["grpc-message"]
            ],
            ["14", message]
        );
    }
}

#[tokio::test]
async fn a_grpc_health_check_is_answered_without_a_wake_up() {
    let service =
        TestProxy::new("").open(|route| route.probe_rules = probe_rules("/grpc.health.v1.Health"));
    let mut response =
        soon(call(&connect(&service).await, "/grpc.health.v1.Health/Check", "").await)
            .await
            .unwrap();
    assert_eq!(collect(response.body_mut()).await, b"\0\0\0\0\x02\x08\x01");
    assert_eq!(
        soon(response.body_mut().trailers()).await.unwrap().unwrap()["grpc-status"],
        "0"
    );
    assert!(!service.has_been_used());
}

#[tokio::test]
async fn held_bodies_count_against_the_buffer_limit() {
    let service = TestProxy::new("--max-buffered-mib=1").open(|_| {});
    let sender = connect(&service).await;
    let calls = join_all((0..4).map(|_| call(&sender, "/", vec![0; 1 << 20]))).await;
    let (refused, _, _held) = soon(futures::future::select_all(calls)).await;
    assert_eq!(
        refused.unwrap().headers()["grpc-message"],
        "too many requests are waiting"
    );
}

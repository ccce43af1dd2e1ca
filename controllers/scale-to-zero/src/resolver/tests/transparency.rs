//! Neither the client nor the pod can tell that the resolver is between them.

use std::io::ErrorKind;

use futures::future::join_all;
use rustix::net::sockopt::set_socket_linger;

use self::{
    Act::{Close, Reset, Say},
    Side::{Client, Pod},
};
use super::*;

#[derive(Clone, Copy, PartialEq)]
enum Side {
    Client,
    Pod,
}

enum Act {
    Say(Vec<u8>),
    /// Closes the sending side only.
    Close,
    Reset,
}

/// Each side waits to see the other's acts before it goes on with its own.
type Script = Vec<(Side, Act)>;

/// All that one side received, and how that ended.
#[derive(Default, PartialEq)]
struct Seen {
    bytes: Vec<u8>,
    error: Option<ErrorKind>,
}

const GET: &str = "GET / HTTP/1.1\r\nHost: a\r\n\r\n";
const OK: &str = "HTTP/1.1 200 OK\r\nContent-Length: 2\r\n\r\nok";
const CHUNKED: &str = "POST / HTTP/1.1\r\nHost: a\r\nTransfer-Encoding: chunked\r\n\r\n";
const EXPECT: &str =
    "PUT / HTTP/1.1\r\nHost: a\r\nExpect: 100-continue\r\nContent-Length: 4\r\n\r\n";

fn client(bytes: impl Into<Vec<u8>>) -> (Side, Act) {
    (Client, Say(bytes.into()))
}

fn pod(bytes: impl Into<Vec<u8>>) -> (Side, Act) {
    (Pod, Say(bytes.into()))
}

/// The second exchange shows that the end of the first was found.
fn twice(request: impl Into<Vec<u8>>, response: impl Into<Vec<u8>>) -> Script {
    vec![client(request), pod(response), client(GET), pod(OK)]
}

fn with_headers(headers: &str) -> Script {
    twice(format!("GET / HTTP/1.1\r\nHost: a\r\n{headers}\r\n"), OK)
}

fn awkward_requests() -> Vec<(&'static str, Script)> {
    let upload = format!(
        "PUT / HTTP/1.1\r\nContent-Length: 1048576\r\n\r\n{}",
        "x".repeat(1 << 20)
    );
    vec![
        (
            "forwarding headers",
            with_headers("X-Forwarded-Host: shop.example.org\r\nX-Forwarded-For: 192.0.2.1\r\n"),
        ),
        (
            "hop headers",
            with_headers(
                "Connection: keep-alive, x-hop\r\nX-Hop: 1\r\nKeep-Alive: 5\r\nTE: gzip\r\n",
            ),
        ),
        (
            "case, order and spacing",
            with_headers("b:1\r\nA:   2 \r\nB:\t3\r\nEmpty:\r\n"),
        ),
        ("many headers", with_headers(&"A: b\r\n".repeat(500))),
        (
            "a huge header",
            with_headers(&format!("Cookie: {}\r\n", "x".repeat(200_000))),
        ),
        ("a folded header", with_headers("A: b\r\n c\r\n")),
        (
            "two lengths",
            with_headers("Content-Length: 0\r\nContent-Length: 7\r\n"),
        ),
        ("a negative length", with_headers("Content-Length: -1\r\n")),
        (
            "a length and chunks",
            twice(
                CHUNKED.replace("Host: a", "Content-Length: 99") + "0\r\n\r\n",
                OK,
            ),
        ),
        (
            "odd bytes in the target",
            twice(
                b"GET /a b/\xff?q=\"<>\"#\x7f HTTP/1.1\r\nA: \xfe\r\n\r\n",
                OK,
            ),
        ),
        (
            "an absolute target",
            twice("GET http://b:81 HTTP/1.1\r\nHost: a\r\n\r\n", OK),
        ),
        ("an odd method", twice("pur_ge * HTTP/1.1\r\n\r\n", OK)),
        (
            "bare line feeds",
            twice(
                "GET / HTTP/1.1\nHost: a\n\n",
                "HTTP/1.1 200 OK\nContent-Length: 0\n\n",
            ),
        ),
        ("blank lines", twice(format!("\r\n{GET}\r\n"), OK)),
        (
            "no HTTP at all",
            twice("PROXY TCP4 192.0.2.1 192.0.2.2 1 2\r\n", "what?"),
        ),
        (
            "chunk extensions",
            twice(
                format!("{CHUNKED}001;a=\"b\"\r\nx\r\nA \r\n0123456789\r\n0;z\r\nSum: 1\r\n\r\n"),
                OK,
            ),
        ),
        ("a malformed chunk", twice(format!("{CHUNKED}zz\r\n"), OK)),
        ("a large upload", twice(upload, OK)),
        ("pipelining", vec![client(GET.repeat(3)), pod(OK.repeat(3))]),
        ("a half-close", vec![client(GET), (Client, Close), pod(OK)]),
        (
            "a client that resets",
            vec![
                client(GET),
                pod("HTTP/1.1 100 Continue\r\n\r\n"),
                (Client, Reset),
            ],
        ),
        (
            "HTTP/1.0",
            vec![client("GET / HTTP/1.0\r\n\r\n"), pod(OK), (Pod, Close)],
        ),
    ]
}

fn awkward_responses() -> Vec<(&'static str, Script)> {
    let headed = |headers: String| {
        twice(
            GET,
            format!("HTTP/1.1 200 Fine\r\n{headers}content-LENGTH: 0\r\n\r\n"),
        )
    };
    vec![
        (
            "many response headers",
            headed("Set-Cookie: a=b\r\n".repeat(500)),
        ),
        (
            "a huge response header",
            headed(format!("A: {}\r\n", "x".repeat(2 << 20))),
        ),
        (
            "hop headers in a response",
            headed("Connection: keep-alive\r\nKeep-Alive: timeout=5\r\n".into()),
        ),
        (
            "trailers",
            twice(
                GET,
                "HTTP/1.1 200\r\nTransfer-Encoding: chunked\r\n\r\n1;x\r\na\r\n0\r\nSum: 1\r\n\r\n",
            ),
        ),
        (
            "HEAD",
            twice(
                "HEAD / HTTP/1.1\r\n\r\n",
                "HTTP/1.1 200 OK\r\nContent-Length: 9\r\n\r\n",
            ),
        ),
        (
            "304",
            twice(
                GET,
                "HTTP/1.1 304 Not Modified\r\nContent-Length: 9\r\n\r\n",
            ),
        ),
        (
            "a body that is too long",
            twice(GET, format!("{OK} and more")),
        ),
        (
            "103",
            twice(
                GET,
                format!("HTTP/1.1 103 Early Hints\r\nLink: </a>\r\n\r\n{OK}"),
            ),
        ),
        (
            "Expect, accepted",
            vec![
                client(EXPECT),
                pod("HTTP/1.1 100 Go\r\n\r\n"),
                client("body"),
                pod(OK),
            ],
        ),
        (
            "Expect, refused",
            vec![
                client(EXPECT),
                pod("HTTP/1.1 417 No\r\nContent-Length: 0\r\n\r\n"),
                (Pod, Close),
            ],
        ),
        (
            "an early response",
            vec![
                client(CHUNKED),
                pod(OK),
                client("1\r\na\r\n0\r\n\r\n"),
                client(GET),
                pod(OK),
            ],
        ),
    ]
}

fn awkward_upgrades() -> Vec<(&'static str, Script)> {
    let tunnel = |request: &str, response: &str| {
        vec![
            client(request),
            pod(response),
            client("\0one"),
            pod("two"),
            (Pod, Close),
            client("three"),
        ]
    };
    let switching =
        "HTTP/1.1 101 Switching Protocols\r\nConnection: Upgrade\r\nUpgrade: h2c\r\n\r\n\0\0";

    vec![
        (
            "an upgrade to h2c",
            tunnel(
                "GET / HTTP/1.1\r\nConnection: Upgrade\r\nUpgrade: h2c\r\n\r\n",
                switching,
            ),
        ),
        (
            "a declined upgrade",
            with_headers("Connection: Upgrade\r\nUpgrade: websocket\r\n"),
        ),
        (
            "CONNECT",
            tunnel(
                "CONNECT b:443 HTTP/1.1\r\n\r\nearly",
                "HTTP/1.1 200 OK\r\n\r\n",
            ),
        ),
    ]
}

fn awkward_endings() -> Vec<(&'static str, Script)> {
    let cut_short = "HTTP/1.1 200 OK\r\nContent-Length: 9\r\n\r\nhalf";
    vec![
        (
            "a body up to the close",
            vec![client(GET), pod("HTTP/1.1 200 OK\r\n\r\nall"), (Pod, Close)],
        ),
        (
            "an unannounced close",
            vec![client(GET), pod(OK), (Pod, Close)],
        ),
        ("a close with no answer", vec![client(GET), (Pod, Close)]),
        ("a reset with no answer", vec![client(GET), (Pod, Reset)]),
        (
            "a close in the head",
            vec![client(GET), pod("HTTP/1.1 200 OK\r\nA"), (Pod, Close)],
        ),
        (
            "a close in the body",
            vec![client(GET), pod(cut_short), (Pod, Close)],
        ),
        (
            "a reset in the body",
            vec![client(GET), pod(cut_short), (Pod, Reset)],
        ),
        (
            "a reset of an opaque connection",
            vec![client("\x16\x03\x01"), pod("hello"), (Pod, Reset)],
        ),
    ]
}

/// Plays one side of the script. After the script, the client closes first.
async fn play(side: Side, script: &Script, mut socket: TcpStream) -> Seen {
    let mut seen = Seen::default();
    let played = async {
        for (actor, act) in script.iter().chain(&[(Client, Close), (Pod, Close)]) {
            match (*actor == side, act) {
                (true, Say(bytes)) => socket.write_all(bytes).await?,
                (true, Close) => drop(socket.shutdown().await),
                (true, Reset) => return Ok(set_socket_linger(&socket, Some(Duration::ZERO))?),
                (false, Say(bytes)) => drop(
                    (&mut socket)
                        .take(bytes.len() as u64)
                        .read_to_end(&mut seen.bytes)
                        .await?,
                ),
                (false, Close | Reset) => drop(socket.read_to_end(&mut seen.bytes).await?),
            }
        }
        std::io::Result::Ok(())
    };
    let ending = tokio::time::timeout(TEST_TIMEOUT, played)
        .await
        .unwrap_or(Err(ErrorKind::TimedOut.into()));
    seen.error = ending.err().map(|error| error.kind());
    seen
}

#[derive(Clone, Copy, Debug)]
enum Way {
    Direct,
    ToARunningPod,
    Held,
}

async fn observe(script: &Script, way: Way) -> (Seen, Seen) {
    let (listener, pod) = listen();
    let service = TestProxy::new("").open(|route| route.in_path = true);
    if let Way::ToARunningPod = way {
        service.backend.publish(vec![pod]);
    }
    let socket = TcpStream::connect(if let Way::Direct = way {
        pod
    } else {
        service.address
    })
    .await
    .unwrap();
    let accept = async {
        if let Way::Held = way {
            service
                .backend
                .state
                .subscribe()
                .wait_for(|state| state.waiting == 1)
                .await
                .unwrap();
            service.backend.publish(vec![pod]);
        }
        listener.accept().await.unwrap().0
    };
    let serve = async {
        match tokio::time::timeout(TEST_TIMEOUT, accept).await {
            Ok(socket) => play(Pod, script, socket).await,
            Err(_) => Seen::default(),
        }
    };
    tokio::join!(play(Client, script, socket), serve)
}

#[tokio::test]
async fn awkward_exchanges_look_the_same_to_both_sides_as_without_the_resolver() {
    let compare = async |(name, script): (&str, Script)| {
        let ways = [Way::Direct, Way::ToARunningPod, Way::Held];
        let seen = join_all(ways.map(|way| observe(&script, way))).await;
        let (client, pod) = &seen[0];
        assert!(
            !pod.bytes.is_empty() && client.error != Some(ErrorKind::TimedOut),
            "{name} is no valid script"
        );
        let differing = ways
            .iter()
            .zip(&seen)
            .filter(|(_, other)| **other != seen[0]);
        differing
            .map(|(way, _)| format!("{name} ({way:?})"))
            .collect::<Vec<_>>()
    };
    let table = awkward_requests()
        .into_iter()
        .chain(awkward_responses())
        .chain(awkward_upgrades())
        .chain(awkward_endings());
    let differences = join_all(table.map(compare)).await.concat();
    assert!(differences.is_empty(), "{differences:?}");
}

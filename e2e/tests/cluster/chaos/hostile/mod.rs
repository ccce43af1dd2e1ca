//! The resolver and the log service, under a memory cap, against clients that misbehave. A good one is served throughout.

mod wire;

use std::{net::SocketAddr, time::Duration};

use anyhow::{Context, Result, ensure};
use e2e::{Replica, ensure_eq, envoy, eventually, fetch, loopback, scenarios, text};
use quintet::meta::kinds::{CONFIG_MAP, ENDPOINT_SLICE};
use rustix::process::{Resource, Rlimit, getrlimit, prlimit, setrlimit};
use serde_json::{Value, json};
use tokio::{
    io::AsyncWriteExt,
    net::TcpListener,
    time::{sleep, timeout},
};

use self::wire::{
    CONTINUATION, DATA, END_HEADERS, END_STREAM, GO_AWAY, HEADERS, RESET, count_open, frame, http2,
    post, read_until_closed, send, send_many, stream_ids, until_closed, until_frame,
};
use crate::api::{scale_to_zero, virtualservice};
use crate::runner::{Test, tests};

pub fn tests() -> Vec<Test> {
    tests![
        the_resolver_refuses_quickly_and_serves_on,
        the_log_service_refuses_quickly_and_serves_on,
    ]
}

/// Far below every timeout that would also end these connections, and far above a busy machine's delays.
const QUICK: Duration = Duration::from_secs(8);
const MEMORY_CAP: u64 = 128 << 20;

/// An allocation beyond the cap fails, and that ends the process.
async fn ensure_serving_during(
    server: &Replica,
    attacks: impl Future<Output = Result<()>>,
    serve: impl AsyncFn() -> Result<()>,
) -> Result<()> {
    prlimit(
        Some(server.process.pid()),
        Resource::Data,
        Rlimit {
            current: Some(MEMORY_CAP),
            maximum: Some(MEMORY_CAP),
        },
    )?;
    let files = getrlimit(Resource::Nofile);
    setrlimit(
        Resource::Nofile,
        Rlimit {
            current: files.maximum,
            ..files
        },
    )?;
    let serve = async || {
        timeout(QUICK, serve())
            .await
            .context("a good client was kept waiting")?
            .context("a good client")
    };
    let serving = async {
        loop {
            serve().await?;
            sleep(Duration::from_millis(50)).await;
        }
    };
    tokio::select! {
        result = attacks => result?,
        result = serving => return result,
    }
    ensure!(!server.process.log().contains("panicked"), "it panicked");
    serve().await
}

/// What any HTTP/2 server must refuse.
async fn abuse_http2(server: SocketAddr, path: &str) -> Result<()> {
    let request = |stream| frame(HEADERS, END_HEADERS, stream, &post(path, &[]));
    let flood = http2(stream_ids(20_000).map(request));
    let resets = http2(
        stream_ids(20_000)
            .map(|stream| [request(stream), frame(RESET, 0, stream, &[0, 0, 0, 8])].concat()),
    );
    let filler = frame(
        CONTINUATION,
        0,
        1,
        &[&[0, 1, b'a', 100][..], &[b'x'; 100]].concat().repeat(100),
    );
    let endless = http2(
        [frame(HEADERS, 0, 1, &post(path, &[]))]
            .into_iter()
            .chain(vec![filler; 1000]),
    );
    let short = frame(
        HEADERS,
        END_HEADERS,
        1,
        &post(path, &[("content-length", "1")]),
    );
    let too_long = http2([short, frame(DATA, END_STREAM, 1, b"more than one byte")]);
    for (name, bytes) in [
        ("a flood", flood),
        ("rapid resets", resets),
        ("endless headers", endless),
        ("a false length", too_long),
    ] {
        for socket in send_many(server, 4, || bytes.clone()).await? {
            until_frame(socket, &[RESET, GO_AWAY]).await.context(name)?;
        }
    }
    random_bytes(server, &http2([])).await
}

async fn random_bytes(server: SocketAddr, start: &[u8]) -> Result<()> {
    let mut rng = fastrand::Rng::with_seed(1);
    let junk = || {
        start
            .iter()
            .copied()
            .chain(std::iter::repeat_with(|| rng.u8(..)).take(4096))
            .collect()
    };
    until_closed(send_many(server, 50, junk).await?)
        .await
        .context("random bytes")
}

async fn half_close(server: SocketAddr, bytes: &[u8]) -> Result<()> {
    let mut sockets = send_many(server, 100, || bytes.to_vec()).await?;
    for socket in &mut sockets {
        socket.shutdown().await?;
    }
    until_closed(sockets)
        .await
        .context("half-closed connections")
}

pub async fn the_resolver_refuses_quickly_and_serves_on() -> Result<()> {
    let limits = [
        "--max-buffered-mib=32",
        "--max-connections=4000",
        "--header-timeout=4s",
    ];
    let rig = scale_to_zero::Rig::start(
        json!({"resolver": {"extraArgs": limits, "holdTimeout": "1m", "maxHeldPerService": 1000}}),
    )
    .await?;
    let pod = TcpListener::bind((loopback(), 0)).await?;
    let pod_address = pod.local_addr()?;
    let asleep = resolver_address(&rig, "asleep", None).await?;
    let awake = resolver_address(&rig, "awake", Some(pod_address)).await?;
    let _pod = tokio_util::task::AbortOnDropHandle::new(tokio::spawn(async {
        axum::serve(
            pod,
            axum::Router::new().fallback(async |path: http::Uri| format!("served {path}")),
        )
        .await
    }));
    let serve = async || {
        ensure_eq!(
            fetch(&format!("http://{awake}/")).await?,
            (200, "served /".to_owned())
        );
        Ok(())
    };
    eventually("the pod is reached", async || {
        timeout(Duration::from_secs(1), serve()).await?
    })
    .await?;

    let attacks = async {
        let head = |headers: &str| format!("POST / HTTP/1.1\r\nHost: a\r\n{headers}").into_bytes();
        let smuggled = "0\r\n\r\nGET /smuggled HTTP/1.1\r\nHost: a\r\n\r\n";
        for headers in [
            "A: b\r\n".repeat(101) + "\r\n",
            format!("Content-Length: 5\r\nContent-Length: 40\r\n\r\n{smuggled}"),
            "Content-Length: -1\r\n\r\n".into(),
            format!("Content-Length: 40\r\nTransfer-Encoding: chunked\r\n\r\n{smuggled}"),
            format!("Transfer-Encoding: chunked\r\nContent-Length: 40\r\n\r\n{smuggled}"),
        ] {
            let ask = async |server| {
                let said = read_until_closed(send(server, &head(&headers)).await?).await?;
                anyhow::Ok(
                    said.lines()
                        .filter(|line| !line.starts_with("date:"))
                        .collect::<String>(),
                )
            };
            ensure_eq!(ask(awake).await?, ask(pod_address).await?);
        }

        abuse_http2_headers(asleep).await?;

        // Together these would not fit under the cap. The service's 16 MiB hold 256.
        let large = format!("Cookie: {}", "x".repeat(60_000));
        for (what, bytes) in [
            ("slow headers", head(&large)),
            ("held headers", head(&format!("{large}\r\n\r\n"))),
        ] {
            let sockets = send_many(asleep, 1800, || bytes.clone()).await?;
            eventually("the surplus is closed", async || {
                ensure!(
                    count_open(&sockets) < 400,
                    "{what} hold {} connections",
                    count_open(&sockets)
                );
                Ok(())
            })
            .await?;
            if what == "slow headers" {
                until_closed(sockets).await?;
            }
        }
        half_close(awake, &head("\r\n")).await?;
        random_bytes(awake, &[]).await?;
        abuse_http2(asleep, "/").await
    };
    ensure_serving_during(&rig.resolver, attacks, serve).await
}

async fn abuse_http2_headers(asleep: SocketAddr) -> Result<()> {
    // Each of these streams names a header of 4 KB fifteen times, in a byte each time.
    let bomb = |stream| {
        let first = if stream == 1 {
            [&[0x40, 1, b'a', 0x7f, 0xbd, 0x1d][..], &[b'x'; 3900]].concat()
        } else {
            vec![0xbe]
        };
        frame(
            HEADERS,
            END_HEADERS,
            stream,
            &[post("/", &[]), first, vec![0xbe; 14]].concat(),
        )
    };
    let sockets = send_many(asleep, 2, || http2(stream_ids(250).map(bomb))).await?;
    let refusals = sockets
        .into_iter()
        .map(|socket| Box::pin(until_frame(socket, &[HEADERS])));
    futures::future::select_ok(refusals)
        .await
        .map(drop)
        .context("headers that expand")?;
    until_frame(send(asleep, &http2([])).await?, &[GO_AWAY])
        .await
        .context("HTTP/2 with no request")?;
    Ok(())
}

/// The resolver's address for a new service. Slices refuse loopback addresses, so a `pod` is passed
/// off as the private Service, once the controller has stopped.
async fn resolver_address(
    rig: &scale_to_zero::Rig,
    name: &str,
    pod: Option<SocketAddr>,
) -> Result<SocketAddr> {
    let api = &rig.api;
    let web = scenarios::scale_to_zero::Web::new(&format!("shop/{name}"));
    web.deploy(api).await?;
    web.manage(api, &scale_to_zero::idle()).await?;
    web.until_asleep(api).await?;
    let port = serde_json::from_value(rig.slice(&web).await?["ports"][0]["port"].take())?;
    if let Some(pod) = pod {
        rig.controller.process.terminate().await?;
        let key = format!("quintet/scale-to-zero-port-{port}");
        let mut route: Value =
            serde_json::from_str(text(&api.get(CONFIG_MAP, &key).await?["data"]["route"]))?;
        (route["privateIp"], route["port"]["number"]) = (json!(pod.ip()), pod.port().into());
        route["tuning"]["dial"] = "service".into();
        api.patch(
            CONFIG_MAP,
            &key,
            json!({"data": {"route": route.to_string()}}),
        )
        .await?;
        let private = scenarios::scale_to_zero::private_name(name);
        let labels = json!({"kubernetes.io/service-name": private, "quintet.dev/managed-by": "scale-to-zero"});
        let slice = json!({
            "metadata": {"labels": labels}, "addressType": "IPv4",
            "ports": [{"name": "http", "port": 80}], "endpoints": [{"addresses": ["192.0.2.9"]}],
        });
        api.put(ENDPOINT_SLICE, "shop/pods", slice).await?;
    }
    Ok((rig.resolver.ip, port).into())
}

pub async fn the_log_service_refuses_quickly_and_serves_on() -> Result<()> {
    let rig = virtualservice::Rig::with_caller(scenarios::virtualservice::values()).await?;
    let (replica, receiver) = rig.start().await?;
    let server = receiver.parse()?;
    let path = &format!("/{}", envoy::ACCESS_LOGS);
    let attacks = async {
        let begin = |stream| frame(HEADERS, END_HEADERS, stream, &post(path, &[]));
        let oversized = http2([begin(1), frame(DATA, 0, 1, &[0, 0, 0x10, 0, 1])]);
        until_frame(send(server, &oversized).await?, &[HEADERS])
            .await
            .context("an oversized message")?;
        // Each stream announces a message of a mebibyte, and never finishes it.
        let hoard = |stream| {
            [
                begin(stream),
                frame(DATA, 0, stream, &[0, 0, 0x10, 0, 0, 1]),
            ]
            .concat()
        };
        for socket in send_many(server, 8, || http2(stream_ids(100).map(hoard))).await? {
            until_frame(socket, &[HEADERS])
                .await
                .context("unfinished messages")?;
        }
        half_close(server, &http2([begin(1)])).await?;
        random_bytes(server, &[]).await?;
        abuse_http2(server, path).await?;

        let slow = send_many(server, 1000, || b"PRI * HTTP".to_vec()).await?;
        for most in [128, 0]
            .into_iter()
            .take(if std::env::var_os("CHAOS").is_some() {
                2
            } else {
                1
            })
        {
            eventually("slow connections are closed", async || {
                ensure!(count_open(&slow) <= most, "{} are open", count_open(&slow));
                Ok(())
            })
            .await?;
        }
        Ok(())
    };
    ensure_serving_during(&replica, attacks, async || {
        envoy::log_call(&receiver, "front.mesh", "", "cart").await
    })
    .await?;
    rig.until_learned(&["mesh/cart"]).await.map(drop)
}

//! The resolver with traffic going through it, and with traffic waiting in it.

use anyhow::{Context, Result, ensure};
use e2e::{
    ControlPlane, Daemon, Release, Replica, eventually,
    scale_to_zero::{publish_resolvers, start_resolver},
    scenarios::scale_to_zero::{ELASTI_SERVICE, WEB, Web, private_name},
    text,
};
use futures::future::join_all;
use quintet::meta::kinds::ENDPOINT_SLICE;
use serde_json::json;
use tokio::{
    io::{AsyncReadExt, AsyncWriteExt},
    net::TcpStream,
    process::Command,
};

use crate::{
    POD_ADDRESS, ROUNDS,
    nginx::{self, BACKEND_PORT, Nginx, wrk},
    process::Usage,
    row::{Row, median, real},
};

/// The aim is to equal nginx. Less than this is a miss.
const LEAST_SHARE: f64 = 0.7;
const HELD: usize = 10_000;
/// With 64 connections, that is about 6,000 requests a second.
const PAUSE_MS: u32 = 10;

/// A Service whose traffic always goes through the resolver, by an HTTP port and an opaque one.
struct Path {
    resolver: Replica,
    addresses: [String; 2],
    _controller: Replica,
    plane: ControlPlane,
}

impl Path {
    async fn set_up(resolver_flags: &[&str]) -> Result<Self> {
        let plane = ControlPlane::start().await?;
        let values = json!({"resolver": {"extraArgs": resolver_flags}});
        let api = &plane.api;
        let release = Release::install(&plane, "scale-to-zero", values).await?;
        let (controller, resolver) =
            tokio::try_join!(release.run(&plane), start_resolver(&plane, &release, "a"))?;
        publish_resolvers(api, &[("a", POD_ADDRESS)]).await?;
        let mut web = Web::new(WEB);
        web.service["selector"].take();
        web.deploy(api).await?;
        let mut spec = web.spec(&json!({"type": "traffic"}));
        spec["cooldownPeriod"] = 3600.into();
        api.put(ELASTI_SERVICE, WEB, json!({"spec": spec})).await?;
        let slice = format!("{WEB}-quintet-resolver");
        let slice = api
            .until(ENDPOINT_SLICE, &slice, "has both ports", |slice| {
                slice["ports"][1].is_object()
            })
            .await?;
        let address = |name: &str| {
            let port = slice["ports"]
                .as_array()?
                .iter()
                .find(|port| text(&port["name"]) == name)?;
            Some(format!("{}:{}", resolver.ip, port["port"]))
        };
        let addresses = [
            address("http").context("no HTTP port")?,
            address("tcp").context("no TCP port")?,
        ];
        Ok(Self {
            resolver,
            addresses,
            _controller: controller,
            plane,
        })
    }

    /// As Kubernetes would, once a pod is ready.
    async fn publish_the_backend(&self) -> Result<()> {
        let labels = json!({"kubernetes.io/service-name": private_name("web"), "quintet.dev/managed-by": "scale-to-zero"});
        let slice = json!({
            "metadata": {"labels": labels}, "addressType": "IPv4", "endpoints": [{"addresses": [POD_ADDRESS]}],
            "ports": [{"name": "http", "port": BACKEND_PORT}, {"name": "tcp", "port": BACKEND_PORT}],
        });
        self.plane
            .api
            .put(ENDPOINT_SLICE, "shop/backend", slice)
            .await
    }
}

/// With its threads confined to the proxy's core.
async fn relaying(threads: u32) -> Result<Path> {
    let path = Path::set_up(&[&format!("--threads={threads}")]).await?;
    path.publish_the_backend().await?;
    eventually("it relays", async || {
        e2e::fetch(&format!("http://{}/", path.addresses[0])).await
    })
    .await?;
    let pid = path.resolver.process.pid().as_raw_pid().to_string();
    e2e::run(
        Command::new("taskset").args(["--all-tasks", "-p", "-c", nginx::PROXY_CORE, &pid]),
        "",
    )
    .await?;
    Ok(path)
}

async fn requests_per_core(proxy: &Daemon, address: &str) -> Result<f64> {
    let before = Usage::of(proxy)?.cpu;
    Ok(wrk(address, 0).await?.requests / (Usage::of(proxy)?.cpu - before))
}

pub async fn throughput() -> Result<Vec<Row>> {
    let _backend = Nginx::backend().await?;
    let theirs = Nginx::proxy().await?;
    let ours = relaying(1).await?;
    let threaded = relaying(2).await?;
    let mut rows = Vec::new();
    for (which, (protocol, port)) in [
        ("HTTP/1.1", nginx::HTTP_PORT),
        ("opaque TCP", nginx::TCP_PORT),
    ]
    .into_iter()
    .enumerate()
    {
        let proxies = [
            (&ours.resolver.process, &ours.addresses[which]),
            (&theirs.process, &format!("{POD_ADDRESS}:{port}")),
            (&threaded.resolver.process, &threaded.addresses[which]),
        ];
        let mut rates = <[Vec<f64>; 3]>::default();
        let mut delays = <[Vec<f64>; 2]>::default();
        for _ in 0..5 {
            for (rates, (process, address)) in rates.iter_mut().zip(proxies) {
                rates.push(requests_per_core(process, address).await?);
            }
            let loads = [
                wrk(proxies[0].1, PAUSE_MS).await?,
                wrk(proxies[1].1, PAUSE_MS).await?,
            ];
            ensure!(
                (loads[0].requests / loads[1].requests - 1.0).abs() < 0.1,
                "the two did not get the same load"
            );
            delays
                .iter_mut()
                .zip(loads)
                .for_each(|(delays, load)| delays.push(load.p99_ms));
        }
        let shares = |of: usize| {
            rates[of]
                .iter()
                .zip(&rates[1])
                .map(|(ours, theirs)| ours / theirs * 100.0)
        };
        rows.extend([
            Row::new(
                format!("resolver: {protocol} requests per core"),
                "/s",
                rates[0].clone(),
            )
            .beside("nginx", &rates[1]),
            Row::new("resolver: that as a share of nginx's", "%", shares(0))
                .at_least(LEAST_SHARE * 100.0),
            Row::new("resolver: the same with two threads", "%", shares(2))
                .at_least(LEAST_SHARE * 100.0),
            Row::new(
                format!("resolver: {protocol} p99 at equal load"),
                "ms",
                delays[0].clone(),
            )
            .at_most(median(&delays[1]) / LEAST_SHARE)
            .beside("nginx", &delays[1]),
        ]);
    }
    Ok(rows)
}

pub async fn held() -> Result<Vec<Row>> {
    let _backend = Nginx::backend().await?;
    let mut each = Vec::new();
    let mut peaks = Vec::new();
    let mut lost = Vec::new();
    for _ in 0..ROUNDS {
        let path = Path::set_up(&[]).await?;
        let idle = Usage::of(&path.resolver.process)?.resident;
        let mut clients = Vec::new();
        let request = format!(
            "GET / HTTP/1.1\r\nHost: web\r\nConnection: close\r\nCookie: {}\r\n\r\n",
            "x".repeat(500)
        );
        for _ in 0..HELD {
            let mut client = TcpStream::connect(&path.addresses[0]).await?;
            client.write_all(request.as_bytes()).await?;
            clients.push(client);
        }
        path.resolver
            .until_metric("elasti_resolver_queued_count", "", |held| {
                held == HELD as u64
            })
            .await?;
        each.push((Usage::of(&path.resolver.process)?.resident - idle) * 1024.0 / real(HELD));

        path.publish_the_backend().await?;
        let answers = join_all(clients.into_iter().map(async |mut client| {
            let mut answer = String::new();
            let _ = tokio::time::timeout(
                std::time::Duration::from_mins(1),
                client.read_to_string(&mut answer),
            )
            .await;
            answer.starts_with("HTTP/1.1 200") && answer.ends_with(nginx::BODY)
        }));
        lost.push(real(
            answers.await.iter().filter(|is_whole| !**is_whole).count(),
        ));
        ensure!(
            !path.resolver.process.has_ended()?,
            "the resolver has ended"
        );
        peaks.push(Usage::of(&path.resolver.process)?.peak);
    }
    Ok(vec![
        Row::new(
            format!("resolver: memory for each of {HELD} held requests"),
            "KiB",
            each,
        )
        .at_most(32.0),
        Row::new(
            "resolver: peak memory, their release included",
            "MiB",
            peaks,
        ),
        Row::new("resolver: how many of them were lost", "", lost).never_above(0.0),
    ])
}

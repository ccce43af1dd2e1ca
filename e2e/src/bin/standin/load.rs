//! Numbered requests, and a count of those that pods received. Each has its own connection and
//! is never retried.

use std::{
    collections::BTreeMap,
    net::{IpAddr, SocketAddr},
    sync::Arc,
    time::Duration,
};

use anyhow::{Result, ensure};
use axum::{Router, extract::Path, routing::get};
use parking_lot::Mutex;
use tokio::{
    io::AsyncReadExt,
    task::JoinSet,
    time::{Instant, sleep, timeout},
};

const RUN_LIMIT: Duration = Duration::from_mins(15);
const REQUEST_LIMIT: Duration = Duration::from_mins(2);

#[derive(clap::Args)]
pub struct Options {
    /// The Service, as host or host:port
    target: String,
    /// Sends this many at once. Otherwise sends bursts at random until standard input closes
    #[arg(long)]
    at_once: Option<usize>,
    /// The longest pause between bursts
    #[arg(long, default_value_t = 100)]
    pause_ms: u64,
    #[arg(long, env = "POD_IP")]
    own_ip: IpAddr,
}

/// Prints how many were sent, and fails unless each was received once and answered.
pub async fn run(options: Options) -> Result<()> {
    let most = rustix::process::getrlimit(rustix::process::Resource::Nofile).maximum;
    rustix::process::setrlimit(
        rustix::process::Resource::Nofile,
        rustix::process::Rlimit {
            current: most,
            maximum: most,
        },
    )?;
    let received = Arc::new(Mutex::new(BTreeMap::<usize, u32>::new()));
    let socket = quintet::net::listen(SocketAddr::new(options.own_ip, 0))?;
    let tally = socket.local_addr()?;
    let entries = received.clone();
    let enter = async move |Path(id): Path<usize>| *entries.lock().entry(id).or_default() += 1;
    tokio::spawn(axum::serve(socket, Router::new().route("/{id}", get(enter))).into_future());

    // Resolved once: the test is of the Service, not of DNS.
    let port = if options.target.contains(':') {
        ""
    } else {
        ":80"
    };
    let target = tokio::net::lookup_host(format!("{}{port}", options.target))
        .await?
        .collect::<Vec<_>>()[0];
    let mut requests = JoinSet::new();
    let started = Instant::now();
    let mut send = || {
        let id = requests.len();
        let at = started.elapsed();
        requests.spawn(async move {
            let answer = timeout(
                REQUEST_LIMIT,
                e2e::fetch(&format!("http://{target}/receipt/{tally}/{id}")),
            )
            .await;
            let is_right = matches!(&answer, Ok(Ok((200, body))) if *body == id.to_string());
            (!is_right).then(|| format!("request {id} at {at:.1?}: {answer:?}"))
        });
    };
    if let Some(count) = options.at_once {
        (0..count).for_each(|_| send());
    } else {
        let mut random = fastrand::Rng::with_seed(1);
        let mut input = tokio::io::stdin();
        let bursts = async {
            while started.elapsed() < RUN_LIMIT {
                for _ in 0..random.u32(1..60) {
                    send();
                    sleep(Duration::from_millis(random.u64(..50))).await;
                }
                sleep(Duration::from_millis(random.u64(..=options.pause_ms))).await;
            }
        };
        tokio::select! {
            () = bursts => {}
            _ = input.read_u8() => {}
        }
    }

    let total = requests.len();
    let failures: Vec<String> = requests.join_all().await.into_iter().flatten().collect();
    ensure!(
        failures.is_empty(),
        "{} of {total} failed: {:#?}",
        failures.len(),
        &failures[..failures.len().min(5)]
    );
    let miscounted: Vec<usize> = (0..total)
        .filter(|id| received.lock().get(id) != Some(&1))
        .collect();
    ensure!(
        miscounted.is_empty(),
        "these were not received exactly once: {miscounted:?}"
    );
    println!("{total}");
    Ok(())
}

//! Requests at a fixed rate to any web server. Each has its own connection and is never retried.

use std::time::Duration;

use anyhow::{Result, ensure};
use tokio::{
    io::AsyncReadExt,
    task::JoinSet,
    time::{Instant, interval, timeout},
};

const INTERVAL: Duration = Duration::from_millis(100);
const RUN_LIMIT: Duration = Duration::from_mins(30);
const REQUEST_LIMIT: Duration = Duration::from_mins(2);

/// Sends to each of `urls` until standard input closes. Prints how many were sent, and fails unless each got 200.
pub async fn run(urls: Vec<String>) -> Result<()> {
    let mut requests = JoinSet::new();
    let mut ticks = interval(INTERVAL);
    let send = async {
        let started = Instant::now();
        while started.elapsed() < RUN_LIMIT {
            for url in urls.clone() {
                let at = jiff::Timestamp::now();
                requests.spawn(async move {
                    let answer = timeout(REQUEST_LIMIT, e2e::fetch(&url)).await;
                    (!matches!(answer, Ok(Ok((200, _)))))
                        .then(|| format!("{url} at {at}: {answer:?}"))
                });
            }
            ticks.tick().await;
        }
    };
    let mut input = tokio::io::stdin();
    tokio::select! {
        biased;
        () = send => {}
        _ = input.read_u8() => {}
    }
    let total = requests.len();
    let failures: Vec<String> = requests.join_all().await.into_iter().flatten().collect();
    ensure!(
        failures.is_empty(),
        "{} of {total} failed: {:#?}",
        failures.len(),
        &failures[..failures.len().min(8)]
    );
    println!("{total}");
    Ok(())
}

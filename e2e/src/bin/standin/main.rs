//! The programs of the testbed image. Called as `zfs` or `zpool`, it plays the cStor engine.

mod engine;

use std::{
    process::ExitCode,
    sync::atomic::{AtomicU64, Ordering},
};

use anyhow::{Result, ensure};
use axum::{Router, routing::get};
use clap::Parser;

#[derive(Parser)]
enum Command {
    /// Serves HTTP on port 8080, and counts its requests on /metrics
    Web,
    /// Makes one request, with no retry, and prints the answer
    Fetch { url: String },
    /// Logs one call as a sidecar would
    LogCall { receiver: String, pod: String, dialled: String, authority: String },
    /// Runs a member cluster
    Member,
}

#[tokio::main(flavor = "current_thread")]
async fn main() -> ExitCode {
    let arguments: Vec<String> = std::env::args().collect();
    let arguments: Vec<&str> = arguments.iter().map(String::as_str).collect();
    quintet::exit_code(match (arguments[0].rsplit('/').next(), &arguments[1..]) {
        (Some(program @ ("zfs" | "zpool")), arguments) => engine::run(program, arguments),
        // A pod that only has to exist.
        (_, []) => std::future::pending().await,
        _ => run(Command::parse()).await,
    })
}

async fn run(command: Command) -> Result<()> {
    match command {
        Command::Web => web().await,
        Command::Fetch { url } => {
            let (status, body) = e2e::fetch(&url).await?;
            print!("{body}");
            ensure!(status == 200, "the status was {status}");
            Ok(())
        }
        Command::LogCall { receiver, pod, dialled, authority } => {
            e2e::envoy::log_call(&receiver, &pod, &dialled, &authority).await
        }
        Command::Member => e2e::run_member().await,
    }
}

async fn web() -> Result<()> {
    static REQUESTS: AtomicU64 = AtomicU64::new(0);
    let greet = async |headers: http::HeaderMap| {
        let number = REQUESTS.fetch_add(1, Ordering::Relaxed) + 1;
        let host = headers.get("host").and_then(|host| host.to_str().ok()).unwrap_or_default();
        format!("request {number} for {host}, answered by {}\n", std::env::var("HOSTNAME").unwrap_or_default())
    };
    let metrics = async || format!("web_requests_total {}\n", REQUESTS.load(Ordering::Relaxed));
    let routes = Router::new().route("/", get(greet)).route("/metrics", get(metrics));
    Ok(axum::serve(tokio::net::TcpListener::bind("0.0.0.0:8080").await?, routes).await?)
}

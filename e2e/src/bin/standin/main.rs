//! The programs of the testbed image. Called as `zfs`, `zpool` or `zrepl`, it plays the cStor engine.

mod client;
mod counter;
mod engine;
mod load;
mod steady;
mod web;

use std::{process::ExitCode, time::Duration};

use anyhow::{Result, ensure};
use clap::Parser;

#[derive(Parser)]
enum Command {
    /// Serves HTTP on port 8080 and other protocols on the next, and counts its requests on /metrics
    Web {
        #[arg(long, default_value_t = 0)]
        start_delay_ms: u64,
        /// For how long it then listens, but answers HTTP with 503
        #[arg(long, default_value_t = 0)]
        warm_up_ms: u64,
    },
    /// Serves HTTP on port 8080, and counts its visits in Redis
    Counter { redis: String },
    /// Has one conversation with `web`
    Client {
        protocol: client::Protocol,
        address: String,
    },
    /// Sends numbered requests to `web`, and fails unless each is received once and answered
    Load(load::Options),
    /// Makes one request, with no retry, and prints the answer
    Fetch {
        url: String,
        #[arg(long, default_value = "15m", value_parser = quintet::parse::parse_duration)]
        timeout: Duration,
    },
    /// Sends ten requests a second to each URL until standard input closes, and fails unless all get 200
    Steady { urls: Vec<String> },
    /// Makes one request on a new connection, and then keeps that open, with TCP keep-alives and no data
    Linger { address: String },
    /// Asks for a page as a browser does, and prints the status and the title of each answer
    Browse { url: String },
    /// Prints how many milliseconds after `web` began to listen its first answer came
    TimeWakeUp {
        host: String,
        /// Try until there is an answer, as a client must where nothing holds its request
        #[arg(long)]
        retry: bool,
    },
    /// Logs one call as a sidecar would
    LogCall {
        receiver: String,
        pod: String,
        dialled: String,
        authority: String,
    },
    /// Runs a member cluster
    Member,
}

#[tokio::main(flavor = "current_thread")]
async fn main() -> ExitCode {
    let arguments: Vec<String> = std::env::args().collect();
    let arguments: Vec<&str> = arguments.iter().map(String::as_str).collect();
    quintet::app::exit_code(match (arguments[0].rsplit('/').next(), &arguments[1..]) {
        (Some(program @ ("zfs" | "zpool")), arguments) => engine::run(program, arguments),
        (Some("zrepl"), _) => engine::serve().await,
        // A pod that only has to exist.
        (_, []) => std::future::pending().await,
        _ => run(Command::parse()).await,
    })
}

async fn run(command: Command) -> Result<()> {
    match command {
        Command::Web {
            start_delay_ms,
            warm_up_ms,
        } => {
            web::run(
                Duration::from_millis(start_delay_ms),
                Duration::from_millis(warm_up_ms),
            )
            .await
        }
        Command::Client { protocol, address } => {
            tokio::time::timeout(Duration::from_mins(2), client::run(protocol, &address)).await?
        }
        Command::Counter { redis } => counter::run(redis).await,
        Command::Load(options) => load::run(options).await,
        Command::Steady { urls } => steady::run(urls).await,
        Command::Linger { address } => client::linger(&address).await,
        Command::Browse { url } => client::browse(&url).await,
        Command::Fetch { url, timeout } => {
            let (status, body) = tokio::time::timeout(timeout, e2e::fetch(&url)).await??;
            print!("{body}");
            ensure!(status == 200, "the status was {status}");
            Ok(())
        }
        Command::TimeWakeUp { host, retry } => {
            let delay =
                tokio::time::timeout(Duration::from_mins(2), web::time_wake_up(&host, retry))
                    .await??;
            println!("{}", delay.as_millis_f64());
            Ok(())
        }
        Command::LogCall {
            receiver,
            pod,
            dialled,
            authority,
        } => e2e::envoy::log_call(&receiver, &pod, &dialled, &authority).await,
        Command::Member => e2e::run_member().await,
    }
}

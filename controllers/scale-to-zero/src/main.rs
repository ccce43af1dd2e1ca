//! Sleeps idle services and wakes them on the next request, which is held, not lost.
//!
//! Two kinds of process share the work, and speak only through the API server. The controller
//! tells the resolvers what to listen for in [`route`]s; they answer in [`report`]s.

mod api;
mod controller;

mod fetch;
mod metrics;
mod model;
mod plan;
mod resolver;
mod triggers;

use std::process::ExitCode;

use clap::Parser;
use quintet::app::ReleaseFlags;
use tokio::runtime::Builder;

use crate::api::names::NAME;

#[derive(Parser)]
#[command(name = NAME, version, about, long_about = None)]
enum Command {
    /// Runs the controller
    Run(controller::Options),
    /// Runs the proxy that holds requests while a service wakes
    Resolver(resolver::Options),
    /// Stops the controller, leaves every service awake and reachable, and drops our finalizers
    Release {
        #[command(flatten)]
        options: controller::Options,
        #[command(flatten)]
        flags: ReleaseFlags,
    },
    /// Prints the CRDs that the chart installs
    Crds,
}

fn main() -> ExitCode {
    let command: Command = quintet::app::parse_arguments();
    let threads = if let Command::Resolver(options) = &command {
        options.threads
    } else {
        2
    };
    let runtime = match threads {
        1 => Builder::new_current_thread().enable_all().build(),
        _ => Builder::new_multi_thread()
            .worker_threads(threads)
            .enable_all()
            .build(),
    };
    quintet::app::exit_code(
        runtime
            .map_err(Into::into)
            .and_then(|runtime| runtime.block_on(run(command))),
    )
}

async fn run(command: Command) -> anyhow::Result<()> {
    match command {
        Command::Run(options) => controller::run(options).await,
        Command::Resolver(options) => resolver::run(options).await,
        Command::Release { options, flags } => controller::release(options, &flags).await,
        Command::Crds => quintet::app::crd::print([api::crd()]),
    }
}

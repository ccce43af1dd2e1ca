//! Puts idle services to sleep, and wakes them on the next request, which is held and not lost.
//!
//! Three kinds of process share the work, and talk only through the API server. The controller
//! writes [routes](model::route), which tell the resolvers what to listen for and the observers
//! which pods to watch. Both answer in [reports](model::lease).
//!
//! A module imports only the modules above it in this table:
//!
//! | Module | Holds |
//! |---|---|
//! | [`api`] | The ElastiService, its annotations, and the names of labels, kinds and reasons |
//! | [`model`] | Projections of watched objects, validated parts of the spec, routes and reports |
//! | [`plan`] | Every decision, as a pure function. `lifecycle` decides when to sleep and wake |
//! | [`watches`] | The controller's caches, and which ElastiServices each change enqueues |
//! | [`metrics`] | The controller's metrics |
//! | [`triggers`] | The poller that asks Prometheus whether a workload is idle |
//! | [`resolver`] | The proxy that holds requests while a workload wakes |
//! | [`observer`] | The process on each node that sees whether pods are in use |
//! | [`controller`] | The reconcile (`reconcile.rs`), its stages, and the loops that clean up |
//! | [`commands`] | The subcommands and their flags |

mod api;
mod commands;
mod controller;
mod metrics;
mod model;
mod observer;
mod plan;
mod resolver;
mod triggers;
mod watches;

use std::process::ExitCode;

use clap::Parser;
use quintet::app::ReleaseFlags;
use tokio::runtime::Builder;

use crate::api::names::NAME;

#[derive(Parser)]
#[command(name = NAME, version, about, long_about = None)]
enum Command {
    /// Runs the controller
    Run(commands::run::Options),
    /// Runs the proxy that holds requests while a service wakes
    Resolver(commands::resolver::Options),
    /// Watches whether the pods on one node are in use
    Observer(commands::observer::Options),
    /// Prints how long each service has slept, and what that has saved
    Report(commands::report::Options),
    /// Stops the controller, leaves every service awake and reachable, and drops the finalizers
    Release {
        #[command(flatten)]
        options: commands::run::Options,
        #[command(flatten)]
        flags: ReleaseFlags,
    },
    /// Prints the CRDs that the chart installs
    Crds,
}

fn main() -> ExitCode {
    quintet::app::exit_code(run(quintet::app::parse_arguments()))
}

fn run(command: Command) -> anyhow::Result<()> {
    let threads = match &command {
        Command::Resolver(options) => options.threads,
        Command::Observer(_) => 1,
        _ => 2,
    };
    let runtime = match threads {
        1 => Builder::new_current_thread().enable_all().build()?,
        _ => Builder::new_multi_thread()
            .worker_threads(threads)
            .enable_all()
            .build()?,
    };
    runtime.block_on(dispatch(command))
}

async fn dispatch(command: Command) -> anyhow::Result<()> {
    match command {
        Command::Run(options) => commands::run::run(options).await,
        Command::Resolver(options) => commands::resolver::run(options).await,
        Command::Observer(options) => commands::observer::run(options).await,
        Command::Report(options) => commands::report::run(options).await,
        Command::Release { options, flags } => commands::release::run(options, &flags).await,
        Command::Crds => quintet::app::crd::print([api::crd()]),
    }
}

//! Sleeps idle services and wakes them on the next request, which is held, not lost.
//!
//! Two kinds of process share the work, and speak only through the API server. The controller
//! tells the resolvers what to listen for in [`route`]s; they answer in [`report`]s.

mod api;
mod controller;
mod endpoints;
mod report;
mod resolver;
mod route;

use std::process::ExitCode;

use clap::Parser;
use kube::CustomResourceExt;

const NAME: &str = "scale-to-zero";

#[derive(Parser)]
#[command(name = NAME, version, about, long_about = None)]
enum Command {
    /// Runs the controller
    Run(controller::Options),
    /// Runs the proxy that holds requests while a service wakes
    Resolver(resolver::Options),
    /// Prints the CRDs that the chart installs
    Crds,
}

#[tokio::main(worker_threads = 2)]
async fn main() -> ExitCode {
    quintet::exit_code(match Command::parse() {
        Command::Run(options) => controller::run(options).await,
        Command::Resolver(options) => resolver::run(options).await,
        Command::Crds => quintet::crd::print([api::ElastiService::crd()]),
    })
}

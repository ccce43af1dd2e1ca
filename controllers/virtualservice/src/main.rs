//! Gives each Istio sidecar only the services that its workload calls.
//!
//! ```text
//! caches of the mesh -> MeshIndex ---+--> plan -> Sidecar, Telemetry
//! access logs -> CallRecord ---------+
//! ```
//!
//! | Module | Holds |
//! |---|---|
//! | `api` | The CallRecord, the keys of callers, the settings, Istio's kinds, the annotations and the reasons |
//! | `model` | Projections of the mesh's objects, host names, and logged calls |
//! | `plan` | The index of the mesh, whom a call went to, and what is written or deleted |
//! | `watches`, `metrics` | The caches, the indexer and the queues, and the metrics |
//! | `learning` | The log service, its buffer of calls, and seeding from Prometheus |
//! | `controller` | The reconciles of callers and of the objects that they share |
//! | `commands` | One file for each subcommand |

mod api;
mod commands;
mod controller;
mod learning;
mod metrics;
mod model;
mod plan;
mod watches;

use std::process::ExitCode;

use clap::Parser;
use kube::CustomResourceExt;
use quintet::app::{ReleaseFlags, crd, exit_code, parse_arguments};

use crate::{
    api::{CallRecord, names::NAME},
    commands::{CallerFlags, ControllerFlags, explain, graph, recommend, release, report, run},
};

#[derive(Parser)]
#[command(name = NAME, version, about, long_about = None)]
enum Command {
    /// Runs the controller and its access-log service
    Run(ControllerFlags),
    /// Lists a caller's imports with their reasons, or says why it is not restricted
    Explain(explain::Options),
    /// Shows what each caller holds and would hold, and why it is not restricted
    Report(report::Options),
    /// Prints the callers' Sidecars as YAML for Git, and changes nothing
    Recommend(CallerFlags),
    /// Prints the learned call graph
    Graph(graph::Options),
    /// Stops the controller and removes all that it has written, learned calls included
    Release {
        #[command(flatten)]
        controller: ControllerFlags,
        #[command(flatten)]
        flags: ReleaseFlags,
    },
    /// Prints the CRDs that the chart installs
    Crds,
}

#[tokio::main(worker_threads = 2)]
async fn main() -> ExitCode {
    exit_code(match parse_arguments() {
        Command::Run(flags) => run::run(&flags).await,
        Command::Explain(options) => explain::run(&options).await,
        Command::Report(options) => report::run(options).await,
        Command::Recommend(flags) => recommend::run(flags).await,
        Command::Graph(options) => graph::run(options).await,
        Command::Release { controller, flags } => release::run(&controller, &flags).await,
        Command::Crds => crd::print([CallRecord::crd()]),
    })
}

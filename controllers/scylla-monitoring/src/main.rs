//! Turns a ScyllaDBMonitoring into Prometheus, Grafana, dashboards and alerts. Together those are
//! its stack.
//!
//! | Module | Holds |
//! |---|---|
//! | `api` | The ScyllaDBMonitoring, the labels of its children, and the reasons |
//! | `model` | The validated spec, and projections of the objects around a stack |
//! | `plan` | The wanted children, dashboards, rules, certificates and conditions |
//! | `watches` | The caches, and which stacks their changes enqueue |
//! | `controller` | The reconcile |
//! | `commands` | `run` and `release` |

mod api;
mod commands;
mod controller;
mod model;
mod plan;
mod watches;

use std::process::ExitCode;

use clap::Parser;
use quintet::app::{ReleaseFlags, crd, exit_code, parse_arguments};

use crate::{
    api::names::NAME,
    commands::run::{self, GroupFlag, Options},
};

#[derive(Parser)]
#[command(name = NAME, version, about, long_about = None)]
enum Command {
    /// Runs the controller
    Run(Box<Options>),
    /// Stops the controller and removes its finalizers. The stacks keep running
    Release {
        #[command(flatten)]
        options: Box<Options>,
        #[command(flatten)]
        flags: ReleaseFlags,
    },
    /// Prints the CRDs that the chart installs
    Crds(GroupFlag),
}

#[tokio::main(worker_threads = 2)]
async fn main() -> ExitCode {
    exit_code(match parse_arguments() {
        Command::Run(options) => run::run(*options, None).await,
        Command::Release { options, flags } => run::run(*options, Some(flags)).await,
        Command::Crds(flag) => crd::print([flag.api_group.crd()]),
    })
}

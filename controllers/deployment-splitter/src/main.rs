//! Runs one Deployment across several clusters.
//!
//! The controller runs on the *hub*. A *workload* there is either a *split* (a DeploymentSplit with
//! its template) or a *root* (a labelled Deployment, as in kcp). Each *member* cluster, known by
//! its SyncTarget, gets a *copy* of the Deployment with a *share* of the replicas.
//!
//! A reconcile reads caches, makes a schedule, and submits a desired copy to each member's writer,
//! which writes on tasks of its own. So no reconcile waits for a member.
//!
//! A module imports only the modules above it in this table:
//!
//! | Module | Holds |
//! |---|---|
//! | [`api`] | DeploymentSplit, SyncTarget, labels, annotations, reasons and the timing flags |
//! | [`model`] | The validated workload, and projections of templates, copies, pods and nodes |
//! | [`plan`] | Every decision, as pure functions: shares, writes, deletions and status |
//! | [`watches`] | The hub's caches, and the queue keys that their changes add |
//! | [`metrics`] | The metrics of splits and members |
//! | [`member`] | The members' I/O: probes, caches and writers |
//! | [`controller`] | The reconciles of splits, roots, SyncTargets and ClusterProfiles |
//! | [`commands`] | `run`, `join`, `unjoin`, `convert`, `status`, `release` and `crds` |

mod api;
mod commands;
mod controller;
mod member;
mod metrics;
mod model;
mod plan;
mod watches;

use std::process::ExitCode;

use clap::Parser;
use quintet::app::{ReleaseFlags, exit_code, parse_arguments};

use crate::{api::names::NAME, commands::Options};

#[derive(Parser)]
#[command(name = NAME, version, about, long_about = None)]
enum Command {
    /// Runs the controller
    Run(Options),
    /// Makes a cluster a member, with the least rights and a token that the controller renews
    Join(commands::join::Options),
    /// Drains a member, and removes what join has made
    Unjoin(commands::unjoin::Options),
    /// Moves running Deployments from the hub into the members, with no fewer replicas at any time
    Convert(commands::convert::Options),
    /// Shows a split's share, readiness and revision in each member
    Status(commands::status::Options),
    /// Stops the controller and drops its finalizers. The copies in the members keep running
    Release {
        #[command(flatten)]
        options: Options,
        #[command(flatten)]
        flags: ReleaseFlags,
    },
    /// Prints the CRDs that the chart installs
    Crds,
}

#[tokio::main(worker_threads = 2)]
async fn main() -> ExitCode {
    exit_code(match parse_arguments() {
        Command::Run(options) => commands::run::run(options).await,
        Command::Join(options) => commands::join::join(options).await,
        Command::Unjoin(options) => commands::unjoin::unjoin(options).await,
        Command::Convert(options) => commands::convert::convert(options).await,
        Command::Status(options) => commands::status::status(options).await,
        Command::Release { options, flags } => commands::release::release(options, &flags).await,
        Command::Crds => commands::crds::crds(),
    })
}

//! Keeps a cStor pool's ZFS volumes in step with its CStorVolumeReplicas, and reports on the pool.
//!
//! | Module | Holds |
//! |---|---|
//! | `api` | OpenEBS's resources, their labels and phases, and the reasons |
//! | `model` | The pool's inventory and identity, and a replica's validated spec |
//! | `plan` | Whose a dataset is, the next step for a replica, and what a status says |
//! | `watches`, `metrics` | The caches, and the metrics |
//! | `engine` | Calls to `zfs` and `zpool`, and the cached inventory |
//! | `controller` | The reconciles of replicas and of the pool, and the periodic resync |
//! | `commands` | One file for each subcommand |

mod api;
mod commands;
mod controller;
mod engine;
mod metrics;
mod model;
mod plan;
mod watches;

use std::process::ExitCode;

use clap::Parser;
use quintet::app::{exit_code, parse_arguments};

use crate::{
    api::names::NAME,
    commands::{PoolFlags, abandon, check, install, probe, run},
};

#[derive(Parser)]
#[command(name = NAME, version, about, long_about = None)]
enum Command {
    /// Runs the controller
    Run(Box<run::Options>),
    /// Lists what the controller would create, destroy or find amiss, and changes nothing
    Check(check::Options),
    /// Removes the finalizer from a deleted replica whose pool and controller have gone for good
    Abandon(abandon::Options),
    /// Fails if the engine does not answer, or the pool cannot be written. It is the engine's liveness probe
    Probe(PoolFlags),
    /// Prints the CRDs that the chart installs: none, as they belong to OpenEBS
    Crds,
    /// Copies this program into a folder, for a container of the engine's image to run
    Install(install::Options),
}

#[tokio::main(worker_threads = 2)]
async fn main() -> ExitCode {
    exit_code(match parse_arguments() {
        Command::Run(options) => run::run(*options).await,
        Command::Check(options) => check::run(&options).await,
        Command::Abandon(options) => abandon::run(&options).await,
        Command::Probe(pool) => probe::run(&pool).await,
        Command::Crds => Ok(()),
        Command::Install(options) => install::run(&options),
    })
}

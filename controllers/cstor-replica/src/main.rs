//! Does the work of OpenEBS's pool sidecar for one cStor pool, and copies volumes out of it.
//!
//! | Module | Holds |
//! |---|---|
//! | `api` | OpenEBS's resources, their labels and phases, and the reasons |
//! | `model` | The pool's inventory, disks and identity, and validated specs |
//! | `plan` | The decisions: the next step for a replica, the pool or a transfer, and what a status says |
//! | `watches`, `metrics` | The caches, and the metrics |
//! | `engine`, `devices` | Calls to `zfs` and `zpool`, and to `blkid` |
//! | `export` | A volume as a raw image or as files |
//! | `controller` | The reconciles, and the periodic resync |
//! | `commands` | The subcommands |

mod api;
mod commands;
mod controller;
mod devices;
mod engine;
mod export;
mod metrics;
mod model;
mod plan;
mod watches;

use std::process::ExitCode;

use clap::Parser;
use quintet::app::{exit_code, parse_arguments};

use crate::{
    api::names::NAME,
    commands::{PoolFlags, abandon, check, install, probe, run, sidecar},
};

#[derive(Parser)]
#[command(name = NAME, version, about, long_about = None)]
enum Command {
    /// Runs the controller
    Run(Box<run::Options>),
    /// Lists what the controller would create, destroy or find amiss, and changes nothing
    Check(check::Options),
    /// Writes a volume as a raw, sparse image or as files. It needs the engine, and no Kubernetes
    Export(commands::export::Options),
    /// Makes a pool's pod run the controller in place of OpenEBS's sidecar. The chart runs it
    TakeOver(sidecar::TakeOverOptions),
    /// Gives a pool's pod its sidecar back. The chart runs it
    HandBack(sidecar::Options),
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
        Command::Export(options) => commands::export::run(&options).await,
        Command::TakeOver(options) => sidecar::take_over(&options).await,
        Command::HandBack(options) => sidecar::hand_back(&options).await,
        Command::Abandon(options) => abandon::run(&options).await,
        Command::Probe(pool) => probe::run(&pool).await,
        Command::Crds => Ok(()),
        Command::Install(options) => install::run(&options),
    })
}

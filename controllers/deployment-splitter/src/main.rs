//! Runs one Deployment across several clusters.
//!
//! A [`split`] or a [`root`] is a [`workload`]. Its pass reads caches, makes a [`plan`], and
//! leaves an order with each [`member`], whose own tasks carry it out. So no pass waits for a member.

mod api;
mod member;
mod model;
mod plan;
mod root;
mod split;
mod workload;

use std::{process::ExitCode, sync::Arc};

use clap::Parser;
use kube::CustomResourceExt;
use quintet::app::{App, Flags, ReleaseFlags};

use crate::workload::{Queues, Spreader};

const NAME: &str = "deployment-splitter";
const FINALIZER: &str = "quintet.dev/deployment-splitter";

#[derive(Parser)]
#[command(name = NAME, version, about, long_about = None)]
enum Command {
    /// Runs the controller
    Run(Options),
    /// Stops the controller and drops our finalizers. The copies in the members keep running
    Release {
        #[command(flatten)]
        options: Options,
        #[command(flatten)]
        flags: ReleaseFlags,
    },
    /// Prints the CRDs that the chart installs
    Crds,
}

#[derive(clap::Args)]
#[group(skip)]
struct Options {
    /// Also split Deployments that are labelled quintet.dev/split=true. The hub must run no Deployment controller
    #[arg(long, env = "QUINTET_SPLIT_ROOTS", value_parser = quintet::parse::parse_bool)]
    split_roots: bool,
    #[command(flatten)]
    members: member::Options,
    #[command(flatten)]
    timing: plan::Timing,
    #[command(flatten)]
    common: Flags,
}

#[tokio::main(worker_threads = 2)]
async fn main() -> ExitCode {
    quintet::app::exit_code(match quintet::app::parse_arguments() {
        Command::Run(options) => run(options).await,
        Command::Release { options, flags } => release(options, &flags).await,
        Command::Crds => quintet::app::crd::print([
            api::split::DeploymentSplit::crd(),
            api::target::SyncTarget::crd(),
        ]),
    })
}

async fn run(options: Options) -> anyhow::Result<()> {
    let mut app = App::new(NAME, &options.common).await?;
    let queues = Queues::new(&mut app, options.split_roots);
    let copy_secrets = options.members.copy_secrets;
    let members = member::manage(&mut app, options.members, options.timing, queues.clone());
    let spreader = Arc::new(Spreader::start(
        &mut app,
        members,
        queues.clone(),
        options.timing,
        copy_secrets,
    ));
    root::manage(&mut app, &queues, spreader.clone());
    split::manage(&mut app, &queues, spreader);
    app.run().await
}

async fn release(options: Options, flags: &ReleaseFlags) -> anyhow::Result<()> {
    let mut app = App::releasing(NAME, &options.common, flags).await?;
    let queues = Queues::new(&mut app, options.split_roots);
    let hub = app.cluster.unfenced();
    app.add_controller(&queues.splits.0, &queues.splits.1, split::Releaser);
    app.run().await?;
    Ok(root::release(&hub, &queues).await?)
}

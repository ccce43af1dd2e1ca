//! Runs one Deployment across several clusters.

mod api;
mod member;
mod split;

use std::process::ExitCode;

use clap::Parser;
use kube::CustomResourceExt;
use quintet::{App, Flags};

const NAME: &str = "deployment-splitter";

#[derive(Parser)]
#[command(name = NAME, version, about, long_about = None)]
enum Command {
    /// Runs the controller
    Run(Box<Options>),
    /// Prints the CRDs that the chart installs
    Crds,
}

#[derive(clap::Args)]
struct Options {
    /// Marks our copies in the members. Hubs that share a member need different ids
    #[arg(long, env = "QUINTET_HUB_ID", default_value = "hub")]
    hub_id: String,
    #[command(flatten)]
    common: Flags,
}

#[tokio::main(worker_threads = 2)]
async fn main() -> ExitCode {
    quintet::exit_code(match Command::parse() {
        Command::Run(options) => run(*options).await,
        Command::Crds => quintet::crd::print([api::split::DeploymentSplit::crd(), api::target::SyncTarget::crd()]),
    })
}

async fn run(options: Options) -> anyhow::Result<()> {
    let mut app = App::new(NAME, &options.common).await?;
    let splits = split::Splits::watch(&mut app);
    let members = member::manage(&mut app, options.hub_id, splits.clone());
    split::manage(&mut app, &splits, members);
    app.run().await
}

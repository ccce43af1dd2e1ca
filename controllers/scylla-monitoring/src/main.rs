//! Turns a ScyllaDBMonitoring into Prometheus, Grafana, dashboards and alerts.

mod api;
mod certificates;
mod health;
mod pass;
mod render;
mod secrets;
mod stack;

use std::process::ExitCode;

use clap::Parser;
use kube::CustomResourceExt;
use quintet::{App, Flags};

const NAME: &str = "scylla-monitoring";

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
    /// The image of every Grafana
    #[arg(long, env = "QUINTET_GRAFANA_IMAGE", default_value = "grafana/grafana:12.4.6")]
    grafana_image: String,
    /// The version of every managed Prometheus
    #[arg(long, env = "QUINTET_PROMETHEUS_VERSION", default_value = "v3.12.0")]
    prometheus_version: String,
    #[command(flatten)]
    common: Flags,
}

#[tokio::main(worker_threads = 2)]
async fn main() -> ExitCode {
    quintet::exit_code(match Command::parse() {
        Command::Run(options) => run(*options).await,
        Command::Crds => quintet::crd::print([api::ScyllaDBMonitoring::crd()]),
    })
}

async fn run(options: Options) -> anyhow::Result<()> {
    let mut app = App::new(NAME, &options.common).await?;
    let settings = stack::Settings {
        grafana_image: options.grafana_image,
        prometheus_version: options.prometheus_version,
        prometheus_role: format!("{}-{}-prometheus", app.namespace, app.instance),
    };
    pass::manage(&mut app, settings);
    app.run().await
}

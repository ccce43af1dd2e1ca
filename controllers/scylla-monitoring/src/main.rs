//! Turns a ScyllaDBMonitoring into Prometheus, Grafana, dashboards and alerts.
//!
//! ```text
//! stack (the spec) --+--> plan -> pass -> health (the status)
//! surroundings ------+
//! ```

mod api;
mod certificates;
mod dashboards;
mod health;
mod pass;
mod plan;
mod private_key;
mod promql;
mod rules;
mod spelling;
mod stack;
mod surroundings;

use std::process::ExitCode;

use clap::Parser;
use quintet::app::{App, Flags, ReleaseFlags};

use crate::api::Group;

const NAME: &str = "scylla-monitoring";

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
    Crds(Api),
}

#[derive(clap::Args)]
struct Api {
    /// The API group of the ScyllaDBMonitorings to serve
    #[arg(
        long,
        env = "QUINTET_API_GROUP",
        default_value = "scylla.scylladb.com",
        value_name = "GROUP"
    )]
    api_group: Group,
}

#[derive(clap::Args)]
struct Options {
    #[command(flatten)]
    api: Api,
    /// The image of every Grafana
    #[arg(
        long,
        env = "QUINTET_GRAFANA_IMAGE",
        default_value = "grafana/grafana:12.4.6"
    )]
    grafana_image: String,
    /// The version of every managed Prometheus
    #[arg(long, env = "QUINTET_PROMETHEUS_VERSION", default_value = "v3.12.0")]
    prometheus_version: String,
    /// The image of that version [default: Prometheus Operator's]
    #[arg(long, env = "QUINTET_PROMETHEUS_IMAGE")]
    prometheus_image: Option<String>,
    #[command(flatten)]
    common: Flags,
}

#[tokio::main(worker_threads = 2)]
async fn main() -> ExitCode {
    quintet::app::exit_code(match quintet::app::parse_arguments() {
        Command::Run(options) => run(*options, None).await,
        Command::Release { options, flags } => run(*options, Some(flags)).await,
        Command::Crds(api) => quintet::app::crd::print([api.api_group.crd()]),
    })
}

async fn run(options: Options, release: Option<ReleaseFlags>) -> anyhow::Result<()> {
    let mut app = match &release {
        Some(flags) => App::releasing(NAME, &options.common, flags).await?,
        None => App::new(NAME, &options.common).await?,
    };
    let settings = stack::Settings {
        grafana_image: options.grafana_image,
        prometheus_version: options.prometheus_version,
        prometheus_image: options.prometheus_image.filter(|image| !image.is_empty()),
    };
    pass::manage(&mut app, options.api.api_group, settings);
    app.run().await
}

//! `run` and `release`, which are the same controller.

use quintet::{
    app::{App, Flags, ReleaseFlags},
    queue::Queue,
};

use crate::{
    api::{Group, names::NAME},
    controller::Context,
    model::Settings,
    watches::Watches,
};

#[derive(clap::Args)]
pub struct GroupFlag {
    /// The API group of the ScyllaDBMonitorings to serve
    #[arg(
        long,
        env = "QUINTET_API_GROUP",
        default_value = "scylla.scylladb.com",
        value_name = "GROUP"
    )]
    pub api_group: Group,
}

#[derive(clap::Args)]
pub struct Options {
    #[command(flatten)]
    group: GroupFlag,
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

/// Runs the controller. With `release`, it only removes its finalizers, and then exits.
pub async fn run(options: Options, release: Option<ReleaseFlags>) -> anyhow::Result<()> {
    let mut app = match &release {
        Some(flags) => App::releasing(NAME, &options.common, flags).await?,
        None => App::new(NAME, &options.common).await?,
    };
    let settings = Settings {
        grafana_image: options.grafana_image,
        prometheus_version: options.prometheus_version,
        prometheus_image: options.prometheus_image.filter(|image| !image.is_empty()),
    };

    let queue = Queue::new(NAME);
    let watches = Watches::start(&mut app, options.group.api_group, &queue);
    let stacks = watches.stacks.clone();
    let context = Context::new(&app, settings, watches, &queue);
    app.add_controller(&queue, &stacks, context);
    app.run().await
}

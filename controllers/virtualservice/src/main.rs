//! Gives each Istio sidecar only the services that its workload calls.
//!
//! ```text
//! mesh (caches) -> survey --+--> plan -> pass -> Sidecar, Telemetry
//! learning -> CallRecord ---+
//! ```

mod api;
mod commands;
mod evidence;
mod host;
mod learning;
mod mesh;
mod metrics;
mod pass;
mod plan;
mod record;
mod settings;
mod survey;
#[cfg(test)]
mod tests;

use std::{net::SocketAddr, process::ExitCode, time::Duration};

use clap::Parser;
use kube::CustomResourceExt;
use quintet::{
    app::{App, Flags, ReleaseFlags},
    meta::Key,
    parse::{parse_duration, parse_name},
};

use crate::{
    learning::notebook::Notebook,
    mesh::Mesh,
    metrics::METRICS,
    pass::{Conduct, seed},
    record::Timing,
    settings::{FirstCall, Settings},
};

const NAME: &str = "virtualservice";

#[derive(Parser)]
#[command(name = NAME, version, about, long_about = None)]
enum Command {
    /// Runs the controller and its access-log service
    Run(Options),
    /// Lists a caller's imports with their reasons, or says why it is not restricted
    Explain(commands::explain::Options),
    /// Prints the learned call graph
    Graph(commands::graph::Options),
    /// Stops the controller and removes all that it has written, learned calls included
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
struct Options {
    /// How a call to a host that is not yet imported travels [default: only observe, and write no Sidecars]
    #[arg(long, env = "QUINTET_FIRST_CALL", ignore_case = true)]
    first_call: Option<FirstCall>,
    /// Where to serve Envoy's access-log gRPC service
    #[arg(
        long,
        env = "QUINTET_ACCESS_LOG_ADDRESS",
        default_value = "[::]:9090",
        value_name = "ADDRESS"
    )]
    access_log_address: SocketAddr,
    /// Istio's root namespace, whose policies hold for the whole mesh
    #[arg(long, env = "QUINTET_ROOT_NAMESPACE", default_value = "istio-system", value_parser = parse_name)]
    root_namespace: String,
    /// Where istiod and its mesh configuration are [default: the root namespace]
    #[arg(long, env = "QUINTET_ISTIO_NAMESPACE", value_parser = parse_name)]
    istio_namespace: Option<String>,
    /// The cluster's DNS domain
    #[arg(long, env = "QUINTET_CLUSTER_DOMAIN", default_value = "cluster.local", value_parser = host::parse_domain)]
    cluster_domain: String,
    /// Warn when a caller's pods have sent no log for this long
    #[arg(long, env = "QUINTET_SILENCE_AFTER", default_value = "1h", value_parser = parse_period, value_name = "TIME")]
    silence_after: Duration,
    /// Forget an HTTP callee that has not been called for this long [default: never]
    #[arg(long, env = "QUINTET_FORGET_AFTER", value_parser = parse_period, value_name = "TIME")]
    forget_after: Option<Duration>,
    /// Have restricted callers log only calls to hosts that they do not import
    #[arg(long, env = "QUINTET_LOG_MISSES_ONLY", value_parser = quintet::parse::parse_bool, conflicts_with = "forget_after")]
    log_misses_only: bool,
    /// A Prometheus with Istio's metrics, to ask once for each caller's earlier calls
    #[arg(long, env = "QUINTET_PROMETHEUS_ADDRESS", value_parser = seed::parse_address, value_name = "URL")]
    prometheus_address: Option<http::Uri>,
    /// How far back to ask
    #[arg(long, env = "QUINTET_PROMETHEUS_WINDOW", default_value = "168h", value_parser = parse_duration, value_name = "TIME")]
    prometheus_window: Duration,
    #[command(flatten)]
    common: Flags,
}

/// A quarter of it is the time between two heartbeats, each of which is a write.
fn parse_period(text: &str) -> Result<Duration, String> {
    Some(parse_duration(text)?)
        .filter(|period| period.as_secs() >= 2)
        .ok_or_else(|| "must be at least 2s".into())
}

impl Options {
    fn settings(&self, app: &App) -> Settings {
        Settings {
            first_call: self.first_call,
            root_namespace: self.root_namespace.clone(),
            istio_namespace: self
                .istio_namespace
                .as_ref()
                .unwrap_or(&self.root_namespace)
                .clone(),
            domain: self.cluster_domain.clone(),
            own_service: Key::new(&app.namespace, &app.instance),
        }
    }

    fn conduct(&self) -> anyhow::Result<Conduct> {
        let prometheus = self
            .prometheus_address
            .clone()
            .map(|url| seed::Prometheus::new(url, self.prometheus_window));
        Ok(Conduct {
            timing: Timing {
                silence_after: self.silence_after,
                forget_after: self.forget_after,
            },
            log_misses_only: self.log_misses_only,
            prometheus: prometheus.transpose()?,
        })
    }
}

#[tokio::main(worker_threads = 2)]
async fn main() -> ExitCode {
    quintet::app::exit_code(match quintet::app::parse_arguments() {
        Command::Run(options) => run(options).await,
        Command::Explain(options) => commands::explain::run(options).await,
        Command::Graph(options) => commands::graph::run(options).await,
        Command::Release { options, flags } => release(options, &flags).await,
        Command::Crds => quintet::app::crd::print([api::CallRecord::crd()]),
    })
}

async fn run(options: Options) -> anyhow::Result<()> {
    let mut app = App::new(NAME, &options.common).await?;
    let listener = quintet::net::listen(options.access_log_address)?;
    let settings = options.settings(&app);
    let conduct = options.conduct()?;
    let mesh = Mesh::start(&app.cluster, app.scope.clone(), &settings);
    let timing = conduct.timing;
    let records = app.cache(app.watch(api::CALL_RECORD));
    METRICS.follow(&records);
    let surveys = pass::manage(&mut app, &mesh, &records, &settings, conduct);
    let notebook = Notebook::new(&app, mesh, surveys, records, timing);
    learning::serve(&mut app, listener, notebook);
    app.run().await
}

async fn release(options: Options, flags: &ReleaseFlags) -> anyhow::Result<()> {
    let mut app = App::releasing(NAME, &options.common, flags).await?;
    let settings = options.settings(&app);
    let mesh = Mesh::start(&app.cluster, app.scope.clone(), &settings);
    let records = app.optional_cache(app.watch(api::CALL_RECORD));
    pass::manage(&mut app, &mesh, &records, &settings, options.conduct()?);
    app.run().await
}

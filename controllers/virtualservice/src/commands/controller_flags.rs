//! The flags that `run` and `release` share.

use std::{net::SocketAddr, path::PathBuf, time::Duration};

use quintet::{
    app::{App, Flags},
    client::prometheus::Address,
    meta::Key,
    parse::{parse_bool, parse_duration, parse_name},
};

use crate::{
    api::{FirstCall, Settings},
    controller::Options,
    learning::seed::{self, Seeder},
    model::host,
    plan::timing::Timing,
};

#[derive(clap::Args)]
pub struct ControllerFlags {
    /// Whether callers are restricted
    #[arg(
        long,
        env = "QUINTET_FIRST_CALL",
        default_value = "mtls",
        ignore_case = true
    )]
    first_call: FirstCall,
    /// Keep a host lazy under a route that sets only timeouts and retries. Its first call goes
    /// without them
    #[arg(long, env = "QUINTET_LAZY_ROUTES", value_parser = parse_bool)]
    lazy_routes: bool,
    /// Where to serve Envoy's access-log gRPC service
    #[arg(
        long,
        env = "QUINTET_ACCESS_LOG_ADDRESS",
        default_value = "[::]:9090",
        value_name = "ADDRESS"
    )]
    pub access_log_address: SocketAddr,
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
    #[arg(long, env = "QUINTET_LOG_MISSES_ONLY", value_parser = parse_bool, conflicts_with_all = ["forget_after", "lazy_routes"])]
    log_misses_only: bool,
    /// A Prometheus with Istio's metrics, to ask for each caller's earlier calls
    #[arg(long, env = "QUINTET_PROMETHEUS_ADDRESS", value_parser = seed::parse_address, value_name = "URL")]
    prometheus_address: Option<Address>,
    /// A file with a bearer token for it, or with the value of an Authorization header
    #[arg(
        long,
        env = "QUINTET_PROMETHEUS_AUTHORIZATION_FILE",
        value_name = "PATH"
    )]
    prometheus_authorization_file: Option<PathBuf>,
    /// A PEM file with its CA [default: the system's CAs]
    #[arg(long, env = "QUINTET_PROMETHEUS_CA_FILE", value_name = "PATH")]
    prometheus_ca_file: Option<PathBuf>,
    /// How far back to ask
    #[arg(long, env = "QUINTET_PROMETHEUS_WINDOW", default_value = "168h", value_parser = parse_duration, value_name = "TIME")]
    prometheus_window: Duration,
    #[command(flatten)]
    pub common: Flags,
}

/// Parses a period of at least two seconds. Each quarter of the period costs a write, the
/// heartbeat.
fn parse_period(text: &str) -> Result<Duration, String> {
    let period = parse_duration(text)?;
    if period < Duration::from_secs(2) {
        return Err("must be at least 2s".into());
    }
    Ok(period)
}

impl ControllerFlags {
    /// The flags that bear on the index.
    pub fn settings(&self, app: &App) -> Settings {
        Settings {
            observe_only: self.first_call == FirstCall::None,
            lazy_routes: self.lazy_routes,
            log_misses_only: self.log_misses_only,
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

    /// The Prometheus to seed from, if there is one.
    pub fn seeder(&self) -> anyhow::Result<Option<Seeder>> {
        let seeder = |address| {
            let authorization_file = self.prometheus_authorization_file.clone();
            Seeder::new(
                address,
                self.prometheus_window,
                authorization_file,
                self.prometheus_ca_file.as_deref(),
            )
        };
        self.prometheus_address.clone().map(seeder).transpose()
    }

    /// The flags that bear on a reconcile.
    pub fn options(&self, seeder: Option<Seeder>) -> Options {
        Options {
            timing: Timing {
                silence_after: self.silence_after,
                forget_after: self.forget_after,
            },

            seeder,
        }
    }
}

//! The flags that `run` and `release` share.

use std::{net::SocketAddr, time::Duration};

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
    /// How a call to a host that is not yet imported travels [default: only observe, and write no
    /// Sidecars]
    #[arg(long, env = "QUINTET_FIRST_CALL", ignore_case = true)]
    first_call: Option<FirstCall>,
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
    #[arg(long, env = "QUINTET_LOG_MISSES_ONLY", value_parser = parse_bool, conflicts_with = "forget_after")]
    log_misses_only: bool,
    /// A Prometheus with Istio's metrics, to ask once for each caller's earlier calls
    #[arg(long, env = "QUINTET_PROMETHEUS_ADDRESS", value_parser = seed::parse_address, value_name = "URL")]
    prometheus_address: Option<Address>,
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

    /// The flags that bear on a reconcile.
    pub fn options(&self) -> anyhow::Result<Options> {
        let seeder = match &self.prometheus_address {
            Some(address) => Some(Seeder::new(address.clone(), self.prometheus_window)?),
            None => None,
        };
        Ok(Options {
            timing: Timing {
                silence_after: self.silence_after,
                forget_after: self.forget_after,
            },
            log_misses_only: self.log_misses_only,
            seeder,
        })
    }
}

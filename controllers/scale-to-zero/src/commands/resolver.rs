//! `scale-to-zero resolver`: runs the proxy.

use std::{net::IpAddr, time::Duration};

use clap::builder::RangedU64ValueParser;
use quintet::app::{App, Flags};

use super::own_pod::{OwnPod, raise_open_file_limit};
use crate::{
    api::names::NAME,
    model::route::PORTS,
    resolver::{self, Config, limits::Limits},
};

// An ingress may dial a resolver on a Service's `targetPort`. With the usual admin port, 8080, it
// would then reach the admin server.
#[derive(clap::Args)]
#[group(skip)]
#[command(mut_arg("admin_address", |flag| flag.default_value("[::]:30999")))]
pub struct Options {
    #[command(flatten)]
    pod: OwnPod,
    /// The addresses of this pod. A shutdown waits until no slice leads to them
    #[arg(long, env = "QUINTET_POD_IPS", value_delimiter = ',')]
    pod_ips: Vec<IpAddr>,
    /// The address on which the services' ports are opened [default: all]
    #[arg(long, env = "QUINTET_LISTEN_IP")]
    listen_ip: Option<IpAddr>,
    /// Opens port 8012, where this header, or else Host, names the Service
    #[arg(long, env = "QUINTET_ROUTE_HEADER", value_name = "NAME")]
    route_header: Option<http::HeaderName>,
    /// How many cores it may keep busy
    #[arg(long, env = "QUINTET_THREADS", default_value_t = 2, value_parser = RangedU64ValueParser::<usize>::new().range(1..=256))]
    pub threads: usize,
    #[command(flatten)]
    limits: Limits,
    #[command(flatten)]
    common: Flags,
}

/// Runs the resolver until it has drained after SIGTERM.
pub async fn run(options: Options) -> anyhow::Result<()> {
    let admin_port = options.common.admin_address.port();
    anyhow::ensure!(
        !PORTS.contains(&admin_port),
        "--admin-address cannot have port {admin_port}: {} to {} are for services",
        PORTS.start,
        PORTS.end - 1
    );
    raise_open_file_limit();

    let mut app = App::new(NAME, &options.common).await?;
    // The resolver bounds its own drain, and the pod's grace period bounds it from outside.
    app.drain_timeout = Duration::MAX;
    let config = Config {
        author: options.pod.author(&app),
        pod_ips: options.pod_ips,
        listen_ip: options.listen_ip,
        route_header: options.route_header,
        limits: options.limits,
    };
    resolver::start(&mut app, config);
    app.run().await
}

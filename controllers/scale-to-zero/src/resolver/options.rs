//! The resolver's flags.

use std::{net::IpAddr, time::Duration};

use clap::{ArgAction, builder::RangedU64ValueParser};
use quintet::{app::Flags, parse::parse_duration};

use crate::api::tuning::Dial;

// An ingress may dial a resolver on a Service's `targetPort`. The usual 8080 would then be our admin server.
#[derive(clap::Args)]
#[group(skip)]
#[command(mut_arg("admin_address", |flag| flag.default_value("[::]:30999")))]
pub struct Options {
    /// The name of this pod, under which it reports
    #[arg(long, env = "QUINTET_POD_NAME")]
    pub(super) pod_name: String,
    /// The UID of this pod, with which its report is deleted
    #[arg(long, env = "QUINTET_POD_UID")]
    pub(super) pod_uid: String,
    /// The addresses of this pod. A shutdown waits until no slice leads to them
    #[arg(long, env = "QUINTET_POD_IPS", value_delimiter = ',')]
    pub(super) pod_ips: Vec<IpAddr>,
    /// The address on which the services' ports are opened [default: all]
    #[arg(long, env = "QUINTET_LISTEN_IP")]
    pub(super) listen_ip: Option<IpAddr>,
    /// Opens port 8012, where this header, or else Host, names the Service
    #[arg(long, env = "QUINTET_ROUTE_HEADER", value_name = "NAME")]
    pub(super) route_header: Option<http::HeaderName>,
    /// How many cores it may keep busy
    #[arg(long, env = "QUINTET_THREADS", default_value_t = 2, value_parser = RangedU64ValueParser::<usize>::new().range(1..=256))]
    pub threads: usize,
    #[command(flatten)]
    pub(super) limits: Limits,
    #[command(flatten)]
    pub(super) common: Flags,
}

#[derive(Clone, clap::Args)]
pub(super) struct Limits {
    /// How long a request waits for a pod
    #[arg(long, env = "QUINTET_HOLD_TIMEOUT", default_value = "10m", value_parser = parse_duration, value_name = "TIME")]
    pub(super) hold_timeout: Duration,
    /// How many requests may wait at once. No service gets more than are still free
    #[arg(long, env = "QUINTET_MAX_HELD", default_value_t = 20_000, value_parser = positive())]
    pub(super) max_held: usize,
    /// How many of them may be for one service
    #[arg(long, env = "QUINTET_MAX_HELD_PER_SERVICE", default_value_t = 10_000, value_parser = positive())]
    pub(super) max_held_per_service: usize,
    /// How many clients may be connected at once. No service gets more than are still free
    #[arg(long, env = "QUINTET_MAX_CONNECTIONS", default_value_t = 50_000, value_parser = positive())]
    pub(super) max_connections: usize,
    /// How many MiB of large headers and held bodies may be in memory, socket buffers included. No service gets more than are still free
    #[arg(long, env = "QUINTET_MAX_BUFFERED_MIB", default_value_t = 128, value_parser = positive())]
    pub(super) max_buffered_mib: usize,
    /// How long a new HTTP connection may take over its request line, and again over its headers
    #[arg(long, env = "QUINTET_HEADER_TIMEOUT", default_value = "10s", value_parser = parse_duration, value_name = "TIME")]
    pub(super) header_timeout: Duration,
    /// How many requests of a backlog may be unanswered at first. It doubles each second
    #[arg(long, env = "QUINTET_RELEASE_WINDOW", default_value_t = 32, value_parser = positive())]
    pub(super) release_window: usize,
    /// Run a starting pod's own probes, and release requests as soon as they pass
    #[arg(long, env = "QUINTET_EARLY_RELEASE", default_value_t = true, action = ArgAction::Set)]
    #[arg(num_args = 0..=1, default_missing_value = "true")]
    pub(super) early_release: bool,
    /// How workloads are reached
    #[arg(long, env = "QUINTET_DIAL", default_value = "pods")]
    pub(super) dial: Dial,
    /// How long the nodes are given to act on a change of endpoints
    #[arg(long, env = "QUINTET_SETTLE_TIME", default_value = "5s", value_parser = parse_duration, value_name = "TIME")]
    pub(super) settle_time: Duration,
    /// How long a shutdown waits for open requests, once none is held [default: until the pod is killed]
    #[arg(long, env = "QUINTET_DRAIN_TIMEOUT", value_parser = parse_duration, value_name = "TIME")]
    pub(super) drain_timeout: Option<Duration>,
}

fn positive() -> RangedU64ValueParser<usize> {
    RangedU64ValueParser::new().range(1..)
}

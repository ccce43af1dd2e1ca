//! The resolver's limits and defaults, which are flags of `scale-to-zero resolver`.

use std::time::Duration;

use clap::{ArgAction, builder::RangedU64ValueParser};
use quintet::parse::parse_duration;

use crate::api::tuning::Dial;

// A doc comment here would become the subcommand's help text.
#[derive(Clone, clap::Args)]
pub struct Limits {
    /// How long a request waits for a pod
    #[arg(long, env = "QUINTET_HOLD_TIMEOUT", default_value = "10m", value_parser = parse_duration, value_name = "TIME")]
    pub hold_timeout: Duration,
    /// How many requests may wait at once. No service gets more than are still free
    #[arg(long, env = "QUINTET_MAX_HELD", default_value_t = 20_000, value_parser = positive())]
    pub max_held: usize,
    /// How many of them may be for one service
    #[arg(long, env = "QUINTET_MAX_HELD_PER_SERVICE", default_value_t = 10_000, value_parser = positive())]
    pub max_held_per_service: usize,
    /// How many clients may be connected at once. No service gets more than are still free
    #[arg(long, env = "QUINTET_MAX_CONNECTIONS", default_value_t = 50_000, value_parser = positive())]
    pub max_connections: usize,
    /// How many MiB of large headers and held bodies may be in memory, socket buffers included. No service gets more than are still free
    #[arg(long, env = "QUINTET_MAX_BUFFERED_MIB", default_value_t = 128, value_parser = positive())]
    pub max_buffered_mib: usize,
    /// How long a new HTTP connection may take over its request line, and again over its headers
    #[arg(long, env = "QUINTET_HEADER_TIMEOUT", default_value = "10s", value_parser = parse_duration, value_name = "TIME")]
    pub header_timeout: Duration,
    /// How many requests of a backlog may be unanswered at first. It doubles each second
    #[arg(long, env = "QUINTET_RELEASE_WINDOW", default_value_t = 32, value_parser = positive())]
    pub release_window: usize,
    /// Run a starting pod's own probes, and release requests as soon as they pass
    #[arg(long, env = "QUINTET_EARLY_RELEASE", default_value_t = true, action = ArgAction::Set)]
    #[arg(num_args = 0..=1, default_missing_value = "true")]
    pub early_release: bool,
    /// How workloads are reached
    #[arg(long, env = "QUINTET_DIAL", default_value = "pods")]
    pub dial: Dial,
    /// How long the nodes are given to act on a change of endpoints
    #[arg(long, env = "QUINTET_SETTLE_TIME", default_value = "5s", value_parser = parse_duration, value_name = "TIME")]
    pub settle_time: Duration,
    /// How long a shutdown waits for open requests, once none is held [default: until the pod is killed]
    #[arg(long, env = "QUINTET_DRAIN_TIMEOUT", value_parser = parse_duration, value_name = "TIME")]
    pub drain_timeout: Option<Duration>,
}

fn positive() -> RangedU64ValueParser<usize> {
    RangedU64ValueParser::new().range(1..)
}

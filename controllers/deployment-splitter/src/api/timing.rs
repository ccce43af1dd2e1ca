//! The flags that say when replicas move.

use std::time::Duration;

use quintet::parse::parse_duration;

#[derive(Clone, Copy, clap::Args)]
#[expect(clippy::struct_field_names, reason = "they are the names of flags")]
pub struct Timing {
    /// How long an unreachable member keeps its share
    #[arg(long, env = "QUINTET_FAILOVER_AFTER", default_value = "60s", value_parser = parse_duration, value_name = "TIME")]
    pub failover_after: Duration,
    /// How long a member that has failed must be back before replicas return to it
    #[arg(long, env = "QUINTET_FAILBACK_AFTER", default_value = "2m", value_parser = parse_duration, value_name = "TIME")]
    pub failback_after: Duration,
    /// How long a member may be unable to run a replica before that moves to another
    #[arg(long, env = "QUINTET_SPILL_AFTER", default_value = "60s", value_parser = parse_duration, value_name = "TIME")]
    pub spill_after: Duration,
}

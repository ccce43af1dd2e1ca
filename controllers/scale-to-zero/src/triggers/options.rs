//! The flags that concern triggers.

use std::time::Duration;

use anyhow::anyhow;
use quintet::{
    client::prometheus::{AddressPolicy, Client},
    parse::parse_duration,
};

const QUERY_TIMEOUT: Duration = Duration::from_secs(5);
const MAX_RESPONSE_BYTES: usize = 64 * 1024;

#[derive(clap::Args)]
#[group(id = "triggers")]
pub struct Options {
    /// How often triggers are evaluated
    #[arg(long, env = "POLLING_INTERVAL", default_value = "30s", value_parser = parse_duration, value_name = "TIME")]
    polling_interval: Duration,
    /// The Prometheus of triggers that name none
    #[arg(
        long,
        env = "PROMETHEUS_TRIGGER_SERVER_ADDRESS",
        value_name = "URL",
        hide_env_values = true
    )]
    prometheus_address: Option<String>,
    /// The Authorization header for that Prometheus, and for no other
    #[arg(
        long,
        env = "PROMETHEUS_TRIGGER_AUTHORIZATION_HEADER",
        value_name = "VALUE",
        hide_env_values = true
    )]
    prometheus_authorization: Option<String>,
    /// The only other servers that triggers may name, as host or host:port [default: all but local addresses]
    #[arg(
        long,
        env = "PROMETHEUS_TRIGGER_ALLOWED_SERVER_ADDRESSES",
        value_delimiter = ',',
        value_name = "HOSTS"
    )]
    prometheus_allowed_addresses: Vec<String>,
}

/// The [`Options`], checked.
pub struct Polling {
    pub(super) prometheus: Client,
    pub(super) interval: Duration,
}

impl Options {
    /// Checks the flags, and makes the Prometheus client.
    pub fn polling(&self) -> anyhow::Result<Polling> {
        let address = self.prometheus_address.as_deref().and_then(non_blank);
        let default = address.map(|address| address.parse()).transpose();
        let policy = AddressPolicy {
            default: default.map_err(|why| anyhow!("--prometheus-address: {why}"))?,
            default_authorization: self.prometheus_authorization.as_deref().and_then(non_blank),
            allowed: self
                .prometheus_allowed_addresses
                .iter()
                .filter_map(|entry| non_blank(entry))
                .collect(),
        };
        Ok(Polling {
            prometheus: Client::new(policy, QUERY_TIMEOUT, MAX_RESPONSE_BYTES)?,
            interval: self.polling_interval,
        })
    }
}

fn non_blank(text: &str) -> Option<String> {
    match text.trim() {
        "" => None,
        text => Some(text.to_owned()),
    }
}

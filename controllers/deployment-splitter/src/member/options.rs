//! The flags that say how members are reached.

use std::time::Duration;

use quintet::parse::{parse_bool, parse_duration};

#[derive(Clone, clap::Args)]
#[group(id = "members")]
pub struct Options {
    /// Marks this hub's copies in the members. A hub that is rebuilt with the same id takes them
    /// over
    #[arg(long, env = "QUINTET_HUB_ID", default_value = "hub", value_parser = parse_label_value)]
    pub hub_id: String,
    /// How often each member is probed
    #[arg(long, env = "QUINTET_PROBE_PERIOD", default_value = "5s", value_parser = parse_duration, value_name = "TIME")]
    pub probe_period: Duration,
    /// Let members' kubeconfigs run programs and read files in this pod
    #[arg(long, env = "QUINTET_TRUST_KUBECONFIGS", value_parser = parse_bool)]
    pub trust_kubeconfigs: bool,
    /// Let splits ask for their Secrets to be copied
    #[arg(long, env = "QUINTET_COPY_SECRETS", value_parser = parse_bool)]
    pub copy_secrets: bool,
}

fn parse_label_value(text: &str) -> Result<String, &'static str> {
    let is_separator = |c: char| "-_.".contains(c);
    let is_valid = (1..=63).contains(&text.len())
        && text.trim_matches(is_separator) == text
        && text
            .chars()
            .all(|c| c.is_ascii_alphanumeric() || is_separator(c));
    if is_valid {
        Ok(text.into())
    } else {
        Err("must be a label's value: up to 63 letters and digits, with inner '-', '_' or '.'")
    }
}

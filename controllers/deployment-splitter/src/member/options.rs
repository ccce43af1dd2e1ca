//! The flags that say how members are reached.

use std::time::Duration;

use quintet::parse::{parse_bool, parse_duration, parse_name};

use super::kubeconfig::decode;
use crate::model::{dependencies::OptIns, profile::Plugins};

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
    /// Let splits ask for their account's Roles and RoleBindings to be copied
    #[arg(long, env = "QUINTET_COPY_ROLES", value_parser = parse_bool)]
    pub copy_roles: bool,
    /// How often a token from `join` is renewed, unless half of its lifetime is less
    #[arg(long, env = "QUINTET_TOKEN_RENEWAL_PERIOD", default_value = "24h", value_parser = parse_duration, value_name = "TIME")]
    pub token_renewal_period: Duration,
    /// How often the pods' metrics are read for spec.autoscaling
    #[arg(long, env = "QUINTET_METRICS_PERIOD", default_value = "15s", value_parser = parse_duration, value_name = "TIME")]
    pub metrics_period: Duration,
    /// The namespace whose ClusterProfiles can be members
    #[arg(long, env = "QUINTET_CLUSTER_PROFILE_NAMESPACE", value_parser = parse_name, value_name = "NAMESPACE")]
    pub cluster_profile_namespace: Option<String>,
    /// The file that gives the credential plugin for each access provider of ClusterProfiles
    #[arg(long, env = "QUINTET_CLUSTERPROFILE_PROVIDER_FILE", value_parser = read_plugins, value_name = "FILE")]
    pub clusterprofile_provider_file: Option<Plugins>,
}

impl Options {
    /// What splits may ask to have copied.
    pub fn opt_ins(&self) -> OptIns {
        OptIns {
            secrets: self.copy_secrets,
            roles: self.copy_roles,
        }
    }
}

fn read_plugins(path: &str) -> Result<Plugins, String> {
    let bytes = std::fs::read(path).map_err(|error| error.to_string())?;
    let text = decode(&bytes).ok_or("it is not UTF-8 or UTF-16 text")?;
    quintet::meta::json::decode(&text)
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

//! The member clusters: reading them, and writing to them.
//!
//! The [`connector`] starts a [`monitor`] for each member, which keeps its entry in the [`register`]. While the
//! member answers there is a [`connection`], with a [`session`] for each namespace. A session's [`courier`] turns
//! each order into [`steps`], and carries out those [`writes`].

mod claims;
mod connection;
mod connector;
mod courier;
mod kubeconfig;
mod ledger;
mod monitor;
mod register;
mod session;
mod steps;
mod writes;

use std::time::Duration;

use quintet::parse::{parse_bool, parse_duration};

pub use self::{
    connector::{Members, manage},
    register::Reach,
    session::Session,
    steps::{Order, WantedCopy},
};

fn parse_label_value(text: &str) -> Result<String, &'static str> {
    let is_inner = |it: char| "-_.".contains(it);
    let is_valid = (1..=63).contains(&text.len())
        && text.trim_matches(is_inner) == text
        && text
            .chars()
            .all(|it| it.is_ascii_alphanumeric() || is_inner(it));
    is_valid
        .then(|| text.into())
        .ok_or("must be a label's value: up to 63 letters and digits, with inner '-', '_' or '.'")
}

#[derive(Clone, clap::Args)]
#[group(id = "members")]
pub struct Options {
    /// Marks our copies in the members. A hub that is rebuilt with the same id takes them over
    #[arg(long, env = "QUINTET_HUB_ID", default_value = "hub", value_parser = parse_label_value)]
    hub_id: String,
    /// How often each member is probed
    #[arg(long, env = "QUINTET_PROBE_PERIOD", default_value = "5s", value_parser = parse_duration, value_name = "TIME")]
    probe_period: Duration,
    /// Let members' kubeconfigs run programs and read files in this pod
    #[arg(long, env = "QUINTET_TRUST_KUBECONFIGS", value_parser = parse_bool)]
    trust_kubeconfigs: bool,
    /// Let splits ask for their Secrets to be copied
    #[arg(long, env = "QUINTET_COPY_SECRETS", value_parser = parse_bool)]
    pub copy_secrets: bool,
}

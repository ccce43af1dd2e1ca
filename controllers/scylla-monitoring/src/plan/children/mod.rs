//! The children that follow from the spec alone.

mod access;
mod common;
mod grafana;
mod grafana_config;
mod grafana_pod;
mod prometheus;
mod scrape;
mod selectors;
#[cfg(test)]
mod tests;

pub use common::{Wanted, config_map};
pub use grafana::for_grafana;
pub use grafana_config::{Mounted, needs_variable};
pub use prometheus::{check_prometheus, for_prometheus};

//! The kinds of children that the common crate does not name.

use quintet::meta::Kind;

const PROMETHEUS_OPERATOR: &str = "monitoring.coreos.com/v1";

pub const PROMETHEUS: Kind = Kind::new(PROMETHEUS_OPERATOR, "Prometheus", "prometheuses");
pub const SERVICE_MONITOR: Kind =
    Kind::new(PROMETHEUS_OPERATOR, "ServiceMonitor", "servicemonitors");
pub const PROMETHEUS_RULE: Kind =
    Kind::new(PROMETHEUS_OPERATOR, "PrometheusRule", "prometheusrules");

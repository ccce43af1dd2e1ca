//! The shapes of query that panels use. Each gives a line for every `$by`, unless it says otherwise.
//!
//! What is not measured is a gap. The one exception is a [lazy counter](promql::LAZY_COUNTERS), which is zero while
//! its node reports.

use crate::plan::promql::{self, CLIENTS, HOST_UP, NODE_SERIES, NODE_UP, rate, series};

pub const BY: &str = "$by";
/// Whichever of these the grouping keeps.
const GROUP: &str = "{{cluster}}{{dc}}{{instance}} {{shard}}";

pub struct Query {
    pub expr: String,
    pub legend: String,
}

impl Query {
    /// Tells it from the other queries of its panel.
    pub fn named(self, name: &str) -> Self {
        Self {
            legend: format!("{name} {}", self.legend).trim_end().into(),
            ..self
        }
    }
}

/// `expr` must itself be grouped by `$by`.
pub fn grouped(expr: impl Into<String>) -> Query {
    Query {
        expr: expr.into(),
        legend: GROUP.into(),
    }
}

/// One number for all nodes on show.
pub fn single(expr: &str) -> Query {
    Query {
        expr: expr.into(),
        legend: String::new(),
    }
}

pub fn per_second(counter: &str) -> Query {
    sum_per_second(&[counter])
}

pub fn sum_per_second(counters: &[&str]) -> Query {
    grouped(promql::total(BY, counters))
}

pub fn sum(gauge: &str) -> Query {
    grouped(format!("sum by ({BY}) ({})", series(gauge)))
}

pub fn max(gauge: &str) -> Query {
    grouped(format!("max by ({BY}) ({})", series(gauge)))
}

/// For the node exporter's metrics. A group has a gap while one of its nodes has no exporter that answers, as that
/// may be the fullest node.
pub fn of_hosts(expr: &str) -> Query {
    grouped(format!(
        "({expr}) unless on ({BY}) (({NODE_UP} or {HOST_UP}) unless on (instance) {HOST_UP} == 1)"
    ))
}

/// What clients see. `operation` is `read`, `write`, `cas_read` or `cas_write`.
pub fn latency(operation: &str, rank: f64) -> Query {
    grouped(promql::quantile(
        BY,
        rank,
        &format!("storage_proxy_coordinator_{operation}_latency"),
        CLIENTS,
    ))
}

/// The clients' requests of that `operation`. They are not reported by shard.
pub fn requests(operation: &str) -> Query {
    let count = rate(&format!(
        "storage_proxy_coordinator_{operation}_latency_count{{{CLIENTS}}}"
    ));
    grouped(format!(
        "sum by ({BY}) ({count}) or {}",
        promql::zero(BY, NODE_SERIES)
    ))
}

/// A line for each value of `labels`, by which `expr` must be grouped.
pub fn each(labels: &str, expr: &str) -> Query {
    let legend = labels
        .split(", ")
        .map(|name| format!("{{{{{name}}}}}"))
        .collect::<Vec<_>>()
        .join(" ");
    Query {
        expr: expr.into(),
        legend,
    }
}

/// Like [`each`], for the rate of a counter. A lazy one has the line `none` until it has counted.
pub fn each_per_second(label: &str, counter: &str) -> Query {
    let rates = format!("sum by ({label}) ({})", rate(counter));
    if !promql::is_lazy(counter) {
        return each(label, &rates);
    }
    let none = format!(
        r#"label_replace({}, "{label}", "none", "", "")"#,
        promql::zero("", NODE_SERIES)
    );
    each(label, &format!("{rates} > 0 or on () {none}"))
}

/// Like [`each`], with `function` applied to a gauge.
pub fn each_of(labels: &str, function: &str, gauge: &str) -> Query {
    each(
        labels,
        &format!("{function} by ({labels}) ({})", series(gauge)),
    )
}

//! The shapes of query that panels use. Each gives a line for every `$by`, unless it says otherwise,
//! and a zero where its metric is still absent.

use crate::promql::{self, CLIENTS, rate, series};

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
        Self { legend: format!("{name} {}", self.legend).trim_end().into(), ..self }
    }
}

/// `expr` must itself be grouped by `$by`.
pub fn grouped(expr: impl Into<String>) -> Query {
    Query { expr: expr.into(), legend: GROUP.into() }
}

/// One number for all nodes on show.
pub fn single(expr: &str) -> Query {
    Query { expr: format!("({expr}) or vector(0)"), legend: String::new() }
}

pub fn per_second(counter: &str) -> Query {
    sum_per_second(&[counter])
}

pub fn sum_per_second(counters: &[&str]) -> Query {
    grouped(promql::total(BY, counters))
}

pub fn sum(gauge: &str) -> Query {
    of_shards(&format!("sum by ({BY}) ({})", series(gauge)))
}

pub fn max(gauge: &str) -> Query {
    of_shards(&format!("max by ({BY}) ({})", series(gauge)))
}

pub fn of_shards(expr: &str) -> Query {
    grouped(format!("({expr}) or 0 * sum by ({BY}) (scylla_reactor_utilization{{}})"))
}

/// For what is not reported by shard. The version's value is always 0.
pub fn of_nodes(expr: &str) -> Query {
    grouped(format!("({expr}) or sum by ({BY}) (scylla_scylladb_current_version{{}})"))
}

/// What clients see. `operation` is `read`, `write`, `cas_read` or `cas_write`.
pub fn latency(operation: &str, rank: f64) -> Query {
    of_nodes(&promql::quantile(BY, rank, &format!("storage_proxy_coordinator_{operation}_latency"), CLIENTS))
}

pub fn requests(operation: &str) -> Query {
    let count = rate(&format!("storage_proxy_coordinator_{operation}_latency_count{{{CLIENTS}}}"));
    of_nodes(&format!("sum by ({BY}) ({count})"))
}

/// A line for each value of `labels`, by which `expr` must be grouped.
pub fn each(labels: &str, expr: &str) -> Query {
    let names: Vec<&str> = labels.split(", ").collect();
    let nothing = format!(r#"label_replace(vector(0), "{}", "none", "", "")"#, names[0]);
    let legend = names.iter().map(|name| format!("{{{{{name}}}}}")).collect::<Vec<_>>().join(" ");
    Query { expr: format!("({expr}) or on () {nothing}"), legend }
}

pub fn each_per_second(labels: &str, counter: &str) -> Query {
    each(labels, &format!("sum by ({labels}) ({})", rate(counter)))
}

/// Like [`each`], with `function` applied to a gauge.
pub fn each_of(labels: &str, function: &str, gauge: &str) -> Query {
    each(labels, &format!("{function} by ({labels}) ({})", series(gauge)))
}

//! The resolver's metrics. Those named `elasti_*` are KubeElasti's, less the labels that a client
//! could give any number of values.

use std::{sync::LazyLock, time::Duration};

use http::{Method, StatusCode};
use prometheus_client::metrics::{counter::Counter, gauge::Gauge, histogram::Histogram};
use quintet::{meta::Key, telemetry::ObjectMetric};

use super::refusal::Refusal;
use crate::model::route::Route;

/// The resolver's metrics, which are registered at first use.
pub static METRICS: LazyLock<Metrics> = LazyLock::new(|| Metrics {
    held: ObjectMetric::register(
        "elasti_resolver_queued_count",
        "Requests that wait for a pod",
        Gauge::default,
    ),
    requests: ObjectMetric::register(
        "elasti_resolver_incoming_requests",
        "Time from an HTTP request to the head of its response",
        crate::metrics::kubeelasti_histogram,
    ),
    lookups: ObjectMetric::register_bare_counter(
        "elasti_resolver_host_extraction_count",
        "Requests routed by header",
    ),
    cold_starts: ObjectMetric::register(
        "quintet_cold_start_seconds",
        "Time from the first request that found no pod to the first release",
        || {
            Histogram::new([
                0.5, 1.0, 2.0, 3.0, 5.0, 10.0, 20.0, 30.0, 60.0, 120.0, 300.0, 600.0,
            ])
        },
    ),
    refused: ObjectMetric::register(
        "quintet_connections_refused",
        "Connections closed at a limit",
        Default::default,
    ),
    denied: ObjectMetric::register(
        "quintet_connections_denied",
        "Clients that no NetworkPolicy admits",
        Default::default,
    ),
});

/// The metric families. Their series are dropped with their ElastiService.
pub struct Metrics {
    held: ObjectMetric<Gauge>,
    requests: ObjectMetric<Histogram>,
    lookups: ObjectMetric<Gauge>,
    cold_starts: ObjectMetric<Histogram>,
    refused: ObjectMetric<Counter>,
    denied: ObjectMetric<Counter>,
}

impl Metrics {
    /// The gauge of the requests that wait for a pod.
    pub fn held(&self, route: &Route) -> Gauge {
        self.held.series(&route.owner, &labels(route))
    }

    /// Records how long the first request waited for a pod.
    pub fn cold_start(&self, route: &Route, took: Duration) {
        self.cold_starts
            .series(&route.owner, &labels(route))
            .observe(took.as_secs_f64());
    }

    /// Records a connection that was closed at a limit.
    pub fn refused_connection(&self, route: &Route) {
        self.refused.series(&route.owner, &labels(route)).inc();
    }

    /// Records a client that a NetworkPolicy keeps out.
    pub fn denied(&self, route: &Route) {
        self.denied.series(&route.owner, &labels(route)).inc();
    }

    /// Records a request that a pod has answered.
    pub fn request(&self, route: &Route, method: &Method, status: StatusCode, took: Duration) {
        self.observe(route, method, status, "", took);
    }

    /// Records a request that no pod has answered.
    pub fn refused_request(
        &self,
        route: &Route,
        method: &Method,
        refusal: Refusal,
        took: Duration,
    ) {
        let text = refusal.text();
        self.observe(route, method, text.status, text.label, took);
    }

    fn observe(
        &self,
        route: &Route,
        method: &Method,
        status: StatusCode,
        error: &str,
        took: Duration,
    ) {
        const METHODS: [&str; 9] = [
            "GET", "HEAD", "POST", "PUT", "DELETE", "CONNECT", "OPTIONS", "TRACE", "PATCH",
        ];
        let method = METHODS
            .into_iter()
            .find(|&known| known == method.as_str())
            .unwrap_or("OTHER");
        let [source, namespace] = labels(route);
        let status = status.canonical_reason().unwrap_or_default();
        let labels = [
            source,
            namespace,
            ("method", method),
            ("status", status),
            ("error", error),
        ];
        self.requests
            .series(&route.owner, &labels)
            .observe(took.as_secs_f64());
    }

    /// Records a request that was routed by header.
    pub fn lookup(&self, found: bool) {
        let outcome = if found { "cache-hit" } else { "error" };
        self.lookups
            .series(&Key::default(), &[("extractionType", outcome)])
            .inc();
    }

    /// Drops the series of the ElastiService `owner`.
    pub fn forget(&self, owner: &Key) {
        self.held.forget(owner);
        self.requests.forget(owner);
        self.cold_starts.forget(owner);
        self.refused.forget(owner);
        self.denied.forget(owner);
    }
}

fn labels(route: &Route) -> [(&'static str, &str); 2] {
    [
        ("source", &route.binding.service),
        ("namespace", &route.owner.namespace),
    ]
}

//! The metrics of every controller. They have controller-runtime's names, so that existing
//! dashboards and alerts work.

use std::sync::{LazyLock, atomic::AtomicU64};

use parking_lot::Mutex;
use prometheus_client::{
    encoding::prometheus_text,
    metrics::{
        counter::Counter,
        family::Family,
        gauge::Gauge,
        histogram::{Histogram, exponential_buckets},
    },
    registry::{Metric, Registry},
};

use super::process_metrics::ProcessCollector;

/// The labels of one series, as names and values.
pub type LabelSet = Vec<(&'static str, String)>;
type Seconds = Gauge<f64, AtomicU64>;
type Histograms = Family<LabelSet, Histogram, fn() -> Histogram>;

const RECONCILE_BUCKETS: [f64; 40] = [
    0.005, 0.01, 0.025, 0.05, 0.1, 0.15, 0.2, 0.25, 0.3, 0.35, 0.4, 0.45, 0.5, 0.6, 0.7, 0.8, 0.9,
    1.0, 1.25, 1.5, 1.75, 2.0, 2.5, 3.0, 3.5, 4.0, 4.5, 5.0, 6.0, 7.0, 8.0, 9.0, 10.0, 15.0, 20.0,
    25.0, 30.0, 40.0, 50.0, 60.0,
];

pub(super) static REGISTRY: LazyLock<Mutex<Registry>> = LazyLock::new(|| {
    let mut registry = Registry::default();
    registry.register_collector(Box::new(ProcessCollector));
    Mutex::new(registry)
});
static SAMPLERS: Mutex<Vec<Box<dyn Fn() + Send>>> = Mutex::new(Vec::new());

pub(crate) static METRICS: LazyLock<Metrics> = LazyLock::new(Metrics::new);

/// The metrics that the common crate records.
pub(crate) struct Metrics {
    pub reconciles: Family<LabelSet, Counter>,
    pub errors: Family<LabelSet, Counter>,
    pub terminal_errors: Family<LabelSet, Counter>,
    pub panics: Family<LabelSet, Counter>,
    pub timeouts: Family<LabelSet, Counter>,
    pub reconcile_time: Histograms,
    pub active_workers: Family<LabelSet, Gauge>,
    pub max_workers: Family<LabelSet, Gauge>,
    pub depth: Family<LabelSet, Gauge>,
    pub adds: Family<LabelSet, Counter>,
    pub retries: Family<LabelSet, Counter>,
    pub queue_time: Histograms,
    pub work_time: Histograms,
    pub unfinished_work: Family<LabelSet, Seconds>,
    pub longest_running: Family<LabelSet, Seconds>,
    pub requests: Family<LabelSet, Counter>,
    pub leading: Family<LabelSet, Gauge>,
    pub slow_renewals: Family<LabelSet, Counter>,
    pub dropped_events: Counter,
}

impl Metrics {
    fn new() -> Self {
        let reconcile_buckets = || Histogram::new(RECONCILE_BUCKETS);
        let queue_buckets = || Histogram::new(exponential_buckets(1e-8, 10.0, 12));
        Self {
            reconciles: register("controller_runtime_reconcile", "Reconciles, by result"),
            errors: register(
                "controller_runtime_reconcile_errors",
                "Reconciles that failed",
            ),
            terminal_errors: register(
                "controller_runtime_terminal_reconcile_errors",
                "Reconciles that stalled",
            ),
            panics: register(
                "controller_runtime_reconcile_panics",
                "Reconciles that panicked",
            ),
            timeouts: register(
                "controller_runtime_reconcile_timeouts",
                "Reconciles that ran out of time",
            ),
            reconcile_time: register_histograms(
                "controller_runtime_reconcile_time_seconds",
                "Length of a reconcile",
                reconcile_buckets,
            ),
            active_workers: register("controller_runtime_active_workers", "Reconciles under way"),
            max_workers: register(
                "controller_runtime_max_concurrent_reconciles",
                "Reconciles allowed at once",
            ),
            depth: register("workqueue_depth", "Keys that wait for a worker"),
            adds: register("workqueue_adds", "Keys added"),
            retries: register("workqueue_retries", "Retries scheduled"),
            queue_time: register_histograms(
                "workqueue_queue_duration_seconds",
                "Wait for a worker",
                queue_buckets,
            ),
            work_time: register_histograms(
                "workqueue_work_duration_seconds",
                "Time with a worker",
                queue_buckets,
            ),
            unfinished_work: register(
                "workqueue_unfinished_work_seconds",
                "Total age of the reconciles under way",
            ),
            longest_running: register(
                "workqueue_longest_running_processor_seconds",
                "Age of the oldest reconcile under way",
            ),
            requests: register("rest_client_requests", "Requests to API servers"),
            leading: register(
                "leader_election_master_status",
                "1 while this replica holds the lease",
            ),
            slow_renewals: register(
                "leader_election_slowpath",
                "Renewals that had to read the lease first",
            ),
            dropped_events: register(
                "quintet_events_dropped",
                "Events that could not be recorded",
            ),
        }
    }
}

/// The page that `/metrics` serves.
pub(crate) fn render_metrics() -> Result<String, std::fmt::Error> {
    LazyLock::force(&METRICS);
    for sample in SAMPLERS.lock().iter() {
        sample();
    }
    let mut text = String::new();
    prometheus_text::encode(&mut text, &REGISTRY.lock())?;
    Ok(text)
}

/// Adds to `/metrics` a metric that belongs to no object, such as a `Counter` or a
/// `Family<LabelSet, Gauge>`. A counter's name gains `_total`.
pub fn register<M: Metric + Clone + Default>(name: &str, help: &str) -> M {
    register_metric(name, help, M::default())
}

fn register_histograms(name: &str, help: &str, buckets: fn() -> Histogram) -> Histograms {
    register_metric(name, help, Family::new_with_constructor(buckets))
}

/// Like [`register`], for a metric that has no default.
pub(super) fn register_metric<M: Metric + Clone>(name: &str, help: &str, metric: M) -> M {
    REGISTRY.lock().register(name, help, metric.clone());
    metric
}

/// Runs `sample` before each scrape, for series that change with time alone.
pub fn on_scrape(sample: impl Fn() + Send + 'static) {
    SAMPLERS.lock().push(Box::new(sample));
}

/// A count as the value of a gauge.
pub fn gauge_value(count: impl TryInto<i64>) -> i64 {
    count.try_into().unwrap_or(i64::MAX)
}

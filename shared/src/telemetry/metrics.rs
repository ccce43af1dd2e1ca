//! Metrics, under controller-runtime's names so that existing dashboards and alerts work.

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

use crate::telemetry::process_metrics::ProcessCollector;

pub(crate) type LabelSet = Vec<(&'static str, String)>;
pub(crate) type Seconds = Gauge<f64, AtomicU64>;
type Histograms = Family<LabelSet, Histogram, fn() -> Histogram>;

const PASS_BUCKETS: [f64; 40] = [
    0.005, 0.01, 0.025, 0.05, 0.1, 0.15, 0.2, 0.25, 0.3, 0.35, 0.4, 0.45, 0.5, 0.6, 0.7, 0.8, 0.9,
    1.0, 1.25, 1.5, 1.75, 2.0, 2.5, 3.0, 3.5, 4.0, 4.5, 5.0, 6.0, 7.0, 8.0, 9.0, 10.0, 15.0, 20.0,
    25.0, 30.0, 40.0, 50.0, 60.0,
];

pub(crate) static METRICS: LazyLock<Metrics> = LazyLock::new(Metrics::new);

pub(crate) struct Metrics {
    pub passes: Family<LabelSet, Counter>,
    pub errors: Family<LabelSet, Counter>,
    pub terminal_errors: Family<LabelSet, Counter>,
    pub panics: Family<LabelSet, Counter>,
    pub timeouts: Family<LabelSet, Counter>,
    pub pass_time: Histograms,
    pub active_workers: Family<LabelSet, Gauge>,
    pub max_workers: Family<LabelSet, Gauge>,
    pub depth: Family<LabelSet, Gauge>,
    pub adds: Family<LabelSet, Counter>,
    pub retries: Family<LabelSet, Counter>,
    pub queue_time: Histograms,
    pub work_time: Histograms,
    pub unfinished_work: Family<LabelSet, Seconds>,
    pub longest_pass: Family<LabelSet, Seconds>,
    pub requests: Family<LabelSet, Counter>,
    pub leading: Family<LabelSet, Gauge>,
    pub slow_renewals: Family<LabelSet, Counter>,
    pub dropped_events: Counter,
    samplers: Mutex<Vec<Box<dyn Fn() + Send>>>,
    pub registry: Mutex<Registry>,
}

impl Metrics {
    fn new() -> Self {
        fn add<M: Metric + Clone + Default>(registry: &mut Registry, name: &str, help: &str) -> M {
            let metric = M::default();
            registry.register(name, help, metric.clone());
            metric
        }
        fn times(
            registry: &mut Registry,
            name: &str,
            help: &str,
            buckets: fn() -> Histogram,
        ) -> Histograms {
            let metric = Family::new_with_constructor(buckets);
            registry.register(name, help, metric.clone());
            metric
        }
        let pass_buckets = || Histogram::new(PASS_BUCKETS);
        let queue_buckets = || Histogram::new(exponential_buckets(1e-8, 10.0, 12));
        let mut registry = Registry::default();
        let r = &mut registry;
        r.register_collector(Box::new(ProcessCollector));
        Self {
            passes: add(r, "controller_runtime_reconcile", "Passes, by result"),
            errors: add(
                r,
                "controller_runtime_reconcile_errors",
                "Passes that failed",
            ),
            terminal_errors: add(
                r,
                "controller_runtime_terminal_reconcile_errors",
                "Passes that stalled",
            ),
            panics: add(
                r,
                "controller_runtime_reconcile_panics",
                "Passes that panicked",
            ),
            timeouts: add(
                r,
                "controller_runtime_reconcile_timeouts",
                "Passes that ran out of time",
            ),
            pass_time: times(
                r,
                "controller_runtime_reconcile_time_seconds",
                "Length of a pass",
                pass_buckets,
            ),
            active_workers: add(r, "controller_runtime_active_workers", "Passes under way"),
            max_workers: add(
                r,
                "controller_runtime_max_concurrent_reconciles",
                "Passes allowed at once",
            ),
            depth: add(r, "workqueue_depth", "Keys that wait for a worker"),
            adds: add(r, "workqueue_adds", "Keys added"),
            retries: add(r, "workqueue_retries", "Retries scheduled"),
            queue_time: times(
                r,
                "workqueue_queue_duration_seconds",
                "Wait for a worker",
                queue_buckets,
            ),
            work_time: times(
                r,
                "workqueue_work_duration_seconds",
                "Time with a worker",
                queue_buckets,
            ),
            unfinished_work: add(
                r,
                "workqueue_unfinished_work_seconds",
                "Total age of the passes under way",
            ),
            longest_pass: add(
                r,
                "workqueue_longest_running_processor_seconds",
                "Age of the oldest pass under way",
            ),
            requests: add(r, "rest_client_requests", "Requests to API servers"),
            leading: add(
                r,
                "leader_election_master_status",
                "1 while this replica holds the lease",
            ),
            slow_renewals: add(
                r,
                "leader_election_slowpath",
                "Renewals that had to read the lease first",
            ),
            dropped_events: add(
                r,
                "quintet_events_dropped",
                "Events that could not be recorded",
            ),
            samplers: Mutex::default(),
            registry: Mutex::new(registry),
        }
    }

    /// Runs `sample` before each scrape, for gauges that change with time alone.
    pub fn on_scrape(&self, sample: impl Fn() + Send + 'static) {
        self.samplers.lock().push(Box::new(sample));
    }

    pub fn render(&self) -> Result<String, std::fmt::Error> {
        self.samplers.lock().iter().for_each(|sample| sample());
        let mut text = String::new();
        prometheus_text::encode(&mut text, &self.registry.lock())?;
        Ok(text)
    }
}

pub(crate) fn gauge_value(count: usize) -> i64 {
    i64::try_from(count).unwrap_or(i64::MAX)
}

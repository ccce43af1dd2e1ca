//! The controller's metrics. Those named `elasti_*` are KubeElasti's, with a reason in place of the
//! text of an error.

use std::{
    sync::{Arc, atomic::AtomicU64},
    time::{Duration, Instant},
};

use prometheus_client::metrics::{counter::Counter, gauge::Gauge, histogram::Histogram};
use quintet::{
    client::Cluster,
    meta::Key,
    outcome::Result,
    queue::{PerKey, Queue},
    telemetry::{ObjectMetric, on_scrape},
};

use crate::{api::Mode, model::route::Binding};

/// The series of all ElastiServices.
pub struct Metrics {
    mode: ObjectMetric<Gauge>,
    reconciles: ObjectMetric<Histogram>,
    finalizations: ObjectMetric<Gauge>,
    mode_changes: ObjectMetric<Gauge>,
    wakes: ObjectMetric<Gauge>,
    asleep: ObjectMetric<Counter<f64, AtomicU64>>,
    /// Up to when each ElastiService's sleep has been counted, or `None` while it is awake.
    counted_until: PerKey<Option<Instant>>,
}

impl Metrics {
    /// Registers the metrics of the ElastiServices in `queue`.
    pub fn register(cluster: Cluster, queue: &Queue) -> Arc<Self> {
        let bare = ObjectMetric::register_bare_counter;
        let metrics = Arc::new(Self {
            mode: ObjectMetric::register(
                "elasti_operator_mode",
                "1 in proxy mode, 0 in serve mode",
                Gauge::default,
            ),
            reconciles: ObjectMetric::register(
                "elasti_operator_reconcile",
                "Length of a reconcile",
                kubeelasti_histogram,
            ),
            finalizations: bare(
                "elasti_operator_CRD_finalizer_counter",
                "Reconciles of an object that is being finalized",
            ),
            mode_changes: bare("elasti_operator_CRD_update_counter", "Changes of mode"),
            wakes: bare(
                "elasti_operator_scale_counter",
                "Attempts to wake a workload",
            ),
            asleep: ObjectMetric::register(
                "quintet_asleep_seconds",
                "Time at zero replicas",
                Counter::default,
            ),
            counted_until: queue.per_key(),
        });
        let sampled = metrics.clone();
        on_scrape(move || sampled.sample(cluster.check_leadership().is_ok()));
        metrics
    }

    /// Brings the time asleep up to date.
    fn sample(&self, is_leader: bool) {
        let mut counted_until = self.counted_until.lock();
        if !is_leader {
            // A standby would go on reporting what it last saw as the leader.
            for key in counted_until.keys() {
                self.mode.forget(key);
            }
            counted_until.clear();
        }
        for (key, until) in counted_until.iter_mut() {
            self.count_sleep(key, until, until.is_some());
        }
    }

    /// Counts the sleep since `until`, and moves `until` to the present.
    fn count_sleep(&self, key: &Key, until: &mut Option<Instant>, is_asleep: bool) {
        let now = Instant::now();
        let slept = now - until.unwrap_or(now);
        *until = is_asleep.then_some(now);
        self.asleep
            .series(key, &[("crd_name", &key.to_string())])
            .inc_by(slept.as_secs_f64());
    }

    pub fn record_state(&self, key: &Key, mode: Mode, is_asleep: bool) {
        self.mode
            .series(key, &[("crd_name", &key.to_string())])
            .set((mode == Mode::Proxy).into());
        let mut counted_until = self.counted_until.lock();
        self.count_sleep(
            key,
            counted_until.entry(key.clone()).or_default(),
            is_asleep,
        );
    }

    pub fn record_reconcile<T>(&self, key: &Key, took: Duration, result: &Result<T>) {
        self.reconciles
            .series(key, &[("crd_name", &key.to_string()), error_label(result)])
            .observe(took.as_secs_f64());
    }

    pub fn record_finalization<T>(&self, key: &Key, result: &Result<T>) {
        self.finalizations
            .series(key, &[("crd_name", &key.to_string()), error_label(result)])
            .inc();
    }

    pub fn record_mode_change(&self, key: &Key, mode: Mode) {
        self.mode_changes
            .series(
                key,
                &[
                    ("crd_name", &key.to_string()),
                    ("mode", mode.name()),
                    error_label(&Ok(())),
                ],
            )
            .inc();
    }

    pub fn record_wake<T>(&self, key: &Key, binding: &Binding, result: &Result<T>) {
        let Binding {
            service, workload, ..
        } = binding;
        let target = format!("{}-{}", workload.kind().name, workload.name);
        let labels = [
            ("service_name", service.as_str()),
            ("namespace", &key.namespace),
            ("target", &target),
            error_label(result),
        ];
        self.wakes.series(key, &labels).inc();
    }

    /// Drops every series of `key`.
    pub fn forget(&self, key: &Key) {
        // First, or a scrape at this moment would bring the time asleep back.
        self.counted_until.remove(key);
        for metric in [
            &self.mode,
            &self.finalizations,
            &self.mode_changes,
            &self.wakes,
        ] {
            metric.forget(key);
        }
        self.reconciles.forget(key);
        self.asleep.forget(key);
    }
}

fn error_label<T>(result: &Result<T>) -> (&'static str, &'static str) {
    match result {
        Ok(_) => ("error", "success"),
        Err(error) => ("error", error.reason.name()),
    }
}

/// A histogram with the buckets that KubeElasti's dashboards expect.
pub fn kubeelasti_histogram() -> Histogram {
    Histogram::new([0.1, 0.5, 1.0, 2.0, 5.0, 10.0])
}

//! The controller's metrics. Those named `elasti_*` are KubeElasti's, with a reason in place of
//! the text of an error.

use std::{
    collections::HashMap,
    sync::{Arc, atomic::AtomicU64},
    time::Duration,
};

use parking_lot::Mutex;
use prometheus_client::metrics::{counter::Counter, gauge::Gauge, histogram::Histogram};
use quintet::{client::Cluster, meta::Key, outcome::Result, telemetry::ObjectMetric};
use tokio::time::Instant;

use crate::model::route::Binding;

pub struct Metrics {
    mode: ObjectMetric<Gauge>,
    passes: ObjectMetric<Histogram>,
    finalizations: ObjectMetric<Gauge>,
    mode_changes: ObjectMetric<Gauge>,
    wakes: ObjectMetric<Gauge>,
    asleep: ObjectMetric<Counter<f64, AtomicU64>>,
    /// For each object that sleeps, up to when its sleep has been counted.
    counted: Mutex<HashMap<Key, Option<Instant>>>,
}

impl Metrics {
    pub fn register(cluster: Cluster) -> Arc<Self> {
        let bare = ObjectMetric::register_bare_counter;
        let metrics = Arc::new(Self {
            mode: ObjectMetric::register(
                "elasti_operator_mode",
                "1 in proxy mode, 0 in serve mode",
                Gauge::default,
            ),
            passes: ObjectMetric::register(
                "elasti_operator_reconcile",
                "Length of a pass",
                crate::metrics::kubeelasti_histogram,
            ),
            finalizations: bare(
                "elasti_operator_CRD_finalizer_counter",
                "Passes over an object that is leaving",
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
            counted: Mutex::default(),
        });
        let sampled = metrics.clone();
        quintet::telemetry::on_scrape(move || {
            let mut counted = sampled.counted.lock();
            if cluster.check_leadership().is_err() {
                // A standby would go on reporting what it last saw as the leader.
                counted
                    .drain()
                    .for_each(|(key, _)| sampled.mode.forget(&key));
            }
            counted
                .iter_mut()
                .for_each(|(key, until)| sampled.count_sleep(key, until, until.is_some()));
        });
        metrics
    }

    pub fn state(&self, key: &Key, proxy: bool, asleep: bool) {
        self.mode
            .series(key, &[("crd_name", &key.to_string())])
            .set(proxy.into());
        self.count_sleep(
            key,
            self.counted.lock().entry(key.clone()).or_default(),
            asleep,
        );
    }

    fn count_sleep(&self, key: &Key, until: &mut Option<Instant>, asleep: bool) {
        let slept = std::mem::replace(until, asleep.then(Instant::now))
            .map_or(Duration::ZERO, |since| since.elapsed());
        self.asleep
            .series(key, &[("crd_name", &key.to_string())])
            .inc_by(slept.as_secs_f64());
    }

    pub fn pass<T>(&self, key: &Key, took: Duration, result: &Result<T>) {
        self.passes
            .series(key, &[("crd_name", &key.to_string()), error(result)])
            .observe(took.as_secs_f64());
    }

    pub fn finalization<T>(&self, key: &Key, result: &Result<T>) {
        self.finalizations
            .series(key, &[("crd_name", &key.to_string()), error(result)])
            .inc();
    }

    pub fn mode_change(&self, key: &Key, mode: &str) {
        self.mode_changes
            .series(
                key,
                &[
                    ("crd_name", &key.to_string()),
                    ("mode", mode),
                    error(&Ok(())),
                ],
            )
            .inc();
    }

    pub fn wake<T>(
        &self,
        key: &Key,
        Binding {
            service, workload, ..
        }: &Binding,
        result: &Result<T>,
    ) {
        let target = format!("{}-{}", workload.kind().name, workload.name);
        let labels = [
            ("service_name", service.as_str()),
            ("namespace", &key.namespace),
            ("target", &target),
            error(result),
        ];
        self.wakes.series(key, &labels).inc();
    }

    pub fn forget(&self, key: &Key) {
        self.counted.lock().remove(key);
        for metric in [
            &self.mode,
            &self.finalizations,
            &self.mode_changes,
            &self.wakes,
        ] {
            metric.forget(key);
        }
        self.passes.forget(key);
        self.asleep.forget(key);
    }
}

fn error<T>(result: &Result<T>) -> (&'static str, &'static str) {
    (
        "error",
        result
            .as_ref()
            .map_or_else(|error| error.reason.name(), |_| "success"),
    )
}

/// With the buckets that KubeElasti's dashboards expect.
pub fn kubeelasti_histogram() -> Histogram {
    Histogram::new([0.1, 0.5, 1.0, 2.0, 5.0, 10.0])
}

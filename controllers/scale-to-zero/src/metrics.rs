//! The controller's metrics. Those named `elasti_*` are KubeElasti's, with a reason in place of the
//! text of an error.

use std::{collections::BTreeMap, sync::Arc, time::Duration};

use jiff::Timestamp;
use parking_lot::Mutex;
use prometheus_client::metrics::{counter::ConstCounter, gauge::Gauge, histogram::Histogram};
use quintet::{
    client::Cluster,
    meta::Key,
    outcome::Result,
    telemetry::{ObjectMetric, on_scrape, register_computed},
};

use crate::{
    api::{Mode, ScaleTarget, savings::Savings},
    model::route::Binding,
    plan::ledger::Ledger,
};

/// Each ElastiService's workload and ledger.
type Ledgers = Arc<Mutex<BTreeMap<Key, (String, Ledger)>>>;

/// The series of all ElastiServices.
pub struct Metrics {
    mode: ObjectMetric<Gauge>,
    reconciles: ObjectMetric<Histogram>,
    finalizations: ObjectMetric<Gauge>,
    mode_changes: ObjectMetric<Gauge>,
    wakes: ObjectMetric<Gauge>,
    ledgers: Ledgers,
}

impl Metrics {
    /// Registers the metrics. They are served only while `cluster` has the Lease.
    pub fn register(cluster: Cluster) -> Arc<Self> {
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
            ledgers: register_savings(),
        });
        let sampled = metrics.clone();
        on_scrape(move || {
            // A standby would go on reporting what it last saw as the leader.
            if cluster.check_leadership().is_err() {
                for key in std::mem::take(&mut *sampled.ledgers.lock()).keys() {
                    sampled.mode.forget(key);
                }
            }
        });
        metrics
    }

    pub fn record_mode(&self, key: &Key, mode: Mode) {
        self.mode
            .series(key, &[("crd_name", &key.to_string())])
            .set((mode == Mode::Proxy).into());
    }

    pub fn record_sleeps(&self, key: &Key, workload: &ScaleTarget, ledger: Ledger) {
        let workload = format!(
            "{}/{}/{}",
            key.namespace,
            workload.kind().name,
            workload.name
        );
        self.ledgers.lock().insert(key.clone(), (workload, ledger));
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
        self.ledgers.lock().remove(key);
        for metric in [
            &self.mode,
            &self.finalizations,
            &self.mode_changes,
            &self.wakes,
        ] {
            metric.forget(key);
        }
        self.reconciles.forget(key);
    }
}

/// Registers the figures that `scale-to-zero report` prints, and returns what they are read from.
#[expect(clippy::cast_precision_loss, reason = "Prometheus has only floats")]
fn register_savings() -> Ledgers {
    let ledgers = Ledgers::default();
    let register = |name, help, figure: fn(Savings) -> f64| {
        let ledgers = ledgers.clone();
        // The figures grow with time alone.
        register_computed(name, help, move || {
            let now = Timestamp::now();
            let ledgers = ledgers.lock();
            let series = ledgers.iter().map(|(key, (workload, ledger))| {
                let labels = vec![
                    ("crd_name", key.to_string()),
                    ("workload", workload.clone()),
                ];
                (labels, ConstCounter::new(figure(ledger.total(now))))
            });
            series.collect()
        });
    };
    register(
        "quintet_asleep_seconds",
        "Time at zero replicas",
        |savings| savings.asleep_seconds as f64,
    );
    register("quintet_wake_ups", "Sleeps that have ended", |savings| {
        savings.wake_ups as f64
    });
    register(
        "quintet_saved_cpu_core_seconds",
        "CPU that sleeping pods would have requested",
        Savings::cpu_core_seconds,
    );
    register(
        "quintet_saved_memory_byte_seconds",
        "Memory that sleeping pods would have requested",
        Savings::memory_byte_seconds,
    );
    ledgers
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

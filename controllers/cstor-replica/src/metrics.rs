//! The controller's own metrics.

use std::sync::LazyLock;

use prometheus_client::metrics::{counter::Counter, gauge::Gauge};
use quintet::{meta::Key, telemetry::ObjectMetric};

use crate::engine::OnDisk;

pub static METRICS: LazyLock<Metrics> = LazyLock::new(Metrics::register);

pub struct Metrics {
    pub pool_available: Gauge,
    calls: ObjectMetric<Counter>,
    unclaimed: ObjectMetric<Gauge>,
    phase: ObjectMetric<Gauge>,
    /// In the order of [`Self::report`].
    activity: [ObjectMetric<Gauge>; 4],
}

impl Metrics {
    fn register() -> Self {
        let gauge = |name: &str, help| {
            ObjectMetric::register(&format!("cstor_replica_{name}"), help, Gauge::default)
        };
        Self {
            pool_available: gauge(
                "pool_available",
                "Whether the engine answers and has the pool",
            )
            .series(&Key::default(), &[]),
            calls: ObjectMetric::register(
                "cstor_replica_engine_calls",
                "Runs of zfs and zpool",
                Counter::default,
            ),
            unclaimed: gauge("unclaimed_dataset", "1 for a dataset that no replica names"),
            phase: gauge("phase", "1 for the phase that a replica is in"),
            activity: [
                gauge("quorum", "Whether a replica has a vote"),
                gauge("read_only", "Whether a replica's volume is read-only"),
                gauge("rebuild_bytes", "What a replica has received in rebuilds"),
                gauge(
                    "rebuild_failures",
                    "How many of a replica's rebuilds have failed since the engine started",
                ),
            ],
        }
    }

    pub fn count_call(&self, command: &str) {
        self.calls
            .series(&Key::default(), &[("command", command)])
            .inc();
    }

    pub fn report(&self, replica: &Key, phase: &str, volume: Option<&OnDisk>) {
        self.forget(replica);
        let name = replica.to_string();
        self.phase
            .series(replica, &[("replica", &name), ("phase", phase)])
            .set(1);
        if let Some(it) = volume.and_then(|volume| volume.activity.as_ref()) {
            let values = [
                it.quorum,
                (it.read_only == "on").into(),
                it.rebuild_bytes,
                it.rebuild_failed_cnt,
            ];
            for (gauge, value) in self.activity.iter().zip(values) {
                gauge
                    .series(replica, &[("replica", &name)])
                    .set(value.try_into().unwrap_or(i64::MAX));
            }
        }
    }

    pub fn report_unclaimed(&self, datasets: &[String]) {
        self.unclaimed.forget(&Key::default());
        for dataset in datasets {
            self.unclaimed
                .series(&Key::default(), &[("dataset", dataset)])
                .set(1);
        }
    }

    pub fn forget(&self, replica: &Key) {
        self.activity
            .iter()
            .chain([&self.phase])
            .for_each(|gauge| gauge.forget(replica));
    }
}

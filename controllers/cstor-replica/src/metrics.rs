//! The controller's own metrics.

use std::sync::LazyLock;

use prometheus_client::metrics::{counter::Counter, gauge::Gauge};
use quintet::{
    meta::Key,
    telemetry::{ObjectMetric, gauge_value, register},
};

use crate::{
    api::{Direction, TransferPhase},
    model::Dataset,
};

pub static METRICS: LazyLock<Metrics> = LazyLock::new(Metrics::register);

pub struct Metrics {
    pub pool_available: Gauge,
    calls: ObjectMetric<Counter>,
    transfers: ObjectMetric<Counter>,
    transferred_bytes: ObjectMetric<Counter>,
    unclaimed: ObjectMetric<Gauge>,
    phase: ObjectMetric<Gauge>,
    quorum: ObjectMetric<Gauge>,
    read_only: ObjectMetric<Gauge>,
    rebuild_bytes: ObjectMetric<Gauge>,
    rebuild_failures: ObjectMetric<Gauge>,
}

impl Metrics {
    fn register() -> Self {
        let gauge = |name: &str, help| {
            ObjectMetric::register(&format!("cstor_replica_{name}"), help, Gauge::default)
        };
        let counter = |name: &str, help| {
            ObjectMetric::register(&format!("cstor_replica_{name}"), help, Counter::default)
        };
        let metrics = Self {
            pool_available: register(
                "cstor_replica_pool_available",
                "Whether the engine answers and has the pool",
            ),
            calls: counter("engine_calls", "Runs of zfs, zpool and blkid"),
            transfers: counter("transfers", "Backups and restores that have ended"),
            transferred_bytes: counter("transferred_bytes", "What backups and restores have moved"),
            unclaimed: gauge("unclaimed_dataset", "1 for a dataset that no replica names"),
            phase: gauge("phase", "1 for the phase that a replica is in"),
            quorum: gauge(
                "quorum",
                "Whether a replica counts towards its volume's quorum",
            ),
            read_only: gauge("read_only", "Whether a replica's volume is read-only"),
            rebuild_bytes: gauge("rebuild_bytes", "What a replica has received in rebuilds"),
            rebuild_failures: gauge(
                "rebuild_failures",
                "How many of a replica's rebuilds have failed since the engine started",
            ),
        };
        // A series that starts at zero has a rate from its first transfer on.
        for direction in [Direction::Backup, Direction::Restore] {
            metrics.transferred_bytes(direction);
        }
        metrics
    }

    /// Counts one run of `command`, such as `zfs list`.
    pub fn count_call(&self, command: &str) {
        self.calls
            .series(&Key::default(), &[("command", command)])
            .inc();
    }

    /// Counts a transfer that has ended in `phase`.
    pub fn count_transfer(&self, direction: Direction, phase: TransferPhase) {
        let labels = [("direction", direction.into()), ("status", phase.into())];
        self.transfers.series(&Key::default(), &labels).inc();
    }

    pub fn transferred_bytes(&self, direction: Direction) -> Counter {
        self.transferred_bytes
            .series(&Key::default(), &[("direction", direction.into())])
    }

    /// Replaces the series of `replica`.
    pub fn report(&self, replica: &Key, phase: &str, volume: Option<&Dataset>) {
        self.forget(replica);
        let name = replica.to_string();
        self.phase
            .series(replica, &[("replica", &name), ("phase", phase)])
            .set(1);

        let Some(activity) = volume.and_then(|volume| volume.activity.as_ref()) else {
            return;
        };
        for (gauge, value) in [
            (&self.quorum, activity.quorum),
            (&self.read_only, u64::from(activity.read_only == "on")),
            (&self.rebuild_bytes, activity.rebuild_bytes),
            (&self.rebuild_failures, activity.rebuild_failed_cnt),
        ] {
            gauge
                .series(replica, &[("replica", &name)])
                .set(gauge_value(value));
        }
    }

    /// Replaces the series of the unclaimed datasets.
    pub fn report_unclaimed(&self, datasets: &[String]) {
        self.unclaimed.forget(&Key::default());
        for dataset in datasets {
            self.unclaimed
                .series(&Key::default(), &[("dataset", dataset)])
                .set(1);
        }
    }

    /// Removes the series of `replica`.
    pub fn forget(&self, replica: &Key) {
        for gauge in [
            &self.phase,
            &self.quorum,
            &self.read_only,
            &self.rebuild_bytes,
            &self.rebuild_failures,
        ] {
            gauge.forget(replica);
        }
    }
}

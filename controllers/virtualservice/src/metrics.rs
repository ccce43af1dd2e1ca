//! The controller's own metrics.

use std::sync::LazyLock;

use prometheus_client::metrics::{counter::Counter, gauge::Gauge};
use quintet::{
    cache::Cache,
    meta::{Key, Kind},
    telemetry::ObjectMetric,
};

use crate::{
    api::{SILENT, State},
    record::Record,
};

pub static METRICS: LazyLock<Metrics> = LazyLock::new(Metrics::register);

pub struct Metrics {
    pub log_entries: Counter,
    pub log_streams: Gauge,
    refused_streams: ObjectMetric<Counter>,
    writes: ObjectMetric<Counter>,
    unencrypted_calls: ObjectMetric<Counter>,
    restricted: ObjectMetric<Gauge>,
    silent: ObjectMetric<Gauge>,
    callees: ObjectMetric<Gauge>,
}

impl Metrics {
    fn register() -> Self {
        let counter = |name: &str, help| {
            ObjectMetric::register(&format!("virtualservice_{name}"), help, Counter::default)
        };
        let gauge = |name: &str, help| {
            ObjectMetric::register(&format!("virtualservice_{name}"), help, Gauge::default)
        };
        Self {
            log_entries: counter("log_entries", "Access-log entries received")
                .series(&Key::default(), &[]),
            log_streams: gauge("log_streams", "Open access-log streams of known pods")
                .series(&Key::default(), &[]),
            refused_streams: counter(
                "log_streams_refused",
                "Access-log streams that were ended with an error",
            ),
            writes: counter("writes", "Objects created or changed"),
            unencrypted_calls: counter(
                "unencrypted_calls",
                "Calls to Services that left a sidecar without mTLS",
            ),
            restricted: gauge(
                "caller_restricted",
                "Whether a caller is restricted, rather than observed",
            ),
            silent: gauge(
                "caller_silent",
                "Whether a caller's pods have sent no access log for too long",
            ),
            callees: gauge(
                "caller_callees",
                "How many callees a caller has been seen to call",
            ),
        }
    }

    pub fn count_refusal(&self, code: tonic::Code) {
        self.refused_streams
            .series(&Key::default(), &[("code", &format!("{code:?}"))])
            .inc();
    }

    pub fn count_write(&self, kind: Kind, wrote: bool) {
        self.writes
            .series(&Key::default(), &[("kind", kind.name)])
            .inc_by(wrote.into());
    }

    pub fn count_unencrypted(&self, caller: &Key, calls: u64) {
        self.unencrypted_calls
            .series(caller, &[("caller", &caller.to_string())])
            .inc_by(calls);
    }

    /// The callers' series follow their records, so every replica reports the same.
    pub fn follow(&'static self, records: &Cache<Record>) {
        records.on_change(|change| {
            let key = change.key;
            let gauges = [&self.restricted, &self.silent, &self.callees];
            let Some(record) = change.new else {
                self.unencrypted_calls.forget(key);
                return gauges.iter().for_each(|gauge| gauge.forget(key));
            };
            let status = record.status.as_ref();
            let values = [
                status
                    .is_some_and(|status| status.state == State::Restricted)
                    .into(),
                status
                    .is_some_and(|status| status.warnings.contains_key(SILENT))
                    .into(),
                record.calls.callees.len().try_into().unwrap_or(i64::MAX),
            ];
            for (gauge, value) in gauges.into_iter().zip(values) {
                gauge
                    .series(key, &[("caller", &key.to_string())])
                    .set(value);
            }
        });
    }
}

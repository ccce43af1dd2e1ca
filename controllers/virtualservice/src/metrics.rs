//! The controller's own metrics.

use std::sync::LazyLock;

use prometheus_client::metrics::{counter::Counter, gauge::Gauge};
use quintet::{
    cache::Cache,
    meta::{Key, Kind},
    telemetry::{ObjectMetric, gauge_value, register},
};

use crate::{api::Reason, model::record::Record};

pub static METRICS: LazyLock<Metrics> = LazyLock::new(Metrics::register);

pub struct Metrics {
    pub log_entries: Counter,
    pub log_streams: Gauge,
    refused_streams: ObjectMetric<Counter>,
    writes: ObjectMetric<Counter>,
    unencrypted_calls: ObjectMetric<Counter>,
    restricted: ObjectMetric<Gauge>,
    silent: ObjectMetric<Gauge>,
    stale: ObjectMetric<Gauge>,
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
            log_entries: register("virtualservice_log_entries", "Access-log entries received"),
            log_streams: register(
                "virtualservice_log_streams",
                "Open access-log streams of known pods",
            ),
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
            stale: gauge(
                "caller_stale",
                "Whether a caller's recommended Sidecar lacks an import that it needs",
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

    /// Keeps the callers' series in step with their records, so that every replica reports the
    /// same.
    pub fn follow(&'static self, records: &Cache<Record>) {
        records.on_change(|change| match change.new {
            Some(record) => self.set_caller(change.key, record),
            None => self.forget_caller(change.key),
        });
    }

    fn set_caller(&self, caller: &Key, record: &Record) {
        let name = caller.to_string();
        let labels = [("caller", name.as_str())];
        self.restricted
            .series(caller, &labels)
            .set(record.is_restricted().into());
        self.silent
            .series(caller, &labels)
            .set(record.warns_of(Reason::LogsSilent).into());
        self.stale
            .series(caller, &labels)
            .set(record.warns_of(Reason::StaleSidecar).into());
        self.callees
            .series(caller, &labels)
            .set(gauge_value(record.calls.callees.len()));
    }

    fn forget_caller(&self, caller: &Key) {
        self.unencrypted_calls.forget(caller);
        for gauge in [&self.restricted, &self.silent, &self.stale, &self.callees] {
            gauge.forget(caller);
        }
    }
}

//! Metrics whose series are computed at each scrape, and so take no memory in between.

use std::fmt;

use prometheus_client::{
    encoding::{EncodeMetric, MetricEncoder},
    metrics::{MetricType, TypedMetric},
};

use super::metrics::{LabelSet, REGISTRY};

/// Adds a metric to `/metrics` that has whichever `series` there are at the time of a scrape. Their
/// values are constants, such as `ConstGauge`.
pub fn register_computed<M: EncodeMetric + TypedMetric + 'static>(
    name: &str,
    help: &str,
    series: impl Fn() -> Vec<(LabelSet, M)> + Send + Sync + 'static,
) {
    REGISTRY.lock().register(name, help, Computed(series));
}

struct Computed<F>(F);

impl<F> fmt::Debug for Computed<F> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("Computed")
    }
}

impl<M: EncodeMetric + TypedMetric, F: Fn() -> Vec<(LabelSet, M)>> EncodeMetric for Computed<F> {
    fn encode(&self, mut encoder: MetricEncoder) -> fmt::Result {
        for (labels, value) in self.0() {
            value.encode(encoder.encode_family(&labels)?)?;
        }
        Ok(())
    }

    fn metric_type(&self) -> MetricType {
        M::TYPE
    }
}

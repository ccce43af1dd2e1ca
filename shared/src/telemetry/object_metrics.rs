//! A controller's own metrics. Each series belongs to one object and goes with it.

use std::{collections::BTreeMap, fmt, sync::Arc};

use parking_lot::Mutex;
use prometheus_client::{
    encoding::{EncodeMetric, MetricEncoder},
    metrics::{MetricType, gauge::Gauge},
};

use crate::{
    meta::Key,
    telemetry::metrics::{LabelSet, METRICS},
};

/// In the order of their labels.
type Series<M> = Vec<(LabelSet, M)>;

/// One metric of many objects.
#[derive(Clone, Debug)]
pub struct ObjectMetric<M> {
    series: Arc<Mutex<BTreeMap<Key, Series<M>>>>,
    make: fn() -> M,
    kind: MetricType,
}

impl<M: EncodeMetric + Clone + fmt::Debug + Send + Sync + 'static> ObjectMetric<M> {
    /// Adds it to `/metrics`. A counter's name gains `_total`.
    pub fn register(name: &str, help: &str, make: fn() -> M) -> Self {
        Self::register_as(make().metric_type(), name, help, make)
    }

    fn register_as(kind: MetricType, name: &str, help: &str, make: fn() -> M) -> Self {
        let metric = Self {
            series: Arc::default(),
            make,
            kind,
        };
        METRICS.registry.lock().register(name, help, metric.clone());
        metric
    }

    /// `labels` must tell `object` from the others, and take only a few values for it.
    pub fn series(&self, object: &Key, labels: &[(&'static str, &str)]) -> M {
        // The resolver comes here for each request, so finding a series allocates nothing.
        let find = |series: &Series<M>| {
            series.binary_search_by(|(known, _)| {
                known
                    .iter()
                    .map(|(name, value)| (*name, &**value))
                    .cmp(labels.iter().copied())
            })
        };
        let mut all = self.series.lock();
        let position = match all
            .get(object)
            .map(|series| find(series).map(|position| &series[position].1))
        {
            Some(Ok(metric)) => return metric.clone(),
            Some(Err(position)) => position,
            None => 0,
        };
        let metric = (self.make)();
        let labels = labels.iter().map(|&(name, value)| (name, value.to_owned()));
        all.entry(object.clone())
            .or_default()
            .insert(position, (labels.collect(), metric.clone()));
        metric
    }

    pub fn forget(&self, object: &Key) {
        self.series.lock().remove(object);
    }
}

impl ObjectMetric<Gauge> {
    /// For a replaced tool's counter whose name lacks `_total`. Only an untyped metric can keep it.
    pub fn register_bare_counter(name: &str, help: &str) -> Self {
        Self::register_as(MetricType::Unknown, name, help, Gauge::default)
    }
}

impl<M: EncodeMetric> EncodeMetric for ObjectMetric<M> {
    fn encode(&self, mut encoder: MetricEncoder) -> fmt::Result {
        let series = self.series.lock();
        series
            .values()
            .flatten()
            .try_for_each(|(labels, metric)| metric.encode(encoder.encode_family(labels)?))
    }

    fn metric_type(&self) -> MetricType {
        self.kind
    }
}

/// Runs `sample` before each scrape, for series that change with time alone.
pub fn on_scrape(sample: impl Fn() + Send + 'static) {
    METRICS.on_scrape(sample);
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_bare_counter_keeps_its_name_and_its_series_go_with_their_object() {
        let wakes = ObjectMetric::register_bare_counter("test_wakes", "Wakes");
        for name in ["kept", "gone"] {
            wakes.series(&name.into(), &[("name", name)]).inc();
        }
        wakes.forget(&"gone".into());
        let page = METRICS.render().unwrap();
        assert_eq!(
            page.lines()
                .filter(|line| line.starts_with("test_wakes"))
                .collect::<Vec<_>>(),
            [r#"test_wakes{name="kept"} 1"#]
        );
    }
}

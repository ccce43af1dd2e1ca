//! Metrics whose series each belong to one object, and are removed with that object.

use std::{collections::BTreeMap, fmt, sync::Arc};

use parking_lot::Mutex;
use prometheus_client::{
    encoding::{EncodeMetric, MetricEncoder},
    metrics::{MetricType, gauge::Gauge},
};

use super::metrics::{LabelSet, register_metric};
use crate::meta::Key;

/// The series of one object, sorted by their labels.
type Series<M> = Vec<(LabelSet, M)>;

/// One metric, with series for many objects.
#[derive(Clone, Debug)]
pub struct ObjectMetric<M> {
    series: Arc<Mutex<BTreeMap<Key, Series<M>>>>,
    new_series: fn() -> M,
    metric_type: MetricType,
}

impl<M: EncodeMetric + Clone + fmt::Debug + Send + Sync + 'static> ObjectMetric<M> {
    /// Adds the metric to `/metrics`. A counter's name gains `_total`.
    pub fn register(name: &str, help: &str, new_series: fn() -> M) -> Self {
        Self::register_as(new_series().metric_type(), name, help, new_series)
    }

    fn register_as(metric_type: MetricType, name: &str, help: &str, new_series: fn() -> M) -> Self {
        register_metric(
            name,
            help,
            Self {
                series: Arc::default(),
                new_series,
                metric_type,
            },
        )
    }

    /// The series of `object` that has `labels`, which is made if it is new. The labels must tell
    /// `object` from other objects, and take only a few values for each.
    pub fn series(&self, object: &Key, labels: &[(&'static str, &str)]) -> M {
        let mut all = self.series.lock();
        let known = all.get(object).map_or(&[][..], Vec::as_slice);
        // The resolver calls this for each request, so finding a series allocates nothing.
        let found = known.binary_search_by(|(known, _)| {
            let known = known.iter().map(|(name, value)| (*name, value.as_str()));
            known.cmp(labels.iter().copied())
        });
        let position = match found {
            Ok(position) => return known[position].1.clone(),
            Err(position) => position,
        };
        let metric = (self.new_series)();
        let labels = labels
            .iter()
            .map(|&(name, value)| (name, value.to_owned()))
            .collect();
        all.entry(object.clone())
            .or_default()
            .insert(position, (labels, metric.clone()));
        metric
    }

    /// Removes every series of `object`.
    pub fn forget(&self, object: &Key) {
        self.series.lock().remove(object);
    }
}

impl ObjectMetric<Gauge> {
    /// Adds a replaced tool's counter whose name lacks `_total`. It is exported as an untyped
    /// metric, since only those can keep such a name.
    pub fn register_bare_counter(name: &str, help: &str) -> Self {
        Self::register_as(MetricType::Unknown, name, help, Gauge::default)
    }
}

impl<M: EncodeMetric> EncodeMetric for ObjectMetric<M> {
    fn encode(&self, mut encoder: MetricEncoder) -> fmt::Result {
        for (labels, metric) in self.series.lock().values().flatten() {
            metric.encode(encoder.encode_family(labels)?)?;
        }
        Ok(())
    }

    fn metric_type(&self) -> MetricType {
        self.metric_type
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::telemetry::render_metrics;

    #[test]
    fn a_bare_counter_keeps_its_name_and_its_series_go_with_their_object() {
        let wakes = ObjectMetric::register_bare_counter("test_wakes", "Wakes");
        for name in ["kept", "gone"] {
            wakes.series(&name.into(), &[("name", name)]).inc();
        }
        wakes.forget(&"gone".into());
        let page = render_metrics().unwrap();
        assert_eq!(
            page.lines()
                .filter(|line| line.starts_with("test_wakes"))
                .collect::<Vec<_>>(),
            [r#"test_wakes{name="kept"} 1"#]
        );
    }
}

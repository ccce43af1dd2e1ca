//! Logs, traces and metrics.

mod computed_metrics;
mod destination;
mod exporter;
mod metrics;
mod object_metrics;
mod process_metrics;
mod subscriber;

pub use computed_metrics::register_computed;
pub use metrics::{LabelSet, gauge_value, on_scrape, register};
pub use object_metrics::ObjectMetric;

pub(crate) use metrics::{METRICS, render_metrics};
pub(crate) use subscriber::{LogFormat, Telemetry};

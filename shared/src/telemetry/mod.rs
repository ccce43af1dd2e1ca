mod destination;
mod exporter;
pub(crate) mod metrics;
mod object_metrics;
mod process_metrics;
pub(crate) mod subscriber;

pub use object_metrics::{ObjectMetric, on_scrape};

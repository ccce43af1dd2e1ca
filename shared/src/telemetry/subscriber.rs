//! Sets up logs and traces.

use std::io::IsTerminal;

use opentelemetry::trace::TracerProvider;
use opentelemetry_sdk::{
    Resource,
    resource::{EnvResourceDetector, TelemetryResourceDetector},
    trace::{BatchConfigBuilder, BatchSpanProcessor, SdkTracerProvider},
};
use tracing::{Level, Metadata, level_filters::LevelFilter};
use tracing_subscriber::{
    EnvFilter, Layer,
    filter::{FilterExt, filter_fn},
    layer::SubscriberExt,
    util::SubscriberInitExt,
};

use super::{destination::Destination, exporter};

/// The most spans that may wait for export. The SDK allocates its whole queue at once, so a larger
/// `OTEL_BSP_MAX_QUEUE_SIZE` could exhaust the memory.
const LONGEST_QUEUE: usize = 65_536;

/// The format of the log.
#[derive(Clone, Copy, Debug, clap::ValueEnum)]
pub(crate) enum LogFormat {
    Text,
    Json,
}

/// The process's logging and tracing. It holds the provider of traces, if any are sent.
pub(crate) struct Telemetry(Option<SdkTracerProvider>);

impl Telemetry {
    /// Starts logging and tracing. If tracing cannot be set up, it is left off with a warning.
    pub fn start(service: &'static str, format: LogFormat) -> Self {
        let logs = tracing_subscriber::fmt::layer().with_writer(std::io::stderr);
        let logs = match format {
            LogFormat::Text => logs
                .with_target(false)
                .with_ansi(std::io::stderr().is_terminal())
                .boxed(),
            LogFormat::Json => logs
                .json()
                .flatten_event(true)
                .with_span_list(false)
                .boxed(),
        };
        let level = EnvFilter::builder()
            .with_default_directive(LevelFilter::INFO.into())
            .from_env_lossy();

        let provider = tracer_provider(service);
        let traces = provider.iter().flatten().next().map(|provider| {
            let is_exported = |meta: &Metadata| {
                meta.target().starts_with("quintet") && *meta.level() <= Level::INFO
            };
            tracing_opentelemetry::layer()
                .with_tracer(provider.tracer("quintet"))
                .with_filter(filter_fn(is_exported))
        });
        // A process has one subscriber. Whoever embeds several apps keeps the first.
        let _ = tracing_subscriber::registry()
            .with(logs.with_filter(level.and(filter_fn(may_log))))
            .with(traces)
            .try_init();
        if let Err(error) = &provider {
            tracing::warn!("no traces are sent: {error:#}");
        }
        Self(provider.unwrap_or_default())
    }

    /// Sends the spans that are still buffered.
    pub async fn stop(self) {
        if let Some(provider) = self.0 {
            let limit = std::time::Duration::from_secs(2);
            let _ =
                tokio::task::spawn_blocking(move || provider.shutdown_with_timeout(limit)).await;
        }
    }
}

fn tracer_provider(service: &'static str) -> anyhow::Result<Option<SdkTracerProvider>> {
    let Some(destination) = Destination::read(variable)? else {
        return Ok(None);
    };
    // Each step overrides those before it.
    let mut resource = Resource::builder_empty()
        .with_service_name(service)
        .with_detectors(&[
            Box::new(TelemetryResourceDetector),
            Box::new(EnvResourceDetector::new()),
        ]);
    if let Some(name) = variable("OTEL_SERVICE_NAME") {
        resource = resource.with_service_name(name);
    }
    let mut batching = BatchConfigBuilder::default();
    if variable("OTEL_BSP_MAX_QUEUE_SIZE").and_then(|size| size.parse().ok()) > Some(LONGEST_QUEUE)
    {
        batching = batching.with_max_queue_size(LONGEST_QUEUE);
    }
    let spans = BatchSpanProcessor::builder(exporter::exporter(&destination)?)
        .with_batch_config(batching.build());
    Ok(Some(
        SdkTracerProvider::builder()
            .with_span_processor(spans.build())
            .with_resource(resource.build())
            .build(),
    ))
}

/// An environment variable. As OpenTelemetry specifies, an empty one counts as not set.
fn variable(name: &str) -> Option<String> {
    std::env::var(name)
        .ok()
        .map(|value| value.trim().to_owned())
        .filter(|value| !value.is_empty())
}

/// Whether a target may be logged at all, whatever `RUST_LOG` says. kube's client logs the whole of
/// a response that it cannot decode, Secrets included. kube's watcher logs at every attempt what a
/// cache logs once.
fn may_log(meta: &Metadata) -> bool {
    !matches!(
        meta.target(),
        "kube_client::client" | "kube_client::client::builder" | "kube_runtime::watcher"
    )
}

//! The `process_*` series that Go's Prometheus client exports, read from /proc.

use std::fmt;

use procfs::process::{LimitValue, Process};
use prometheus_client::{
    collector::Collector,
    encoding::{DescriptorEncoder, EncodeMetric},
    metrics::{MetricType, counter::ConstCounter, gauge::ConstGauge},
};

/// Reads the process's own figures at each scrape.
#[derive(Debug)]
pub(super) struct ProcessCollector;

impl Collector for ProcessCollector {
    #[expect(
        clippy::cast_precision_loss,
        reason = "Prometheus stores every sample as a float"
    )]
    fn encode(&self, mut encoder: DescriptorEncoder) -> fmt::Result {
        let Ok((stat, process)) =
            Process::myself().and_then(|process| Ok((process.stat()?, process)))
        else {
            return Ok(());
        };
        let seconds = |ticks: u64| ticks as f64 / procfs::ticks_per_second() as f64;
        let cpu = encoder.encode_descriptor(
            "process_cpu_seconds",
            "CPU time used.",
            None,
            MetricType::Counter,
        )?;
        ConstCounter::new(seconds(stat.utime + stat.stime)).encode(cpu)?;

        let started = procfs::boot_time_secs()
            .ok()
            .map(|boot| boot as f64 + seconds(stat.starttime));
        let max_fds =
            process
                .limits()
                .ok()
                .and_then(|limits| match limits.max_open_files.soft_limit {
                    LimitValue::Value(limit) => Some(limit as f64),
                    LimitValue::Unlimited => None,
                });
        for (name, help, value) in [
            (
                "process_resident_memory_bytes",
                "Resident memory.",
                Some((stat.rss * procfs::page_size()) as f64),
            ),
            (
                "process_virtual_memory_bytes",
                "Virtual memory.",
                Some(stat.vsize as f64),
            ),
            (
                "process_open_fds",
                "Open file descriptors.",
                process.fd_count().ok().map(|count| count as f64),
            ),
            (
                "process_max_fds",
                "Limit on open file descriptors.",
                max_fds,
            ),
            (
                "process_start_time_seconds",
                "When the process started, in Unix time.",
                started,
            ),
        ] {
            if let Some(value) = value {
                ConstGauge::new(value).encode(encoder.encode_descriptor(
                    name,
                    help,
                    None,
                    MetricType::Gauge,
                )?)?;
            }
        }
        Ok(())
    }
}

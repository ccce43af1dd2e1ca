//! `scale-to-zero report`: prints what sleeping has saved, from the ElastiServices' status.

use std::{collections::BTreeMap, time::Duration};

use anyhow::bail;
use jiff::Timestamp;
use quintet::{
    app::{ClusterFlags, OutputFormat, once_synced, print, table},
    cache::{Cache, Listing, Scope, Watch},
    meta::Key,
    parse::parse_name,
};
use serde::Serialize;

use crate::{
    api::{CachedElastiService, kinds::ELASTI_SERVICE, names::NAME, savings::Savings},
    plan::ledger::Ledger,
};

#[derive(clap::Args)]
pub struct Options {
    /// Only the services in this namespace
    #[arg(short, long, value_parser = parse_name)]
    namespace: Option<String>,
    /// All namespaces, which is the default
    #[arg(short = 'A', long, conflicts_with = "namespace")]
    all_namespaces: bool,
    /// The format
    #[arg(short, long, default_value = "table", ignore_case = true)]
    output: OutputFormat,
    #[command(flatten)]
    cluster: ClusterFlags,
}

pub async fn run(options: Options) -> anyhow::Result<()> {
    let cluster = options.cluster.connect(NAME).await?;
    let scope = options.namespace.map_or(Scope::All, Scope::only);
    let cache = Cache::start(Watch::new(&cluster, ELASTI_SERVICE, scope));
    let elasti_services = once_synced(|| cache.list(None)).await?;
    if let Some(problem) = cache.sync_state().problem(ELASTI_SERVICE) {
        bail!(problem);
    }
    let report = Report::of(&elasti_services, Timestamp::now());
    print(&match options.output {
        OutputFormat::Json => serde_json::to_string_pretty(&report)?,
        OutputFormat::Table => report.table(),
    })
}

#[derive(Serialize)]
struct Report {
    services: Vec<ServiceReport>,
    /// A workload that has several Services counts once.
    total: Figures,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct ServiceReport {
    namespace: String,
    service: String,
    workload: String,
    /// The figures are for the time from here on.
    since: Timestamp,
    asleep: bool,
    #[serde(flatten)]
    figures: Figures,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize)]
#[serde(rename_all = "camelCase")]
struct Figures {
    asleep_seconds: u64,
    wake_ups: u64,
    cpu_core_hours: f64,
    memory_gibibyte_hours: f64,
}

impl Report {
    fn of(elasti_services: &Listing<CachedElastiService>, now: Timestamp) -> Self {
        let mut services = Vec::new();
        let mut by_workload: BTreeMap<Key, Figures> = BTreeMap::new();
        for (key, object) in elasti_services {
            let Ok(spec) = &object.spec else { continue };
            let ledger = Ledger::of(&object.status);
            let figures = Figures::of(ledger.total(now));
            let workload = spec.scale_target_ref.to_string();
            let of_workload = by_workload.entry(key.sibling(&workload)).or_default();
            if figures.asleep_seconds >= of_workload.asleep_seconds {
                *of_workload = figures;
            }
            services.push(ServiceReport {
                namespace: key.namespace.clone(),
                service: spec.service.clone(),
                workload,
                since: object.meta.creation_timestamp,
                asleep: ledger.sleep.is_some(),
                figures,
            });
        }
        let total = by_workload
            .into_values()
            .fold(Figures::default(), Figures::plus);
        Self { services, total }
    }

    fn table(&self) -> String {
        let row = |[service, workload, state]: [String; 3], figures: Figures| {
            [
                service,
                workload,
                state,
                hours_and_minutes(Duration::from_secs(figures.asleep_seconds)),
                figures.wake_ups.to_string(),
                format!("{:.2}", figures.cpu_core_hours),
                format!("{:.2}", figures.memory_gibibyte_hours),
            ]
        };
        let rows = self.services.iter().map(|report| {
            let service = format!("{}/{}", report.namespace, report.service);
            let state = if report.asleep { "asleep" } else { "awake" };
            row(
                [service, report.workload.clone(), state.into()],
                report.figures,
            )
        });
        let total = row(["TOTAL", "", ""].map(String::from), self.total);
        let header = [
            "SERVICE",
            "WORKLOAD",
            "NOW",
            "TIME ASLEEP",
            "WAKE-UPS",
            "CPU HOURS SAVED",
            "GIB HOURS SAVED",
        ];
        table(header, rows.chain([total]))
    }
}

impl Figures {
    fn of(savings: Savings) -> Self {
        Self {
            asleep_seconds: savings.asleep_seconds.unsigned_abs(),
            wake_ups: savings.wake_ups.unsigned_abs(),
            cpu_core_hours: savings.cpu_core_seconds() / 3600.0,
            memory_gibibyte_hours: savings.memory_byte_seconds() / f64::from(1 << 30) / 3600.0,
        }
    }

    fn plus(self, other: Self) -> Self {
        Self {
            asleep_seconds: self.asleep_seconds.saturating_add(other.asleep_seconds),
            wake_ups: self.wake_ups.saturating_add(other.wake_ups),
            cpu_core_hours: self.cpu_core_hours + other.cpu_core_hours,
            memory_gibibyte_hours: self.memory_gibibyte_hours + other.memory_gibibyte_hours,
        }
    }
}

/// Such as `130h05m`, and under an hour `4m20s`.
fn hours_and_minutes(time: Duration) -> String {
    let (minutes, seconds) = (time.as_secs() / 60, time.as_secs() % 60);
    if minutes < 60 {
        format!("{minutes}m{seconds:02}s")
    } else {
        format!("{}h{:02}m", minutes / 60, minutes % 60)
    }
}

#[cfg(test)]
mod tests {
    use std::sync::Arc;

    use serde_json::{Value, json};

    use super::*;

    #[test]
    fn the_present_sleep_counts_and_a_workload_with_two_services_counts_once() {
        let object = |service: &str, workload: &str, status: &Value| {
            let target = json!({"apiVersion": "apps/v1", "kind": "Deployment", "name": workload});
            let object = json!({"metadata": {}, "spec": {"service": service, "scaleTargetRef": target}, "status": status});
            (
                Arc::new(Key::new("shop", service)),
                serde_json::from_str(&object.to_string()).unwrap(),
            )
        };
        let asleep = json!({
            "sleep": {"since": "1970-01-01T01:00:00Z", "cpuMillicores": 500, "memoryMebibytes": 2048},
            "savings": {"asleepSeconds": 1800, "wakeUps": 3, "cpuMillicoreSeconds": 900_000, "memoryMebibyteSeconds": 3_686_400},
        });
        let awake = json!({"savings": {"asleepSeconds": 75, "wakeUps": 1, "cpuMillicoreSeconds": 0, "memoryMebibyteSeconds": 0}});
        let objects = vec![
            object("db", "db", &asleep),
            object("db-hl", "db", &asleep),
            object("web", "web", &awake),
        ];
        let report = Report::of(&objects, Timestamp::from_second(3 * 3600).unwrap());
        let expected = "\
SERVICE      WORKLOAD         NOW      TIME ASLEEP   WAKE-UPS   CPU HOURS SAVED   GIB HOURS SAVED
shop/db      Deployment db    asleep   2h30m         3          1.25              5.00
shop/db-hl   Deployment db    asleep   2h30m         3          1.25              5.00
shop/web     Deployment web   awake    1m15s         1          0.00              0.00
TOTAL                                  2h31m         4          1.25              5.00";
        assert_eq!(report.table(), expected);
        let total = json!({"asleepSeconds": 9075, "wakeUps": 4, "cpuCoreHours": 1.25, "memoryGibibyteHours": 5.0});
        assert_eq!(json!(report)["total"], total);
    }
}

//! Measures the optimised controllers beside their baselines, and prints one table.
//!
//! Each benchmark runs as a process of its own, in a network namespace with no way out or on the
//! throwaway cluster, and prints its rows as JSON.

mod cold_start;
mod fleet;
mod images;
mod latency;
mod learning;
mod load;
mod nginx;
mod observer;
mod process;
mod proxy;
mod row;
mod stacks;
mod unrelated;

use std::process::{ExitCode, Stdio};

use anyhow::{Result, ensure};
use clap::{Parser, ValueEnum};
use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};
use tokio::process::Command;

use self::{
    fleet::{CstorReplica, DeploymentSplitter, ScaleToZero, ScyllaMonitoring, VirtualService},
    row::Row,
};

/// How often a measurement is repeated, unless it takes minutes.
const ROUNDS: usize = 3;
/// An address of the namespace's own. EndpointSlices refuse loopback addresses.
const POD_ADDRESS: &str = "192.0.2.1";

#[derive(Parser)]
struct Options {
    /// Runs those with one of these texts in their name [default: all]
    only: Vec<String>,
    #[arg(long, hide = true)]
    inside: Option<Benchmark>,
}

#[derive(Clone, Copy, PartialEq, ValueEnum)]
enum Benchmark {
    Images,
    Crowd,
    FleetScaleToZero,
    FleetDeploymentSplitter,
    FleetVirtualservice,
    FleetScyllaMonitoring,
    FleetCstorReplica,
    ColdStart,
    Observer,
    Proxy,
    Held,
    Stacks,
    Shards,
    Learning,
}

impl Benchmark {
    fn name(self) -> String {
        self.to_possible_value()
            .map(|value| value.get_name().into())
            .unwrap_or_default()
    }

    async fn measure(self) -> Result<Vec<Row>> {
        match self {
            Self::Images => images::measure().await,
            Self::Crowd => unrelated::measure().await,
            Self::FleetScaleToZero => fleet::measure::<ScaleToZero>().await,
            Self::FleetDeploymentSplitter => fleet::measure::<DeploymentSplitter>().await,
            Self::FleetVirtualservice => fleet::measure::<VirtualService>().await,
            Self::FleetScyllaMonitoring => fleet::measure::<ScyllaMonitoring>().await,
            Self::FleetCstorReplica => fleet::measure::<CstorReplica>().await,
            Self::ColdStart => cold_start::measure().await,
            Self::Observer => observer::measure().await,
            Self::Proxy => Box::pin(proxy::throughput()).await,
            Self::Held => proxy::held().await,
            Self::Stacks => stacks::at_once().await,
            Self::Shards => stacks::shards().await,
            Self::Learning => learning::measure().await,
        }
    }

    async fn run_sealed(self) -> Result<Vec<Row>> {
        let network =
            format!("ip link set lo up && ip address add {POD_ADDRESS}/32 dev lo && exec \"$@\"");
        let (program, arguments) = match self {
            Self::ColdStart | Self::Observer => ("hack/cluster", vec!["run"]),
            _ => (
                "unshare",
                vec!["--map-root-user", "--net", "sh", "-c", &network, "sh"],
            ),
        };
        let mut command = Command::new(program);
        command
            .args(arguments)
            .arg(std::env::current_exe()?)
            .args(["--inside", &self.name()]);
        let output = command
            .stdout(Stdio::piped())
            .spawn()?
            .wait_with_output()
            .await?;
        ensure!(output.status.success(), "{} failed", self.name());
        Ok(serde_json::from_str(
            String::from_utf8(output.stdout)?
                .lines()
                .last()
                .unwrap_or_default(),
        )?)
    }

    async fn run_inside(self) -> Result<()> {
        let most = getrlimit(Resource::Nofile).maximum;
        setrlimit(
            Resource::Nofile,
            Rlimit {
                current: most,
                maximum: most,
            },
        )?;
        let rows = self
            .measure()
            .await
            .inspect_err(|_| eprintln!("{}", e2e::take_controller_logs().join("\n\n")))?;
        println!("{}", serde_json::to_string(&rows)?);
        Ok(())
    }
}

#[tokio::main]
async fn main() -> ExitCode {
    let options = Options::parse();
    quintet::app::exit_code(match options.inside {
        Some(benchmark) => benchmark.run_inside().await,
        None => run_all(&options.only).await,
    })
}

/// A missed target is a result. Only a benchmark that cannot be run fails the command.
async fn run_all(only: &[String]) -> Result<()> {
    let is_picked = |benchmark: &&Benchmark| {
        only.is_empty() || only.iter().any(|text| benchmark.name().contains(text))
    };
    let picked: Vec<_> = Benchmark::value_variants()
        .iter()
        .filter(is_picked)
        .collect();
    let names: Vec<_> = Benchmark::value_variants()
        .iter()
        .map(|benchmark| benchmark.name())
        .collect();
    ensure!(
        !picked.is_empty(),
        "no benchmark has that in its name; they are {}",
        names.join(", ")
    );
    let mut rows = Vec::new();
    let mut failures = Vec::new();
    for benchmark in picked {
        eprintln!("==> {}", benchmark.name());
        match benchmark.run_sealed().await {
            Ok(measured) => rows.extend(measured.into_iter().inspect(|row| eprintln!("{row}"))),
            Err(error) => failures.push(error.to_string()),
        }
    }
    println!("\n{}", Row::HEAD);
    for row in rows {
        println!("{row}");
    }
    ensure!(failures.is_empty(), "{}", failures.join("; "));
    Ok(())
}

//! One controller over many objects of its own, and then over ten times as many.

mod cstor_replica;
mod deployment_splitter;
mod env;
mod scale_to_zero;
mod scylla_monitoring;
mod virtualservice;

use std::{
    net::{Ipv4Addr, SocketAddr},
    process::Command,
};

use anyhow::Result;
use e2e::{Audit, ControlPlane, Release, Replica};
use quintet::meta::{Key, Kind};
use serde_json::Value;

use self::env::BenchEnv;
pub use self::{
    cstor_replica::CstorReplica, deployment_splitter::DeploymentSplitter, env::until_quiet,
    scale_to_zero::ScaleToZero, scylla_monitoring::ScyllaMonitoring,
    virtualservice::VirtualService,
};
use crate::{ROUNDS, process::Usage, row::Row};

/// What a controller brings to the benchmarks.
pub trait Fleet: Sized {
    const CHART: &str;
    /// The kind whose status says that an object is done.
    const KIND: Kind;
    const SIZE: usize = 1000;
    /// What its docs say that a change may wait, in milliseconds.
    const BATCH_WINDOW: f64 = 0.0;
    /// How often it may write each object at a restart.
    const RESTART_WRITES: usize = 0;

    /// Installs what the controller needs for `size` objects.
    async fn install(plane: &ControlPlane, size: usize) -> Result<(Self, Release)>;

    /// Adds to the command line of the replica whose address is `ip`.
    fn adjust(&self, _command: &mut Command, _ip: Ipv4Addr) {}

    /// A managed object, and those that it needs.
    fn objects(key: &Key) -> Vec<(Kind, Value)>;

    /// A patch to one of those that calls for a write, and differs with `round`.
    fn change(round: usize) -> (Kind, Value);

    fn is_done(object: &Value) -> bool;

    /// The records of other clusters that it writes to.
    fn members(&self) -> Vec<&Audit> {
        Vec::new()
    }

    /// What else there is to measure, once all is done.
    async fn extras(&self, _controller: &Replica) -> Result<Vec<Row>> {
        Ok(Vec::new())
    }
}

pub struct Installed<F> {
    pub fleet: F,
    release: Release,
}

impl<F: Fleet> Installed<F> {
    pub async fn on(plane: &ControlPlane, size: usize) -> Result<Self> {
        F::install(plane, size)
            .await
            .map(|(fleet, release)| Self { fleet, release })
    }

    pub async fn start(&self, plane: &ControlPlane, via: SocketAddr) -> Result<Replica> {
        self.release
            .start(plane, "controller", via, |command, ip| {
                self.fleet.adjust(command, ip);
            })
            .await
    }
}

pub async fn measure<F: Fleet>() -> Result<Vec<Row>> {
    let row = |what: &str, unit, samples: &[f64]| {
        Row::new(format!("{}: {what}", F::CHART), unit, samples.to_vec())
    };
    let size = F::SIZE;
    let latency_target = 50.0 + F::BATCH_WINDOW;
    let cluster = BenchEnv::<F>::with(size).await?;
    let (mut controller, first) = cluster.converge().await?;
    let mut at_rest = Vec::new();
    let mut peaks = Vec::new();
    let mut writes = Vec::new();
    for round in 1..=ROUNDS {
        at_rest.push(cluster.time_changes(round).await?);
    }
    let mut rows = cluster.fleet().extras(&controller).await?;
    for _ in 0..ROUNDS {
        let written;
        (controller, written) = cluster.restart(controller).await?;
        writes.push(crate::row::real(written));
        peaks.push(Usage::of(&controller.process)?.peak);
    }
    let of =
        |pick: fn(&env::Delays) -> Option<f64>| at_rest.iter().filter_map(pick).collect::<Vec<_>>();
    rows.extend([
        row(
            &format!("{size} objects, from start to done"),
            "s",
            &[first.seconds],
        ),
        row(
            &format!("{size} objects, peak memory at the first start"),
            "MiB",
            &[first.usage.peak],
        )
        .at_most(50.0),
        row("the same at a restart", "MiB", &peaks).never_above(50.0),
        row(
            "change to first write, p99",
            "ms",
            &of(|sample| Some(sample.first_write)),
        )
        .at_most(latency_target)
        .beside("bare watch", &of(|sample| Some(sample.bare))),
        row(
            &format!(
                "the same for {} changes while a backlog drains",
                first.delays.changes
            ),
            "ms",
            &[first.delays.first_write],
        )
        .at_most(latency_target + first.slow_reconcile_ms)
        .beside("bare watch", &[first.delays.bare]),
        row("writes at a restart", "", &writes)
            .never_above(crate::row::real(F::RESTART_WRITES * size)),
    ]);
    let in_members = of(|sample| sample.member_write);
    rows.extend(
        (!in_members.is_empty()).then(|| {
            row("scale to the last member's write, p99", "ms", &in_members).at_most(100.0)
        }),
    );
    drop((controller, cluster));

    if std::env::var_os("BENCH_QUICK").is_none() {
        let tenfold = async { BenchEnv::<F>::with(size * 10).await?.converge().await }.await;
        let (_, tenfold) =
            tenfold.inspect_err(|_| rows.iter().for_each(|row| eprintln!("{row}")))?;
        rows.extend([
            row(
                &format!("{} objects, peak memory", size * 10),
                "MiB",
                &[tenfold.usage.peak],
            ),
            row(
                "growth of memory",
                "×",
                &[tenfold.usage.peak / first.usage.peak],
            )
            .at_most(10.0),
            row("growth of time", "×", &[tenfold.seconds / first.seconds]).at_most(10.0),
            row(
                "growth of its own CPU time",
                "×",
                &[tenfold.usage.cpu / first.usage.cpu],
            )
            .at_most(10.0),
        ]);
    }
    Ok(rows)
}

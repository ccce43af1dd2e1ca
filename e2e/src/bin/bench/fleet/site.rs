//! A cluster full of one controller's objects, and what can be measured there.

use std::time::Duration;

use anyhow::{Context, Result, ensure};
use e2e::{Audit, ControlPlane, Replica, Write, eventually};
use jiff::Timestamp;
use quintet::Key;
use serde_json::Value;

use super::{Fleet, Installed};
use crate::{
    latency::{Bare, Changes, p99},
    load,
    process::{Usage, until_at_rest},
    row::real,
};

/// Longer than any pause between two steps of a controller's.
const QUIET: Duration = Duration::from_secs(3);
/// How many objects a round of latency changes.
const CHANGES: usize = 100;

pub struct Site<F> {
    installed: Installed<F>,
    size: usize,
    bare: Bare,
    audit: Audit,
    plane: ControlPlane,
}

/// A first start, over objects that no controller has seen.
pub struct Convergence {
    pub seconds: f64,
    pub usage: Usage,
    pub delays: Delays,
    /// In milliseconds.
    pub mean_pass: f64,
}

/// The 99th percentiles of one round, in milliseconds.
pub struct Delays {
    pub first_write: f64,
    pub member_write: Option<f64>,
    pub bare: f64,
}

/// Waits for a time in which nothing is written.
pub async fn until_quiet(audits: &[&Audit]) -> Result<()> {
    let written = || audits.iter().map(|audit| audit.position()).sum::<Result<u64>>();
    tokio::time::timeout(Duration::from_hours(1), async {
        loop {
            let before = written()?;
            tokio::time::sleep(QUIET).await;
            if written()? == before {
                return Ok(());
            }
        }
    })
    .await
    .context("the writes did not end")?
}

impl<F: Fleet> Site<F> {
    /// The controller does not run yet.
    pub async fn with(size: usize) -> Result<Self> {
        let (plane, audit) = ControlPlane::audited().await?;
        let installed = Installed::on(&plane, size).await?;
        load::make_namespaces(&plane.api).await?;
        load::pour(&plane.api, (0..size).map(load::key), F::objects).await?;
        Ok(Self { installed, size, bare: Bare::start(&plane.api).await?, audit, plane })
    }

    pub fn fleet(&self) -> &F {
        &self.installed.fleet
    }

    /// Meanwhile it changes the objects that would come last.
    pub async fn converge(&self) -> Result<(Replica, Convergence)> {
        let (marks, started) = (self.marks()?, Timestamp::now());
        let controller = self.installed.start(&self.plane, self.plane.address).await?;
        controller.until_metric("controller_runtime_reconcile_total", "", |passes| passes > 0).await?;
        let mut keys: Vec<Key> = (0..self.size).map(load::key).collect();
        keys.sort_unstable_by(|a, b| b.cmp(a));
        let changes = self.change(keys.into_iter().take(F::SIZE / 10), 0, Duration::from_millis(40)).await?;
        self.until_done().await?;

        let (usage, writes) = (Usage::of(&controller.process)?, self.writes_since(&marks)?);
        let ours = writes.iter().flatten().filter(|write| write.author() != "admin" && !write.is_event());
        let ended = ours.map(|write| write.answered).max().context("it wrote nothing")?;
        let (seconds, delays) = (ended.duration_since(started).as_secs_f64(), delays(&changes, &writes)?);
        // Under a backlog every worker is busy all the time.
        let label = format!("\"{}\"", F::CHART);
        let workers = controller.metric("controller_runtime_max_concurrent_reconciles", &label).await?;
        let mean_pass = seconds * 1000.0 * real(workers) / real(self.size);
        eprintln!("{} objects took {seconds:.1} s, and {:.1} s of its CPU", self.size, usage.cpu);
        Ok((controller, Convergence { seconds, usage, delays, mean_pass }))
    }

    pub async fn time_changes(&self, round: usize) -> Result<Delays> {
        let marks = self.marks()?;
        let keys = (0..CHANGES).map(|number| load::key(number * 7 % self.size));
        let changes = self.change(keys, round, Duration::from_millis(60)).await?;
        until_quiet(&self.audits()).await?;
        delays(&changes, &self.writes_since(&marks)?)
    }

    /// Also counts what the new process writes, Events included.
    pub async fn restart(&self, controller: Replica) -> Result<(Replica, usize)> {
        controller.process.terminate().await?;
        let marks = self.marks()?;
        let controller = self.installed.start(&self.plane, self.plane.address).await?;
        until_at_rest(&controller).await?;
        self.until_done().await?;
        Ok((controller, self.writes_since(&marks)?.iter().flatten().count()))
    }

    async fn change(&self, keys: impl Iterator<Item = Key>, round: usize, pause: Duration) -> Result<[Changes; 2]> {
        let (kind, patch) = F::change(round);
        let change = async |key: &Key| self.plane.api.patch(kind, &key.to_string(), patch.clone()).await;
        self.bare.alternate_with(keys, pause, change).await
    }

    async fn until_done(&self) -> Result<()> {
        until_quiet(&self.audits()).await?;
        eventually("every object is done", async || {
            until_quiet(&self.audits()).await?;
            let objects = self.plane.api.cluster.list::<Value>(F::KIND, "", "").await?;
            ensure!(objects.len() == self.size, "there are {}", objects.len());
            objects.iter().find(|it| !F::is_done(it)).map_or(Ok(()), |it| Err(anyhow::anyhow!("one is {it}")))
        })
        .await
    }

    /// The controller's own cluster is first.
    fn audits(&self) -> Vec<&Audit> {
        [vec![&self.audit], self.fleet().members()].concat()
    }

    fn marks(&self) -> Result<Vec<u64>> {
        self.audits().iter().map(|audit| audit.position()).collect()
    }

    fn writes_since(&self, marks: &[u64]) -> Result<Vec<Vec<Write>>> {
        self.audits().iter().zip(marks).map(|(audit, &mark)| audit.since(mark)).collect()
    }
}

fn delays([changes, questions]: &[Changes; 2], clusters: &[Vec<Write>]) -> Result<Delays> {
    fn ours(clusters: &[Vec<Write>]) -> impl Iterator<Item = (&Write, Timestamp)> {
        let ours = clusters.iter().flatten().filter(|write| write.author() != "admin" && !write.is_event());
        ours.map(|write| (write, write.received))
    }
    let answers = clusters[0].iter().filter(|write| write.object.namespace == Bare::ANSWERS);
    Ok(Delays {
        first_write: p99(changes, ours(clusters))?,
        member_write: (clusters.len() > 1).then(|| p99(changes, ours(&clusters[1..]))).transpose()?,
        bare: p99(questions, answers.map(|write| (write, write.received)))?,
    })
}

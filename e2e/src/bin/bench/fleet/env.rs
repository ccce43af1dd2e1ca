//! A cluster full of one controller's objects, and what can be measured there.

use std::{collections::HashSet, time::Duration};

use anyhow::{Context, Result, ensure};
use e2e::{Audit, ControlPlane, Replica, Write, eventually};
use jiff::Timestamp;
use quintet::meta::{Key, kinds};
use serde_json::Value;

use super::{Fleet, Installed};
use crate::{
    latency::{Bare, Changes, until_answered},
    load,
    process::{Usage, until_at_rest},
    row::percentile,
};

/// Longer than any pause between two steps of a controller's.
const QUIET: Duration = Duration::from_secs(3);
/// How many objects a round of latency changes.
const CHANGES: usize = 100;

pub struct BenchEnv<F> {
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
    pub slow_reconcile_ms: f64,
}

/// The 99th percentiles of one round, in milliseconds.
pub struct Delays {
    pub changes: usize,
    pub first_write: f64,
    /// Until the last of the members has been written to.
    pub member_write: Option<f64>,
    pub bare: f64,
}

/// Waits for a time in which nothing is written.
pub async fn until_quiet(audits: &[&Audit]) -> Result<()> {
    let written = || {
        audits
            .iter()
            .map(|audit| audit.position())
            .sum::<Result<u64>>()
    };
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

impl<F: Fleet> BenchEnv<F> {
    /// The controller does not run yet.
    pub async fn with(size: usize) -> Result<Self> {
        let (plane, audit) = ControlPlane::audited().await?;
        let installed = Installed::on(&plane, size).await?;
        load::make_namespaces(&plane.api).await?;
        load::create_all(&plane.api, (0..size).map(load::key), F::objects).await?;
        Ok(Self {
            installed,
            size,
            bare: Bare::start(&plane.api).await?,
            audit,
            plane,
        })
    }

    pub fn fleet(&self) -> &F {
        &self.installed.fleet
    }

    /// Meanwhile it changes the objects that would come last.
    pub async fn converge(&self) -> Result<(Replica, Convergence)> {
        let marks = self.marks()?;
        let started = Timestamp::now();
        let controller = self
            .installed
            .start(&self.plane, self.plane.address)
            .await?;
        controller
            .until_metric("controller_runtime_reconcile_total", "", |reconciles| {
                reconciles > 0
            })
            .await?;
        let mut keys: Vec<Key> = (0..self.size).map(load::key).collect();
        keys.sort_unstable_by(|a, b| b.cmp(a));
        // Changes that came faster than objects can be built would only wait for each other.
        let pause = Duration::from_secs(40) / u32::try_from(F::SIZE)?;
        let mut changes = self
            .change(keys.into_iter().take(CHANGES.min(F::SIZE / 4)), 0, pause)
            .await?;
        self.until_done().await?;

        let usage = Usage::of(&controller.process)?;
        let writes = self.writes_since(&marks)?;
        // What was changed meanwhile says nothing about the backlog.
        let is_unchanged = |write: &&Write| {
            !changes[0]
                .iter()
                .any(|(name, _)| write.object.name.contains(name))
        };
        let mut backlog: Vec<&Write> = ours(&writes).filter(is_unchanged).collect();
        backlog.sort_by_key(|write| write.answered);
        let seconds = backlog
            .last()
            .context("it wrote nothing")?
            .answered
            .duration_since(started)
            .as_secs_f64();
        let mut begun = HashSet::new();
        backlog.retain(|write| {
            load::name_within(&write.object.name).is_some_and(|name| begun.insert(name))
        });
        let drained = backlog.last().context("it wrote nothing")?.received;
        for changes in &mut changes {
            changes.retain(|(_, at)| *at < drained);
        }
        let delays = delays(&changes, &writes)?;
        let slow_reconcile_ms = slow_reconcile_ms(&controller, F::CHART).await?;
        eprintln!(
            "{} objects took {seconds:.1} s, and {:.1} s of its CPU",
            self.size, usage.cpu
        );
        Ok((
            controller,
            Convergence {
                seconds,
                usage,
                delays,
                slow_reconcile_ms,
            },
        ))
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
        let controller = self
            .installed
            .start(&self.plane, self.plane.address)
            .await?;
        until_at_rest(&controller).await?;
        self.until_done().await?;
        Ok((
            controller,
            self.writes_since(&marks)?.iter().flatten().count(),
        ))
    }

    async fn change(
        &self,
        keys: impl Iterator<Item = Key>,
        round: usize,
        pause: Duration,
    ) -> Result<[Changes; 2]> {
        let (kind, patch) = F::change(round);
        let change = async |key: &Key| {
            self.plane
                .api
                .patch(kind, &key.to_string(), patch.clone())
                .await
        };
        self.bare.alternate_with(keys, pause, change).await
    }

    async fn until_done(&self) -> Result<()> {
        until_quiet(&self.audits()).await?;
        eventually("every object is done", async || {
            until_quiet(&self.audits()).await?;
            let objects = self
                .plane
                .api
                .cluster
                .list::<Value>(F::KIND, "", "")
                .await?;
            ensure!(objects.len() == self.size, "there are {}", objects.len());
            objects
                .iter()
                .find(|object| !F::is_done(object))
                .map_or(Ok(()), |object| Err(anyhow::anyhow!("one is {object}")))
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
        self.audits()
            .iter()
            .zip(marks)
            .map(|(audit, &mark)| audit.since(mark))
            .collect()
    }
}

/// What 1% of the reconciles took more than, in milliseconds, rounded down to a bucket of their histogram.
async fn slow_reconcile_ms(controller: &Replica, name: &str) -> Result<f64> {
    const BUCKET: &str = "controller_runtime_reconcile_time_seconds_bucket{";
    let (_, metrics) = controller.admin("/metrics").await?;
    let lines = metrics
        .lines()
        .filter(|line| line.starts_with(BUCKET) && line.contains(&format!("\"{name}\"")));
    let buckets = lines.map(|line| {
        let bound: f64 = line
            .split_once("le=\"")?
            .1
            .split('"')
            .next()?
            .parse()
            .ok()?;
        Some((bound, line.rsplit(' ').next()?.parse::<u64>().ok()?))
    });
    let buckets: Vec<(f64, u64)> = buckets
        .collect::<Option<_>>()
        .context("the histogram cannot be read")?;
    let (_, all) = buckets
        .last()
        .context("there is no histogram of reconciles")?;
    Ok(buckets
        .iter()
        .rfind(|(_, within)| within * 100 < all * 99)
        .map_or(0.0, |(bound, _)| bound * 1000.0))
}

fn ours(clusters: &[Vec<Write>]) -> impl Iterator<Item = &Write> {
    clusters
        .iter()
        .flatten()
        .filter(|write| write.author() != "admin" && !write.is_event())
}

fn delays([changes, questions]: &[Changes; 2], clusters: &[Vec<Write>]) -> Result<Delays> {
    let answers = clusters[0]
        .iter()
        .filter(|write| write.object.namespace == Bare::ANSWERS);
    let mut in_members: Option<Vec<f64>> = None;
    for member in clusters[1..].chunks(1) {
        let copies = ours(member).filter(|write| write.object.resource == kinds::DEPLOYMENT.plural);
        let delays = until_answered(changes, copies, |write| write.received)?;
        let others = in_members.unwrap_or_else(|| delays.clone());
        in_members = Some(
            delays
                .into_iter()
                .zip(others)
                .map(|(one, other)| one.max(other))
                .collect(),
        );
    }
    Ok(Delays {
        changes: changes.len(),
        first_write: percentile(
            &until_answered(changes, ours(clusters), |write| write.received)?,
            99,
        ),
        member_write: in_members.map(|delays| percentile(&delays, 99)),
        bare: percentile(
            &until_answered(questions, answers, |write| write.received)?,
            99,
        ),
    })
}

//! One run of a scenario, and its comparison with the clean run.

use std::{collections::BTreeSet, pin::Pin, time::Duration};

use anyhow::{Context, Result, ensure};
use e2e::eventually;
use futures::{FutureExt, future::FusedFuture};
use serde_json::Value;

use super::{
    env::{HUB, TestEnv},
    fault::{self, Fault, LAG, RunCounts},
    faults::Faults,
    is_exhaustive,
    recorder::{Loss, Shapes},
    scenario::{self, SUBJECT, Scenario},
    shape,
    takeover::{Exit, Standby},
};

/// A pause that shows that a burst of writes has ended, but not that the controller is at rest.
pub const QUIET: Duration = Duration::from_millis(700);
/// A pause that is longer than a controller waits before it repeats a write that changed nothing.
pub const REST: Duration = Duration::from_secs(8);
/// A pause that is longer than any wait, poll or watch of a controller.
const LONG_QUIET: Duration = Duration::from_secs(35);

/// How the clean run stood after one step, and what it lost on the way.
pub struct Reference {
    shapes: Shapes,
    losses: BTreeSet<Loss>,
}

/// For how long the controller must write nothing after a step, beyond [`QUIET`].
fn rest_after_step(faults: &Faults, is_last: bool) -> Option<Duration> {
    match faults.first {
        Fault::Idle => Some(LONG_QUIET),
        Fault::None => Some(REST),
        // Over all faults, this would take more than an hour.
        _ if is_last && !is_exhaustive() => Some(REST),
        _ => None,
    }
}

/// Does `work`, and injects the fault if its moment comes meanwhile.
async fn while_injecting(
    mut inject: Pin<&mut impl FusedFuture<Output = Result<()>>>,
    work: impl Future<Output = Result<()>>,
) -> Result<()> {
    let mut work = std::pin::pin!(work);
    loop {
        tokio::select! {
            biased;
            injected = &mut inject => injected?,
            done = &mut work => return done,
        }
    }
}

impl<S: Scenario> TestEnv<S> {
    /// Begins a run, with a new controller process and an empty record of calls.
    pub async fn begin(&self, faults: &Faults, variables: &[(&str, &str)]) -> Result<()> {
        self.kill()?;
        self.scenario.crash_after_engine_calls(None)?;
        self.scenario.clean_up().await?;
        self.restart(variables).await?;
        self.tap.reset();
        self.deposed.set(None);
        // A watch is delayed from its start. All else is counted from the first step.
        if let Some(delay) = faults.delay() {
            delay.arm(self)?;
        }
        self.until_leading().await?;
        let standby = if matches!(faults.first, Fault::LeaderExits(..)) {
            Some(Standby::start(self, faults).await?.into())
        } else {
            None
        };
        self.standby.replace(standby);
        eventually("the recorder is current", async || {
            self.recorder.check_current().await
        })
        .await?;
        self.recorder.take_losses();
        faults.arm(self)
    }

    pub async fn act(&self, step: usize) -> Result<()> {
        // A step must not be lost to a restart of the server.
        let _plane = self.plane.read().await;
        match step {
            0 => scenario::create::<S>(&self.api, &SUBJECT.into(), &Value::Null).await,
            _ => self.scenario.act(S::STEPS[step]).await,
        }
    }

    pub async fn until_followed(&self, step: usize, clean: Option<&Shapes>) -> Result<()> {
        eventually("the state is the clean run's", async || {
            match step {
                0 => {
                    self.scenario
                        .check_good(&SUBJECT.into(), &self.addresses())
                        .await?;
                }
                _ => {
                    self.scenario
                        .check(S::STEPS[step], &self.addresses())
                        .await?;
                }
            }
            if let Some(clean) = clean {
                shape::ensure_same(&self.shapes().await?, clean)?;
            }
            self.recorder.check_current().await
        })
        .await
    }

    pub async fn run_clean(&self, variables: &[(&str, &str)]) -> Result<Vec<Reference>> {
        self.begin(&Fault::None.into(), variables).await?;
        let mut references = Vec::new();
        for (step, name) in S::STEPS.iter().enumerate() {
            self.act(step).await?;
            self.until_followed(step, None).await.context(*name)?;
            self.until_quiet(QUIET).await.context(*name)?;
            self.until_followed(step, None).await.context(*name)?;
            references.push(Reference {
                shapes: self.shapes().await?,
                losses: self.recorder.take_losses(),
            });
        }
        self.recorder.check_statuses()?;
        Ok(references)
    }

    /// Runs the scenario, and says whether every fault was injected. A fault that waits for the nth
    /// write is not injected if the run has fewer writes.
    pub async fn run(&self, faults: &Faults, clean: &[Reference]) -> Result<bool> {
        self.begin(faults, &[]).await?;
        let fault = &faults.first;
        let mut inject = std::pin::pin!(fault.inject(self).fuse());
        let quiet = if faults.delay().is_some() {
            QUIET + LAG
        } else {
            QUIET
        };
        for (step, (name, clean)) in S::STEPS.iter().zip(clean).enumerate() {
            let was_waiting = !inject.is_terminated();
            while_injecting(inject.as_mut(), self.run_step(faults, step, clean))
                .await
                .context(*name)?;
            if !inject.is_terminated() && self.was_injected(fault)? {
                (&mut inject).await.context(*name)?;
            }
            // After the fault, and at the end. Elsewhere the next step is to meet what is still under way.
            if (was_waiting && inject.is_terminated()) || step + 1 == S::STEPS.len() {
                while_injecting(inject.as_mut(), self.until_quiet(quiet))
                    .await
                    .context(*name)?;
                self.until_followed(step, Some(&clean.shapes))
                    .await
                    .context(*name)?;
            }
            self.check_invariants(faults, name, clean).context(*name)?;
        }
        Ok(inject.is_terminated() && faults.each().all(|fault| fault.has_had_effect(self)))
    }

    fn was_injected(&self, fault: &Fault) -> Result<bool> {
        Ok(match fault {
            Fault::KillAfterEngineCall(_) => self
                .leader()
                .map_or(Ok(true), |leader| leader.process.has_ended())?,
            Fault::LeaderExits(Exit::Release, write) => {
                self.tap
                    .calls()
                    .iter()
                    .filter(|call| call.is_write())
                    .count()
                    >= *write
            }
            _ => self.tap.fault_point().now_or_never().is_some(),
        })
    }

    async fn run_step(&self, faults: &Faults, step: usize, clean: &Reference) -> Result<()> {
        for fault in faults.each() {
            fault.before(self, step).await?;
        }
        self.act(step).await?;
        for fault in faults.each() {
            fault.after(self, step).await?;
        }
        self.until_followed(step, Some(&clean.shapes)).await?;
        if let Some(window) = rest_after_step(faults, step + 1 == S::STEPS.len()) {
            self.until_quiet(QUIET).await?;
            self.until_quiet(window).await?;
        }
        // What is created for an owner that has gone is nobody's, so nothing could remove it.
        if self
            .api
            .cluster
            .get::<Value>(S::KIND, &SUBJECT.into())
            .await
            .is_ok_and(|subject| subject.is_some())
        {
            for write in faults.late_writes(self) {
                write.resend().await?;
            }
            self.until_followed(step, Some(&clean.shapes))
                .await
                .context("after late writes")?;
        }
        Ok(())
    }

    fn check_invariants(&self, faults: &Faults, step: &str, clean: &Reference) -> Result<()> {
        let mut losses = self.recorder.take_losses();
        losses.retain(|loss| {
            let is_excused = S::may_lose(
                step,
                &format!(
                    "{} {} in {}",
                    loss.object,
                    loss.what,
                    faults.first.category()
                ),
            );
            clean.shapes.contains_key(&loss.object) && !clean.losses.contains(loss) && !is_excused
        });
        ensure!(
            losses.is_empty(),
            "the clean run kept what this lost: {losses:#?}"
        );
        let calls = self.tap.calls();
        let is_late = |since| {
            calls.iter().find(|call| {
                call.at > since
                    && call.is_write()
                    && call.cluster == HUB
                    && !S::needs_no_lease(call)
            })
        };
        if let Some(write) = self.deposed.get().and_then(is_late) {
            anyhow::bail!("a replica that no longer leads wrote {write}");
        }
        fault::check_api_conventions(&calls, self.restarted.get())?;
        let standbys = self
            .standby
            .borrow()
            .iter()
            .flat_map(|standby| standby.calls())
            .collect();
        let mut landed = [calls, standbys].concat();
        landed.retain(|call| call.is_write() && call.has_succeeded());
        landed.sort_by_key(|call| call.at);
        S::check_order(&landed)?;
        self.check_no_panic()?;
        self.recorder.check_statuses()
    }

    /// Counts the writes, engine calls and watches of the run that has just ended.
    pub async fn counts(&self) -> Result<RunCounts> {
        let calls = self.tap.calls();
        let watched = calls
            .iter()
            .filter(|call| call.is_watch())
            .map(|call| call.resource().to_owned());
        Ok(RunCounts {
            writes: calls.iter().filter(|call| call.is_write()).count(),
            engine_calls: self
                .leader()?
                .metric("cstor_replica_engine_calls_total", "")
                .await?,
            steps: S::STEPS.len(),
            watched: watched.collect::<BTreeSet<_>>().into_iter().collect(),
        })
    }
}

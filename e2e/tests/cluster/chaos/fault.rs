//! The faults, and how each is brought about.

use std::{fmt, sync::Arc, time::Duration};

use anyhow::{Context, Result, ensure};
use e2e::{
    eventually,
    proxy::{Action, Call, RETRY_AFTER, Tap},
};
use fastrand::Rng;
use tokio::time::Instant;

use super::{
    env::{HUB, TestEnv},
    scenario::Scenario,
    takeover::Exit,
};

/// How late delayed events are, which is longer than a reconcile waits to see its own write.
pub const LAG: Duration = Duration::from_millis(1500);
/// The distance between two lost replies. This many runs together lose every reply.
const REPLY_STRIDE: usize = 4;

/// One fault. Writes are counted from 1 over the whole scenario, and steps from 0.
#[derive(Clone, Debug, PartialEq)]
pub enum Fault {
    None,
    /// No fault, but a long rest after each step, so that a slow loop can show.
    Idle,
    KillAfterWrite(usize),
    KillAfterEngineCall(u64),
    /// Loses the replies to the writes whose number leaves this remainder.
    LoseReplies(usize),
    /// After each step, every earlier write arrives once more, as one that was long in flight would.
    RepeatWrites,
    /// Delays the watch events of one resource, or of all.
    DelayEvents(Option<String>),
    RelistAfterStep(usize),
    SilenceWatchesAtStep(usize),
    RefuseFromSeed(u64),
    HangAtWrite(usize),
    RestartServerAtWrite(usize),
    LeaderExits(Exit, usize),
}

/// What a clean run did, from which the faults follow.
pub struct RunCounts {
    pub writes: usize,
    pub engine_calls: u64,
    pub steps: usize,
    pub watched: Vec<String>,
}

impl fmt::Display for Fault {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{self:?}")
    }
}

impl Fault {
    pub fn all(counts: &RunCounts, rng: &mut Rng) -> Vec<Self> {
        let mut all: Vec<Self> = (1..=counts.writes).map(Self::KillAfterWrite).collect();
        all.extend((1..=counts.engine_calls).map(Self::KillAfterEngineCall));
        all.extend(
            (0..REPLY_STRIDE)
                .map(Self::LoseReplies)
                .chain([Self::RepeatWrites, Self::Idle]),
        );
        all.extend(
            counts
                .watched
                .iter()
                .cloned()
                .map(Some)
                .chain([None])
                .map(Self::DelayEvents),
        );
        all.extend((0..counts.steps).map(Self::RelistAfterStep));
        all.extend((0..3).map(|_| Self::RefuseFromSeed(rng.u64(..1000))));
        all.extend(
            rng.choose_multiple(0..counts.steps, 2)
                .into_iter()
                .map(Self::SilenceWatchesAtStep),
        );
        // The number of writes varies a little, and these must strike.
        let mut writes = |count| {
            rng.choose_multiple(1..=counts.writes * 3 / 4, count)
                .into_iter()
        };
        all.extend(writes(2).map(Self::HangAtWrite));
        all.extend(writes(1).map(Self::RestartServerAtWrite));
        for exit in [Exit::Cut, Exit::Freeze, Exit::Release] {
            all.extend(writes(2).map(|write| Self::LeaderExits(exit, write)));
        }
        all
    }

    pub fn category(&self) -> String {
        match self {
            Self::LeaderExits(exit, _) => format!("Leader{exit:?}"),
            _ => self
                .to_string()
                .split('(')
                .next()
                .unwrap_or_default()
                .into(),
        }
    }

    /// Whether the fault waits out a deadline of half a minute.
    pub fn is_slow(&self) -> bool {
        matches!(
            self,
            Self::Idle
                | Self::SilenceWatchesAtStep(_)
                | Self::HangAtWrite(_)
                | Self::RestartServerAtWrite(_)
        )
    }

    /// Whether the fault goes on for a step or a run, and so can overlap another.
    pub fn is_lasting(&self) -> bool {
        matches!(
            self,
            Self::LoseReplies(_)
                | Self::RepeatWrites
                | Self::DelayEvents(_)
                | Self::RelistAfterStep(_)
                | Self::SilenceWatchesAtStep(_)
                | Self::RefuseFromSeed(_)
        )
    }

    /// Sets the proxy's rule for a run that is about to begin.
    pub fn arm<S: Scenario>(&self, env: &TestEnv<S>) -> Result<()> {
        env.tap.set_rule(self.rule(&env.tap));
        let calls = if let Self::KillAfterEngineCall(calls) = self {
            Some(*calls)
        } else {
            None
        };
        env.scenario.crash_after_engine_calls(calls)
    }

    /// What becomes of each call through `tap`, from now on.
    pub fn rule(&self, tap: &Tap) -> impl FnMut(&Arc<Call>) -> Action + use<> {
        let tap = tap.clone();
        let fault = self.clone();
        let mut writes = 0;
        let mut rng = Rng::with_seed(if let Self::RefuseFromSeed(seed) = self {
            *seed
        } else {
            0
        });
        let mut members_are_listed = false;
        move |call| {
            // A member that refuses its probe or its first lists is down. A new split rightly goes elsewhere,
            // so the run could not match the clean one. No member is written to before all have listed.
            members_are_listed |= call.cluster != HUB && call.is_write();
            let shows_health =
                call.cluster != HUB && (call.resource().is_empty() || !members_are_listed);
            if shows_health && matches!(fault, Self::RefuseFromSeed(_)) {
                return Action::Forward;
            }
            writes += usize::from(call.is_write());
            let action = fault.action(call, writes, &mut rng);
            if fault.held_write() == Some(writes) && action == Action::Hang && call.is_write() {
                tap.mark_fault_point();
            }
            action
        }
    }

    /// The write that is held back, where one is.
    pub fn held_write(&self) -> Option<usize> {
        match self {
            Self::HangAtWrite(write) | Self::LeaderExits(Exit::Cut | Exit::Freeze, write) => {
                Some(*write)
            }
            _ => None,
        }
    }

    /// What the proxy does with `call`. `writes` counts the call too, if the call is a write.
    fn action(&self, call: &Arc<Call>, writes: usize, rng: &mut Rng) -> Action {
        let is_write = |number: &usize| call.is_write() && writes == *number;
        match self {
            Self::KillAfterWrite(number) | Self::RestartServerAtWrite(number)
                if is_write(number) =>
            {
                Action::NeverReply
            }
            Self::KillAfterWrite(number) if writes >= *number => Action::Hang,
            _ if self.held_write().as_ref().is_some_and(is_write) => Action::Hang,
            Self::LoseReplies(rest) if call.is_write() && writes % REPLY_STRIDE == *rest => {
                Action::LoseReply
            }
            Self::DelayEvents(resource)
                if call.is_watch()
                    && resource
                        .as_ref()
                        .is_none_or(|resource| resource == call.resource()) =>
            {
                Action::Lag(LAG)
            }
            Self::RelistAfterStep(_) if call.has_parameter("limit=") => Action::SmallPages,
            Self::RefuseFromSeed(_) => match rng.u8(..25) {
                0 => Action::Refuse(429),
                1 => Action::Refuse(500),
                2 | 3 if call.is_write() => Action::Refuse(409),
                _ => Action::Forward,
            },
            _ => Action::Forward,
        }
    }

    /// Waits for the moment of a fault that needs more than the proxy, and injects the fault.
    pub async fn inject<S: Scenario>(&self, env: &TestEnv<S>) -> Result<()> {
        match self {
            Self::KillAfterWrite(_) => {
                env.tap.fault_point().await;
                env.restart(&[]).await
            }
            Self::KillAfterEngineCall(_) => {
                let leader = env.leader()?;
                while !leader.process.has_ended()? {
                    tokio::time::sleep(Duration::from_millis(20)).await;
                }
                env.restart(&[]).await
            }
            Self::RestartServerAtWrite(_) => {
                env.tap.fault_point().await;
                env.plane.write().await.restart().await
            }
            Self::LeaderExits(exit, write) => exit.inject(env, *write).await,
            _ => Ok(()),
        }
    }

    pub async fn before<S: Scenario>(&self, env: &TestEnv<S>, step: usize) -> Result<()> {
        match self {
            Self::RelistAfterStep(at) if *at == step => env.tap.hold_watches().await?,
            Self::SilenceWatchesAtStep(at) if *at == step => env.tap.silence_watches(),
            // Otherwise lists and watches, which are made once, would never be refused.
            Self::RefuseFromSeed(_) if step == 1 => drop(env.tap.drop_watches()),
            _ => {}
        }
        Ok(())
    }

    pub async fn after<S: Scenario>(&self, env: &TestEnv<S>, step: usize) -> Result<()> {
        if *self == Self::RelistAfterStep(step) {
            env.tap.expire_held_watches();
            eventually("it lists in pages", async || {
                env.tap
                    .calls()
                    .iter()
                    .find(|call| call.has_parameter("continue="))
                    .map(drop)
                    .context("it has not")
            })
            .await?;
        }
        Ok(())
    }

    /// Whether the proxy's record shows the fault. [`Self::inject`] vouches for the other faults.
    pub fn has_had_effect<S: Scenario>(&self, env: &TestEnv<S>) -> bool {
        let calls = env.tap.calls();
        let mut actions = calls.iter().filter_map(|call| call.action());
        match self {
            Self::LoseReplies(_) => actions.any(|action| action == Action::LoseReply),
            Self::DelayEvents(_) => actions.any(|action| matches!(action, Action::Lag(_))),
            Self::RefuseFromSeed(_) => actions.any(|action| matches!(action, Action::Refuse(_))),
            Self::RelistAfterStep(_) => actions.any(|action| action == Action::SmallPages),
            Self::RepeatWrites
            | Self::HangAtWrite(_)
            | Self::LeaderExits(Exit::Cut | Exit::Freeze, _) => !self.late_writes(env).is_empty(),
            _ => true,
        }
    }

    /// The writes that are to arrive late, now that a step is over.
    pub fn late_writes<S: Scenario>(&self, env: &TestEnv<S>) -> Vec<Arc<Call>> {
        let mut writes = env.tap.calls().into_iter().filter(|call| call.is_write());
        match self {
            Self::RepeatWrites => writes.collect(),
            _ => self
                .held_write()
                .and_then(|number| writes.nth(number - 1))
                .into_iter()
                .collect(),
        }
    }
}

/// A delete with no UID would take a successor of the same name, and one with no version a copy that has
/// got its share back. A server that asks for a pause must get it, except from a process that was
/// `started` since.
pub fn check_api_conventions(calls: &[Arc<Call>], started: Instant) -> Result<()> {
    for (number, call) in calls.iter().enumerate().filter(|(_, call)| call.is_write()) {
        let needed = if call.cluster == HUB {
            "uid"
        } else {
            "resourceVersion"
        };
        ensure!(
            call.method() != "DELETE" || call.json()["preconditions"][needed].is_string(),
            "{call} has no precondition on its {needed}"
        );
        if call.action() == Some(Action::Refuse(429)) {
            let end = if call.at < started {
                started.min(call.at + RETRY_AFTER)
            } else {
                call.at + RETRY_AFTER
            };
            let mut soon = calls[number + 1..]
                .iter()
                .take_while(|later| later.at < end);
            ensure!(
                soon.all(|later| later.to_string() != call.to_string()),
                "{call} was repeated before its Retry-After"
            );
        }
    }
    Ok(())
}

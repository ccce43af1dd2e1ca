//! A leader leaves in the middle of its work, and a standby must carry on in time.

use std::{sync::Arc, time::Duration};

use anyhow::{Context, Result, ensure};
use e2e::{
    eventually,
    proxy::{Action, Call, Proxy, Tap},
};
use rustix::process::Signal;
use tokio::time::Instant;

use super::{
    env::{HUB, LEASE_DURATION, RETRY_PERIOD, TestEnv},
    faults::Faults,
    scenario::Scenario,
};

/// How the leader goes away.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Exit {
    /// The leader is cut off from its own cluster, but not from others.
    Cut,
    /// The leader is stopped until its Lease has run out.
    Freeze,
    /// The leader gets SIGTERM, and releases its Lease.
    Release,
}

pub struct Standby {
    tap: Tap,
    _proxy: Proxy,
}

impl Standby {
    pub async fn start<S: Scenario>(env: &TestEnv<S>, faults: &Faults) -> Result<Self> {
        let tap = Tap::default();
        faults.arm_second(&tap);
        let proxy = Proxy::to(&*env.plane.read().await, HUB, &tap).await?;
        env.start(&proxy, &[])
            .await?
            .until_readyz(200, "ok")
            .await?;
        Ok(Self { tap, _proxy: proxy })
    }

    pub fn calls(&self) -> Vec<Arc<Call>> {
        self.tap.calls()
    }
}

fn is_lease_write(call: &Call) -> bool {
    call.resource() == "leases" && call.method() != "GET" && call.has_succeeded()
}

impl Exit {
    pub async fn inject<S: Scenario>(self, env: &TestEnv<S>, write: usize) -> Result<()> {
        let old = env.leader()?;
        if self == Self::Release {
            while env
                .tap
                .calls()
                .iter()
                .filter(|call| call.is_write())
                .count()
                < write
            {
                tokio::time::sleep(Duration::from_millis(5)).await;
            }
        } else {
            env.tap.fault_point().await;
        }
        match self {
            Self::Cut => {
                env.tap.set_rule(|call| {
                    if call.cluster == HUB {
                        Action::Close
                    } else {
                        Action::Forward
                    }
                });
                env.tap.drop_watches();
            }
            Self::Freeze => old.process.signal(Signal::STOP)?,
            Self::Release => old.process.signal(Signal::TERM)?,
        }
        env.replicas.borrow_mut().remove(0);
        let standby = env.standby.borrow().clone().context("no standby")?;
        let claim = eventually("the standby leads", async || {
            standby
                .calls()
                .into_iter()
                .find(|call| is_lease_write(call))
                .context("it does not")
        });
        let claim = claim.await?;
        self.check_time(env, &standby, &claim)?;

        // The old leader returns, to work that it had begun.
        let returned = Instant::now();
        env.tap.clear_rule();
        if self != Self::Release {
            old.process.signal(Signal::CONT)?;
            old.until_metric("leader_election_master_status", "", |leads| leads == 0)
                .await?;
            env.replicas.borrow_mut().push(old);
        }
        env.deposed.set(Some(returned));
        Ok(())
    }

    /// Fails if the takeover was late. The time that the API server took, or spent refusing, is not
    /// counted.
    fn check_time<S: Scenario>(
        self,
        env: &TestEnv<S>,
        standby: &Standby,
        claim: &Call,
    ) -> Result<()> {
        let last = env
            .tap
            .calls()
            .into_iter()
            .rfind(|call| is_lease_write(call))
            .context("it never led")?;
        let waits = standby
            .calls()
            .into_iter()
            .filter(|call| call.resource() == "leases" && call.at >= last.at && call.at < claim.at);
        let took = (claim.at - last.at)
            .saturating_sub(last.took() + waits.map(|call| call.took()).sum::<Duration>());
        let limit = if self == Self::Release {
            RETRY_PERIOD
        } else {
            LEASE_DURATION + RETRY_PERIOD * 2
        };
        let calls = [env.tap.calls(), standby.calls()].concat();
        let mut refused = calls
            .iter()
            .filter(|call| matches!(call.action(), Some(Action::Refuse(_))));
        let was_hindered = refused.any(|call| call.resource() == "leases" && call.at >= last.at);
        ensure!(
            took <= limit || was_hindered,
            "the standby took over after {took:?}, not within {limit:?}"
        );
        ensure!(
            self == Self::Release || claim.at - last.at >= LEASE_DURATION,
            "it did not wait for the lease"
        );
        Ok(())
    }
}

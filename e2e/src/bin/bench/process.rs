//! What a process uses, as the kernel counts it.

use std::time::Duration;

use anyhow::{Context, Result, ensure};
use e2e::{Daemon, Replica, eventually};
use procfs::process::Process;

use crate::row::real;

pub struct Usage {
    /// In MiB, with the pages of the program itself.
    pub resident: f64,
    /// The most that has ever been resident.
    pub peak: f64,
    /// In seconds, without the processes that it has started.
    pub cpu: f64,
}

impl Usage {
    pub fn of(daemon: &Daemon) -> Result<Self> {
        let process = Process::new(daemon.pid().as_raw_pid())?;
        let status = process.status()?;
        let stat = process.stat()?;
        let mebibytes = |kibibytes: Option<u64>| {
            kibibytes
                .map(|kibibytes| real(kibibytes) / 1024.0)
                .context("it has ended")
        };
        let cpu = real(stat.utime + stat.stime) / real(procfs::ticks_per_second());
        Ok(Self {
            resident: mebibytes(status.vmrss)?,
            peak: mebibytes(status.vmhwm)?,
            cpu,
        })
    }
}

/// Waits until a process has used next to no CPU for two seconds.
pub async fn until_idle(process: &Daemon) -> Result<()> {
    eventually("it is idle", async || {
        let before = Usage::of(process)?.cpu;
        tokio::time::sleep(Duration::from_secs(2)).await;
        let used = Usage::of(process)?.cpu - before;
        ensure!(used < 0.1, "it used {used} s of CPU");
        Ok(())
    })
    .await
}

/// Waits until a controller is idle, leads, and has nothing queued.
pub async fn until_at_rest(controller: &Replica) -> Result<()> {
    controller.until_readyz(200, "ok").await?;
    eventually("the controller is at rest", async || {
        until_idle(&controller.process).await?;
        ensure!(
            controller
                .metric("leader_election_master_status", "")
                .await?
                == 1,
            "it does not lead"
        );
        ensure!(
            controller.metric("workqueue_depth", "").await? == 0,
            "it has work queued"
        );
        Ok(())
    })
    .await
}

//! The real cStor engine.

use std::{os::unix::fs::MetadataExt, process::Command};

use anyhow::{Result, ensure};
use e2e::{Daemon, Engine, eventually};

/// All that keeps two engines off one pool. The kernel lists a waiter with an arrow.
pub async fn a_second_engine_waits_for_the_lock() -> Result<()> {
    let mut engine = Engine::new().await?;
    let lock = format!(":{} ", std::fs::metadata("/tmp/zrepl.lock")?.ino());
    let _second = Daemon::start(&mut Command::new(engine.path("zrepl")))?;
    eventually("it waits", async || {
        let locks = std::fs::read_to_string("/proc/locks")?;
        ensure!(
            locks
                .lines()
                .any(|line| line.contains("->") && line.contains(&lock)),
            "{locks}"
        );
        Ok(())
    })
    .await?;
    engine.volumes().await?;
    engine.crash().await?;
    eventually("it imports the pool", async || engine.import().await).await
}

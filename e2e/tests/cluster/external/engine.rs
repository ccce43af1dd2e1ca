//! The real cStor engine.

use std::{os::unix::fs::MetadataExt, process::Command};

use anyhow::{Result, ensure};
use e2e::{Daemon, Engine, eventually};

use crate::api::cstor_replica::{
    a_lost_volume_returns_without_quorum,
    a_pool_that_is_taken_over_is_online_and_read_only_while_it_is_full,
    a_target_reaches_the_disk_after_a_restore_or_a_change, clones_are_made_and_hold_their_source,
    core_job, nothing_is_destroyed_or_released_in_doubt, phases_survive_crashes_stops_and_outages,
    the_engine_keeps_its_contract, the_probe_fails_only_for_an_engine_that_a_restart_could_mend,
};
use crate::runner::{Need, Test, UPSTREAM_FIXTURES, tests};

const ENGINE: Need = Need::Optional("CSTOR_ENGINE");

/// All but the first also run at the API level. In a network namespace, they get the real engine.
pub fn tests() -> Vec<Test> {
    let tests = tests![
        a_second_engine_waits_for_the_lock,
        a_pool_that_is_taken_over_is_online_and_read_only_while_it_is_full,
        the_probe_fails_only_for_an_engine_that_a_restart_could_mend,
        the_engine_keeps_its_contract,
        core_job,
        clones_are_made_and_hold_their_source,
        phases_survive_crashes_stops_and_outages,
        a_target_reaches_the_disk_after_a_restore_or_a_change,
        nothing_is_destroyed_or_released_in_doubt,
        a_lost_volume_returns_without_quorum,
    ];
    tests
        .into_iter()
        .map(|test| test.sealed().needs(ENGINE).needs(UPSTREAM_FIXTURES))
        .collect()
}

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

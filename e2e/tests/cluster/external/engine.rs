//! The real cStor engine.

use std::{os::unix::fs::MetadataExt, process::Command};

use anyhow::{Result, ensure};
use e2e::{Daemon, Engine, eventually};

#[expect(clippy::wildcard_imports, reason = "it runs the tests of that module")]
use crate::api::cstor_replica::*;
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
        the_engine_keeps_its_contract_about_streams,
        the_engine_keeps_its_contract_about_disks,
        known_data_is_backed_up_restored_to_a_second_pool_and_exported.needs(E2FSPROGS),
        an_interrupted_restore_fails_and_its_replica_gets_no_target,
        a_backup_fails_unless_its_server_has_all_of_it,
        a_pool_is_created_expanded_mended_and_destroyed.needs(BLKID),
        no_device_that_holds_anything_is_formatted
            .needs(BLKID)
            .needs(E2FSPROGS),
        a_pool_that_has_existed_is_imported_or_missed_but_never_made_anew,
        a_deleted_instance_waits_while_its_pool_may_be_on_a_disk,
        export_refuses_what_may_be_behind_or_would_be_overwritten,
        export_reads_a_pool_that_is_imported_read_only,
        an_export_that_is_stopped_leaves_nothing,
        export_takes_the_same_memory_for_ten_times_the_data,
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

//! A stand-in for cStor's `zfs`, `zpool` and `zrepl`, which are not packaged anywhere. It keeps one
//! pool in files where the engine's socket would be, and has the engine's misleading answers. The
//! contract test holds it against the real one.
//!
//! Tests play the iSCSI target with `zfs set standin:status=Healthy` and `zfs write VOLUME OFFSET FILE`,
//! fill the devices with `zpool set allocated=900M`, and control the rest with files in that folder:
//!
//! | File | Effect |
//! |---|---|
//! | `down` | The engine does not answer |
//! | `stats` | It is printed as it is |
//! | `hold` | Destroys wait for it to go |
//! | `resilver` | A disk's replacement lasts until it has gone |
//! | `refuse` | The command in it fails |
//! | `crash-after` | The controller is killed after so many calls |

mod data;
mod pool;
mod state;
mod streams;
mod volumes;

use std::{fs::File, time::Duration};

use anyhow::{Context, Result, ensure};
use rustix::process::{Signal, getppid, kill_process};

use self::state::{Engine, file};

/// Holds the engine's lock, as `zrepl` does. With an argument, only leaves a lock file in the socket's folder.
pub async fn serve() -> Result<()> {
    if std::env::args().count() > 1 {
        return Ok(File::create(file("zrepl.lock")).map(drop)?);
    }
    let lock = File::open("/tmp/zrepl.lock")?;
    lock.lock()?;
    tokio::signal::unix::signal(tokio::signal::unix::SignalKind::terminate())?
        .recv()
        .await;
    Ok(())
}

pub fn run(program: &str, arguments: &[&str]) -> Result<()> {
    ensure!(
        !file("down").exists(),
        "failed to initialize libuzfs client"
    );
    let refused = std::fs::read_to_string(file("refuse")).ok();
    ensure!(
        refused.is_none() || refused.as_deref() != arguments.first().copied(),
        "pool I/O is currently suspended"
    );
    while arguments.first() == Some(&"destroy") && file("hold").exists() {
        std::thread::sleep(Duration::from_millis(20));
    }
    let result = match (program, arguments) {
        ("zpool", _) => Engine::with(|engine| engine.zpool(arguments)),
        (_, ["send", "-i", base, source]) => streams::send(source, Some(base)),
        (_, ["send", source]) => streams::send(source, None),
        (_, ["recv", "-F", volume]) => streams::receive(volume),
        _ => Engine::with(|engine| engine.zfs(arguments)),
    };

    let is_controllers = std::env::var_os("QUINTET_ADMIN_ADDRESS").is_some();
    let crash_after = if is_controllers {
        std::fs::read_to_string(file("crash-after")).ok()
    } else {
        None
    };
    match crash_after.as_deref() {
        Some("1") => {
            std::fs::remove_file(file("crash-after"))?;
            kill_process(getppid().context("no parent")?, Signal::KILL)?;
        }
        Some(count) => {
            std::fs::write(file("crash-after"), (count.parse::<u32>()? - 1).to_string())?;
        }
        None => {}
    }
    result
}

//! Running one test in a network namespace that has no way out.

use anyhow::Result;
use tokio::process::Command;

use crate::run;

const INSIDE: &str = "QUINTET_SEALED";

pub fn is_sealed() -> bool {
    std::env::var_os(INSIDE).is_some()
}

/// Brings up the only interface of a new network namespace.
pub async fn enable_loopback() -> Result<()> {
    run(Command::new("ip").args(["link", "set", "lo", "up"]), "").await?;
    Ok(())
}

/// Runs the test `name` of this program again, in network and mount namespaces of its own.
pub async fn run_sealed(name: &str) -> Result<()> {
    let mut again = Command::new("unshare");
    again
        .args(["--map-root-user", "--net", "--mount"])
        .arg(std::env::current_exe()?)
        .args(["--exact", name])
        .env(INSIDE, "1");
    let output = again.output().await?;
    let report = String::from_utf8_lossy(&output.stderr);
    anyhow::ensure!(
        output.status.success(),
        "{report}{}",
        String::from_utf8_lossy(&output.stdout)
    );
    eprint!("{report}");
    Ok(())
}

//! The size of each image, compressed as a registry keeps it.

use anyhow::{Result, ensure};
use e2e::scenarios::Chart;
use tokio::process::Command;

use crate::row::{Row, real};

pub async fn measure() -> Result<Vec<Row>> {
    let mut rows = Vec::new();
    for name in Chart::ALL.map(Chart::name) {
        let gzip = Command::new("gzip")
            .arg("--stdout")
            .arg(format!("target/images/{name}.tar"))
            .output()
            .await?;
        ensure!(
            gzip.status.success(),
            "{}",
            String::from_utf8_lossy(&gzip.stderr)
        );
        rows.push(
            Row::new(
                format!("{name}: image, compressed"),
                "MB",
                [real(gzip.stdout.len()) / 1e6],
            )
            .at_most(10.0),
        );
    }
    Ok(rows)
}

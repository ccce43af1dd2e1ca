//! Installs all five charts, and shows each controller's core job as it happens.

use std::process::ExitCode;

use anyhow::{Context, Result};
use e2e::{
    Node,
    scenarios::{Chart, narrate},
};

#[tokio::main]
async fn main() -> ExitCode {
    quintet::app::exit_code(demo().await)
}

async fn demo() -> Result<()> {
    narrate();
    let node = Node::connect().await?;
    let show = async {
        println!("\nInstalling the charts");
        futures::future::try_join_all(Chart::ALL.map(|chart| chart.install_for_demo(&node)))
            .await?;
        for chart in Chart::ALL {
            println!("\n{}", chart.name());
            chart
                .demonstrate(&node)
                .await
                .with_context(|| format!("{} failed", chart.name()))?;
        }
        println!("\nAll five controllers did their job.");
        Ok(())
    };
    let result = show.await;
    if result.is_err() {
        eprintln!("{}", node.diagnosis().await);
    }
    result
}

//! Each chart, installed alone on a real node.

use anyhow::Result;
use e2e::{
    Node, ensure_eq,
    scenarios::{Chart, cstor_replica, scale_to_zero, virtualservice},
};

pub async fn alone(chart: Chart) -> Result<()> {
    let node = Node::connect().await?;
    let test = async {
        ensure_eq!(node.api.kubectl("-n quintet get pods -o name").await?, "");
        chart.install(&node).await?;
        chart.prove(&node).await?;
        if let Chart::ScaleToZero = chart {
            scale_to_zero::sleep_and_wake(&node.api, 81).await?;
            scale_to_zero::release_on_node(&node).await?;
        }
        if let Chart::CstorReplica = chart {
            cstor_replica::check_and_own_engine(&node).await?;
        }
        if let Chart::VirtualService = chart {
            node.uninstall(chart.name()).await?;
            ensure_eq!(virtualservice::written(&node.api).await?, "");
        }
        Ok(())
    };
    let result: Result<()> = test.await;
    let diagnosis = if result.is_err() { node.diagnosis().await } else { String::new() };
    let removed = node.uninstall(chart.name()).await;
    result.map_err(|error| anyhow::anyhow!("{error:#}\n{diagnosis}")).and(removed)
}

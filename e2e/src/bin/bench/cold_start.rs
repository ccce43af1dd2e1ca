//! On a real node: from a new pod's first passing its probe to the response.

use anyhow::Result;
use e2e::{
    Node,
    scenarios::scale_to_zero::{Web, deploy_prometheus},
};
use futures::future::try_join_all;
use serde_json::json;

use crate::row::Row;

const WAKE_UPS: u32 = 7;

pub async fn measure() -> Result<Vec<Row>> {
    let node = Node::connect().await?;
    let api = &node.api;
    api.namespace("shop").await?;
    deploy_prometheus(api, "shop").await?;
    node.run_pod("shop", "client", json!({}), &["standin"])
        .await?;
    let prometheus = "http://prometheus.shop.svc.cluster.local:9090";
    node.install(
        "scale-to-zero",
        &json!({"pollingInterval": "1s", "prometheusAddress": prometheus}),
    )
    .await?;
    let time = async |arguments: String| {
        anyhow::Ok(
            api.kubectl(&format!(
                "-n shop exec client -- standin time-wake-up {arguments}"
            ))
            .await?
            .trim()
            .parse()?,
        )
    };

    let idle = json!({"type": "prometheus", "metadata": {"query": "vector(0)", "threshold": 1}});
    let mut held = Vec::new();
    let mut scaled = Vec::new();
    for round in 0..WAKE_UPS {
        let [ours, plain] =
            ["held", "scaled"].map(|name| starting_in(&format!("{name}-{round}"), 2000));
        for web in [&ours, &plain] {
            web.deploy(api).await?;
        }
        ours.manage(api, &idle).await?;
        api.kubectl(&format!(
            "-n shop scale deployment/{} --replicas=0",
            plain.key.name
        ))
        .await?;
        tokio::try_join!(ours.until_asleep(api), plain.until_asleep(api))?;

        held.push(time(ours.key.name).await?);
        api.kubectl(&format!(
            "-n shop scale deployment/{} --replicas=1",
            plain.key.name
        ))
        .await?;
        scaled.push(time(format!("{} --retry", plain.key.name)).await?);
    }
    // The resolver probes less often as the wait grows.
    let slow = try_join_all((0..WAKE_UPS).map(async |round| {
        let web = starting_in(&format!("slow-{round}"), 40_000 + round * 1010);
        web.deploy(api).await?;
        web.manage(api, &idle).await?;
        web.until_asleep(api).await?;
        time(web.key.name).await
    }));
    let row = Row::new(
        "resolver: from a pod's passing its probe to the response",
        "ms",
        held,
    );
    Ok(vec![
        row.at_most(50.0).beside("kubectl scale", &scaled),
        Row::new(
            "resolver: the same for a pod that takes 40 s to start",
            "ms",
            slow.await?,
        )
        .at_most(50.0),
    ])
}

/// It passes its probe as soon as it listens, which is too late for the kubelet's first.
fn starting_in(name: &str, milliseconds: u32) -> Web {
    let mut web = Web::new(&format!("shop/{name}")).starting_in(milliseconds);
    web.container()["readinessProbe"] = json!({"httpGet": {"port": "web", "path": "/healthz"}});
    web
}

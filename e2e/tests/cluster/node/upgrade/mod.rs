//! The two promises to users of the last release: what they stored opens whole, and what its docs
//! describe keeps working. `hack/check-upgrade` builds that release.

mod interface;
mod released;
mod state;
mod workloads;

use std::collections::BTreeSet;

use anyhow::{Context, Result, ensure};
use e2e::{Node, condition, ensure_eq, eventually, scenarios::Chart, text};
use futures::future::try_join_all;

use self::{
    interface::{documented_flags_are_accepted, documented_values_are_accepted},
    released::Released,
};
use super::{metrics_of, on_clean_node, while_changing};
use crate::runner::{Test, tests};

pub use released::SOURCE as RELEASED;

pub fn tests() -> Vec<Test> {
    tests![
        documented_flags_are_accepted,
        documented_values_are_accepted,
        nothing_is_lost_and_nothing_restarts,
    ]
}

async fn nothing_is_lost_and_nothing_restarts() -> Result<()> {
    on_clean_node(&Chart::ALL, async |node| {
        let upgrade = Upgrade {
            node,
            released: Released::find()?,
        };
        try_join_all(Chart::ALL.map(|chart| upgrade.install_released(chart))).await?;
        try_join_all(Chart::ALL.map(async |chart| {
            let result = state::survives(&upgrade, chart).await;
            result.with_context(|| format!("upgrading {}", chart.name()))
        }))
        .await?;
        upgrade.apply_released_examples().await
    })
    .await
}

struct Upgrade<'a> {
    node: &'a Node,
    released: Released,
}

impl Upgrade<'_> {
    async fn install_released(&self, chart: Chart) -> Result<()> {
        let Self { node, released } = self;
        chart.prepare(&node.api).await?;
        let mut values = chart.values(&node.name);
        values["image"]["tag"] = Released::TAG.into();
        if let Chart::VirtualService = chart {
            // The changelog has its users remove this value.
            values["firstCall"] = "passthrough".into();
        }
        node.install_from(&released.chart(chart), chart.name(), &values)
            .await
    }

    /// Upgrades `chart` to the working tree, while a user keeps calling `change` with the number of
    /// a round. Returns the last round.
    async fn run(&self, chart: Chart, change: impl AsyncFn(u32) -> Result<()>) -> Result<u32> {
        let node = self.node;
        let served = metric_names(node, chart).await?;
        ensure!(!served.is_empty(), "the release serves no metric");

        let mut round = 0;
        change(round).await?;
        // As the changelog says: with the user's own values, less those of the image.
        let values = chart.values(&node.name);
        while_changing(change, &mut round, async {
            node.upgrade_with_only(chart.name(), &values).await?;
            until_only_new_pods_run(node, chart).await
        })
        .await?;

        eventually("the release's metrics are served", async || {
            let missing = &served - &metric_names(node, chart).await?;
            ensure!(missing.is_empty(), "{missing:?} are not");
            Ok(())
        })
        .await?;
        Ok(round)
    }

    /// The upgraded cluster accepts the release's manifests, and runs with its production values.
    async fn apply_released_examples(&self) -> Result<()> {
        let Self { node, released } = self;
        let manifests = released.manifests()?;
        ensure!(!manifests.is_empty(), "the release has no examples");
        for (name, manifest) in manifests {
            let arguments = ["apply", "--dry-run=server", "--validate=strict"];
            let mut kubectl = node.api.command("kubectl");
            let manifest = manifest.replace("namespace: quintet-member", "namespace: default");
            e2e::run(kubectl.args(arguments).arg("--filename=-"), &manifest)
                .await
                .with_context(|| format!("{name} is refused"))?;
        }
        try_join_all(Chart::ALL.map(async |chart| {
            node.upgrade(chart.name(), &released.production_values(chart)?)
                .await
        }))
        .await
        .map(drop)
    }
}

async fn until_only_new_pods_run(node: &Node, chart: Chart) -> Result<()> {
    let image = format!("localhost/quintet/{}:dev", chart.name());
    eventually("only the new pods run", async || {
        for pod in node.pods(chart.name()).await? {
            ensure!(
                pod["spec"].to_string().contains(&image),
                "{}",
                text(&pod["metadata"]["name"])
            );
            ensure_eq!(condition(&pod, "Ready")["status"], "True");
        }
        Ok(())
    })
    .await
}

async fn metric_names(node: &Node, chart: Chart) -> Result<BTreeSet<String>> {
    let metrics = metrics_of(node, chart).await?;
    let names = metrics
        .lines()
        .filter_map(|line| line.strip_prefix("# TYPE ")?.split(' ').next());
    Ok(names.map(Into::into).collect())
}

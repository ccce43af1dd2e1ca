//! Each core job with what a user is handed: the output of `make dist`, and of `cargo install`.

use std::path::PathBuf;

use anyhow::{Result, ensure};
use e2e::{
    Daemon, Engine, Member, Node,
    chart::{NAMESPACE, SHIPPED},
    loopback, run,
    scenarios::{
        Chart, cstor_replica, deployment_splitter,
        scale_to_zero::{self, WEB, Web},
        scylla_monitoring,
    },
    text,
};
use futures::future::try_join_all;
use serde_json::json;
use tokio::process::Command;

use super::on_clean_node;
use crate::runner::{Test, tests};

pub fn tests() -> Vec<Test> {
    tests![
        each_works_from_its_package,
        each_works_as_a_binary_beside_the_cluster,
    ]
}

pub async fn each_works_from_its_package() -> Result<()> {
    on_clean_node(&Chart::ALL, async |node| {
        try_join_all(Chart::ALL.map(|chart| chart.install(node))).await?;
        for chart in Chart::ALL {
            chart.run_core_job(node).await?;
        }
        Ok(())
    })
    .await
}

/// As the manual's "Running a binary outside the cluster" says.
pub async fn each_works_as_a_binary_beside_the_cluster() -> Result<()> {
    on_clean_node(&Chart::ALL, async |node| {
        let api = &node.api;
        for chart in Chart::ALL {
            chart.prepare(api).await?;
        }
        for chart in [
            Chart::ScaleToZero,
            Chart::VirtualService,
            Chart::ScyllaMonitoring,
        ] {
            node.install(chart.name(), &json!({"replicas": 0})).await?;
        }

        let _scale_to_zero = start(node, Chart::ScaleToZero, |command| {
            command.arg("--polling-interval=1s")
        })?;
        // The traffic trigger needs no Prometheus, and a Service with no selector.
        let mut web = Web::new(WEB);
        web.service["selector"].take();
        web.deploy(api).await?;
        web.manage(api, &json!({"type": "traffic"})).await?;
        node.run_pod("shop", "client", json!({}), &["standin"])
            .await?;
        web.until_asleep(api).await?;
        let answer = api
            .kubectl("-n shop exec client -- standin fetch http://web/")
            .await?;
        ensure!(
            answer.starts_with("request 1 for web") && answer.contains("by web-"),
            "{answer}"
        );
        scale_to_zero::release_on_node(node).await?;

        api.apply(
            "",
            &run(
                Command::new(binary(Chart::DeploymentSplitter)?).arg("crds"),
                "",
            )
            .await?,
        )
        .await?;
        let _splitter = start(node, Chart::DeploymentSplitter, |command| command)?;
        let members = try_join_all(deployment_splitter::MEMBERS.map(Member::local)).await?;
        deployment_splitter::core_job(api, &members).await?;
        api.kubectl("delete deploymentsplits,synctargets --all --all-namespaces --timeout=2m")
            .await?;

        let here = node.address_towards().await?;
        let flags = [format!("--access-log-address={here}:9090")];
        let virtualservice = start(node, Chart::VirtualService, |command| command.args(flags))?;
        let slice = include_str!("../../../../examples/virtualservice-outside.yaml");
        api.apply("", &slice.replace("192.0.2.1", &here.to_string()))
            .await?;
        Chart::VirtualService.run_core_job(node).await?;
        // The chart's hook needs the Lease.
        virtualservice.terminate().await?;
        api.kubectl("-n quintet delete endpointslice virtualservice-outside")
            .await?;

        let image = text(&scylla_monitoring::values()["grafanaImage"]).to_owned();
        let _monitor = start(node, Chart::ScyllaMonitoring, |command| {
            command.args(["--grafana-image", &image])
        })?;
        Chart::ScyllaMonitoring.run_core_job(node).await?;
        let bound = api
            .kubectl("-n db get rolebindings -o jsonpath={.items[*].roleRef.name}")
            .await?;
        ensure!(!bound.is_empty(), "the stack has no RoleBinding");
        api.kubectl(&format!("-n db get roles {bound}")).await?;

        let engine = Engine::new().await?;
        let flags = [
            "--cspi-id=our-instance",
            "--pool-name=pool",
            "--resync-interval=1",
        ];
        let _replicas = start(node, Chart::CstorReplica, |command| {
            command.args(flags).envs(engine.environment())
        })?;
        cstor_replica::core_job(
            api,
            async |line| engine.run(line).await,
            async || engine.connect("pvc-ours", 1).await,
        )
        .await
    })
    .await
}

fn binary(chart: Chart) -> Result<PathBuf> {
    Ok(PathBuf::from(std::env::var(SHIPPED)?)
        .join("bin")
        .join(chart.name()))
}

fn start(
    node: &Node,
    chart: Chart,
    adjust: impl FnOnce(&mut Command) -> &mut Command,
) -> Result<Daemon> {
    let mut command = node.api.command(&binary(chart)?.to_string_lossy());
    command
        .args(["run", "--namespace", NAMESPACE])
        .arg(format!("--admin-address={}:0", loopback()));
    Daemon::start(adjust(&mut command).as_std_mut())
}

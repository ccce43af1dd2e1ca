//! The life of each chart on a real node: alone under load, confined, and all five without Helm.

mod cstor_replica;
mod deployment_splitter;
mod published;
mod scale_to_zero;
mod shipped;
mod upgrade;
mod users;

use std::time::Duration;

use anyhow::{Result, ensure};
use e2e::{
    Node,
    chart::{SHIPPED, WITH_HOOK, template},
    condition, ensure_eq, eventually, run,
    scenarios::{Chart, scale_to_zero as scenario, virtualservice},
    text,
};
use futures::future::try_join_all;
use serde_json::{Value, json};

use self::users::{Callers, Clients, Editors, Provisioners, Scalers, Users};
use crate::api::charts::monitoring::metrics_queried_by;
use crate::runner::{Need, Suite, Test};

/// In the suite `Node`, a controller's name or `together` follows `node::`, so that a workflow can
/// divide the tests.
pub fn tests() -> Vec<Test> {
    let mut on_node = vec![
        upgrade_test::<Clients>(),
        upgrade_test::<Scalers>(),
        upgrade_test::<Callers>(),
        upgrade_test::<Editors>(),
        upgrade_test::<Provisioners>(),
        Test::new(
            "node::together",
            "all_five_work_without_helm",
            all_five_work_side_by_side_without_helm,
        ),
        Test::new(
            "node::scale_to_zero",
            "a_confined_release_needs_no_cluster_role",
            a_confined_release_needs_no_cluster_role,
        ),
    ];
    on_node.extend(cstor_replica::tests());
    on_node.extend(deployment_splitter::tests());
    on_node.extend(scale_to_zero::tests());
    let on_node = on_node.into_iter().map(|test| test.in_suite(Suite::Node));
    let suite = |tests: Vec<Test>, suite, variable| {
        let tests = tests.into_iter();
        tests.map(move |test| test.in_suite(suite).needs(Need::Variable(variable)))
    };
    on_node
        .chain(suite(shipped::tests(), Suite::Shipped, SHIPPED))
        .chain(suite(
            published::tests(),
            Suite::Published,
            published::BUILT,
        ))
        .chain(suite(upgrade::tests(), Suite::Upgrade, upgrade::RELEASED))
        .map(|test| test.needs(Need::Variable(Node::VARIABLE)))
        .collect()
}

fn upgrade_test<U: Users + 'static>() -> Test {
    Test::new(
        &format!("node::{}", U::CHART.name()),
        "is_upgraded_rolled_back_and_uninstalled_under_load",
        is_upgraded_rolled_back_and_uninstalled_under_load::<U>,
    )
}

/// Those of the core jobs.
const NAMESPACES: &str = "shop members apps mesh db openebs";

/// Runs `test` on a node that has none of Quintet's pods, and removes what it made.
async fn on_clean_node(
    charts: &[Chart],
    test: impl AsyncFnOnce(&Node) -> Result<()>,
) -> Result<()> {
    let node = Node::connect().await?;
    ensure_eq!(node.api.kubectl("-n quintet get pods -o name").await?, "");
    // The last test may have left them terminating.
    node.api
        .kubectl(&format!(
            "delete namespace {NAMESPACES} --ignore-not-found --timeout=2m"
        ))
        .await?;
    let result = test(&node).await;
    let diagnosis = if result.is_err() {
        node.diagnosis().await
    } else {
        String::new()
    };
    let clean = async {
        try_join_all(charts.iter().map(|chart| node.uninstall(chart.name()))).await?;
        node.api
            .kubectl(&format!(
                "delete namespace {NAMESPACES} --ignore-not-found --wait=false"
            ))
            .await?;
        // Helm would refuse those that it did not install.
        node.api
            .kubectl("delete crds --selector app.kubernetes.io/component=crds --timeout=2m")
            .await?;
        node.api
            .kubectl("delete crd elastiservices.elasti.truefoundry.com --ignore-not-found")
            .await
            .map(drop)
    };
    let cleaned = clean.await;
    result
        .map_err(|error| anyhow::anyhow!("{error:#}\n{diagnosis}"))
        .and(cleaned)
}

pub async fn is_upgraded_rolled_back_and_uninstalled_under_load<U: Users>() -> Result<()> {
    on_clean_node(&[U::CHART], async |node| {
        let name = U::CHART.name();
        U::CHART.install(node).await?;
        let users = U::arrive(node).await?;
        let change = async |round| users.change(node, round).await;
        let mut round = 0;
        change(round).await?;
        users.until_served(node, round).await?;
        until_metrics_are_served(node, U::CHART).await?;

        let first_replicas = if matches!(U::CHART, Chart::ScaleToZero) { 2 } else { 1 };
        let mut changes = json!({"logFormat": "json", "commonLabels": {"revision": "second"}});
        if !matches!(U::CHART, Chart::CstorReplica) {
            changes["replicas"] = 2.into();
        }
        while_changing(change, &mut round, async {
            node.upgrade(name, &changes).await?;
            until_pods_have(node, name, &"second".into(), changes["replicas"].as_u64().unwrap_or(1)).await
        })
        .await?;
        users.until_served(node, round).await?;

        while_changing(change, &mut round, async {
            node.roll_back(name).await?;
            until_pods_have(node, name, &Value::Null, first_replicas).await
        })
        .await?;
        users.until_served(node, round).await?;

        let crds = node.api.kubectl("get crds -o name").await?;
        while_changing(change, &mut round, node.uninstall(name)).await?;
        ensure_eq!(node.api.kubectl("get crds -o name").await?, crds);
        let kinds = "deployments,jobs,services,serviceaccounts,pdb,roles,rolebindings,clusterroles,clusterrolebindings";
        let left = format!("get {kinds} -A -o name -l app.kubernetes.io/instance={name}");
        ensure_eq!(node.api.kubectl(&left).await?, "");
        users.leave(node, round).await
    })
    .await
}

/// Calls `change` with the next round twice a second, until `operation` ends.
async fn while_changing(
    change: impl AsyncFn(u32) -> Result<()>,
    round: &mut u32,
    operation: impl Future<Output = Result<()>>,
) -> Result<()> {
    let is_over = std::cell::Cell::new(false);
    let load = async {
        let mut pace = tokio::time::interval(Duration::from_millis(500));
        while !is_over.get() {
            pace.tick().await;
            *round += 1;
            change(*round).await?;
        }
        Ok(())
    };
    tokio::try_join!(load, async { operation.await.map(|()| is_over.set(true)) }).map(drop)
}

/// Until the old pods have gone, and `controllers` of the new ones are the controller's.
async fn until_pods_have(
    node: &Node,
    chart: &str,
    revision: &Value,
    controllers: u64,
) -> Result<()> {
    eventually("only the new pods run", async || {
        let pods = node.pods(chart).await?;
        for pod in &pods {
            ensure_eq!(pod["metadata"]["labels"]["revision"], *revision);
            ensure_eq!(condition(pod, "Ready")["status"], "True");
        }
        let is_controller = |pod: &&Value| pod["spec"]["containers"][0]["name"] == "controller";
        ensure_eq!(
            pods.iter().filter(is_controller).count() as u64,
            controllers
        );
        Ok(())
    })
    .await
}

/// What all of a release's pods serve on `/metrics`.
async fn metrics_of(node: &Node, chart: Chart) -> Result<String> {
    let mut served = String::new();
    for pod in node.pods(chart.name()).await? {
        let name = text(&pod["metadata"]["name"]);
        let port = &pod["spec"]["containers"][0]["ports"][0]["containerPort"];
        let path = format!("/api/v1/namespaces/quintet/pods/{name}:{port}/proxy/metrics");
        served += &node.api.read(&path).await?;
    }
    Ok(served)
}

async fn until_metrics_are_served(node: &Node, chart: Chart) -> Result<()> {
    let queried = metrics_queried_by(chart).await?;
    eventually(
        "every metric of the alerts and the dashboard exists",
        async || {
            let served = metrics_of(node, chart).await?;
            for name in &queried {
                ensure!(
                    served
                        .lines()
                        .any(|line| line.split(['{', ' ']).next() == Some(name)),
                    "{name} does not"
                );
            }
            Ok(())
        },
    )
    .await
}

pub async fn a_confined_release_needs_no_cluster_role() -> Result<()> {
    on_clean_node(&[Chart::ScaleToZero], async |node| {
        let api = &node.api;
        let chart = Chart::ScaleToZero;
        // The cluster's owner installs the CRD. A team installs the rest.
        api.apply("", &run(api.command(chart.name()).arg("crds"), "").await?).await?;
        api.namespace("shop").await?;
        let mut values = chart.values(&node.name);
        values["watchNamespaces"] = json!(["shop"]);
        (values["crds"]["enabled"], values["userRoles"]["enabled"]) = (false.into(), false.into());
        node.install(chart.name(), &values).await?;
        let cluster_wide = "get clusterroles,clusterrolebindings -o name -l app.kubernetes.io/instance=scale-to-zero";
        ensure_eq!(api.kubectl(cluster_wide).await?, "");

        api.namespace("apps").await?;
        api.apply("apps", scenario::EXAMPLE).await?;
        chart.run_core_job(node).await?;
        scenario::sleep_and_wake(api, 81).await?;
        scenario::release_on_node(node).await?;
        ensure_eq!(api.get(scenario::ELASTI_SERVICE, "apps/web").await?["status"], Value::Null);
        Ok(())
    })
    .await
}

pub async fn all_five_work_side_by_side_without_helm() -> Result<()> {
    on_clean_node(&Chart::ALL, async |node| {
        let api = &node.api;
        try_join_all(Chart::ALL.map(async |chart| {
            chart.prepare(api).await?;
            node.apply_without_helm(chart.name(), &chart.values(&node.name))
                .await
        }))
        .await?;
        api.kubectl("-n quintet wait deployments --all --for=condition=Available --timeout=2m")
            .await?;
        for chart in Chart::ALL {
            chart.run_core_job(node).await?;
        }
        api.until_reason(scenario::ELASTI_SERVICE, scenario::WEB, "Asleep")
            .await?;

        // One is released beforehand, by the hook's Job. Two release in place.
        let hooked = Chart::VirtualService;
        let job = [
            WITH_HOOK,
            "--show-only=templates/release.yaml",
            hooked.name(),
        ];
        api.apply(
            "",
            &template(&job, hooked.name(), &hooked.values(&node.name)).await?,
        )
        .await?;
        api.kubectl(
            "-n quintet wait job/virtualservice-release --for=condition=Complete --timeout=2m",
        )
        .await?;
        api.kubectl("-n quintet delete job/virtualservice-release")
            .await?;
        ensure_eq!(virtualservice::written(api).await?, "");
        try_join_all(Chart::ALL.map(async |chart| {
            node.delete_without_helm(chart.name(), &chart.values(&node.name))
                .await
        }))
        .await?;
        let finalizers =
            "get elastiservices,deploymentsplits -A -o jsonpath={.items[*].metadata.finalizers[*]}";
        ensure_eq!(api.kubectl(finalizers).await?, "");
        api.kubectl("-n shop exec client -- standin fetch http://web/")
            .await
            .map(drop)
    })
    .await
}

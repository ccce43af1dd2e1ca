//! scale-to-zero on a real node, installed by Helm. Each test has a namespace with a Prometheus
//! and a client pod, from which all traffic starts.

mod adoption;
mod applications;
mod failing;
mod moving;
mod network_policy;
mod observing;
mod stock;
mod traffic;
mod waiting;
mod waking;

pub use adoption::*;
use anyhow::{Result, ensure};
use e2e::{
    Api, Node, Traffic, condition, eventually,
    scenarios::scale_to_zero::{ELASTI_SERVICE, Web, deploy_prometheus},
};
pub use failing::*;
pub use moving::*;
pub use network_policy::*;
pub use observing::*;
use quintet::meta::kinds::POD;
use serde_json::{Value, json};
pub use stock::*;
pub use traffic::*;
pub use waiting::*;
pub use waking::*;

use crate::runner::{Need, Test, UPSTREAM_FIXTURES, tests};

pub fn tests() -> Vec<Test> {
    tests![
        one_annotation_puts_a_namespace_of_unchanged_charts_to_sleep,
        any_use_of_a_pod_keeps_it_awake_and_probes_and_ignored_traffic_do_not,
        nothing_sleeps_where_the_observer_cannot_see,
        a_chain_of_three_wakes_at_once,
        a_browser_is_shown_the_waiting_page.needs(Need::OptionalProgram("chromium")),
        stock_charts_lose_no_request_behind_traefik_or_by_cluster_ip,
        losing_the_leader_and_a_resolver_together_refuses_no_request,
        a_failed_start_is_explained_and_its_requests_are_answered,
        a_refused_pod_neither_reaches_nor_wakes_a_sleeping_workload,
        twenty_cycles_lose_and_duplicate_nothing,
        every_protocol_and_a_thousand_requests_wake_a_service,
        requests_are_released_before_kubernetes_would,
        traffic_is_measured_without_prometheus,
        a_mesh_setup_routes_by_header_and_through_the_service,
        a_removal_with_or_without_hooks_leaves_services_reachable,
        an_upgrade_an_uninstall_and_a_namespace_deletion_release_without_hooks,
        the_move_from_kubeelasti_loses_nothing,
        upstream_manifests_work.needs(UPSTREAM_FIXTURES),
    ]
}

const CHART: &str = "scale-to-zero";

/// The node, and one test's namespace on the node.
struct TestEnv {
    node: Node,
    api: Api,
    namespace: &'static str,
}

/// Runs `test`, and removes what it made, the chart included.
async fn with_env(
    namespace: &'static str,
    test: impl AsyncFnOnce(&TestEnv) -> Result<()>,
) -> Result<()> {
    let node = Node::connect().await?;
    let env = TestEnv {
        api: node.api.clone(),
        node,
        namespace,
    };
    let TestEnv { node, api, .. } = &env;
    api.until_gone(quintet::meta::kinds::NAMESPACE, namespace)
        .await?;
    api.namespace(namespace).await?;
    deploy_prometheus(api, namespace).await?;
    node.run_pod(namespace, "client", json!({}), &["standin"])
        .await?;
    let result = test(&env).await;
    let diagnosis = if result.is_err() {
        node.diagnosis().await
    } else {
        String::new()
    };
    let clean = async {
        // With no workloads to wake and no requests to hold, the uninstall is quick.
        api.kubectl(&format!(
            "-n {namespace} delete deployments,statefulsets --all --wait=false"
        ))
        .await?;
        api.kubectl(&format!("-n {namespace} delete pod client --wait=false"))
            .await?;
        node.uninstall(CHART).await?;
        api.kubectl("delete crd elastiservices.elasti.truefoundry.com --ignore-not-found")
            .await?;
        api.kubectl(
            "delete clusterrolebinding/traefik persistentvolume/db --ignore-not-found --wait=false",
        )
        .await?;
        api.kubectl(&format!("delete namespace {namespace} --wait=false"))
            .await
            .map(drop)
    };
    let cleaned = clean.await;
    result
        .map_err(|error| anyhow::anyhow!("{error:#}\n{diagnosis}"))
        .and(cleaned)
}

/// Of one of scale-to-zero's own pods.
fn admin_url(pod: &Value) -> String {
    format!(
        "http://{}:{}",
        e2e::text(&pod["status"]["podIP"]),
        pod["spec"]["containers"][0]["ports"][0]["containerPort"]
    )
}

impl TestEnv {
    fn values(&self, resolver: &Value) -> Value {
        let prometheus = format!(
            "http://prometheus.{}.svc.cluster.local:9090",
            self.namespace
        );
        json!({"pollingInterval": "1s", "prometheusAddress": prometheus, "resolver": resolver})
    }

    async fn install(&self, resolver: &Value) -> Result<()> {
        self.node.install(CHART, &self.values(resolver)).await
    }

    async fn install_with_observer(&self) -> Result<()> {
        self.node
            .install(CHART, &json!({"observer": {"enabled": true}}))
            .await
    }

    /// The key of an object in the test's namespace.
    fn key(&self, name: &str) -> String {
        format!("{}/{name}", self.namespace)
    }

    /// Waits until the status of the ElastiService `name` satisfies `holds`, and returns it.
    async fn until_status(
        &self,
        name: &str,
        what: &str,
        holds: impl Fn(&Value) -> bool,
    ) -> Result<Value> {
        let key = self.key(name);
        let object = self.api.until(ELASTI_SERVICE, &key, what, |object| {
            holds(&object["status"])
        });
        Ok(object.await?["status"].take())
    }

    /// Waits until the ElastiService `name` is awake and has never slept, and `cause` keeps it so.
    async fn until_kept_awake_by(&self, name: &str, cause: &str) -> Result<()> {
        let is_kept = |status: &Value| e2e::text(&status["keptAwakeBy"]).contains(cause);
        let status = self
            .until_status(name, &format!("names {cause}"), is_kept)
            .await?;
        ensure!(status["savings"].is_null(), "{name} has slept: {status}");
        Ok(())
    }

    fn web(&self, name: &str) -> Web {
        Web::new(&format!("{}/{name}", self.namespace))
    }

    /// Deploys `web`, and waits until `trigger` has put it to sleep.
    async fn put_to_sleep(&self, web: &Web, trigger: &Value) -> Result<()> {
        web.deploy(&self.api).await?;
        web.manage(&self.api, trigger).await?;
        web.until_asleep(&self.api).await
    }

    async fn client(&self, arguments: &str) -> Result<String> {
        self.api
            .kubectl(&format!(
                "-n {} exec client -- standin {arguments}",
                self.namespace
            ))
            .await
    }

    async fn until_available(&self, web: &Web) -> Result<()> {
        self.api
            .until(web.kind, &web.key.to_string(), "is ready", |workload| {
                workload["status"]["readyReplicas"] == 1
            })
            .await
            .map(drop)
    }

    /// For a Service that is new, which the node needs a moment to route.
    async fn until_reachable(&self, web: &Web) -> Result<()> {
        eventually("it answers", async || {
            self.client(&format!("fetch http://{}/", web.key.name))
                .await
        })
        .await
        .map(drop)
    }

    fn start_load(&self, web: &Web, pause_ms: u32) -> Result<Traffic> {
        Traffic::start(&self.api, &web.key, pause_ms)
    }

    async fn pods(&self, web: &Web) -> Result<Vec<Value>> {
        self.api
            .list(&format!(
                "/api/v1/namespaces/{}/pods?labelSelector=app={}",
                web.key.namespace, web.key.name
            ))
            .await
    }

    async fn has_ready_pod(&self, web: &Web) -> Result<bool> {
        Ok(self
            .pods(web)
            .await?
            .iter()
            .any(|pod| condition(pod, "Ready")["status"] == "True"))
    }

    /// The `/metrics` of all resolvers.
    async fn resolver_metrics(&self) -> Result<String> {
        let mut metrics = String::new();
        for pod in
            self.api.list("/api/v1/namespaces/quintet/pods?labelSelector=app.kubernetes.io/component=resolver").await?
        {
            metrics += &self.client(&format!("fetch {}/metrics", admin_url(&pod))).await?;
        }
        Ok(metrics)
    }

    async fn pod_ip(&self, key: &str) -> Result<String> {
        Ok(e2e::text(&self.api.get(POD, key).await?["status"]["podIP"]).into())
    }
}

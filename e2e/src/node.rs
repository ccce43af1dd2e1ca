//! The cluster with a real node that `hack/cluster` started.

use std::net::{IpAddr, UdpSocket};

use anyhow::{Context, Result};
use quintet::meta::kinds;
use serde_json::{Value, json};

use crate::{
    Api,
    api::text,
    chart::{NAMESPACE, helm, objects_in, template},
    condition, ensure_eq, eventually, run,
};

pub struct Node {
    pub api: Api,
    pub name: String,
}

impl Node {
    /// The variable with the throwaway cluster's kubeconfig. `KUBECONFIG` might be the user's own.
    pub const VARIABLE: &str = "QUINTET_NODE_KUBECONFIG";
    pub const TESTBED: &str = "localhost/quintet/testbed:dev";

    pub async fn connect() -> Result<Self> {
        let path =
            std::env::var(Self::VARIABLE).context("no cluster is up; use make demo or make e2e")?;
        let api = Api::new(&std::fs::read_to_string(path)?).await?;
        api.namespace(NAMESPACE).await?;
        let nodes = api.list("/api/v1/nodes").await?;
        Ok(Self {
            name: text(&nodes.first().context("no node")?["metadata"]["name"]).into(),
            api,
        })
    }

    pub async fn install(&self, chart: &str, values: &Value) -> Result<()> {
        self.install_from(chart, chart, values).await
    }

    /// Installs the chart at `source`, which [`helm`] describes, as `release`.
    pub async fn install_from(&self, source: &str, release: &str, values: &Value) -> Result<()> {
        let verb = ["install", "--wait", "--timeout=3m", release];
        helm(self.api.command("helm"), &verb, source, values)
            .await
            .map(drop)
    }

    /// Upgrades a release, with `changes` on top of its values.
    pub async fn upgrade(&self, chart: &str, changes: &Value) -> Result<()> {
        self.upgrade_with("--reset-then-reuse-values", chart, changes)
            .await
    }

    /// Upgrades a release, with `values` in place of its values.
    pub async fn upgrade_with_only(&self, chart: &str, values: &Value) -> Result<()> {
        self.upgrade_with("--reset-values", chart, values).await
    }

    async fn upgrade_with(&self, flag: &str, chart: &str, values: &Value) -> Result<()> {
        let verb = ["upgrade", "--wait", "--timeout=3m", flag, chart];
        helm(self.api.command("helm"), &verb, chart, values)
            .await
            .map(drop)
    }

    pub async fn roll_back(&self, chart: &str) -> Result<()> {
        self.on_release(&["rollback", chart]).await
    }

    pub async fn uninstall(&self, chart: &str) -> Result<()> {
        self.on_release(&["uninstall", chart, "--ignore-not-found"])
            .await?;
        self.until_pods_are_gone(chart).await
    }

    /// Uninstalls a release without running its hooks, as some GitOps tools do.
    pub async fn uninstall_without_hooks(&self, chart: &str) -> Result<()> {
        self.on_release(&["uninstall", chart, "--no-hooks", "--timeout=2m"])
            .await
    }

    async fn on_release(&self, verb: &[&str]) -> Result<()> {
        run(
            self.api
                .command("helm")
                .args(verb)
                .args(["--namespace", NAMESPACE, "--wait"]),
            "",
        )
        .await
        .map(drop)
    }

    /// `helm template | kubectl apply`.
    pub async fn apply_without_helm(&self, chart: &str, values: &Value) -> Result<()> {
        self.pipe(&template(&[chart], chart, values).await?, "apply")
            .await
    }

    /// Deletes a chart's objects with kubectl, but for the CRDs. No hook runs.
    pub async fn delete_without_helm(&self, chart: &str, values: &Value) -> Result<()> {
        let mut objects = objects_in(&template(&[chart], chart, values).await?)?;
        objects.retain(|object| object["kind"] != kinds::CRD.name);
        self.pipe(
            &objects.iter().map(Value::to_string).collect::<String>(),
            "delete",
        )
        .await?;
        self.until_pods_are_gone(chart).await
    }

    async fn pipe(&self, manifests: &str, verb: &str) -> Result<()> {
        run(
            self.api.command("kubectl").args([verb, "--filename", "-"]),
            manifests,
        )
        .await
        .map(drop)
    }

    pub async fn pods(&self, chart: &str) -> Result<Vec<Value>> {
        self.api
            .list(&format!("/api/v1/namespaces/{NAMESPACE}/pods?labelSelector=app.kubernetes.io/instance={chart}"))
            .await
    }

    /// Waits until a release has no pod. Helm waits only for the Deployments.
    pub async fn until_pods_are_gone(&self, chart: &str) -> Result<()> {
        eventually("its pods are gone", async || {
            ensure_eq!(self.pods(chart).await?.len(), 0);
            Ok(())
        })
        .await
    }

    /// The spec of a pod that runs `command` from the testbed image.
    pub fn pod_spec(command: &[&str]) -> Value {
        json!({
            "terminationGracePeriodSeconds": 1,
            "containers": [{
                "name": "main",
                "image": Self::TESTBED,
                "command": command,
                "env": [{"name": "POD_IP", "valueFrom": {"fieldRef": {"fieldPath": "status.podIP"}}}],
                "volumeMounts": [{"name": "tmp", "mountPath": "/tmp"}],
            }],
            "volumes": [{"name": "tmp", "emptyDir": {}}],
        })
    }

    pub async fn run_pod(
        &self,
        namespace: &str,
        name: &str,
        labels: Value,
        command: &[&str],
    ) -> Result<Value> {
        let pod = json!({"metadata": {"labels": labels}, "spec": Self::pod_spec(command)});
        self.start_pod(&format!("{namespace}/{name}"), pod).await
    }

    /// Creates a pod, and waits until it is ready.
    pub async fn start_pod(&self, key: &str, pod: Value) -> Result<Value> {
        self.api.put(kinds::POD, key, pod).await?;
        self.api
            .until(kinds::POD, key, "is ready", |pod| {
                condition(pod, "Ready")["status"] == "True"
            })
            .await
    }

    pub async fn address(&self) -> Result<IpAddr> {
        let query = r#"get nodes -o jsonpath={.items[0].status.addresses[?(@.type=="InternalIP")].address}"#;
        Ok(self.api.kubectl(query).await?.parse()?)
    }

    /// The address that this machine has for the node. Connecting a UDP socket picks a route, and
    /// sends nothing.
    pub async fn address_towards(&self) -> Result<IpAddr> {
        let socket = UdpSocket::bind("0.0.0.0:0")?;
        socket.connect((self.address().await?, 9))?;
        Ok(socket.local_addr()?.ip())
    }

    /// The pods, the warning Events and the controllers' logs, for the report of a failure.
    pub async fn diagnosis(&self) -> String {
        let logs =
            format!("-n {NAMESPACE} logs -l app.kubernetes.io/managed-by=Helm --prefix --tail=20");
        let mut report = String::new();
        for arguments in [
            "get pods -A",
            "get elastiservices -A -o wide",
            "get events -A --field-selector type=Warning",
            &logs,
        ] {
            report += &self
                .api
                .kubectl(arguments)
                .await
                .unwrap_or_else(|error| format!("{error}\n"));
        }
        report
    }
}

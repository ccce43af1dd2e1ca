//! The cluster with a real node that `hack/cluster` started.

use anyhow::{Context, Result};
use quintet::kinds;
use serde_json::{Value, json};

use crate::{
    Api,
    api::text,
    chart::{NAMESPACE, helm},
    condition, ensure_eq, eventually, run,
};

pub struct Node {
    pub api: Api,
    pub name: String,
}

impl Node {
    /// Names the throwaway cluster. `KUBECONFIG` might be the user's own.
    pub const VARIABLE: &str = "QUINTET_NODE_KUBECONFIG";
    pub const TESTBED: &str = "localhost/quintet/testbed:dev";

    pub async fn connect() -> Result<Self> {
        let path = std::env::var(Self::VARIABLE).context("no cluster is up; use make demo or make e2e")?;
        let api = Api::new(&std::fs::read_to_string(path)?).await?;
        api.namespace(NAMESPACE).await?;
        let nodes = api.list("/api/v1/nodes").await?;
        Ok(Self { name: text(&nodes.first().context("no node")?["metadata"]["name"]).into(), api })
    }

    pub async fn install(&self, chart: &str, values: &Value) -> Result<()> {
        helm(
            &self.api,
            &["install", "--wait", "--timeout=3m", "--take-ownership", "--force-conflicts", chart],
            chart,
            values,
        )
        .await
        .map(drop)
    }

    /// What `helm install` would apply, without its hooks.
    pub async fn render(&self, chart: &str, values: &Value) -> Result<String> {
        helm(&self.api, &["template", "--no-hooks", chart], chart, values).await
    }

    pub async fn uninstall(&self, chart: &str) -> Result<()> {
        run(
            self.api.command("helm").args([
                "uninstall",
                chart,
                "--namespace",
                NAMESPACE,
                "--wait",
                "--ignore-not-found",
            ]),
            "",
        )
        .await?;
        self.until_pods_are_gone(chart).await
    }

    pub async fn until_pods_are_gone(&self, chart: &str) -> Result<()> {
        // Helm waits for the Deployments, but not for their pods.
        let pods = format!("/api/v1/namespaces/{NAMESPACE}/pods?labelSelector=app.kubernetes.io/instance={chart}");
        eventually("its pods are gone", async || {
            ensure_eq!(self.api.list(&pods).await?.len(), 0);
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

    pub async fn run_pod(&self, namespace: &str, name: &str, labels: Value, command: &[&str]) -> Result<Value> {
        let key = format!("{namespace}/{name}");
        self.api
            .put(kinds::POD, &key, json!({"metadata": {"labels": labels}, "spec": Self::pod_spec(command)}))
            .await?;
        self.api.until(kinds::POD, &key, "is ready", |pod| condition(pod, "Ready")["status"] == "True").await
    }

    /// What a person would look at first.
    pub async fn diagnosis(&self) -> String {
        let logs = format!("-n {NAMESPACE} logs -l app.kubernetes.io/managed-by=Helm --prefix --tail=20");
        let mut report = String::new();
        for arguments in ["get pods -A", "get events -A --field-selector type=Warning", &logs] {
            report += &self.api.kubectl(arguments).await.unwrap_or_else(|error| format!("{error}\n"));
        }
        report
    }
}

//! Ordinary applications: Traefik, and the chart that `helm create` writes.

use anyhow::Result;
use e2e::{eventually, run};
use quintet::meta::kinds::{CLUSTER_ROLE_BINDING, INGRESS, SERVICE};
use serde_json::{Value, json};
use tempfile::TempDir;

use super::TestEnv;

pub async fn deploy_traefik(env: &TestEnv) -> Result<()> {
    let arguments = [
        "--providers.kubernetesIngress=true",
        "--entryPoints.web.address=:8000",
        "--global.checkNewVersion=false",
        "--global.sendAnonymousUsage=false",
    ];
    let mut container =
        json!({"name": "traefik", "image": "localhost/quintet/traefik:dev", "args": arguments});
    // With no share of a busy machine's CPU, it could take longer than the settle time to act on a slice.
    container["resources"] = json!({"requests": {"cpu": "500m"}});
    let mut traefik = env.web("traefik");
    traefik.pod = json!({"containers": [container], "serviceAccountName": "traefik", "terminationGracePeriodSeconds": 1});
    let namespace = env.namespace;
    env.api
        .kubectl(&format!("-n {namespace} create serviceaccount traefik"))
        .await?;
    let binding = json!({
        "roleRef": {"kind": "ClusterRole", "name": "cluster-admin"},
        "subjects": [{"kind": "ServiceAccount", "namespace": namespace, "name": "traefik"}],
    });
    env.api
        .put(CLUSTER_ROLE_BINDING, "traefik", binding)
        .await?;
    traefik.service["ports"] = json!([{"port": 80, "targetPort": 8000}]);
    traefik.deploy(&env.api).await
}

/// Gives Traefik a further Service, and returns its name. That is the host for an Ingress of `app`.
async fn name_traefik_for(env: &TestEnv, app: &str) -> Result<String> {
    let host = format!("{app}-by-traefik");
    let spec = json!({"selector": {"app": "traefik"}, "ports": [{"port": 80, "targetPort": 8000}]});
    env.api
        .put(
            SERVICE,
            &format!("{}/{host}", env.namespace),
            json!({"spec": spec}),
        )
        .await?;
    Ok(host)
}

/// Has Traefik send the requests for any other host to port 80 of `service`.
pub async fn route_to(env: &TestEnv, service: &str) -> Result<()> {
    let backend = json!({"service": {"name": service, "port": {"number": 80}}});
    let key = format!("{}/{service}", env.namespace);
    env.api
        .put(INGRESS, &key, json!({"spec": {"defaultBackend": backend}}))
        .await
}

/// One release of the chart.
pub struct App<'a> {
    pub env: &'a TestEnv,
    chart: TempDir,
    pub name: &'static str,
    values: Value,
}

impl<'a> App<'a> {
    pub async fn install(
        env: &'a TestEnv,
        name: &'static str,
        image: &str,
        mut values: Value,
    ) -> Result<Self> {
        let chart = TempDir::new()?;
        run(
            env.api
                .command("helm")
                .arg("create")
                .arg(chart.path().join("app")),
            "",
        )
        .await?;
        let host = name_traefik_for(env, name).await?;
        values["fullnameOverride"] = name.into();
        values["image"] = json!({"repository": format!("localhost/quintet/{image}"), "tag": "dev"});
        values["podLabels"] = json!({"app": name});
        values["ingress"] = json!({"enabled": true, "hosts": [{"host": host, "paths": [{"path": "/", "pathType": "Prefix"}]}]});
        let app = Self {
            env,
            chart,
            name,
            values,
        };
        app.upgrade("first").await?;
        for url in app.urls("") {
            eventually("it answers", async || {
                env.client(&format!("fetch {url}")).await
            })
            .await?;
        }
        Ok(app)
    }

    /// Another `revision` changes the pod template.
    pub async fn upgrade(&self, revision: &str) -> Result<()> {
        let mut helm = self.env.api.command("helm");
        helm.args(["upgrade", "--install", self.name])
            .arg(self.chart.path().join("app"))
            .args(["--namespace", self.env.namespace, "--values", "-"]);
        run(
            helm.arg(format!("--set=podAnnotations.revision={revision}")),
            &self.values.to_string(),
        )
        .await
        .map(drop)
    }

    pub fn urls(&self, path: &str) -> [String; 2] {
        [
            format!("http://{}/{path}", self.name),
            format!("http://{}-by-traefik/{path}", self.name),
        ]
    }
}

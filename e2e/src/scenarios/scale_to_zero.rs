//! An idle Deployment goes to zero; a request to its Service is held, wakes it and is answered.

use anyhow::{Result, ensure};
use quintet::{Kind, kinds};
use serde_json::{Value, json};

use super::{show, step};
use crate::{Api, Node, ensure_eq, eventually};

pub const ELASTI_SERVICE: Kind = Kind::new("elasti.truefoundry.com/v1alpha1", "ElastiService", "elastiservices");
pub const EXAMPLE: &str = include_str!("../../../examples/scale-to-zero.yaml");
pub const WEB: &str = "shop/web";
pub const RESOLVER_SLICE: &str = "shop/web-quintet-resolver";

/// The Deployment and the Service of the example. One port is parsed as HTTP, the other relayed.
pub async fn deploy_web(api: &Api) -> Result<()> {
    api.namespace("shop").await?;
    let mut pod = Node::pod_spec(&["standin", "web"]);
    pod["containers"][0]["ports"] = json!([{"name": "web", "containerPort": 8080}]);
    pod["containers"][0]["readinessProbe"] = json!({"tcpSocket": {"port": "web"}, "periodSeconds": 1});
    let app = json!({"app": "web"});
    let spec = json!({"selector": {"matchLabels": app}, "template": {"metadata": {"labels": app}, "spec": pod}});
    api.put(kinds::DEPLOYMENT, WEB, json!({"spec": spec})).await?;
    let ports =
        json!([{"name": "http", "port": 80, "targetPort": "web"}, {"name": "raw", "port": 81, "targetPort": "web"}]);
    api.put(kinds::SERVICE, WEB, json!({"spec": {"selector": app, "ports": ports}})).await
}

/// Scrapes itself, as the uptime check requires, and `targets`.
pub fn prometheus_config(own_address: &str, targets: &[String]) -> Value {
    json!({
        "global": {"scrape_interval": "1s", "evaluation_interval": "1s"},
        "scrape_configs": [
            {"job_name": "self", "static_configs": [{"targets": [own_address], "labels": {"container": "prometheus"}}]},
            {"job_name": "web", "static_configs": [{"targets": targets}]},
        ],
    })
}

async fn deploy_prometheus(api: &Api) -> Result<()> {
    // The private Service, because scraping the public one would keep waking the workload.
    let private = format!("elasti-web-pvt-{}.shop.svc.cluster.local:80", &quintet::json::sha256("web")[..10]);
    let config = prometheus_config("127.0.0.1:9090", &[private]).to_string();
    api.put(kinds::CONFIG_MAP, "shop/prometheus", json!({"data": {"config": config}})).await?;
    let mut pod = Node::pod_spec(&["prometheus", "--config.file=/config/config", "--storage.tsdb.path=/tmp"]);
    pod["containers"][0]["volumeMounts"] =
        json!([{"name": "tmp", "mountPath": "/tmp"}, {"name": "config", "mountPath": "/config"}]);
    pod["volumes"] = json!([{"name": "tmp", "emptyDir": {}}, {"name": "config", "configMap": {"name": "prometheus"}}]);
    let app = json!({"app": "prometheus"});
    api.put(kinds::POD, "shop/prometheus", json!({"metadata": {"labels": app}, "spec": pod})).await?;
    api.put(kinds::SERVICE, "shop/prometheus", json!({"spec": {"selector": app, "ports": [{"port": 9090}]}})).await
}

pub async fn on_node(node: &Node) -> Result<()> {
    let api = &node.api;
    step("Deploy a web server, a Prometheus that counts its requests, and an ElastiService");
    deploy_web(api).await?;
    deploy_prometheus(api).await?;
    node.run_pod("shop", "client", json!({}), &["standin"]).await?;
    api.until(kinds::DEPLOYMENT, WEB, "is available", |web| web["status"]["availableReplicas"] == 1).await?;
    api.apply("shop", EXAMPLE).await?;

    sleep_and_wake(api, 80).await
}

/// One cycle, woken through a port of the Service.
pub async fn sleep_and_wake(api: &Api, port: u16) -> Result<()> {
    step("Idle for its cooldown, it goes to zero");
    api.until_reason(ELASTI_SERVICE, WEB, "Asleep").await?;
    eventually("its pod is gone", async || {
        ensure_eq!(api.list("/api/v1/namespaces/shop/pods?labelSelector=app=web").await?.len(), 0);
        Ok(())
    })
    .await?;
    ensure_eq!(api.get(kinds::DEPLOYMENT, WEB).await?["spec"]["replicas"], 0);
    show(&api.kubectl("-n shop get elastiservice,deployment").await?);

    step("A pod sends one HTTP request, with no retry");
    let (started, host) = (std::time::Instant::now(), format!("web.shop.svc.cluster.local:{port}"));
    let answer = api.kubectl(&format!("-n shop exec client -- standin fetch http://{host}/")).await?;
    show(&format!("{} (after {:.1?})", answer.trim(), started.elapsed()));
    ensure!(answer.starts_with("request 1 for web.shop.svc.cluster.local") && answer.contains("by web-"), "{answer}");

    step("Traffic goes straight to the pod again");
    api.until(ELASTI_SERVICE, WEB, "serves", |object| object["status"]["mode"] == "serve").await?;
    show(&api.kubectl("-n shop get elastiservice,deployment").await?);
    Ok(())
}

/// Deleting the ElastiService of a sleeping workload leaves it awake and reachable.
pub async fn release_on_node(node: &Node) -> Result<()> {
    let api = &node.api;
    api.until_reason(ELASTI_SERVICE, WEB, "Asleep").await?;
    api.delete(ELASTI_SERVICE, WEB).await?;
    api.until_gone(ELASTI_SERVICE, WEB).await?;
    api.ensure_absent(kinds::ENDPOINT_SLICE, RESOLVER_SLICE).await?;
    ensure_eq!(api.get(kinds::DEPLOYMENT, WEB).await?["status"]["availableReplicas"], 1);
    api.kubectl("-n shop exec client -- standin fetch http://web.shop.svc.cluster.local/").await.map(drop)
}

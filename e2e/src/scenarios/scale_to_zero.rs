//! An idle Deployment goes to zero; a request to its Service is held, wakes it and is answered.

use anyhow::{Result, ensure};
use quintet::meta::{Key, Kind, kinds};
use serde_json::{Value, json};

use super::{show, step};
use crate::{Api, Node, ensure_eq, eventually, run};

pub const ELASTI_SERVICE: Kind = Kind::new(
    "elasti.truefoundry.com/v1alpha1",
    "ElastiService",
    "elastiservices",
);
pub const EXAMPLE: &str = include_str!("../../../examples/scale-to-zero.yaml");
pub const WEB: &str = "shop/web";
pub const RESOLVER_SLICE: &str = "shop/web-quintet-resolver";

/// Where `standin web` listens.
pub mod ports {
    pub const HTTP: u16 = 8080;
    pub const H2C: u16 = 8081;
    pub const GRPC: u16 = 8082;
    pub const WEBSOCKET: u16 = 8083;
    pub const TLS: u16 = 8084;
    pub const BANNER: u16 = 8085;
}

/// A workload of `standin web` and the Service of the same name, to adjust and then deploy.
pub struct Web {
    pub key: Key,
    pub kind: Kind,
    pub pod: Value,
    pub service: Value,
}

impl Web {
    /// One port is parsed as HTTP, and the other relayed.
    pub fn new(key: &str) -> Self {
        let key = Key::from(key);
        let mut pod = Node::pod_spec(&["standin", "web"]);
        pod["terminationGracePeriodSeconds"] = 10.into();
        let container = &mut pod["containers"][0];
        container["ports"] = json!([{"name": "web", "containerPort": ports::HTTP}]);
        container["readinessProbe"] = json!({"tcpSocket": {"port": "web"}, "periodSeconds": 1});
        container["lifecycle"] = json!({"preStop": {"sleep": {"seconds": 3}}});
        let ports = json!([{"name": "http", "port": 80, "targetPort": "web"}, {"name": "tcp", "port": 81, "targetPort": "web"}]);
        Self {
            service: json!({"selector": {"app": key.name}, "ports": ports}),
            key,
            kind: kinds::DEPLOYMENT,
            pod,
        }
    }

    pub fn container(&mut self) -> &mut Value {
        &mut self.pod["containers"][0]
    }

    pub fn starting_in(mut self, milliseconds: u32) -> Self {
        self.container()["args"] = json!([format!("--start-delay-ms={milliseconds}")]);
        self
    }

    pub async fn deploy(&self, api: &Api) -> Result<()> {
        let app = json!({"app": self.key.name});
        let key = self.key.to_string();
        api.namespace(&self.key.namespace).await?;
        let template = json!({"metadata": {"labels": app}, "spec": self.pod});
        api.put(
            self.kind,
            &key,
            json!({"spec": {"selector": {"matchLabels": app}, "template": template}}),
        )
        .await?;
        api.put(kinds::SERVICE, &key, json!({"spec": self.service}))
            .await
    }

    /// The spec of its ElastiService, with a cooldown of two seconds.
    pub fn spec(&self, trigger: &Value) -> Value {
        let target = json!({"apiVersion": self.kind.api_version, "kind": self.kind.name, "name": self.key.name});
        json!({"service": self.key.name, "scaleTargetRef": target, "cooldownPeriod": 2, "triggers": [trigger]})
    }

    pub async fn manage(&self, api: &Api, trigger: &Value) -> Result<()> {
        api.put(
            ELASTI_SERVICE,
            &self.key.to_string(),
            json!({"spec": self.spec(trigger)}),
        )
        .await
    }

    /// Waits until it sleeps, and its last pod has gone.
    pub async fn until_asleep(&self, api: &Api) -> Result<()> {
        let Key { namespace, name } = &self.key;
        let key = self.key.to_string();
        api.until(self.kind, &key, "is at zero", |workload| {
            workload["spec"]["replicas"] == 0
        })
        .await?;
        eventually("its pods are gone", async || {
            ensure_eq!(
                api.list(&format!(
                    "/api/v1/namespaces/{namespace}/pods?labelSelector=app={name}"
                ))
                .await?
                .len(),
                0
            );
            Ok(())
        })
        .await
    }
}

pub fn private_name(service: &str) -> String {
    format!(
        "elasti-{service}-pvt-{}",
        &quintet::meta::sha256(service)[..10]
    )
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

/// It scrapes the Service `web` of its namespace.
pub async fn deploy_prometheus(api: &Api, namespace: &str) -> Result<()> {
    let key = format!("{namespace}/prometheus");
    // The private Service, because scraping the public one would keep waking the workload.
    let private = format!("{}.{namespace}.svc.cluster.local:80", private_name("web"));
    let config = prometheus_config("127.0.0.1:9090", &[private]).to_string();
    api.put(kinds::CONFIG_MAP, &key, json!({"data": {"config": config}}))
        .await?;
    let mut pod = Node::pod_spec(&[
        "prometheus",
        "--config.file=/config/config",
        "--storage.tsdb.path=/tmp",
    ]);
    pod["containers"][0]["volumeMounts"] =
        json!([{"name": "tmp", "mountPath": "/tmp"}, {"name": "config", "mountPath": "/config"}]);
    pod["volumes"] = json!([{"name": "tmp", "emptyDir": {}}, {"name": "config", "configMap": {"name": "prometheus"}}]);
    let app = json!({"app": "prometheus"});
    api.put(
        kinds::POD,
        &key,
        json!({"metadata": {"labels": app}, "spec": pod}),
    )
    .await?;
    api.put(
        kinds::SERVICE,
        &key,
        json!({"spec": {"selector": app, "ports": [{"port": 9090}]}}),
    )
    .await
}

/// A namespace sleeps after one annotation, with no Prometheus, and a browser wakes it.
pub async fn by_one_annotation(node: &Node) -> Result<()> {
    let api = &node.api;
    let key = "staging/blog";
    step("Deploy a web server, and nothing else");
    let mut blog = Web::new(key).starting_in(2000);
    blog.container()["resources"] = json!({"requests": {"cpu": "100m", "memory": "1Gi"}});
    blog.deploy(api).await?;
    node.run_pod("staging", "client", json!({}), &["standin"])
        .await?;
    let kubectl = async |arguments: &str| {
        step(&format!("kubectl {arguments}"));
        api.kubectl(arguments).await.map(|output| show(&output))
    };
    kubectl("annotate namespace staging quintet.dev/sleep-after=5s").await?;
    api.until(ELASTI_SERVICE, key, "says when it will sleep", |object| {
        object["status"]["sleepsAt"].is_string() || object["status"]["sleep"].is_object()
    })
    .await?;
    kubectl("-n staging get elastiservices").await?;
    kubectl("-n staging annotate service blog quintet.dev/waiting-page=true").await?;

    step("With nothing in its path, it is seen to be idle, and goes to zero");
    blog.until_asleep(api).await?;
    show(
        &api.kubectl("-n staging get elastiservices,deployments")
            .await?,
    );
    step("A browser is shown the waiting page, and then the site");
    let answers = api
        .kubectl("-n staging exec client -- standin browse http://blog/")
        .await?;
    show(&answers);
    ensure!(
        answers.starts_with("503") && answers.contains("200 OK: request 1 for blog"),
        "{answers}"
    );

    step("scale-to-zero report");
    let report = run(
        api.command("scale-to-zero")
            .args(["report", "--namespace=staging"]),
        "",
    )
    .await?;
    show(&report);
    ensure!(report.contains("staging/blog"), "{report}");
    Ok(())
}

pub async fn on_node(node: &Node) -> Result<()> {
    let api = &node.api;
    step("Deploy a web server, a Prometheus that counts its requests, and an ElastiService");
    Web::new(WEB).deploy(api).await?;
    deploy_prometheus(api, "shop").await?;
    node.run_pod("shop", "client", json!({}), &["standin"])
        .await?;
    api.until(kinds::DEPLOYMENT, WEB, "is available", |web| {
        web["status"]["availableReplicas"] == 1
    })
    .await?;
    api.apply("shop", &quickened(EXAMPLE)).await?;

    sleep_and_wake(api, 80).await
}

/// The example with short periods, since the tests' Prometheus scrapes every second. The cooldown
/// must outlast the hand-over to a woken pod.
pub fn quickened(example: &str) -> String {
    example
        .replace("Period: 300", "Period: 15")
        .replace("[2m]", "[5s]")
}

/// One cycle, woken through a port of the Service.
pub async fn sleep_and_wake(api: &Api, port: u16) -> Result<()> {
    step("Idle for its cooldown, it goes to zero");
    api.until_reason(ELASTI_SERVICE, WEB, "Asleep").await?;
    Web::new(WEB).until_asleep(api).await?;
    show(&api.kubectl("-n shop get elastiservice,deployment").await?);

    step("A pod sends one HTTP request, with no retry");
    let started = std::time::Instant::now();
    let host = format!("web.shop.svc.cluster.local:{port}");
    let answer = api
        .kubectl(&format!(
            "-n shop exec client -- standin fetch http://{host}/"
        ))
        .await?;
    show(&format!(
        "{} (after {:.1?})",
        answer.trim(),
        started.elapsed()
    ));
    ensure!(
        answer.starts_with("request 1 for web.shop.svc.cluster.local")
            && answer.contains("by web-"),
        "{answer}"
    );

    step("Traffic goes straight to the pod again");
    api.until(ELASTI_SERVICE, WEB, "serves", |object| {
        object["status"]["mode"] == "serve"
    })
    .await?;
    show(&api.kubectl("-n shop get elastiservice,deployment").await?);
    Ok(())
}

/// Deleting the ElastiService of a sleeping workload leaves it awake and reachable.
pub async fn release_on_node(node: &Node) -> Result<()> {
    let api = &node.api;
    api.until_reason(ELASTI_SERVICE, WEB, "Asleep").await?;
    api.delete(ELASTI_SERVICE, WEB).await?;
    api.until_gone(ELASTI_SERVICE, WEB).await?;
    api.ensure_absent(kinds::ENDPOINT_SLICE, RESOLVER_SLICE)
        .await?;
    ensure_eq!(
        api.get(kinds::DEPLOYMENT, WEB).await?["status"]["availableReplicas"],
        1
    );
    api.kubectl("-n shop exec client -- standin fetch http://web.shop.svc.cluster.local/")
        .await
        .map(drop)
}

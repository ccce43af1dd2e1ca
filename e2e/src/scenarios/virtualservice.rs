//! An annotated Service gets a Sidecar; a logged call adds the callee; a VirtualService changes
//! the imports as it comes and goes.

use anyhow::Result;
use quintet::{Kind, kinds};
use serde_json::{Value, json};

use super::{show, step};
use crate::{Api, Node, eventually, text};

pub const SIDECAR: Kind = Kind::new("networking.istio.io/v1", "Sidecar", "sidecars");
pub const VIRTUAL_SERVICE: Kind = Kind::new("networking.istio.io/v1", "VirtualService", "virtualservices");
pub const TELEMETRY: Kind = Kind::new("telemetry.istio.io/v1", "Telemetry", "telemetries");
pub const CART: &str = "*/cart.mesh.svc.cluster.local";
const REVIEWS: &str = "*/reviews.mesh.svc.cluster.local";
const ALWAYS: [&str; 2] = ["*/virtualservice.quintet.svc.cluster.local", "istio-system/*"];

pub fn values() -> Value {
    json!({"firstCall": "passthrough"})
}

/// Writes Istio's mesh configuration: the edit that the manual asks for, and `settings`.
pub async fn configure_mesh(api: &Api, mut settings: Value) -> Result<()> {
    let mut edit: Value = serde_yaml::from_str(include_str!("../../../examples/virtualservice-mesh.yaml"))?;
    settings["extensionProviders"] = edit["extensionProviders"].take();
    api.namespace("istio-system").await?;
    api.put(kinds::CONFIG_MAP, "istio-system/istio", json!({"data": {"mesh": serde_yaml::to_string(&settings)?}})).await
}

/// The names of all that the controller has written.
pub async fn written(api: &Api) -> Result<String> {
    let kinds = "sidecars,telemetries,serviceentries,virtualservices,destinationrules,envoyfilters";
    let marked = api.kubectl(&format!("get {kinds} -A -o name -l quintet.dev/managed-by=virtualservice")).await?;
    Ok(marked + &api.kubectl("get callrecords -A -o name").await?)
}

/// `log_call` reports a call of a pod of `front`, given the dialled address and the authority.
pub async fn core_job(api: &Api, log_call: impl AsyncFn(&str, &str) -> Result<()>) -> Result<()> {
    step("Annotate the Service front with lazy-xds, in a mesh that also has cart and reviews");
    for name in ["cart", "reviews"] {
        let service = json!({"spec": {"selector": {"app": name}, "ports": [{"name": "http", "port": 80}]}});
        api.put(kinds::SERVICE, &format!("mesh/{name}"), service).await?;
    }
    api.apply("mesh", include_str!("../../../examples/virtualservice.yaml")).await?;
    expect_imports(api, &[]).await?;

    step("Its pod logs a call to cart over gRPC (a stand-in for Envoy)");
    let cart = api.get(kinds::SERVICE, "mesh/cart").await?;
    // Envoy too reconnects until the receiver's Service routes.
    eventually("the log is accepted", async || log_call(text(&cart["spec"]["clusterIP"]), "shop.example").await)
        .await?;
    expect_imports(api, &[CART]).await?;

    step("Add a VirtualService for reviews, which even a first call must obey");
    let spec =
        json!({"hosts": ["reviews"], "http": [{"route": [{"destination": {"host": "reviews", "subset": "v2"}}]}]});
    api.put(VIRTUAL_SERVICE, "mesh/reviews", json!({"spec": spec})).await?;
    expect_imports(api, &[CART, REVIEWS]).await?;

    step("Delete the VirtualService");
    api.delete(VIRTUAL_SERVICE, "mesh/reviews").await?;
    expect_imports(api, &[CART]).await
}

/// Waits until the Sidecar of `front` imports exactly `hosts` and what every caller does.
pub async fn expect_imports(api: &Api, hosts: &[&str]) -> Result<()> {
    let services = api.list("/api/v1/services").await?;
    // In the demo, another chart brings a headless Service.
    let headless = services.iter().filter(|service| service["spec"]["clusterIP"] == "None").map(|service| {
        format!(
            "*/{}.{}.svc.cluster.local",
            text(&service["metadata"]["name"]),
            text(&service["metadata"]["namespace"])
        )
    });
    let mut expected: Vec<String> = hosts.iter().chain(&ALWAYS).map(|&host| host.into()).chain(headless).collect();
    expected.sort_unstable();
    let spec = json!({"workloadSelector": {"labels": {"app": "front"}}, "egress": [{"hosts": expected}]});
    let sidecar =
        api.until(SIDECAR, "mesh/lazyxds-front", &format!("is {spec}"), |sidecar| sidecar["spec"] == spec).await?;
    show(&format!(
        "Sidecar lazyxds-front imports:\n{}",
        serde_yaml::to_string(&sidecar["spec"]["egress"][0]["hosts"])?
    ));
    Ok(())
}

pub async fn on_node(node: &Node) -> Result<()> {
    node.api.namespace("mesh").await?;
    node.run_pod("mesh", "front", json!({"app": "front"}), &["standin"]).await?;
    core_job(&node.api, async |dialled, authority| log_from_pod(&node.api, dialled, authority).await).await
}

pub async fn log_from_pod(api: &Api, dialled: &str, authority: &str) -> Result<()> {
    let line = "-n mesh exec front -- standin log-call virtualservice.quintet.svc.cluster.local:9090 front.mesh";
    api.kubectl(&format!("{line} {dialled} {authority}")).await.map(drop)
}

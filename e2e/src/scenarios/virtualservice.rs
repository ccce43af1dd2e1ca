//! An annotated Service gets a Sidecar with the callee of its first logged call; a VirtualService changes
//! the imports as it comes and goes.

use std::collections::BTreeSet;

use anyhow::Result;
use futures::future::try_join_all;
use jiff::Timestamp;
use quintet::meta::{Key, Kind, kinds};
use serde_json::{Value, json};

use super::{show, step};
use crate::{Api, Node, eventually, text};

pub const SIDECAR: Kind = Kind::new("networking.istio.io/v1", "Sidecar", "sidecars");
pub const VIRTUAL_SERVICE: Kind = Kind::new(
    "networking.istio.io/v1",
    "VirtualService",
    "virtualservices",
);
pub const TELEMETRY: Kind = Kind::new("telemetry.istio.io/v1", "Telemetry", "telemetries");
pub const RECORD: Kind = Kind::new("quintet.dev/v1alpha1", "CallRecord", "callrecords");
pub const MESH_EXAMPLE: &str = include_str!("../../../examples/virtualservice-mesh.yaml");
pub const CART: &str = "*/cart.mesh.svc.cluster.local";
const REVIEWS: &str = "*/reviews.mesh.svc.cluster.local";
pub const CALLEES: [&str; 2] = ["cart", "reviews"];
const ALWAYS: [&str; 3] = [
    "*/virtualservice.quintet.svc.cluster.local",
    "quintet/http.mtls.virtualservice.quintet.quintet.invalid",
    "quintet/ports.virtualservice.quintet.quintet.invalid",
];

pub fn values() -> Value {
    json!({})
}

/// Writes Istio's mesh configuration: the edit that the manual asks for, and `settings`.
pub async fn configure_mesh(api: &Api, mut settings: Value) -> Result<()> {
    settings["extensionProviders"] = json!([provider_in(MESH_EXAMPLE)?]);
    api.namespace("istio-system").await?;

    put_mesh(api, &settings).await
}

/// Replaces Istio's mesh configuration.
pub async fn put_mesh(api: &Api, settings: &Value) -> Result<()> {
    let config_map = json!({"data": {"mesh": serde_yaml::to_string(settings)?}});
    api.put(kinds::CONFIG_MAP, "istio-system/istio", config_map)
        .await
}

/// The log provider in an example of the mesh configuration.
pub fn provider_in(example: &str) -> Result<Value> {
    Ok(serde_yaml::from_str::<Value>(example)?["extensionProviders"][0].take())
}

/// A Service on port 80 for the pods that have the label `app: <name>`.
pub fn http_service(name: &str) -> Value {
    json!({"spec": {"selector": {"app": name}, "ports": [{"name": "http", "port": 80}]}})
}

/// The labels of such a pod, once it has a sidecar.
pub fn pod_labels(name: &str) -> Value {
    json!({"app": name, "security.istio.io/tlsMode": "istio"})
}

/// Makes such a pod, where no kubelet runs.
pub async fn put_pod(api: &Api, key: &str) -> Result<()> {
    let labels = pod_labels(&Key::from(key).name);
    api.put(
        kinds::POD,
        key,
        json!({"metadata": {"labels": labels}, "spec": Node::pod_spec(&[])}),
    )
    .await
}

/// The CallRecord of a caller that has just been heard, and may therefore be restricted.
pub fn heard() -> Value {
    json!({"spec": {"heard": Timestamp::now()}})
}

/// The names of all that the controller has written.
pub async fn written(api: &Api) -> Result<String> {
    let kinds = "sidecars,telemetries,serviceentries,virtualservices,destinationrules,envoyfilters";
    let marked = api
        .kubectl(&format!(
            "get {kinds} -A -o name -l quintet.dev/managed-by=virtualservice"
        ))
        .await?;
    Ok(marked + &api.kubectl("get callrecords -A -o name").await?)
}

/// `log_call` reports a call of a pod of `front`, given the dialled address and the authority.
/// The [`CALLEES`] must have pods.
pub async fn core_job(api: &Api, log_call: impl AsyncFn(&str, &str) -> Result<()>) -> Result<()> {
    step("Annotate the Service front with lazy-xds, in a mesh that also has cart and reviews");
    for name in CALLEES {
        api.put(kinds::SERVICE, &format!("mesh/{name}"), http_service(name))
            .await?;
    }
    api.apply(
        "mesh",
        include_str!("../../../examples/virtualservice.yaml"),
    )
    .await?;
    let is_waiting =
        |record: &Value| text(&record["status"]["message"]).contains("no access log has come");
    api.until(RECORD, "mesh/front", "waits for a log", is_waiting)
        .await?;
    api.ensure_absent(SIDECAR, "mesh/lazyxds-front").await?;
    show("It is not restricted until its pods have been heard");

    step("Its pod logs a call to cart over gRPC (a stand-in for Envoy)");
    let cart = api.get(kinds::SERVICE, "mesh/cart").await?;
    // Envoy too reconnects until the receiver's Service routes.
    eventually("the log is accepted", async || {
        log_call(text(&cart["spec"]["clusterIP"]), "shop.example").await
    })
    .await?;
    expect_imports(api, &[CART]).await?;

    step("Add a VirtualService for reviews, which even a first call must obey");
    let spec = json!({"hosts": ["reviews"], "http": [{"route": [{"destination": {"host": "reviews", "subset": "v2"}}]}]});
    api.put(VIRTUAL_SERVICE, "mesh/reviews", json!({"spec": spec}))
        .await?;
    expect_imports(api, &[CART, REVIEWS]).await?;

    step("Delete the VirtualService");
    api.delete(VIRTUAL_SERVICE, "mesh/reviews").await?;
    expect_imports(api, &[CART]).await
}

/// Waits until the Sidecar of `front` imports exactly `hosts` and what every caller does.
/// The Services of the node and of other charts are not compared.
pub async fn expect_imports(api: &Api, hosts: &[&str]) -> Result<()> {
    let expected: BTreeSet<&str> = hosts.iter().copied().chain(ALWAYS).collect();
    let is_compared = |host: &&str| {
        let is_service = host.ends_with(".svc.cluster.local");
        !is_service || host.ends_with(".mesh.svc.cluster.local") || expected.contains(host)
    };
    let is_expected = |sidecar: &Value| {
        let imported = sidecar["spec"]["egress"][0]["hosts"]
            .as_array()
            .into_iter()
            .flatten()
            .map(text);
        sidecar["spec"]["workloadSelector"] == json!({"labels": {"app": "front"}})
            && imported.filter(is_compared).eq(expected.iter().copied())
    };
    let sidecar = api
        .until(
            SIDECAR,
            "mesh/lazyxds-front",
            &format!("imports {expected:?}"),
            is_expected,
        )
        .await?;
    show(&format!(
        "Sidecar lazyxds-front imports:\n{}",
        serde_yaml::to_string(&sidecar["spec"]["egress"][0]["hosts"])?
    ));
    Ok(())
}

pub async fn on_node(node: &Node) -> Result<()> {
    node.api.namespace("mesh").await?;
    let names = CALLEES.into_iter().chain(["front"]);
    try_join_all(names.map(|name| node.run_pod("mesh", name, json!({"app": name}), &["standin"])))
        .await?;
    core_job(&node.api, async |dialled, authority| {
        log_from_pod(&node.api, dialled, authority).await
    })
    .await
}

pub async fn log_from_pod(api: &Api, dialled: &str, authority: &str) -> Result<()> {
    let line = "-n mesh exec front -- standin log-call virtualservice.quintet.svc.cluster.local:9090 front.mesh";
    api.kubectl(&format!("{line} {dialled} {authority}"))
        .await
        .map(drop)
}

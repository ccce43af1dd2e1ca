//! What scale-to-zero needs beside it when it runs as a local process.

use std::process::Command;

use anyhow::Result;
use quintet::meta::kinds::{ENDPOINT_SLICE, POD};
use serde_json::json;
use tempfile::TempDir;

use crate::{
    Api, ControlPlane, Daemon, Node, Release, Replica, loopback,
    scenarios::scale_to_zero::prometheus_config, text,
};

/// Starts a Prometheus that scrapes itself. Returns its URL, and what keeps it running.
pub fn start_prometheus() -> Result<(String, (Daemon, TempDir))> {
    let address = format!("{}:29090", loopback());
    let folder = tempfile::tempdir()?;
    std::fs::write(
        folder.path().join("prometheus.yml"),
        prometheus_config(&address, &[]).to_string(),
    )?;
    let prometheus = Daemon::start(
        Command::new("prometheus")
            .args(["--web.listen-address", &address])
            .current_dir(&folder),
    )?;
    Ok((format!("http://{address}"), (prometheus, folder)))
}

/// Writes the resolvers' EndpointSlice from pairs of a pod's name and address. A slice refuses
/// loopback addresses, so nothing dials the addresses given here.
pub async fn publish_resolvers(api: &Api, ready: &[(&str, &str)]) -> Result<()> {
    let endpoint = |&(pod, address)| json!({"addresses": [address], "nodeName": "node", "targetRef": {"name": pod}});
    let slice = json!({
        "metadata": {"labels": {"kubernetes.io/service-name": "scale-to-zero-resolver"}},
        "addressType": "IPv4",
        "endpoints": ready.iter().map(endpoint).collect::<Vec<_>>(),
    });
    api.put(ENDPOINT_SLICE, "quintet/resolvers", slice).await
}

/// Starts a resolver process as the pod `pod`, and waits until the resolver is ready.
pub async fn start_resolver(plane: &ControlPlane, release: &Release, pod: &str) -> Result<Replica> {
    // It owns the resolver's Lease.
    let key = format!("quintet/{pod}");
    plane
        .api
        .put(POD, &key, json!({"spec": Node::pod_spec(&[])}))
        .await?;
    let uid = plane.api.get(POD, &key).await?["metadata"]["uid"].take();
    let resolver = release.start(plane, "resolver", plane.address, |command, ip| {
        command.args([
            "--pod-name",
            pod,
            "--pod-uid",
            text(&uid),
            "--listen-ip",
            &ip.to_string(),
        ]);
    });
    resolver.await?.ready().await
}

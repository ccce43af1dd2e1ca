//! The controller, a resolver and a Prometheus as processes. No pod runs at this level, so requests
//! are held but never answered; `node::scale-to-zero` covers the rest.

use std::process::Command;

use anyhow::{Result, ensure};
use e2e::{
    ControlPlane, Daemon, Release, ensure_eq, fetch, loopback,
    scenarios::scale_to_zero::{ELASTI_SERVICE, EXAMPLE, RESOLVER_SLICE, WEB, deploy_web, prometheus_config},
};
use quintet::kinds::{DEPLOYMENT, ENDPOINT_SLICE, SERVICE};
use serde_json::json;

pub async fn it_sleeps_behind_a_listening_resolver_and_wakes_on_demand() -> Result<()> {
    let plane = ControlPlane::start().await?;
    let api = &plane.api;
    let values = json!({"pollingInterval": "200ms", "extraArgs": ["--settle-time=200ms"]});
    let release = Release::install(&plane, "scale-to-zero", values).await?;
    let _controller = release.run(&plane).await?;
    let address = format!("{}:29090", loopback());
    api.namespace("shop").await?;
    api.apply("shop", &EXAMPLE.replace("prometheus.shop.svc.cluster.local:9090", &address)).await?;
    api.until_reason(ELASTI_SERVICE, WEB, "ServiceNotFound").await?;
    deploy_web(api).await?;
    api.until_reason(ELASTI_SERVICE, WEB, "TriggerFailed").await?;

    let folder = tempfile::tempdir()?;
    std::fs::write(folder.path().join("prometheus.yml"), prometheus_config(&address, &[]).to_string())?;
    let _prometheus =
        Daemon::start(Command::new("prometheus").args(["--web.listen-address", &address]).current_dir(&folder))?;
    api.until_reason(ELASTI_SERVICE, WEB, "PrometheusNotUp").await?;
    api.until_reason(ELASTI_SERVICE, WEB, "Waking").await?;
    ensure_eq!(api.get(DEPLOYMENT, WEB).await?["spec"]["replicas"], 1);
    api.ensure_absent(ENDPOINT_SLICE, RESOLVER_SLICE).await?;

    let resolver = release.start(&plane, "resolver", plane.address, |command, ip| {
        command.args(["--pod-name=resolver", "--pod-uid=1", "--hold-timeout=1s", "--listen-ip", &ip.to_string()]);
    });
    let resolver = resolver.await?.ready().await?;
    // Slices refuse loopback addresses. Nothing dials this one.
    let slice = json!({
        "metadata": {"labels": {"kubernetes.io/service-name": "scale-to-zero-resolver"}},
        "addressType": "IPv4",
        "endpoints": [{"addresses": ["192.0.2.1"], "targetRef": {"name": "resolver"}}],
    });
    api.put(ENDPOINT_SLICE, "quintet/resolvers", slice).await?;
    api.until_reason(ELASTI_SERVICE, WEB, "Asleep").await?;
    ensure_eq!(api.get(DEPLOYMENT, WEB).await?["spec"]["replicas"], 0);
    let slice = api.get(ENDPOINT_SLICE, RESOLVER_SLICE).await?;
    ensure_eq!(slice["endpoints"][0]["addresses"], json!(["192.0.2.1"]));
    ensure!(slice["ports"][0]["port"] != slice["ports"][1]["port"], "{slice}");

    // A pause stops the next sleep, but not this wake-up.
    api.annotate(ELASTI_SERVICE, WEB, "quintet.dev/paused", Some("true")).await?;
    api.until_reason(ELASTI_SERVICE, WEB, "Paused").await?;
    let answer = fetch(&format!("http://{}:{}/", resolver.ip, slice["ports"][0]["port"])).await?;
    ensure_eq!(answer, (408, "request timeout".to_owned()));
    api.until(DEPLOYMENT, WEB, "is woken", |web| web["spec"]["replicas"] == 1).await?;
    api.annotate(ELASTI_SERVICE, WEB, "quintet.dev/paused", None).await?;

    // A Service that can no longer be diverted is not left asleep.
    api.until_reason(ELASTI_SERVICE, WEB, "Asleep").await?;
    api.patch(SERVICE, WEB, json!({"spec": {"selector": null}})).await?;
    api.until_reason(ELASTI_SERVICE, WEB, "UnsuitableService").await?;
    ensure_eq!(api.get(DEPLOYMENT, WEB).await?["spec"]["replicas"], 1);

    api.delete(DEPLOYMENT, WEB).await?;
    api.delete(ELASTI_SERVICE, WEB).await?;
    api.until_gone(ELASTI_SERVICE, WEB).await?;
    api.ensure_absent(ENDPOINT_SLICE, RESOLVER_SLICE).await?;
    ensure_eq!(api.list("/api/v1/namespaces/quintet/configmaps").await?.len(), 0);
    Ok(())
}

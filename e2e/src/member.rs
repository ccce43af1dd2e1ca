//! A member cluster: a real API server and Deployment controller, with a stand-in for the kubelet.

use std::{any::Any, net::Ipv4Addr};

use anyhow::{Context, Result};
use serde_json::json;
use tokio_util::task::AbortOnDropHandle;

use crate::{Api, ControlPlane, Daemon, Node, api::text, control_plane::API_PORT, eventually, kubelet, loopback};

pub struct Member {
    pub name: &'static str,
    pub api: Api,
    /// How the hub reaches it.
    pub kubeconfig: String,
    _processes: Box<dyn Any>,
}

impl Member {
    /// As processes on this machine.
    pub async fn local(name: &'static str) -> Result<Self> {
        Self::on_address(name, loopback()).await
    }

    async fn on_address(name: &'static str, ip: Ipv4Addr) -> Result<Self> {
        let mut plane = ControlPlane::start_on(ip).await?;
        plane.run_controllers("deployment,replicaset,garbagecollector")?;
        let kubelet = AbortOnDropHandle::new(tokio::spawn(kubelet::run(plane.api.clone())));
        let kubeconfig = plane.kubeconfig(plane.address, &plane.admin_token);
        Ok(Self { name, api: plane.api.clone(), kubeconfig, _processes: Box::new((kubelet, plane)) })
    }

    /// As a pod in the hub, where the controller can reach it on kind too.
    pub async fn in_pod(node: &Node, namespace: &str, name: &'static str) -> Result<Self> {
        let pod = node.run_pod(namespace, name, json!({}), &["standin", "member"]).await?;
        let printed = eventually(&format!("{name} has started"), async || {
            let log = node.api.kubectl(&format!("-n {namespace} logs {name}")).await?;
            log.lines().find(|line| line.starts_with('{')).map(str::to_owned).context(log.clone())
        })
        .await?;
        let at = |ip: &str| printed.replace(&Ipv4Addr::LOCALHOST.to_string(), ip);

        let here = loopback().to_string();
        let mut forward = node.api.command("kubectl");
        forward.args(["-n", namespace, "port-forward", name, &API_PORT.to_string(), "--address", &here]);
        let forward = Daemon::start(forward.as_std_mut())?;
        let api = Api::new(&at(&here)).await?;
        eventually(&format!("{name} answers"), async || api.cluster.version().await.context(forward.log_tail()))
            .await?;
        Ok(Self { name, api, kubeconfig: at(text(&pod["status"]["podIP"])), _processes: Box::new(forward) })
    }
}

/// The main program of a member's pod. It prints the administrator's kubeconfig when it is ready.
pub async fn run_member() -> Result<()> {
    let member = Member::on_address("member", Ipv4Addr::UNSPECIFIED).await?;
    println!("{}", member.kubeconfig);
    std::future::pending().await
}

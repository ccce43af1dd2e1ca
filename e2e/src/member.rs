//! A member cluster: a real API server and Deployment controller, with a stand-in for the kubelet.

use std::net::{IpAddr, Ipv4Addr, SocketAddr};

use anyhow::{Context, Result};
use serde_json::{Value, json};

use crate::{
    Api, ControlPlane, Daemon, Kubelet, Node, api::text, api_server::API_PORT, eventually, loopback,
};

const RBAC: &str = include_str!("../../examples/deployment-splitter-member.yaml");
const CONTROLLERS: &str = "deployment,replicaset,garbagecollector,serviceaccount,namespace,resourcequota,horizontalpodautoscaling";

pub struct Member {
    pub name: &'static str,
    pub api: Api,
    /// The hub's kubeconfig for the member, with no more rights than the shipped RBAC gives.
    pub kubeconfig: String,
    /// The member's control plane, or `None` if the member runs in a pod.
    pub plane: Option<ControlPlane>,
    kubelet: Option<Kubelet>,
    _port_forward: Option<Daemon>,
}

impl Member {
    /// Starts a member as processes on this machine.
    pub async fn local(name: &'static str) -> Result<Self> {
        Self::on(name, ControlPlane::start().await?)?
            .restricted()
            .await
    }

    /// A member that has given the hub no account yet. Its kubeconfig is its administrator's.
    pub fn on(name: &'static str, mut plane: ControlPlane) -> Result<Self> {
        plane.run_controllers(CONTROLLERS)?;
        let kubeconfig = plane.kubeconfig(plane.address, &plane.admin_token);
        Ok(Self {
            name,
            api: plane.api.clone(),
            kubeconfig,
            kubelet: Some(Kubelet::start(&plane.api)),
            plane: Some(plane),
            _port_forward: None,
        })
    }

    /// Says how many pods the nodes of a member on this machine can run.
    pub fn set_room(&self, pods: usize) {
        self.kubelet
            .iter()
            .for_each(|kubelet| kubelet.set_room(pods));
    }

    async fn restricted(mut self) -> Result<Self> {
        self.grant_apps().await?;
        self.renew_token().await?;
        Ok(self)
    }

    /// Creates the namespace `apps`, and applies the shipped RBAC.
    pub async fn grant_apps(&self) -> Result<()> {
        self.api.namespace("apps").await?;
        self.api.apply("", RBAC).await
    }

    pub async fn renew_token(&mut self) -> Result<()> {
        let mut kubeconfig: Value = serde_json::from_str(&self.kubeconfig)?;
        kubeconfig["users"][0]["user"]["token"] =
            self.api.token("quintet-member/hub").await?.into();
        self.kubeconfig = kubeconfig.to_string();
        Ok(())
    }

    /// Starts a member as a pod in the hub, where the controller can reach it on kind too.
    pub async fn in_pod(node: &Node, namespace: &str, name: &'static str) -> Result<Self> {
        let pod = node
            .run_pod(namespace, name, json!({}), &["standin", "member"])
            .await?;
        let printed = eventually(&format!("{name} has started"), async || {
            let log = node
                .api
                .kubectl(&format!("-n {namespace} logs {name}"))
                .await?;
            log.lines()
                .find(|line| line.starts_with('{'))
                .map(str::to_owned)
                .context(log.clone())
        })
        .await?;
        let server = |ip: IpAddr| SocketAddr::new(ip, API_PORT).to_string();
        let at = |ip| printed.replace(&server(Ipv4Addr::LOCALHOST.into()), &server(ip));

        let here = loopback().to_string();
        let mut forward = node.api.command("kubectl");
        forward.args([
            "-n",
            namespace,
            "port-forward",
            name,
            &API_PORT.to_string(),
            "--address",
            &here,
        ]);
        let forward = Daemon::start(forward.as_std_mut())?;
        let api = Api::new(&at(here.parse()?)).await?;
        eventually(&format!("{name} answers"), async || {
            api.cluster.version().await.context(forward.log_tail())
        })
        .await?;
        let kubeconfig = at(text(&pod["status"]["podIP"]).parse()?);
        Self {
            name,
            api,
            kubeconfig,
            plane: None,
            kubelet: None,
            _port_forward: Some(forward),
        }
        .restricted()
        .await
    }
}

/// Lets the hub use one of the shipped ClusterRoles in every namespace of `member`.
pub async fn grant_to_hub(member: &Api, role: &str) -> Result<()> {
    let line = format!(
        "create clusterrolebinding {role} --clusterrole={role} --serviceaccount=quintet-member:hub"
    );
    member.kubectl(&line).await.map(drop)
}

/// The main program of a member's pod. It prints the administrator's kubeconfig when it is ready.
pub async fn run_member() -> Result<()> {
    let plane = ControlPlane::start_on(Ipv4Addr::UNSPECIFIED, "").await?;
    let member = Member::on("member", plane)?;
    println!("{}", member.kubeconfig);
    std::future::pending().await
}

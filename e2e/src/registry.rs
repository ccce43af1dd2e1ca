//! An OCI registry that has the same loopback address on the node and on this machine.

use anyhow::{Context, Result, ensure};
use serde_json::json;

use crate::{Daemon, Node, eventually, fetch};

/// Below the node ports and the ephemeral range, and not a port that a developer's own registry uses.
const PORT: u16 = 25000;

pub struct Registry {
    /// The host and port.
    pub address: String,
    _forward: Option<Daemon>,
}

impl Registry {
    /// Runs crane's registry in the node's own network, unless it runs there already. It keeps what
    /// it holds until the node goes.
    pub async fn start(node: &Node) -> Result<Self> {
        let listen = format!("127.0.0.1:{PORT}");
        let mut spec = Node::pod_spec(&["crane", "registry", "serve", "--address", &listen]);
        spec["hostNetwork"] = true.into();
        // A port-forward ends if its first connection is refused.
        spec["containers"][0]["readinessProbe"] =
            json!({"tcpSocket": {"host": "127.0.0.1", "port": PORT}, "periodSeconds": 1});
        node.start_pod("default/registry", json!({"spec": spec}))
            .await?;

        // The sealed node shares its network with the tests. kind's node has a loopback of its own.
        let is_shared = node.address_towards().await? == node.address().await?;
        let mut kubectl = node.api.command("kubectl");
        kubectl.args(["port-forward", "registry", &PORT.to_string()]);
        let forward = || Daemon::start(kubectl.as_std_mut());
        let forward = (!is_shared).then(forward).transpose()?;
        eventually("the registry answers", async || {
            let answer = fetch(&format!("http://{listen}/v2/")).await;
            let log = || forward.as_ref().map(Daemon::log_tail).unwrap_or_default();
            ensure!(answer.with_context(log)?.0 == 200);
            Ok(())
        })
        .await?;
        Ok(Self {
            address: format!("localhost:{PORT}"),
            _forward: forward,
        })
    }
}

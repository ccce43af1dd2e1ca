//! Starts a monitor for each member's kubeconfig.

use std::{sync::Arc, time::Duration};

use k8s_openapi::api::core::v1::Secret;
use quintet::{
    children::Ownership,
    client::Cluster,
    meta::{Key, kinds, sha256},
    outcome::{CommonReason, Error, Result},
};
use tokio_util::task::AbortOnDropHandle;

use super::{
    client::MemberClient,
    health::{Health, RunningMonitor},
    kubeconfig,
    monitor::Monitor,
    options::Options,
    registry::Registry,
};
use crate::api::{
    Reason,
    names::{KUBECONFIG_SUFFIX, NAME},
};

/// The deadline of each call to a member.
const CALL_TIMEOUT: Duration = Duration::from_secs(5);

/// Reads kubeconfigs from the hub, and connects to the members with them.
pub struct Connector {
    pub registry: Registry,
    pub options: Options,
    pub hub: Cluster,
    /// The namespace of the kubeconfig Secrets.
    pub namespace: String,
}

/// The API server that a kubeconfig leads to.
struct Endpoint {
    cluster: Cluster,
    /// See [`MemberClient::server`].
    server: String,
}

impl Connector {
    /// Starts a monitor, unless one runs with the kubeconfig as it is now. Fails only if the hub
    /// does.
    pub async fn connect(&self, name: &str) -> Result<()> {
        let key = Key::new(&self.namespace, format!("{name}{KUBECONFIG_SUFFIX}"));
        let secret: Option<Secret> = self.registry.targets.secrets.fetch(&key).await?;
        let Some(kubeconfig) = secret.and_then(|secret| secret.data?.remove("value")) else {
            let message = format!("put the member's kubeconfig in Secret {key}, key value");
            self.disconnect(name, Error::wait(Reason::NoKubeconfig, message));
            return Ok(());
        };
        let kubeconfig_hash = sha256(&kubeconfig.0);
        let monitored = self.registry.monitored_kubeconfig(name);
        if monitored.as_ref() == Some(&kubeconfig_hash) {
            return Ok(());
        }
        let endpoint = match self.endpoint(&kubeconfig.0).await {
            Ok(endpoint) => endpoint,
            Err(error) => {
                let message = format!("Secret {key}: {error}");
                self.disconnect(name, Error::wait(CommonReason::InvalidKubeconfig, message));
                return Ok(());
            }
        };
        let monitor = Monitor {
            client: Arc::new(self.client(name, endpoint).await?),
            registry: self.registry.clone(),
            probe_period: self.options.probe_period,
        };
        // After a mere rotation, the old connection serves until the new connection is ready.
        if monitored.is_none() {
            self.registry.set_health(name, Health::Connecting);
        }
        let task = AbortOnDropHandle::new(tokio::spawn(monitor.run()));
        self.registry
            .set_monitor(name, Some(RunningMonitor::new(kubeconfig_hash, task)));
        Ok(())
    }

    /// Connects to a member whose SyncTarget has been deleted. A connection that is still up is
    /// kept, since the Secret is often deleted along with the SyncTarget.
    pub async fn connect_to_former(&self, name: &str) -> Result<()> {
        match self.registry.health(name) {
            Health::Up(_) => Ok(()),
            _ => self.connect(name).await,
        }
    }

    fn disconnect(&self, name: &str, why: Error) {
        self.registry.set_monitor(name, None);
        self.registry.set_health(name, Health::NoKubeconfig(why));
    }

    async fn endpoint(&self, kubeconfig: &[u8]) -> Result<Endpoint> {
        let config = kubeconfig::load(kubeconfig, self.options.trust_kubeconfigs).await?;
        let hash = sha256(format!("{} {:?}", config.cluster_url, config.root_cert));
        Ok(Endpoint {
            cluster: self.hub.connect_peer(config, CALL_TIMEOUT)?,
            server: hash[..16].into(),
        })
    }

    async fn client(&self, name: &str, endpoint: Endpoint) -> Result<MemberClient> {
        let hub = self.hub_identity().await?;
        Ok(MemberClient {
            target: name.into(),
            cluster: endpoint.cluster,
            server: endpoint.server,
            ownership: Ownership::by_instance_label(NAME, &self.options.hub_id)
                .in_source_cluster(&hub),
            hub,
            copy_secrets: self.options.copy_secrets,
            workloads: self.registry.workloads.clone(),
        })
    }

    /// The UID of `kube-system`. A cluster is commonly known by that, since it cannot be deleted.
    async fn hub_identity(&self) -> Result<String> {
        match self
            .hub
            .get_meta(kinds::NAMESPACE, &Key::global("kube-system"))
            .await?
        {
            Some(namespace) => Ok(namespace.uid),
            None => Err(Error::retry(
                CommonReason::ApiError,
                "the hub has no kube-system",
            )),
        }
    }
}

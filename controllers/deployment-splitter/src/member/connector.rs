//! Starts a monitor for each member's kubeconfig, and renews the tokens that are the controller's own.

use std::{sync::Arc, time::Duration};

use jiff::Timestamp;
use kube::config::Kubeconfig;
use quintet::{
    children::Ownership,
    client::Cluster,
    meta::{Key, Meta, kinds, sha256},
    outcome::{CommonReason, Error, Result},
};
use serde_json::json;
use tokio_util::task::AbortOnDropHandle;

use super::{
    client::MemberClient,
    connection::Connection,
    health::{Health, RunningMonitor},
    kubeconfig,
    kubeconfig_store::{KubeconfigStore, StoredKubeconfig, is_unusable},
    monitor::Monitor,
    options::Options,
    registry::Registry,
};
use crate::{
    api::names::{KUBECONFIG_KEY, NAME, TOKEN_ISSUED_ANNOTATION},
    model::credential::Credential,
    plan::member_conditions::TOKEN_LIFETIME,
};

/// The deadline of each call to a member.
const CALL_TIMEOUT: Duration = Duration::from_secs(5);

/// Connects to the members with their kubeconfigs.
pub struct Connector {
    pub registry: Registry,
    pub options: Options,
    pub hub: Cluster,
    pub kubeconfigs: KubeconfigStore,
}

/// The kubeconfig with which a member is monitored.
pub struct Login {
    /// `None` if the kubeconfig does not say when its credential ends.
    pub credential: Option<Credential>,
    /// The Secret that holds the kubeconfig, if one does.
    pub secret: Option<Meta>,
    kubeconfig: Kubeconfig,
}

impl Connector {
    /// Starts a monitor, unless one runs with the kubeconfig as it is now. Returns `None` if the
    /// member has no usable kubeconfig, and fails only if the hub does.
    pub async fn connect(&self, name: &str) -> Result<Option<Login>> {
        match self.try_to_connect(name).await {
            Err(error) if is_unusable(&error) => {
                self.registry.set_monitor(name, None);
                self.registry.set_health(name, Health::NoKubeconfig(error));
                Ok(None)
            }
            result => result.map(Some),
        }
    }

    /// Connects to a member whose SyncTarget has been deleted. A connection that is still up is
    /// kept, since the Secret is often deleted along with the SyncTarget.
    pub async fn connect_to_former(&self, name: &str) -> Result<()> {
        if !matches!(self.registry.health(name), Health::Up(_)) {
            self.connect(name).await?;
        }
        Ok(())
    }

    /// Has the member issue a new token for `account`, stores that in `secret`, and goes on with it.
    /// The connection and its caches stay as they are.
    pub async fn renew(
        &self,
        connection: &Connection,
        login: &Login,
        account: &Key,
        secret: &Meta,
    ) -> Result<Option<Credential>> {
        let member = &connection.client.cluster;
        let token = member.request_token(account, TOKEN_LIFETIME).await?;
        let text = kubeconfig::to_text(&kubeconfig::with_token(login.kubeconfig.clone(), &token))?;
        let patch = json!({
            "metadata": {"annotations": {TOKEN_ISSUED_ANNOTATION: Timestamp::now()}},
            "stringData": {KUBECONFIG_KEY: text},
        });
        self.hub
            .patch(kinds::SECRET, &secret.version(), patch)
            .await?;
        member.replace_token(&token)?;
        self.registry
            .set_monitored_kubeconfig(connection.target(), sha256(text));
        tracing::info!("renewed the token for {}", connection.target());
        Ok(Credential::of_token(&token))
    }

    async fn try_to_connect(&self, name: &str) -> Result<Login> {
        let StoredKubeconfig {
            kubeconfig,
            origin,
            secret,
        } = self.kubeconfigs.read(name).await?;
        let invalid = |error: Error| {
            Error::wait(
                CommonReason::InvalidKubeconfig,
                format!("{origin}: {error}"),
            )
        };
        let config = kubeconfig::load(kubeconfig.clone(), None)
            .await
            .map_err(invalid)?;
        let credential = Credential::of(&config.auth_info);
        let kubeconfig_hash = sha256(kubeconfig::to_text(&kubeconfig)?);
        let monitored = self.registry.monitored_kubeconfig(name);
        if monitored.as_ref() != Some(&kubeconfig_hash) {
            let server = sha256(format!("{} {:?}", config.cluster_url, config.root_cert));
            let cluster = self
                .hub
                .connect_peer(config, CALL_TIMEOUT)
                .map_err(invalid)?;
            let monitor = Monitor {
                client: Arc::new(self.client(name, cluster, &server[..16]).await?),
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
        }
        Ok(Login {
            credential,
            secret,
            kubeconfig,
        })
    }

    async fn client(&self, name: &str, cluster: Cluster, server: &str) -> Result<MemberClient> {
        let hub = cluster_identity(&self.hub).await?;
        Ok(MemberClient {
            target: name.into(),
            cluster,
            server: server.into(),
            ownership: Ownership::by_instance_label(NAME, &self.options.hub_id)
                .in_source_cluster(&hub),
            hub,
            opt_ins: self.options.opt_ins(),
            workloads: self.registry.workloads.clone(),
        })
    }
}

/// The UID of `kube-system`. A cluster is commonly known by that, since it cannot be deleted.
pub async fn cluster_identity(cluster: &Cluster) -> Result<String> {
    let namespace = cluster
        .get_meta(kinds::NAMESPACE, &Key::global("kube-system"))
        .await?;
    let missing = || Error::retry(CommonReason::ApiError, "the cluster has no kube-system");
    Ok(namespace.ok_or_else(missing)?.uid)
}

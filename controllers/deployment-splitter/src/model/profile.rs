//! A ClusterProfile of the Cluster Inventory API, and the kubeconfig that it stands for.

use kube::config::{AuthInfo, ExecConfig};
use quintet::{
    cache::Projection,
    meta::{Ignored, Kind, Meta, PartialObject},
};
use serde::Deserialize;
use serde_json::Value;

pub const CLUSTER_PROFILE: Kind = Kind::new(
    "multicluster.x-k8s.io/v1alpha1",
    "ClusterProfile",
    "clusterprofiles",
);

/// The extension in which a profile configures its provider.
const EXEC_EXTENSION: &str = "client.authentication.k8s.io/exec";

/// A ClusterProfile as it is cached.
#[derive(PartialEq, Deserialize)]
#[serde(from = "PartialObject<Ignored, Status>")]
pub struct Profile {
    pub meta: Meta,
    providers: Vec<Provider>,
}

#[derive(Default, Deserialize)]
#[serde(rename_all = "camelCase", default)]
struct Status {
    access_providers: Vec<Provider>,
    credential_providers: Vec<Provider>,
}

#[derive(PartialEq, Deserialize)]
struct Provider {
    name: String,
    #[serde(default)]
    cluster: Value,
}

impl From<PartialObject<Ignored, Status>> for Profile {
    fn from(profile: PartialObject<Ignored, Status>) -> Self {
        let mut providers = profile.status.access_providers;
        providers.extend(profile.status.credential_providers);
        Self {
            meta: profile.metadata,
            providers,
        }
    }
}

impl Projection for Profile {}

/// The file that maps the names of access providers to credential plugins.
#[derive(Clone, Default, Deserialize)]
pub struct Plugins {
    providers: Vec<Plugin>,
}

#[derive(Clone, Deserialize)]
#[serde(rename_all = "camelCase")]
struct Plugin {
    name: String,
    exec_config: ExecConfig,
}

/// How the cluster of a profile is reached.
pub struct ProfileAccess {
    /// A kubeconfig's `cluster`.
    pub cluster: Value,
    pub user: ProfileUser,
}

/// Where the credentials are. Secrets are those of the controller's own namespace.
pub enum ProfileUser {
    Plugin(Box<AuthInfo>),
    /// The key `token` of this Secret.
    Token {
        secret: String,
    },
    /// The user of a kubeconfig in a Secret: that of `context`, or else of the current context.
    Kubeconfig {
        secret: String,
        key: String,
        context: Option<String>,
    },
}

impl Profile {
    /// The access by the first provider that has one of the `plugins`, or is built in.
    pub fn access(&self, plugins: &Plugins) -> Result<ProfileAccess, String> {
        for provider in &self.providers {
            let failed = |why: String| format!("its provider {}: {why}", provider.name);
            if let Some(user) = provider.user(plugins).map_err(failed)? {
                let cluster = provider.cluster.clone();
                return Ok(ProfileAccess { cluster, user });
            }
        }
        Err(
            "it has no access provider that is named secretreader or kubeconfig-secretreader, or \
             is in --clusterprofile-provider-file"
                .into(),
        )
    }
}

impl Provider {
    fn user(&self, plugins: &Plugins) -> Result<Option<ProfileUser>, String> {
        if let Some(plugin) = plugins
            .providers
            .iter()
            .find(|plugin| plugin.name == self.name)
        {
            return Ok(Some(ProfileUser::Plugin(Box::new(AuthInfo {
                exec: Some(plugin.exec_config.clone()),
                ..AuthInfo::default()
            }))));
        }
        let required = |field: &str| {
            self.setting(field)
                .ok_or_else(|| format!("the extension {EXEC_EXTENSION} has no {field}"))
        };
        Ok(match self.name.as_str() {
            "secretreader" => Some(ProfileUser::Token {
                secret: required("clusterName")?,
            }),
            "kubeconfig-secretreader" => Some(ProfileUser::Kubeconfig {
                secret: required("name")?,
                key: required("key")?,
                context: self.setting("context"),
            }),
            _ => None,
        })
    }

    fn setting(&self, field: &str) -> Option<String> {
        let mut extensions = self.cluster["extensions"].as_array()?.iter();
        let exec = extensions.find(|extension| extension["name"] == EXEC_EXTENSION)?;
        exec["extension"][field].as_str().map(Into::into)
    }
}

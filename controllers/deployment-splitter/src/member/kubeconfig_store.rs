//! Finds a member's kubeconfig on the hub: in its Secret, or else through its ClusterProfile.

use std::collections::BTreeMap;

use k8s_openapi::ByteString;
use kube::config::{AuthInfo, Cluster, Kubeconfig};
use quintet::{
    client::kubeconfig::tidy,
    meta::{Key, Meta},
    outcome::{CommonReason, Error, Result},
};
use serde::Deserialize;

use super::kubeconfig;
use crate::{
    api::{
        Reason,
        names::{KUBECONFIG_KEY, KUBECONFIG_SUFFIX, PROFILE_ANNOTATION},
    },
    model::profile::{Plugins, ProfileAccess, ProfileUser},
    watches::TargetWatches,
};

/// Reads the members' kubeconfigs.
pub struct KubeconfigStore {
    pub targets: TargetWatches,
    /// The namespace of the Secrets.
    pub namespace: String,
    /// Whether a kubeconfig may run programs and read files.
    pub is_trusted: bool,
    pub plugins: Plugins,
}

/// A member's kubeconfig, validated.
pub struct StoredKubeconfig {
    pub kubeconfig: Kubeconfig,
    /// Where it is from, for messages.
    pub origin: String,
    /// The Secret that holds it as a whole, if one does.
    pub secret: Option<Meta>,
}

/// One value of a Secret.
struct SecretValue {
    meta: Meta,
    bytes: Vec<u8>,
}

/// A Secret as it is read.
#[derive(Deserialize)]
pub struct Secret {
    pub metadata: Meta,
    #[serde(default)]
    pub data: BTreeMap<String, ByteString>,
}

/// The key of the Secret in `namespace` that holds the kubeconfig of the member `name`.
pub fn secret_key(namespace: &str, name: &str) -> Key {
    Key::new(namespace, format!("{name}{KUBECONFIG_SUFFIX}"))
}

/// Whether `error` says that a member has no usable kubeconfig, and not that the hub has failed.
pub fn is_unusable(error: &Error) -> bool {
    error.reason == Reason::NoKubeconfig || error.reason == CommonReason::InvalidKubeconfig
}

impl KubeconfigStore {
    /// The kubeconfig of the member `name`. See [`is_unusable`] for the errors.
    pub async fn read(&self, name: &str) -> Result<StoredKubeconfig> {
        let key = secret_key(&self.namespace, name);
        if let Some(SecretValue { meta, bytes }) = self.value(&key.name, KUBECONFIG_KEY).await? {
            let origin = format!("Secret {key}");
            let parsed = kubeconfig::parse(&bytes, self.is_trusted);
            return Ok(StoredKubeconfig {
                kubeconfig: parsed.map_err(|error| error.context(&origin))?,
                origin,
                secret: Some(meta),
            });
        }
        let target = self.targets.cache.get(&Key::global(name))?;
        let Some(profile) =
            target.and_then(|target| target.meta.annotation(PROFILE_ANNOTATION).map(Key::from))
        else {
            let message =
                format!("put the member's kubeconfig in Secret {key}, key {KUBECONFIG_KEY}");
            return Err(Error::wait(Reason::NoKubeconfig, message));
        };
        let origin = format!("ClusterProfile {profile}");
        let built = self.of_profile(&profile).await;
        Ok(StoredKubeconfig {
            kubeconfig: built.map_err(|error| error.context(&origin))?,
            origin,
            secret: None,
        })
    }

    async fn of_profile(&self, key: &Key) -> Result<Kubeconfig> {
        let profile = match &self.targets.profiles {
            Some(profiles) => profiles.get(key)?,
            None => None,
        };
        let missing = |why: &str| Error::wait(Reason::NoKubeconfig, why);
        let profile = profile.ok_or_else(|| missing("it is not in --cluster-profile-namespace"))?;
        let ProfileAccess { cluster, user } =
            profile.access(&self.plugins).map_err(|why| missing(&why))?;
        let cluster = Cluster::deserialize(cluster)
            .map_err(|error| missing(&format!("its provider's cluster: {error}")))?;
        if !self.is_trusted {
            kubeconfig::check_inline(&kubeconfig::single(cluster.clone(), AuthInfo::default()))?;
        }
        let user = match user {
            ProfileUser::Plugin(user) => *user,
            ProfileUser::Token { secret } => {
                let token = self.required_value(&secret, "token").await?;
                AuthInfo {
                    token: Some(String::from_utf8_lossy(&token).as_ref().into()),
                    ..AuthInfo::default()
                }
            }
            ProfileUser::Kubeconfig {
                secret,
                key,
                context,
            } => {
                let bytes = self.required_value(&secret, &key).await?;
                let parsed = kubeconfig::parse(&bytes, self.is_trusted)?;
                kubeconfig::load(parsed, context).await?.auth_info
            }
        };
        Ok(tidy(kubeconfig::single(cluster, user)))
    }

    async fn required_value(&self, secret: &str, key: &str) -> Result<Vec<u8>> {
        let value = self.value(secret, key).await?.ok_or_else(|| {
            let message = format!("it needs Secret {}/{secret}, key {key}", self.namespace);
            Error::wait(Reason::NoKubeconfig, message)
        })?;
        Ok(value.bytes)
    }

    async fn value(&self, secret: &str, key: &str) -> Result<Option<SecretValue>> {
        let secret = Key::new(&self.namespace, secret);
        let found: Option<Secret> = self.targets.secrets.fetch(&secret).await?;
        Ok(found.and_then(|Secret { metadata, mut data }| {
            Some(SecretValue {
                meta: metadata,
                bytes: data.remove(key)?.0,
            })
        }))
    }
}

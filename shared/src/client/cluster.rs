//! Calls to one API server.

use std::{sync::Arc, time::Duration};

use kube::{
    Client, Config, Resource,
    api::{
        ApiResource, DeleteParams, DynamicObject, GetParams, ListParams, Patch, PatchParams,
        PostParams, Preconditions, PropagationPolicy,
    },
    core::{GroupVersionKind, Request, request},
};
use serde::{
    Deserialize, Serialize,
    de::{DeserializeOwned, IgnoredAny},
};
use serde_json::Value;
use tokio::sync::Notify;

use crate::{
    app::leader::Fence,
    client::transport,
    meta::{Key, Kind, Meta, MetaOnly, json, kinds},
    outcome::{Error, Result},
};

type Call = Result<http::Request<Vec<u8>>, request::Error>;

#[derive(Default, Deserialize)]
#[serde(default)]
pub(crate) struct Written<S: Default> {
    pub metadata: Meta,
    pub status: S,
}

/// A connection to a cluster. Every call has a deadline. Writes return the new metadata.
#[derive(Clone)]
pub struct Cluster {
    pub(crate) client: Client,
    pub(crate) host: Arc<str>,
    pub(crate) refused: Arc<Notify>,
    pub(crate) field_manager: &'static str,
    fence: Option<Fence>,
}

impl Cluster {
    pub fn connect(
        config: Config,
        field_manager: &'static str,
        deadline: Duration,
    ) -> Result<Self> {
        let host = transport::host(&config).into();
        let refused = Arc::new(Notify::new());
        let client = transport::client(config, deadline, refused.clone())?;
        Ok(Self {
            client,
            host,
            refused,
            field_manager,
            fence: None,
        })
    }

    /// Connects to another cluster, where we may write whenever we may write here.
    pub fn connect_peer(&self, config: Config, deadline: Duration) -> Result<Self> {
        Ok(Self {
            fence: self.fence.clone(),
            ..Self::connect(config, self.field_manager, deadline)?
        })
    }

    pub(crate) fn fenced(self, fence: Fence) -> Self {
        Self {
            fence: Some(fence),
            ..self
        }
    }

    /// Writes under another field manager, whose fields our own applies then leave alone.
    pub fn as_manager(&self, field_manager: &'static str) -> Self {
        Self {
            field_manager,
            ..self.clone()
        }
    }

    /// For the writes that every replica makes, leader or not.
    pub fn unfenced(&self) -> Self {
        Self {
            fence: None,
            ..self.clone()
        }
    }

    /// Fails once our lease may have run out. Every write checks this; so should any other act
    /// that only the leader may take.
    pub fn check_leadership(&self) -> Result<()> {
        match &self.fence {
            Some(fence) if !fence.is_open() => {
                Err(Error::requeue("NotLeader", "no longer the leader"))
            }
            _ => Ok(()),
        }
    }

    /// Fails unless the server says that it is ready, which includes its storage.
    pub async fn check_ready(&self) -> Result<()> {
        let request = http::Request::get("/readyz").body(Vec::new());
        self.client
            .request_text(request.map_err(|error| Error::caused_by("ApiError", &error))?)
            .await?;
        Ok(())
    }

    /// Any answer will do. A refusal is better explained by the call that needs the permission.
    pub(crate) async fn check_reachable(&self) -> Result<()> {
        match self.check_ready().await {
            Err(error) if error.code.is_none() => {
                Err(error.context(format_args!("cannot reach the API server at {}", self.host)))
            }
            _ => Ok(()),
        }
    }

    pub async fn version(&self) -> Result<String> {
        Ok(self.client.apiserver_version().await?.git_version)
    }

    /// Whether the CRD of `kind` is being deleted. That deletes every object of the kind, though nobody asked for it.
    pub async fn is_removing(&self, kind: Kind) -> Result<bool> {
        let crd = self
            .get::<MetaOnly>(kinds::CRD, &Key::global(kind.resource()))
            .await?;
        Ok(crd.is_none_or(|crd| crd.metadata.is_deleting()))
    }

    /// Reads an object from the server, not from a cache.
    pub async fn get<T: DeserializeOwned>(&self, kind: Kind, key: &Key) -> Result<Option<T>> {
        self.get_subresource(kind, key, "").await
    }

    pub(crate) async fn get_subresource<T: DeserializeOwned>(
        &self,
        kind: Kind,
        key: &Key,
        part: &str,
    ) -> Result<Option<T>> {
        if !key.is_valid() {
            return Ok(None);
        }
        let call = match part {
            "" => at(kind, key).get(&key.name, &GetParams::default()),
            part => at(kind, key).get_subresource(part, &key.name),
        };
        match self.send(call).await {
            Err(error) if error.is_not_found() => Ok(None),
            result => result.map(Some).map_err(failed("read", kind, key)),
        }
    }

    /// Reads from the server the few objects of a namespace that a label `selector` picks.
    pub async fn list<T: DeserializeOwned>(
        &self,
        kind: Kind,
        namespace: &str,
        selector: &str,
    ) -> Result<Vec<T>> {
        self.list_with(kind, namespace, &ListParams::default().labels(selector))
            .await
    }

    /// Like [`Self::list`], for a field `selector`.
    pub async fn list_by_fields<T: DeserializeOwned>(
        &self,
        kind: Kind,
        namespace: &str,
        selector: &str,
    ) -> Result<Vec<T>> {
        self.list_with(kind, namespace, &ListParams::default().fields(selector))
            .await
    }

    async fn list_with<T: DeserializeOwned>(
        &self,
        kind: Kind,
        namespace: &str,
        params: &ListParams,
    ) -> Result<Vec<T>> {
        #[derive(Deserialize)]
        struct List<T> {
            items: Vec<T>,
        }
        let call = at(kind, &Key::new(namespace, "")).list(params);
        let list = self.send::<List<T>>(call).await;
        Ok(list
            .map_err(|error| {
                error.context(format_args!(
                    "cannot list {} in {namespace}",
                    kind.resource()
                ))
            })?
            .items)
    }

    /// Creates an object, and returns the server's answer.
    pub async fn create<T: DeserializeOwned>(
        &self,
        kind: Kind,
        key: &Key,
        object: &impl Serialize,
    ) -> Result<T> {
        self.check_leadership()?;
        let params = PostParams {
            field_manager: Some(self.field_manager.into()),
            ..PostParams::default()
        };
        let call = at(kind, key).create(&params, json::encode(object)?.to_string().into());
        self.send(call).await.map_err(failed("create", kind, key))
    }

    /// A server-side apply. `object` may carry a UID or a resource version as a precondition.
    pub async fn apply(&self, kind: Kind, key: &Key, object: &Value) -> Result<Meta> {
        let params = PatchParams::apply(self.field_manager)
            .force()
            .validation_strict();
        let written = self
            .write::<IgnoredAny>(at(kind, key).patch(&key.name, &params, &Patch::Apply(object)))
            .await;
        Ok(written.map_err(failed("apply", kind, key))?.metadata)
    }

    /// A JSON merge patch. It may carry a resource version as a precondition.
    pub async fn merge(&self, kind: Kind, key: &Key, patch: &Value) -> Result<Meta> {
        self.merge_subresource(kind, key, "", patch).await
    }

    /// Changes a field in the name of the `manager` that owns it, which thereby stays its owner.
    pub async fn patch_as(
        &self,
        manager: &str,
        kind: Kind,
        key: &Key,
        patch: &Patch<Value>,
    ) -> Result<Meta> {
        let force = matches!(patch, Patch::Apply(_));
        let params = PatchParams {
            field_manager: Some(manager.into()),
            force,
            ..PatchParams::default()
        };
        let written = self
            .write::<IgnoredAny>(at(kind, key).patch(&key.name, &params, patch))
            .await;
        Ok(written.map_err(failed("patch", kind, key))?.metadata)
    }

    /// Adds or removes one finalizer, on the version of the object that was read. Says whether it had to write.
    pub async fn set_finalizer(
        &self,
        kind: Kind,
        object: &Meta,
        name: &str,
        present: bool,
    ) -> Result<bool> {
        if object.has_finalizer(name) == present {
            return Ok(false);
        }
        self.merge(kind, &object.key(), &object.finalizer_patch(name, present))
            .await
            .map(|_| true)
    }

    pub async fn merge_subresource(
        &self,
        kind: Kind,
        key: &Key,
        part: &str,
        patch: &Value,
    ) -> Result<Meta> {
        Ok(self
            .merge_and_read::<IgnoredAny>(kind, key, part, patch)
            .await?
            .metadata)
    }

    pub(crate) async fn merge_and_read<S: DeserializeOwned + Default>(
        &self,
        kind: Kind,
        key: &Key,
        part: &str,
        patch: &Value,
    ) -> Result<Written<S>> {
        let params = PatchParams {
            field_manager: Some(self.field_manager.into()),
            ..PatchParams::default()
        };
        let call = match part {
            "" => at(kind, key).patch(&key.name, &params, &Patch::Merge(patch)),
            part => at(kind, key).patch_subresource(part, &key.name, &params, &Patch::Merge(patch)),
        };
        self.write(call).await.map_err(failed("patch", kind, key))
    }

    /// Deletes the object with this UID, and never a successor of the same name.
    pub async fn delete(&self, kind: Kind, key: &Key, uid: &str) -> Result<()> {
        let preconditions = Preconditions {
            uid: Some(uid.into()),
            resource_version: None,
        };
        self.delete_if(kind, key, preconditions, PropagationPolicy::Background)
            .await
    }

    /// Deletes an object, which stays until the dependents that block its deletion have gone.
    pub(crate) async fn delete_in_foreground(&self, kind: Kind, object: &Meta) -> Result<()> {
        let preconditions = Preconditions {
            uid: Some(object.uid.clone()),
            resource_version: None,
        };
        self.delete_if(
            kind,
            &object.key(),
            preconditions,
            PropagationPolicy::Foreground,
        )
        .await
    }

    /// For an object that may be wanted again by the time that the call arrives.
    pub async fn delete_unchanged(&self, kind: Kind, object: &Meta) -> Result<()> {
        let uid = Some(object.uid.clone());
        let resource_version = Some(object.resource_version.clone());
        self.delete_if(
            kind,
            &object.key(),
            Preconditions {
                resource_version,
                uid,
            },
            PropagationPolicy::Background,
        )
        .await
    }

    async fn delete_if(
        &self,
        kind: Kind,
        key: &Key,
        preconditions: Preconditions,
        policy: PropagationPolicy,
    ) -> Result<()> {
        let params = DeleteParams {
            preconditions: Some(preconditions),
            propagation_policy: Some(policy),
            ..DeleteParams::default()
        };
        match self
            .write::<IgnoredAny>(at(kind, key).delete(&key.name, &params))
            .await
        {
            Err(error) if !error.is_not_found() => Err(failed("delete", kind, key)(error)),
            _ => Ok(()),
        }
    }

    async fn write<S: DeserializeOwned + Default>(&self, call: Call) -> Result<Written<S>> {
        self.check_leadership()?;
        self.send(call).await
    }

    // Decoded here because kube logs the whole of a response that it cannot decode.
    async fn send<T: DeserializeOwned>(&self, call: Call) -> Result<T> {
        let request = call.map_err(|error| Error::invalid_spec(error.to_string()))?;
        json::decode(&self.client.request_text(request).await?)
            .map_err(|why| Error::wait("Unreadable", why))
    }
}

pub(crate) fn api_resource(kind: Kind) -> ApiResource {
    ApiResource::from_gvk_with_plural(
        &GroupVersionKind::gvk(kind.group(), kind.version(), kind.name),
        kind.plural,
    )
}

fn at(kind: Kind, key: &Key) -> Request {
    let namespace = Some(key.namespace.as_str()).filter(|namespace| !namespace.is_empty());
    Request::new(DynamicObject::url_path(&api_resource(kind), namespace))
}

fn failed(verb: &'static str, kind: Kind, key: &Key) -> impl FnOnce(Error) -> Error {
    move |error| error.context(format_args!("cannot {verb} {} {key}", kind.name))
}

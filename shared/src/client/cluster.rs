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
use serde_json::{Value, json};
use tokio::sync::Notify;

use super::{credentials::RenewingClient, fence::Fence, transport};
use crate::{
    meta::{Key, Kind, Meta, MetaOnly, ObjectVersion, json},
    outcome::{CommonReason, Error, Result},
};

/// The deadline of each call to the cluster in which the controller runs.
pub(crate) const CALL_TIMEOUT: Duration = Duration::from_secs(30);

/// A request as kube builds it, which fails if a name or a parameter is invalid.
type BuiltRequest = Result<http::Request<Vec<u8>>, request::Error>;

/// A connection to a cluster. Every call has a deadline, and every write first checks that this
/// replica still leads. A write returns the object's new metadata.
#[derive(Clone)]
pub struct Cluster {
    pub(crate) client: Client,
    pub(crate) host: Arc<str>,
    /// Notified whenever the server answers 403.
    pub(crate) forbidden: Arc<Notify>,
    pub(crate) field_manager: &'static str,
    pub(super) credentials: Arc<RenewingClient>,
    fence: Option<Fence>,
}

/// The part of an object that a call addresses.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Subresource {
    /// The main resource.
    None,
    Status,
    Scale,
}

/// What the server made of a status write.
pub struct StatusWrite {
    /// The object's new metadata.
    pub metadata: Meta,
    /// The top-level status fields that were sent and not stored, because the CRD lacks them.
    pub pruned_fields: Vec<String>,
}

impl Subresource {
    fn name(self) -> Option<&'static str> {
        match self {
            Self::None => None,
            Self::Status => Some("status"),
            Self::Scale => Some("scale"),
        }
    }
}

// Connecting.
impl Cluster {
    /// Makes a client whose calls each end within `timeout`. It makes no call yet.
    pub fn connect(config: Config, field_manager: &'static str, timeout: Duration) -> Result<Self> {
        let host = transport::host(&config).into();
        let forbidden = Arc::new(Notify::new());
        let (client, credentials) = transport::client(config, timeout, forbidden.clone())?;
        Ok(Self {
            client,
            host,
            forbidden,
            field_manager,
            credentials,
            fence: None,
        })
    }

    /// Connects to another cluster, under the same field manager and the same Lease.
    pub fn connect_peer(&self, config: Config, timeout: Duration) -> Result<Self> {
        let peer = Self::connect(config, self.field_manager, timeout)?;
        Ok(Self {
            fence: self.fence.clone(),
            ..peer
        })
    }

    /// The same connection, refusing writes once `fence` has passed.
    pub(crate) fn fenced(self, fence: Fence) -> Self {
        Self {
            fence: Some(fence),
            ..self
        }
    }

    /// The same connection, for the writes that every replica makes, leader or not.
    pub fn unfenced(&self) -> Self {
        Self {
            fence: None,
            ..self.clone()
        }
    }

    /// The same connection under another field manager, whose fields the controller's applies
    /// then leave alone.
    pub fn as_manager(&self, field_manager: &'static str) -> Self {
        Self {
            field_manager,
            ..self.clone()
        }
    }

    /// Fails once this replica's Lease may have run out. Every write checks this, and so should
    /// any other action that only the leader may take.
    pub fn check_leadership(&self) -> Result<()> {
        match &self.fence {
            Some(fence) if fence.deadline().is_none() => Err(Error::requeue(
                CommonReason::NotLeader,
                "no longer the leader",
            )),
            _ => Ok(()),
        }
    }

    /// Fails unless the server says that it is ready, which includes its storage.
    pub async fn check_ready(&self) -> Result<()> {
        let request = http::Request::get("/readyz")
            .body(Vec::new())
            .map_err(|error| Error::caused_by(CommonReason::ApiError, &error))?;
        self.client.request_text(request).await?;
        Ok(())
    }

    /// Fails if the server gives no answer at all. A refusal passes, since the call that needs the
    /// permission explains it better.
    pub(crate) async fn check_reachable(&self) -> Result<()> {
        match self.check_ready().await {
            Err(error) if error.code.is_none() => {
                Err(error.context(format_args!("cannot reach the API server at {}", self.host)))
            }
            _ => Ok(()),
        }
    }

    /// The server's Kubernetes version, such as `v1.34.1`.
    pub async fn version(&self) -> Result<String> {
        Ok(self.client.apiserver_version().await?.git_version)
    }
}

// Live reads, which go to the server and not to a cache.
impl Cluster {
    /// Reads an object, or `None` if it does not exist.
    pub async fn get<T: DeserializeOwned>(&self, kind: Kind, key: &Key) -> Result<Option<T>> {
        self.get_subresource(kind, key, Subresource::None).await
    }

    /// Reads an object's metadata, or `None` if the object does not exist.
    pub async fn get_meta(&self, kind: Kind, key: &Key) -> Result<Option<Meta>> {
        let object = self.get::<MetaOnly>(kind, key).await?;
        Ok(object.map(|object| object.metadata))
    }

    /// Whether an object exists. Ask this before cleaning up after an object that has left a cache,
    /// since it may only have lost a label.
    pub async fn exists(&self, kind: Kind, key: &Key) -> Result<bool> {
        Ok(self.get::<IgnoredAny>(kind, key).await?.is_some())
    }

    /// Whether an object is being deleted, or does not exist.
    pub async fn is_deleting_or_gone(&self, kind: Kind, key: &Key) -> Result<bool> {
        let meta = self.get_meta(kind, key).await?;
        Ok(meta.is_none_or(|meta| meta.is_deleting()))
    }

    pub(crate) async fn get_subresource<T: DeserializeOwned>(
        &self,
        kind: Kind,
        key: &Key,
        subresource: Subresource,
    ) -> Result<Option<T>> {
        if !key.is_valid() {
            return Ok(None);
        }
        let collection = collection(kind, &key.namespace);
        let request = match subresource.name() {
            None => collection.get(&key.name, &GetParams::default()),
            Some(subresource) => collection.get_subresource(subresource, &key.name),
        };
        match self.send(request).await {
            Ok(object) => Ok(Some(object)),
            Err(error) if error.is_not_found() => Ok(None),
            Err(error) => Err(failed("read", kind, key)(error)),
        }
    }

    /// Lists the objects of a namespace that a label `selector` picks. It does not page, so the
    /// selector must pick few.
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
        let request = collection(kind, namespace).list(params);
        match self.send::<List<T>>(request).await {
            Ok(list) => Ok(list.items),
            Err(error) => Err(error.context(format_args!(
                "cannot list {} in {namespace}",
                kind.resource()
            ))),
        }
    }

    /// Decodes the response here, because kube would log the whole of one that it cannot decode.
    async fn send<T: DeserializeOwned>(&self, request: BuiltRequest) -> Result<T> {
        let request = request.map_err(|error| Error::invalid_spec(error.to_string()))?;
        let text = self.client.request_text(request).await?;
        json::decode(&text).map_err(|why| Error::wait(CommonReason::Unreadable, why))
    }
}

// Writes.
impl Cluster {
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
        let body = json::encode(object)?.to_string();
        let request = collection(kind, &key.namespace).create(&params, body.into());
        self.send(request)
            .await
            .map_err(failed("create", kind, key))
    }

    /// Sends a server-side apply. `object` may carry a UID or a resource version as a precondition.
    pub async fn apply(&self, kind: Kind, key: &Key, object: &Value) -> Result<Meta> {
        let params = PatchParams::apply(self.field_manager)
            .force()
            .validation_strict();
        let request =
            collection(kind, &key.namespace).patch(&key.name, &params, &Patch::Apply(object));
        let written: MetaOnly = self
            .write(request)
            .await
            .map_err(failed("apply", kind, key))?;
        Ok(written.metadata)
    }

    /// Sends a merge patch that lands on whatever version the object has.
    pub async fn merge(&self, kind: Kind, key: &Key, patch: &Value) -> Result<Meta> {
        let written: MetaOnly = self
            .merge_subresource(kind, key, Subresource::None, patch)
            .await?;
        Ok(written.metadata)
    }

    /// Sends a conditional merge patch, which fails with a conflict unless the object is still at
    /// the version `at`.
    pub async fn patch(&self, kind: Kind, at: &ObjectVersion, patch: Value) -> Result<Meta> {
        let written: MetaOnly = self
            .patch_subresource(kind, at, Subresource::None, patch)
            .await?;
        Ok(written.metadata)
    }

    /// Like [`Self::patch`], for a subresource. Returns the server's answer.
    pub async fn patch_subresource<T: DeserializeOwned>(
        &self,
        kind: Kind,
        at: &ObjectVersion,
        subresource: Subresource,
        patch: Value,
    ) -> Result<T> {
        let patch = json::on_version(&at.resource_version, patch);
        self.merge_subresource(kind, &at.key, subresource, &patch)
            .await
    }

    /// Like [`Self::merge`], for a subresource. Returns the server's answer.
    pub async fn merge_subresource<T: DeserializeOwned>(
        &self,
        kind: Kind,
        key: &Key,
        subresource: Subresource,
        patch: &Value,
    ) -> Result<T> {
        let params = PatchParams {
            field_manager: Some(self.field_manager.into()),
            ..PatchParams::default()
        };
        let collection = collection(kind, &key.namespace);
        let patch = Patch::Merge(patch);
        let request = match subresource.name() {
            None => collection.patch(&key.name, &params, &patch),
            Some(subresource) => {
                collection.patch_subresource(subresource, &key.name, &params, &patch)
            }
        };
        self.write(request)
            .await
            .map_err(failed("patch", kind, key))
    }

    /// Sends `patch` in the name of the field manager `manager`, which thus stays the fields' owner.
    pub async fn patch_as(
        &self,
        manager: &str,
        kind: Kind,
        key: &Key,
        patch: &Patch<Value>,
    ) -> Result<Meta> {
        let params = PatchParams {
            field_manager: Some(manager.into()),
            force: matches!(patch, Patch::Apply(_)),
            ..PatchParams::default()
        };
        let request = collection(kind, &key.namespace).patch(&key.name, &params, patch);
        let written: MetaOnly = self
            .write(request)
            .await
            .map_err(failed("patch", kind, key))?;
        Ok(written.metadata)
    }

    /// Writes what differs between the `old` status, which the object has at the version `at`, and
    /// the `new` one. Returns `None`, and makes no call, if nothing differs.
    pub async fn write_status<S: Serialize>(
        &self,
        kind: Kind,
        at: &ObjectVersion,
        subresource: Subresource,
        old: &S,
        new: &S,
    ) -> Result<Option<StatusWrite>> {
        #[derive(Deserialize)]
        struct Stored {
            metadata: Meta,
            #[serde(default)]
            status: Value,
        }
        let Some(change) = json::merge_patch(&json::encode(old)?, &json::encode(new)?) else {
            return Ok(None);
        };
        let stored: Stored = self
            .patch_subresource(kind, at, subresource, json!({"status": change}))
            .await?;
        Ok(Some(StatusWrite {
            metadata: stored.metadata,
            pruned_fields: pruned_fields(&change, &stored.status),
        }))
    }

    /// Adds or removes the finalizer `name`, if the object is still as it was read. Returns whether
    /// that took a write.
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
        self.patch(
            kind,
            &object.version(),
            object.finalizer_patch(name, present),
        )
        .await?;
        Ok(true)
    }

    /// Deletes the object that has this UID, and never a later object of the same name.
    pub async fn delete(&self, kind: Kind, key: &Key, uid: &str) -> Result<()> {
        let preconditions = Preconditions {
            uid: Some(uid.into()),
            resource_version: None,
        };
        self.delete_if(kind, key, preconditions, PropagationPolicy::Background)
            .await
    }

    /// Deletes an object only if it is still as it was read. Use this for an object that may be
    /// wanted again by the time that the call arrives.
    pub async fn delete_unchanged(&self, kind: Kind, object: &Meta) -> Result<()> {
        let preconditions = Preconditions {
            uid: Some(object.uid.clone()),
            resource_version: Some(object.resource_version.clone()),
        };
        self.delete_if(
            kind,
            &object.key(),
            preconditions,
            PropagationPolicy::Background,
        )
        .await
    }

    /// Deletes an object, which then stays until the dependents that block its deletion have gone.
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
        let request = collection(kind, &key.namespace).delete(&key.name, &params);
        match self.write::<IgnoredAny>(request).await {
            Err(error) if !error.is_not_found() => Err(failed("delete", kind, key)(error)),
            _ => Ok(()),
        }
    }

    pub(super) async fn write<T: DeserializeOwned>(&self, request: BuiltRequest) -> Result<T> {
        self.check_leadership()?;
        self.send(request).await
    }
}

/// `kind` in kube's terms.
pub(crate) fn api_resource(kind: Kind) -> ApiResource {
    let gvk = GroupVersionKind::gvk(kind.group(), kind.version(), kind.name);
    ApiResource::from_gvk_with_plural(&gvk, kind.plural)
}

/// The builder of requests for `kind` in `namespace`, which is empty for the whole cluster.
pub(super) fn collection(kind: Kind, namespace: &str) -> Request {
    let namespace = if namespace.is_empty() {
        None
    } else {
        Some(namespace)
    };
    Request::new(DynamicObject::url_path(&api_resource(kind), namespace))
}

/// Says in an error which call failed.
pub(super) fn failed(verb: &'static str, kind: Kind, key: &Key) -> impl FnOnce(Error) -> Error {
    move |error| error.context(format_args!("cannot {verb} {} {key}", kind.name))
}

/// The fields that a status patch set, and that are missing from the status that was `stored`.
fn pruned_fields(sent: &Value, stored: &Value) -> Vec<String> {
    let fields = sent.as_object().into_iter().flatten();
    fields
        .filter(|(name, value)| !value.is_null() && stored[name].is_null())
        .map(|(name, _)| name.clone())
        .collect()
}

#[cfg(test)]
mod tests {
    use tokio::time::Instant;

    use super::*;
    use crate::meta::kinds::LEASE;

    #[test]
    fn a_field_that_was_sent_and_not_stored_is_pruned_but_one_that_was_cleared_is_not() {
        let sent = json!({"mode": "serve", "conditions": [1], "cleared": null});
        assert_eq!(
            pruned_fields(&sent, &json!({"mode": "serve"})),
            ["conditions"]
        );
    }

    #[tokio::test(start_paused = true)]
    async fn writes_stop_at_the_deadline_even_if_the_elector_never_runs_again() {
        let fence = Fence::default();
        let config = Config::new("http://127.0.0.1:1".parse().unwrap());
        let cluster = Cluster::connect(config, "test", Duration::from_secs(1))
            .unwrap()
            .fenced(fence.clone());
        fence.set_deadline(Some(Instant::now() + Duration::from_secs(10)));
        assert_eq!(cluster.check_leadership(), Ok(()));

        tokio::time::advance(Duration::from_secs(10)).await;
        let key = Key::new("ns", "name");
        let object = json!({});
        let refusals = [
            cluster
                .create::<()>(LEASE, &key, &object)
                .await
                .unwrap_err(),
            cluster.apply(LEASE, &key, &object).await.unwrap_err(),
            cluster.merge(LEASE, &key, &object).await.unwrap_err(),
            cluster.delete(LEASE, &key, "uid").await.unwrap_err(),
        ];
        assert_eq!(
            refusals.map(|error| error.reason),
            [CommonReason::NotLeader; 4]
        );
    }
}

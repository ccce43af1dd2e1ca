//! A custom resource with a spec and a status, as it is cached.

use serde::{Deserialize, Serialize, de::DeserializeOwned};
use serde_json::value::RawValue;

use super::conditions::Conclusion;
use crate::{
    cache::Projection,
    client::Subresource,
    meta::{Key, Meta, json},
    outcome::{Error, Result},
};

/// The spec of a custom resource.
pub trait Spec: DeserializeOwned + PartialEq + Send + Sync + 'static {
    /// The index terms of the objects that this spec refers to, usually made by
    /// [`crate::meta::Kind::reference`].
    fn references(&self, _own_key: &Key) -> Vec<String> {
        Vec::new()
    }

    /// More index terms, which come from the object's metadata.
    fn terms(_meta: &Meta) -> Vec<String> {
        Vec::new()
    }
}

/// The status of a custom resource.
pub trait Status:
    Serialize + DeserializeOwned + Default + Clone + PartialEq + Send + Sync + 'static
{
    /// Where the status is written. Some replaced tools' CRDs have no status subresource.
    const SUBRESOURCE: Subresource = Subresource::Status;

    /// Records how the reconcile ended, in whatever form the API has room for.
    fn conclude(&mut self, conclusion: &Conclusion);
}

/// A custom resource that a controller manages. One whose spec does not decode is still cached, so
/// that its status can say why, and so that it can be finalized.
#[derive(PartialEq, Deserialize)]
#[serde(from = "Undecoded", bound = "S: Spec, T: Status")]
pub struct Object<S, T> {
    pub meta: Meta,
    pub spec: Result<S>,
    /// The default, if the stored status does not decode.
    pub status: T,
}

#[derive(Deserialize)]
struct Undecoded {
    metadata: Meta,
    spec: Option<Box<RawValue>>,
    status: Option<Box<RawValue>>,
}

impl<S: Spec, T: Status> From<Undecoded> for Object<S, T> {
    fn from(
        Undecoded {
            metadata,
            spec,
            status,
        }: Undecoded,
    ) -> Self {
        let spec = json::decode(spec.as_ref().map_or("{}", |spec| spec.get()));
        let status = status.and_then(|status| json::decode(status.get()).ok());
        Self {
            meta: metadata,
            spec: spec.map_err(|why| Error::invalid_spec(why).context("spec")),
            status: status.unwrap_or_default(),
        }
    }
}

impl<S: Spec, T: Status> Projection for Object<S, T> {
    fn index(&self, key: &Key) -> Vec<String> {
        let references = self.spec.iter().flat_map(|spec| spec.references(key));
        references.chain(S::terms(&self.meta)).collect()
    }
}

impl<S: Spec, T> Object<S, T> {
    /// Whether `other` is the same object, and differs at most in its status.
    pub fn differs_only_in_status(&self, other: &Self) -> bool {
        self.spec == other.spec
            && self.meta.uid == other.meta.uid
            && self.meta.labels == other.meta.labels
            && self.meta.annotations == other.meta.annotations
            && self.meta.finalizers == other.meta.finalizers
            && self.meta.is_deleting() == other.meta.is_deleting()
    }
}

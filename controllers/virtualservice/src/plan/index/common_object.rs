//! The objects that serve all callers.

use quintet::meta::Kind;
use serde_json::Value;

/// An Istio object in the controller's own namespace.
#[derive(Debug, PartialEq)]
pub struct CommonObject {
    pub kind: Kind,
    pub name: String,
    pub spec: Value,
}

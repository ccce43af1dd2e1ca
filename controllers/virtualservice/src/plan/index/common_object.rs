//! The objects that serve all callers.

use quintet::meta::{Key, Kind};
use serde_json::Value;

/// An Istio object that belongs to no one caller.
#[derive(Debug, PartialEq)]
pub struct CommonObject {
    pub kind: Kind,
    pub key: Key,
    pub spec: Value,
}

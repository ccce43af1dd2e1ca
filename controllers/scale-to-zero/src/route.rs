//! A route gives one port of one Service a port of its own on every resolver.
//!
//! Each is a ConfigMap in our own namespace, named after that port. The API server thereby refuses
//! to hand a port out twice, and nobody outside the namespace can claim one.

use quintet::{Key, Manager, Projection};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

#[derive(Clone, Debug, PartialEq, Deserialize, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Route {
    pub resolver_port: u16,
    /// The ElastiService.
    pub owner: Key,
    /// In the owner's namespace. Its endpoints are the pods.
    pub private_service: String,
    pub port_name: String,
    pub protocol: Protocol,
}

#[derive(Clone, Copy, Debug, PartialEq, Deserialize, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Protocol {
    Http,
    /// Relayed byte for byte, which suits any protocol.
    Opaque,
}

impl Route {
    pub fn manager(instance: &str) -> Manager {
        Manager::away_from_owner(crate::NAME, instance)
    }

    pub fn config_map(&self) -> Value {
        json!({"data": {"route": json!(self).to_string()}})
    }
}

/// A route's ConfigMap.
#[derive(PartialEq, Deserialize)]
#[serde(try_from = "Value")]
pub struct Stored(pub Route);

impl TryFrom<Value> for Stored {
    type Error = String;

    fn try_from(config_map: Value) -> Result<Self, String> {
        quintet::json::decode(config_map["data"]["route"].as_str().unwrap_or_default()).map(Self)
    }
}

impl Projection for Stored {}

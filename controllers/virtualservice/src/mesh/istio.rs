//! Projections of Istio's objects: what each one requires a restricted caller to import.

use quintet::{Meta, Projection};
use serde::Deserialize;
use serde_json::Value;

/// An object that a call would bypass, were its host not imported.
#[derive(Debug, PartialEq, Deserialize)]
#[serde(from = "Source")]
pub struct HostRule {
    /// As written. Empty if the object does not affect sidecars.
    pub hosts: Vec<String>,
    export_to: Vec<String>,
}

#[derive(Deserialize)]
struct Source {
    metadata: Meta,
    #[serde(default)]
    spec: Value,
}

impl From<Source> for HostRule {
    fn from(Source { metadata, spec }: Source) -> Self {
        let strings = |field: &str| Vec::<String>::deserialize(&spec[field]).unwrap_or_default();
        let gateways = strings("gateways");
        let reaches_sidecars = gateways.is_empty() || gateways.iter().any(|gateway| gateway == "mesh");
        let hosts = match spec["host"].as_str() {
            // A DestinationRule matters only if it sets TLS, which a first call would go without.
            Some(host) if has_member(&spec, &|name, _| name == "tls") => vec![host.into()],
            _ if reaches_sidecars && metadata.name != "lazyxds-egress" => strings("hosts"),
            _ => Vec::new(),
        };
        Self { hosts, export_to: strings("exportTo") }
    }
}

impl HostRule {
    pub fn is_visible(&self, own_namespace: &str, from: &str) -> bool {
        let reaches = |to: &String| to == "*" || to == from || (to == "." && own_namespace == from);
        self.export_to.is_empty() || self.export_to.iter().any(reaches)
    }
}

impl Projection for HostRule {}

/// A PeerAuthentication or an AuthorizationPolicy.
#[derive(PartialEq, Deserialize)]
#[serde(from = "Source")]
pub struct Policy {
    /// It would refuse or misjudge a call that comes without mTLS.
    pub needs_identity: bool,
}

impl From<Source> for Policy {
    fn from(Source { spec, .. }: Source) -> Self {
        let needs_identity = has_member(&spec, &|name, value| match name {
            "mode" => value == "STRICT",
            "key" => value.as_str().is_some_and(|key| key.starts_with("source.") && key != "source.ip"),
            "provider" => true,
            name => ["principals", "namespaces", "serviceaccounts", "trustdomains"]
                .contains(&name.to_ascii_lowercase().trim_start_matches("not")),
        });
        Self { needs_identity }
    }
}

impl Projection for Policy {}

/// Any Sidecar, ours or a user's.
#[derive(PartialEq, Deserialize)]
#[serde(from = "Source")]
pub struct Sidecar {
    pub is_ours: bool,
}

impl From<Source> for Sidecar {
    fn from(source: Source) -> Self {
        Self {
            is_ours: source
                .metadata
                .controller()
                .is_some_and(|owner| source.metadata.name == sidecar_name(&owner.name)),
        }
    }
}

impl Projection for Sidecar {}

pub fn sidecar_name(service: &str) -> String {
    format!("lazyxds-{service}")
}

fn has_member(value: &Value, wanted: &dyn Fn(&str, &Value) -> bool) -> bool {
    match value {
        Value::Object(members) => members.iter().any(|(name, value)| wanted(name, value) || has_member(value, wanted)),
        Value::Array(items) => items.iter().any(|item| has_member(item, wanted)),
        _ => false,
    }
}

#[cfg(test)]
mod tests {
    use serde::de::DeserializeOwned;
    use serde_json::json;

    use super::*;

    fn project<T: DeserializeOwned>(spec: &Value) -> T {
        serde_json::from_value(json!({"metadata": {}, "spec": spec})).unwrap()
    }

    #[test]
    fn only_rules_that_a_first_call_would_bypass_have_hosts() {
        for (spec, counts) in [
            (json!({"hosts": ["a"]}), true),
            (json!({"hosts": ["a"], "gateways": ["edge", "mesh"]}), true),
            (json!({"hosts": ["a"], "gateways": ["edge"]}), false),
            (json!({"host": "a", "subsets": [{"trafficPolicy": {"tls": {"mode": "ISTIO_MUTUAL"}}}]}), true),
            (json!({"host": "a", "subsets": [{"name": "v1"}]}), false),
        ] {
            assert_eq!(project::<HostRule>(&spec).hosts == ["a"], counts, "{spec}");
        }
    }

    #[test]
    fn policies_that_depend_on_identity_are_recognised() {
        for (spec, needs_identity) in [
            (json!({"mtls": {"mode": "PERMISSIVE"}}), false),
            (json!({"portLevelMtls": {"80": {"mode": "STRICT"}}}), true),
            (json!({"rules": [{"from": [{"source": {"notNamespaces": ["a"]}}]}]}), true),
            (json!({"rules": [{"when": [{"key": "source.principal"}]}]}), true),
            (json!({"rules": [{"to": [{"operation": {"methods": ["GET"]}}]}]}), false),
        ] {
            assert_eq!(project::<Policy>(&spec).needs_identity, needs_identity, "{spec}");
        }
    }
}

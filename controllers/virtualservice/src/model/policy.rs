//! The projection of PeerAuthentications and AuthorizationPolicies: which first calls they would
//! refuse.

use quintet::{
    cache::Projection,
    meta::{PackedLabels, PartialObject},
};
use serde::Deserialize;
use serde_json::Value;

/// A PeerAuthentication or an AuthorizationPolicy.
#[derive(PartialEq, Deserialize)]
#[serde(from = "PartialObject<Value>")]
pub struct Policy {
    pub target: Target,
    /// Whether the policy would refuse or misjudge a call that comes without an identity.
    breaks_plaintext: bool,
    /// Whether the policy turns mTLS off.
    breaks_mtls: bool,
}

/// What a policy applies to.
#[derive(PartialEq)]
pub enum Target {
    Namespace,
    Pods(PackedLabels),
    /// Services, by name. A policy that is meant for gateways has none.
    Services(Vec<String>),
}

impl From<PartialObject<Value>> for Policy {
    fn from(PartialObject { spec, .. }: PartialObject<Value>) -> Self {
        let selector =
            PackedLabels::deserialize(&spec["selector"]["matchLabels"]).unwrap_or_default();
        let references = spec["targetRefs"]
            .as_array()
            .into_iter()
            .flatten()
            .chain([&spec["targetRef"]]);
        let references: Vec<&Value> = references
            .filter(|reference| !reference.is_null())
            .collect();
        let services = references
            .iter()
            .filter(|reference| reference["kind"] == "Service");
        let target = match references[..] {
            [] if selector.is_empty() => Target::Namespace,
            [] => Target::Pods(selector),
            _ => Target::Services(
                services
                    .filter_map(|service| service["name"].as_str())
                    .map(Into::into)
                    .collect(),
            ),
        };
        let breaks_plaintext = has_member(&spec, &|name, value| match name {
            "mode" => value == "STRICT",
            "key" => value.as_str().is_some_and(is_about_identity),
            // An external authoriser may look at anything.
            "provider" => true,
            name => [
                "principals",
                "namespaces",
                "serviceaccounts",
                "trustdomains",
            ]
            .contains(&name.to_ascii_lowercase().trim_start_matches("not")),
        });
        let breaks_mtls = has_member(&spec, &|name, value| name == "mode" && value == "DISABLE");
        Self {
            target,
            breaks_plaintext,
            breaks_mtls,
        }
    }
}

impl Policy {
    /// The harm that the policy would do to a first call, if any.
    pub fn refusal(&self, is_mtls: bool) -> Option<&'static str> {
        if is_mtls && self.breaks_mtls {
            Some("turns off the mTLS that a first call would use")
        } else if !is_mtls && self.breaks_plaintext {
            Some("needs an identity, which an unencrypted first call lacks")
        } else {
            None
        }
    }
}

impl Projection for Policy {}

/// Whether the attribute in an AuthorizationPolicy's condition comes from the connection's TLS.
fn is_about_identity(key: &str) -> bool {
    let has_certificate = key.eq_ignore_ascii_case("request.headers[x-forwarded-client-cert]");
    has_certificate || key == "connection.sni" || (key.starts_with("source.") && key != "source.ip")
}

/// Whether any member of a spec is `wanted`. The selector is skipped, since its labels may be named
/// anything.
fn has_member(value: &Value, wanted: &dyn Fn(&str, &Value) -> bool) -> bool {
    match value {
        Value::Object(members) => members.iter().any(|(name, value)| {
            name != "selector" && (wanted(name, value) || has_member(value, wanted))
        }),
        Value::Array(items) => items.iter().any(|item| has_member(item, wanted)),
        _ => false,
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn policies_that_depend_on_identity_are_recognised() {
        for (spec, expected) in [
            (json!({"mtls": {"mode": "PERMISSIVE"}}), false),
            (json!({"portLevelMtls": {"80": {"mode": "STRICT"}}}), true),
            (
                json!({"rules": [{"from": [{"source": {"notNamespaces": ["a"]}}]}]}),
                true,
            ),
            (
                json!({"rules": [{"when": [{"key": "source.principal"}]}]}),
                true,
            ),
            (
                json!({"rules": [{"when": [{"key": "connection.sni"}]}]}),
                true,
            ),
            (
                json!({"rules": [{"when": [{"key": "request.headers[X-Forwarded-Client-Cert]"}]}]}),
                true,
            ),
            (json!({"rules": [{"when": [{"key": "source.ip"}]}]}), false),
            (json!({"action": "CUSTOM", "provider": {"name": "a"}}), true),
            (
                json!({"rules": [{"from": [{"source": {"requestPrincipals": ["*"]}}]}]}),
                false,
            ),
            (
                json!({"selector": {"matchLabels": {"provider": "a"}}, "rules": [{}]}),
                false,
            ),
        ] {
            let policy = Policy::deserialize(json!({"metadata": {}, "spec": spec})).unwrap();
            assert_eq!(policy.breaks_plaintext, expected, "{spec}");
        }
    }
}

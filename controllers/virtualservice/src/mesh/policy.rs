//! The projection of PeerAuthentications and AuthorizationPolicies: which first calls they would refuse.

use quintet::{cache::Projection, meta::PackedLabels};
use serde::Deserialize;
use serde_json::Value;

use super::source::Source;

#[derive(PartialEq, Deserialize)]
#[serde(from = "Source<Value>")]
pub struct Policy {
    pub target: Target,
    /// It would refuse or misjudge a call that comes without an identity.
    breaks_plaintext: bool,
    /// It turns mTLS off.
    breaks_mtls: bool,
}

#[derive(PartialEq)]
pub enum Target {
    Namespace,
    Pods(PackedLabels),
    /// By name. It may be none, for a policy that is meant for gateways.
    Services(Vec<String>),
}

impl From<Source<Value>> for Policy {
    fn from(Source { spec, .. }: Source<Value>) -> Self {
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
    /// What it would do to a first call, if that is any harm.
    pub fn refusal(&self, is_mtls: bool) -> Option<&'static str> {
        if is_mtls {
            self.breaks_mtls
                .then_some("turns off the mTLS that a first call would use")
        } else {
            self.breaks_plaintext
                .then_some("needs an identity, which an unencrypted first call lacks")
        }
    }
}

impl Projection for Policy {}

/// Whether the attribute in an AuthorizationPolicy's condition comes from the connection's TLS.
fn is_about_identity(key: &str) -> bool {
    let has_certificate = key.eq_ignore_ascii_case("request.headers[x-forwarded-client-cert]");
    has_certificate || key == "connection.sni" || (key.starts_with("source.") && key != "source.ip")
}

/// Searches the whole spec but for its selector, whose labels may be named anything.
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

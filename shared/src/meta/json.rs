//! Decoding and comparing JSON.

use serde::{Serialize, de::DeserializeOwned};
use serde_json::{Map, Value};

use crate::{
    outcome::{CommonReason, Error, Result},
    parse::parse_quantity,
};

/// The fields that hold selectors. A selector with one more label selects other pods, so unlike
/// other maps, a selector must match exactly.
const SELECTORS: [&str; 3] = ["selector", "matchLabels", "workloadSelector"];

/// Decodes `text`. A failure names the field, and never quotes the document.
pub fn decode<T: DeserializeOwned>(text: &str) -> Result<T, String> {
    let mut deserializer = serde_json::Deserializer::from_str(text);
    serde_path_to_error::deserialize(&mut deserializer).map_err(|error| {
        let mut message = error.to_string();
        // A position in compact JSON means nothing to someone who wrote YAML.
        if let Some(position) = message.rfind(" at line ") {
            message.truncate(position);
        }
        message
    })
}

/// Turns `value` into JSON.
pub fn encode(value: &impl Serialize) -> Result<Value> {
    serde_json::to_value(value)
        .map_err(|error| Error::caused_by(CommonReason::EncodingFailed, &error))
}

/// Drops the members that are null, at every depth, so that an apply leaves those fields unset.
pub fn drop_nulls(value: &mut Value) {
    match value {
        Value::Object(members) => {
            members.retain(|_, member| !member.is_null());
            members.values_mut().for_each(drop_nulls);
        }
        Value::Array(items) => items.iter_mut().for_each(drop_nulls),
        _ => {}
    }
}

/// Whether `live` has everything that `wanted` has. It may have more members, since the server adds
/// defaults. It may not have more list items: an extra host, port or subject is drift.
pub fn is_subset(wanted: &Value, live: &Value) -> bool {
    match (wanted, live) {
        (Value::Object(members), Value::Object(_) | Value::Null) => members
            .iter()
            .all(|(name, member)| member_matches(name, member, &live[name])),
        (Value::Array(wanted), Value::Array(live)) => {
            wanted.len() == live.len()
                && wanted
                    .iter()
                    .zip(live)
                    .all(|(wanted, live)| is_subset(wanted, live))
        }
        // The server leaves empty values out.
        (Value::Array(items), Value::Null) => items.is_empty(),
        (Value::String(text), Value::Null) => text.is_empty(),
        _ => wanted == live,
    }
}

/// [`is_subset`] for the member `name`, with the rules for quantities and for selectors.
fn member_matches(name: &str, wanted: &Value, live: &Value) -> bool {
    if matches!(name, "limits" | "requests")
        && let Some(quantities) = wanted.as_object()
    {
        return quantities
            .iter()
            .all(|(resource, wanted)| is_same_quantity(wanted, &live[resource]));
    }
    if SELECTORS.contains(&name) {
        return is_subset(wanted, live) && is_subset(live, wanted);
    }
    is_subset(wanted, live)
}

/// Compares amounts and not their spelling, since the server rewrites `0.5` as `500m`.
fn is_same_quantity(a: &Value, b: &Value) -> bool {
    a == b || thousandths(a).is_some_and(|amount| thousandths(b) == Some(amount))
}

fn thousandths(quantity: &Value) -> Option<f64> {
    let amount = match quantity.as_str() {
        Some(text) => parse_quantity(text).ok()?,
        None => quantity.as_f64()?,
    };
    Some((amount * 1e3).round())
}

/// The merge patch that restores the lists and selectors in which `live` differs from `wanted`.
/// A server-side apply cannot do that, as it keeps the items that others have added.
pub(crate) fn restoring_patch(wanted: &Value, live: &Value) -> Option<Value> {
    let mut patch = Map::new();
    for (name, member) in wanted.as_object()? {
        if member_matches(name, member, &live[name]) {
            continue;
        }
        let change = if member.is_array() || SELECTORS.contains(&name.as_str()) {
            merge_patch(&live[name], member)
        } else {
            restoring_patch(member, &live[name])
        };
        if let Some(change) = change {
            patch.insert(name.clone(), change);
        }
    }
    unless_empty(patch)
}

/// Adds to a merge patch the precondition that its object is still at `resource_version`.
pub(crate) fn on_version(resource_version: &str, mut patch: Value) -> Value {
    patch["metadata"]["resourceVersion"] = resource_version.into();
    patch
}

/// The merge patch that turns `old` into `new`, if they differ.
pub fn merge_patch(old: &Value, new: &Value) -> Option<Value> {
    if old == new {
        return None;
    }
    let (Value::Object(old_members), Value::Object(new_members)) = (old, new) else {
        return Some(new.clone());
    };
    let mut patch = Map::new();
    for name in old_members.keys().chain(new_members.keys()) {
        if let Some(change) = merge_patch(&old[name], &new[name]) {
            patch.insert(name.clone(), change);
        }
    }
    unless_empty(patch)
}

fn unless_empty(patch: Map<String, Value>) -> Option<Value> {
    if patch.is_empty() {
        None
    } else {
        Some(patch.into())
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn quantities_agree_however_they_are_written() {
        let of = |cpu: &str, memory: &str| serde_json::json!({"requests": {"cpu": cpu, "memory": memory}});
        assert!(is_subset(&of("0.5", "1024Mi"), &of("500m", "1Gi")));
        assert!(
            !is_subset(&of("0.5", "1G"), &of("500m", "1Gi"))
                && !is_subset(&of("a", "1"), &of("b", "1"))
        );
    }

    #[test]
    fn defaults_are_not_drift() {
        let wanted = json!({"ports": [{"port": 80, "name": ""}], "labels": {}, "rules": []});
        assert!(is_subset(
            &wanted,
            &json!({"ports": [{"port": 80, "protocol": "TCP"}], "type": "ClusterIP"})
        ));
    }

    #[test]
    fn edits_removals_and_extra_items_are_drift() {
        let wanted = json!({"hosts": ["a"], "replicas": 0});
        for live in [
            json!({"hosts": ["b"], "replicas": 0}),
            json!({"hosts": ["a", "b"], "replicas": 0}),
            json!({"hosts": ["a"]}),
            json!({"replicas": 0}),
        ] {
            assert!(!is_subset(&wanted, &live), "{live}");
        }
    }

    #[test]
    fn a_merge_patch_holds_only_the_difference() {
        let old = json!({"same": 1, "gone": 2, "deep": {"a": 1, "b": 1}, "list": [1]});
        let new = json!({"same": 1, "deep": {"a": 1, "b": 2}, "list": [1, 2]});
        assert_eq!(
            merge_patch(&old, &new),
            Some(json!({"gone": null, "deep": {"b": 2}, "list": [1, 2]}))
        );
        assert_eq!(merge_patch(&new, &new), None);
    }

    #[test]
    fn a_decoding_error_names_the_field_and_no_other_value() {
        let error =
            decode::<crate::meta::Meta>(r#"{"name": "hunter2", "generation": true}"#).unwrap_err();
        assert_eq!(
            error,
            "generation: invalid type: boolean `true`, expected i64"
        );
    }
}

//! Decoding and comparing JSON.

use serde::{Serialize, de::DeserializeOwned};
use serde_json::{Map, Value};

use crate::{
    outcome::{Error, Result},
    parse::parse_quantity,
};

const SELECTORS: [&str; 3] = ["selector", "matchLabels", "workloadSelector"];

/// Decodes `text`. A failure names the field, and never quotes the document.
pub fn decode<T: DeserializeOwned>(text: &str) -> Result<T, String> {
    serde_path_to_error::deserialize(&mut serde_json::Deserializer::from_str(text)).map_err(
        |error| {
            // A position in compact JSON means nothing to someone who wrote YAML.
            let described = error.to_string();
            described
                .rsplit_once(" at line ")
                .map_or(described.as_str(), |(what, _)| what)
                .to_owned()
        },
    )
}

pub(crate) fn encode(value: &impl Serialize) -> Result<Value> {
    serde_json::to_value(value).map_err(|error| Error::caused_by("EncodingFailed", &error))
}

/// Drops null members, so that `None` in a `json!` literal means "not ours to set".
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

/// Whether `live` says all that `wanted` says. It may have more members, as servers add defaults,
/// but not more items: an extra host, port or subject is drift.
pub fn is_subset(wanted: &Value, live: &Value) -> bool {
    match (wanted, live) {
        (Value::Object(members), Value::Object(_) | Value::Null) => members
            .iter()
            .all(|(name, member)| agrees(name, member, &live[name])),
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

/// A selector with an extra label picks other pods. The server rewrites `0.5` as `500m`.
fn agrees(name: &str, wanted: &Value, live: &Value) -> bool {
    if let ("limits" | "requests", Some(amounts)) = (name, wanted.as_object()) {
        let amount = |value: &Value| {
            value
                .as_str()
                .map_or(value.as_f64(), |text| parse_quantity(text).ok())
                .map(|it| (it * 1e3).round())
        };
        let is_same =
            |a: &Value, b: &Value| a == b || (amount(a).is_some() && amount(a) == amount(b));
        return amounts
            .iter()
            .all(|(resource, wanted)| is_same(wanted, &live[resource]));
    }
    is_subset(wanted, live) && (!SELECTORS.contains(&name) || is_subset(live, wanted))
}

/// The JSON merge patch that restores the lists and selectors in which `live` has drifted. An
/// apply cannot, as it keeps the items that others have added.
pub(crate) fn restoration(wanted: &Value, live: &Value) -> Option<Value> {
    let drifted = wanted
        .as_object()?
        .iter()
        .filter(|(name, member)| !agrees(name, member, &live[name]));
    let patch = drifted.filter_map(|(name, member)| {
        let whole = member.is_array() || SELECTORS.contains(&name.as_str());
        Some((
            name.clone(),
            if whole {
                merge_patch(&live[name], member)
            } else {
                restoration(member, &live[name])
            }?,
        ))
    });
    Some(patch.collect::<Map<_, _>>())
        .filter(|patch| !patch.is_empty())
        .map(Value::Object)
}

/// Makes a merge patch land only on that `version` of its object.
pub fn on_version(version: &str, mut patch: Value) -> Value {
    patch["metadata"]["resourceVersion"] = version.into();
    patch
}

/// The JSON merge patch that turns `old` into `new`, if they differ.
pub fn merge_patch(old: &Value, new: &Value) -> Option<Value> {
    let (Value::Object(old_members), Value::Object(new_members)) = (old, new) else {
        return (old != new).then(|| new.clone());
    };
    let names = old_members.keys().chain(new_members.keys());
    let patch: Map<String, Value> = names
        .filter_map(|name| Some((name.clone(), merge_patch(&old[name], &new[name])?)))
        .collect();
    (!patch.is_empty()).then_some(Value::Object(patch))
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

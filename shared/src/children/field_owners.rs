//! Tells the changes that admission made to an apply from the edits that others made later.
//!
//! The API server records the managed fields before it runs admission. So, of a field in which the
//! live object differs from the applied one:
//!
//! - if the controller still manages it, admission has rewritten the applied value;
//! - if nobody manages it and it was not applied, admission has added it;
//! - otherwise someone has edited it.
//!
//! All of that is stored on the object, so it takes no extra write and survives a restart.

use std::collections::BTreeSet;

use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

use super::ownership::APPLIED_HASH;
use crate::meta::{json, merge_field_sets};

/// Lists that many programs add to, each for its own registry or token.
const SHARED_LISTS: [&str; 2] = ["f:imagePullSecrets", "f:secrets"];

/// Who wrote which fields of a child, in the notation of `managedFields`. The status is left out.
#[derive(Default, Deserialize, Serialize)]
pub(super) struct FieldOwners {
    /// The fields of the controller's last apply that it still manages.
    own: Value,
    /// The fields of each other manager, apart from the cluster's built-in controllers.
    others: Vec<(String, Value)>,
    pub scaler: Option<Scaler>,
}

/// A writer of a child's `/scale`.
#[derive(Clone, Debug, PartialEq, Deserialize, Serialize)]
pub enum Scaler {
    /// The cluster's own controller, acting for a HorizontalPodAutoscaler.
    Autoscaler,
    /// The field manager of this name.
    Other(String),
}

impl FieldOwners {
    pub fn new(managed_fields: &Value) -> Self {
        let mut owners = Self::default();
        for entry in managed_fields.as_array().into_iter().flatten() {
            let manager = entry["manager"].as_str().unwrap_or_default();
            let fields = &entry["fieldsV1"];
            if entry["subresource"] == "scale" {
                let scaler = if is_built_in(manager) {
                    Scaler::Autoscaler
                } else {
                    Scaler::Other(manager.into())
                };
                owners.scaler = Some(scaler);
            }
            let has_applied_hash =
                !fields["f:metadata"]["f:annotations"][format!("f:{APPLIED_HASH}")].is_null();
            if has_applied_hash && entry["operation"] == "Apply" && owners.own.is_null() {
                owners.own = fields.clone();
            } else if entry["subresource"] != "status" && !is_built_in(manager) {
                owners.others.push((manager.into(), fields.clone()));
            }
        }
        owners
    }

    /// `applied`, with what admission and the cluster's controllers have changed and added in `live`.
    pub fn admitted(&self, applied: &Value, live: &Value) -> Value {
        if self.own.is_null() {
            return applied.clone();
        }
        let mut others = Value::Object(Map::new());
        for (_, fields) in &self.others {
            merge_field_sets(&mut others, fields);
        }
        for list in SHARED_LISTS {
            others[list] = Value::Null;
        }
        admitted_members(applied, live, &self.own, &others)
    }

    /// The other managers that own a field in which `live` differs from `expected`.
    pub fn writers(&self, expected: &Value, live: &Value) -> Vec<&str> {
        let writers = self
            .others
            .iter()
            .filter(|(_, fields)| owns_a_difference(fields, expected, live));
        writers.map(|(manager, _)| manager.as_str()).collect()
    }
}

/// Whether `manager` is a controller of Kubernetes, or one that k3s or OpenShift runs in its place.
fn is_built_in(manager: &str) -> bool {
    matches!(
        manager,
        "kube-controller-manager" | "cloud-controller-manager" | "k3s"
    ) || manager.starts_with("openshift")
}

/// Whether a set of fields stands for a value as a whole, and names no part of it.
fn is_whole(fields: &Value) -> bool {
    fields.as_object().is_some_and(Map::is_empty)
}

/// The value that is expected in one field, given the field sets of the controller (`own`) and of
/// the `others`. Null if the field should be absent.
fn admitted(applied: &Value, live: &Value, own: &Value, others: &Value) -> Value {
    // An emptied map is still listed as managed, though someone has removed its members.
    let is_still_own = is_whole(own) && !live.as_object().is_some_and(Map::is_empty);
    if others.is_null() && (is_still_own || applied.is_null()) {
        return live.clone();
    }
    match (applied, live) {
        _ if is_whole(others) => applied.clone(),
        (Value::Object(_), Value::Object(_) | Value::Null) => {
            admitted_members(applied, live, own, others)
        }
        (Value::Null, Value::Object(_)) if others["."].is_null() => {
            admitted_members(applied, live, own, others)
        }
        (Value::Array(applied), Value::Array(live)) => {
            admitted_items(applied, live, own, others).into()
        }
        (Value::Null, Value::Array(live)) if others["."].is_null() => {
            admitted_items(&[], live, own, others).into()
        }
        _ => applied.clone(),
    }
}

/// [`admitted`] for each member of an object.
fn admitted_members(applied: &Value, live: &Value, own: &Value, others: &Value) -> Value {
    let names: BTreeSet<&String> = [applied, live]
        .into_iter()
        .filter_map(Value::as_object)
        .flat_map(Map::keys)
        .collect();
    let mut members = Map::new();
    for name in names {
        let field = format!("f:{name}");
        let member = admitted(&applied[name], &live[name], &own[&field], &others[&field]);
        if !member.is_null() {
            members.insert(name.clone(), member);
        }
    }
    members.into()
}

/// [`admitted`] for each item of a list.
fn admitted_items(applied: &[Value], live: &[Value], own: &Value, others: &Value) -> Vec<Value> {
    let own_items = Items::new(own);
    if applied.iter().any(|item| own_items.find(item).is_none()) {
        // A list without keys has one manager: whoever wrote to it last.
        let keeps_applied = applied
            .iter()
            .all(|item| live.iter().any(|kept| json::is_subset(item, kept)));
        return if others.is_null() && keeps_applied {
            live.to_vec()
        } else {
            applied.to_vec()
        };
    }
    let other_items = Items::new(others);
    let items = live.iter().map(|item| {
        let others = other_items
            .find(item)
            .map_or(&Value::Null, |(_, fields)| fields);
        match own_items.find(item) {
            Some((key, own)) => {
                let applied = applied
                    .iter()
                    .find(|applied| has_key(applied, key))
                    .unwrap_or(&Value::Null);
                admitted(applied, item, own, others)
            }
            None => admitted(&Value::Null, item, &Value::Null, others),
        }
    });
    items.filter(|item| !item.is_null()).collect()
}

/// The items of a list that a manager owns: the key of each, and the fields within it.
struct Items<'a>(Vec<(Value, &'a Value)>);

impl<'a> Items<'a> {
    fn new(fields: &'a Value) -> Self {
        let items = fields
            .as_object()
            .into_iter()
            .flatten()
            .filter_map(|(name, fields)| {
                let key = name.strip_prefix("k:").or(name.strip_prefix("v:"))?;
                Some((serde_json::from_str(key).ok()?, fields))
            });
        Self(items.collect())
    }

    fn find(&self, item: &Value) -> Option<(&Value, &'a Value)> {
        self.0
            .iter()
            .find(|(key, _)| has_key(item, key))
            .map(|(key, fields)| (key, *fields))
    }
}

/// Whether `item` has `key`. An item may leave part of its key to a default, as a port does its
/// protocol.
fn has_key(item: &Value, key: &Value) -> bool {
    match key.as_object() {
        Some(parts) => parts
            .iter()
            .all(|(name, part)| item[name] == *part || item[name].is_null()),
        None => item == key,
    }
}

/// Whether `fields` include one in which `live` differs from `expected`.
fn owns_a_difference(fields: &Value, expected: &Value, live: &Value) -> bool {
    if fields.is_null() || json::is_subset(expected, live) {
        return false;
    }
    match expected.as_object() {
        Some(members) if !is_whole(fields) => members.iter().any(|(name, member)| {
            owns_a_difference(&fields[format!("f:{name}")], member, &live[name])
        }),
        _ => true,
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    const WEB: &str = r#"k:{"name":"web"}"#;

    /// The controller manages `own`, and `manager` owns `theirs`.
    fn owners(mut own: Value, manager: &str, theirs: &Value) -> FieldOwners {
        own["f:metadata"] = json!({"f:annotations": {format!("f:{APPLIED_HASH}"): {}}});
        FieldOwners::new(&json!([
            {"manager": "us", "operation": "Apply", "fieldsV1": own},
            {"manager": manager, "operation": "Update", "fieldsV1": theirs},
        ]))
    }

    fn applied() -> Value {
        json!({"containers": [{"name": "web", "image": "web"}]})
    }

    fn own_container() -> Value {
        json!({"f:containers": {WEB: {".": {}, "f:name": {}, "f:image": {}}}})
    }

    #[test]
    fn what_admission_rewrites_adds_and_removes_is_expected() {
        let owners = owners(own_container(), "nobody", &json!({}));
        for live in [
            json!({"containers": [{"name": "proxy"}, {"name": "web", "image": "mirror/web", "env": [{"name": "A"}]}]}),
            json!({"containers": [{"name": "web"}]}),
        ] {
            assert_eq!(owners.admitted(&applied(), &live), live);
        }
    }

    #[test]
    fn an_edit_beside_them_is_not_and_names_its_author() {
        let own = json!({"f:containers": {WEB: {".": {}, "f:name": {}}}});
        let theirs = json!({"f:containers": {WEB: {"f:image": {}}, r#"k:{"name":"debug"}"#: {".": {}, "f:name": {}}}});
        let owners = owners(own, "kubectl", &theirs);
        let live = json!({"containers": [{"name": "web", "image": "edited"}, {"name": "proxy"}, {"name": "debug"}]});
        let expected = owners.admitted(&applied(), &live);
        assert_eq!(
            expected,
            json!({"containers": [{"name": "web", "image": "web"}, {"name": "proxy"}]})
        );
        assert_eq!(owners.writers(&expected, &live), ["kubectl"]);
    }

    #[test]
    fn a_map_that_another_has_taken_whole_is_expected_as_applied() {
        let owners = owners(json!({}), "kubectl", &json!({"f:selector": {}}));
        let applied = json!({"selector": {"app": "web"}});
        assert_eq!(
            owners.admitted(&applied, &json!({"selector": {"app": "web", "extra": "a"}})),
            applied
        );
    }

    #[test]
    fn a_removal_is_not_expected_though_it_has_no_author() {
        let owners = owners(json!({"f:data": {}}), "nobody", &json!({}));
        let applied = json!({"data": {"a": "1"}, "containers": [{"name": "web"}]});
        assert_eq!(
            owners.admitted(
                &applied,
                &json!({"data": {}, "containers": [{"name": "proxy"}]})
            ),
            applied
        );
    }

    #[test]
    fn the_clusters_controllers_may_add_to_a_list_but_not_replace_it() {
        for (manager, list, live, is_expected) in [
            (
                "kube-controller-manager",
                "subjects",
                json!(["ours", "added"]),
                true,
            ),
            (
                "kube-controller-manager",
                "subjects",
                json!(["other"]),
                false,
            ),
            ("kubectl", "subjects", json!(["ours", "added"]), false),
            (
                "registry-operator",
                "imagePullSecrets",
                json!(["ours", "added"]),
                true,
            ),
        ] {
            let owners = owners(json!({}), manager, &json!({format!("f:{list}"): {}}));
            let expected = owners.admitted(&json!({list: ["ours"]}), &json!({list: live}));
            assert_eq!(
                expected[list],
                if is_expected { live } else { json!(["ours"]) },
                "{manager} {list}"
            );
        }
    }

    #[test]
    fn without_a_record_of_the_apply_nothing_is_excused() {
        assert_eq!(
            FieldOwners::new(&Value::Null).admitted(&applied(), &json!({"containers": []})),
            applied()
        );
    }
}

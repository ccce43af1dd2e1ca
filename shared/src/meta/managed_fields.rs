//! Managed fields: which field manager wrote which part of an object.

use serde::Deserialize;
use serde_json::Value;

use super::object::Meta;

/// An object's metadata together with its managed fields.
#[derive(Default, Deserialize)]
pub struct MetaWithManagedFields {
    #[serde(default, rename = "managedFields")]
    pub managed_fields: ManagedFields,
    #[serde(flatten)]
    pub meta: Meta,
}

/// An object's `metadata.managedFields`.
#[derive(Debug, Default, Deserialize)]
pub struct ManagedFields(Vec<Value>);

impl ManagedFields {
    /// A field manager of the field at `path`, such as `["spec", "replicas"]`.
    pub fn manager_of(&self, path: &[&str]) -> Option<&str> {
        let entry = self.0.iter().find(|entry| owns(entry, path))?;
        entry["manager"].as_str()
    }

    /// Like [`Self::manager_of`], but not one that wrote the field through a subresource.
    pub fn main_manager_of(&self, path: &[&str]) -> Option<&str> {
        let is_main_owner = |entry: &&Value| entry["subresource"].is_null() && owns(entry, path);
        self.0.iter().find(is_main_owner)?["manager"].as_str()
    }

    /// Whether no field manager is recorded.
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// Whether `manager` owns any field.
    pub fn has_manager(&self, manager: &str) -> bool {
        self.0.iter().any(|entry| entry["manager"] == manager)
    }

    /// The managed fields in which everything that `from` wrote counts as applied by `to`. The next
    /// apply by `to` then removes the fields that it leaves out. `None` if `from` owns nothing.
    pub(crate) fn transferred(mut self, from: &str, to: &str) -> Option<Vec<Value>> {
        if from == to {
            return None;
        }
        let position = self
            .0
            .iter()
            .position(|entry| is_main_entry_of(entry, from))?;
        let mut entry = self.0.remove(position);
        // A field manager may have only one entry for what it has applied.
        let is_earlier_apply =
            |entry: &mut Value| is_main_entry_of(entry, to) && entry["operation"] == "Apply";
        for earlier in self.0.extract_if(.., is_earlier_apply) {
            merge_field_sets(&mut entry["fieldsV1"], &earlier["fieldsV1"]);
        }
        entry["manager"] = to.into();
        entry["operation"] = "Apply".into();
        self.0.push(entry);
        Some(self.0)
    }

    /// The managed fields without the record of what `manager` wrote other than by an apply.
    pub(crate) fn without_updates_by(mut self, manager: &str) -> Vec<Value> {
        self.0
            .retain(|entry| entry["manager"] != manager || entry["operation"] == "Apply");
        self.0
    }
}

fn owns(entry: &Value, path: &[&str]) -> bool {
    let mut fields = &entry["fieldsV1"];
    for name in path {
        fields = &fields[format!("f:{name}")];
    }
    !fields.is_null()
}

/// Whether `entry` records what `manager` wrote to the main resource, not to a subresource.
fn is_main_entry_of(entry: &Value, manager: &str) -> bool {
    entry["manager"] == manager && entry["subresource"].is_null()
}

/// Adds the field set `others` to the field set `fields`.
pub(crate) fn merge_field_sets(fields: &mut Value, others: &Value) {
    let (Some(fields), Some(others)) = (fields.as_object_mut(), others.as_object()) else {
        return;
    };
    for (name, inner) in others {
        merge_field_sets(fields.entry(name).or_insert_with(|| inner.clone()), inner);
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn managed_fields() -> ManagedFields {
        ManagedFields(vec![
            json!({"manager": "old", "subresource": "status", "fieldsV1": {"f:status": {}}}),
            json!({"manager": "old", "operation": "Update", "fieldsV1": {"f:spec": {"f:type": {}}}}),
            json!({"manager": "user", "operation": "Update", "fieldsV1": {"f:spec": {"f:replicas": {}}}}),
        ])
    }

    #[test]
    fn a_field_names_its_manager() {
        assert_eq!(
            managed_fields().manager_of(&["spec", "replicas"]),
            Some("user")
        );
        assert_eq!(managed_fields().manager_of(&["spec", "paused"]), None);
    }

    #[test]
    fn only_one_managers_fields_are_transferred_and_they_join_the_receivers() {
        let entries = managed_fields().transferred("old", "new").unwrap();
        let managers: Vec<_> = entries.iter().map(|entry| &entry["manager"]).collect();
        assert_eq!(managers, ["old", "user", "new"]);
        assert_eq!(entries[2]["operation"], "Apply");
        assert!(
            ManagedFields(entries.clone())
                .transferred("old", "new")
                .is_none()
        );

        let joined = ManagedFields(entries).transferred("user", "new").unwrap();
        assert_eq!(joined.len(), 2);
        assert_eq!(
            joined[1]["fieldsV1"],
            json!({"f:spec": {"f:type": {}, "f:replicas": {}}})
        );
    }
}

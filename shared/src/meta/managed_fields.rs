//! Managed fields: who wrote which part of an object.

use serde::Deserialize;
use serde_json::Value;

use crate::meta::Meta;

/// An object's metadata, with who wrote what.
#[derive(Default, Deserialize)]
pub struct MetaWithManagedFields {
    #[serde(default, rename = "managedFields")]
    pub authors: ManagedFields,
    #[serde(flatten)]
    pub meta: Meta,
}

/// An object's `metadata.managedFields`.
#[derive(Debug, Default, Deserialize)]
pub struct ManagedFields(Vec<Value>);

impl ManagedFields {
    /// A field manager of the field at `path`, such as `["spec", "replicas"]`.
    pub fn of(&self, path: &[&str]) -> Option<&str> {
        let wrote = |entry: &&Value| {
            !path
                .iter()
                .fold(&entry["fieldsV1"], |fields, name| {
                    &fields[format!("f:{name}")]
                })
                .is_null()
        };
        self.0.iter().find(wrote)?["manager"].as_str()
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub fn include(&self, manager: &str) -> bool {
        self.0.iter().any(|entry| entry["manager"] == manager)
    }

    /// The list in which what `predecessor` wrote counts as applied by `heir`, whose next apply
    /// then removes the fields that it does not want. `None` if there is nothing to hand over.
    pub(crate) fn handed_over(mut self, predecessor: &str, heir: &str) -> Option<Vec<Value>> {
        let by = |manager: &str, entry: &Value| {
            entry["manager"] == manager && entry["subresource"].is_null()
        };
        let mut entry = self.0.remove(
            self.0
                .iter()
                .position(|entry| predecessor != heir && by(predecessor, entry))?,
        );
        // A manager has one entry for all that it has applied.
        for earlier in self
            .0
            .extract_if(.., |entry| by(heir, entry) && entry["operation"] == "Apply")
        {
            unite(&mut entry["fieldsV1"], &earlier["fieldsV1"]);
        }
        entry["manager"] = heir.into();
        entry["operation"] = "Apply".into();
        self.0.push(entry);
        Some(self.0)
    }
}

/// Adds one set of fields to another.
pub(crate) fn unite(fields: &mut Value, others: &Value) {
    let (Some(fields), Some(others)) = (fields.as_object_mut(), others.as_object()) else {
        return;
    };
    for (name, inner) in others {
        unite(fields.entry(name).or_insert_with(|| inner.clone()), inner);
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn authors() -> ManagedFields {
        ManagedFields(vec![
            json!({"manager": "old", "subresource": "status", "fieldsV1": {"f:status": {}}}),
            json!({"manager": "old", "operation": "Update", "fieldsV1": {"f:spec": {"f:type": {}}}}),
            json!({"manager": "user", "operation": "Update", "fieldsV1": {"f:spec": {"f:replicas": {}}}}),
        ])
    }

    #[test]
    fn a_field_names_its_author() {
        assert_eq!(authors().of(&["spec", "replicas"]), Some("user"));
        assert_eq!(authors().of(&["spec", "paused"]), None);
    }

    #[test]
    fn only_the_predecessors_fields_are_handed_over_and_join_the_heirs() {
        let entries = authors().handed_over("old", "new").unwrap();
        assert_eq!(
            entries
                .iter()
                .map(|entry| &entry["manager"])
                .collect::<Vec<_>>(),
            ["old", "user", "new"]
        );
        assert_eq!(entries[2]["operation"], "Apply");
        assert!(
            ManagedFields(entries.clone())
                .handed_over("old", "new")
                .is_none()
        );
        let joined = ManagedFields(entries).handed_over("user", "new").unwrap();
        assert_eq!(
            (joined.len(), &joined[1]["fieldsV1"]),
            (2, &json!({"f:spec": {"f:type": {}, "f:replicas": {}}}))
        );
    }
}

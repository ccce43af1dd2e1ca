//! Which managed fields an object keeps when the controller hands back the fields that it changed.

use serde_json::Value;

use crate::api::names::NAME;

/// The `entries` of managed fields without the controller's. `None` if there is nothing to write.
pub fn without_own_entries(entries: &[Value]) -> Option<Vec<&Value>> {
    let others: Vec<&Value> = entries
        .iter()
        .filter(|entry| entry["manager"] != NAME)
        .collect();
    // The API server takes an empty list for no change.
    if others.is_empty() || others.len() == entries.len() {
        return None;
    }
    Some(others)
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn only_the_controllers_entries_are_removed_and_never_the_last_entry() {
        let entries = [NAME, "helm"].map(|manager| json!({"manager": manager}));
        assert_eq!(without_own_entries(&entries), Some(vec![&entries[1]]));
        assert_eq!(without_own_entries(&entries[..1]), None);
        assert_eq!(without_own_entries(&entries[1..]), None);
    }
}

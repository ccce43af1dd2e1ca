//! The key of a caller, which is also the name of its CallRecord.
//!
//! A Service's key is its own. A workload's name gets its kind appended, as in `worker.deployment`.
//! No Service has a dot in its name, so the two never clash.

use quintet::meta::{Key, Kind, kinds::SERVICE};

use super::kinds::WORKLOADS;

/// The key of the workload `object` as a caller.
pub fn of_workload(kind: Kind, object: &Key) -> Key {
    object.sibling(format!("{}.{}", object.name, kind.name.to_lowercase()))
}

/// The kind and the key of the Service or workload that `caller` stands for.
pub fn object_of(caller: &Key) -> (Kind, Key) {
    let workload = caller.name.rsplit_once('.').and_then(|(name, suffix)| {
        let mut kinds = WORKLOADS.into_iter();
        let kind = kinds.find(|kind| kind.name.to_lowercase() == suffix)?;
        Some((kind, caller.sibling(name)))
    });
    workload.unwrap_or_else(|| (SERVICE, caller.clone()))
}

/// The caller in words, as in `Deployment shop/worker`.
pub fn describe(caller: &Key) -> String {
    let (kind, object) = object_of(caller);
    format!("{} {object}", kind.name)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_key_leads_back_to_its_object() {
        for kind in WORKLOADS {
            let object = Key::from("shop/report.job");
            assert_eq!(object_of(&of_workload(kind, &object)), (kind, object));
        }
        assert_eq!(describe(&"shop/job".into()), "Service shop/job");
    }
}

//! Remembers the resolvers of a slice that is deleted.
//!
//! An uninstall deletes the resolvers' Service, and so its slices, while their pods still stand in
//! for sleeping workloads.

use std::collections::HashMap;

use quintet::{cache::Listing, meta::Key};

use crate::model::endpoints::{Endpoint, Slice};

/// What each slice of the resolvers' Service last listed.
#[derive(Default)]
pub struct Membership(HashMap<Key, Vec<Endpoint>>);

impl Membership {
    /// Records what the slice at `key` lists now.
    pub fn observe(&mut self, key: &Key, slice: &Slice) {
        self.0.insert(
            key.clone(),
            slice
                .ready
                .iter()
                .chain(&slice.terminating)
                .cloned()
                .collect(),
        );
    }

    /// The resolvers that went out of sight with their slice, and whose pods still exist.
    pub fn unlisted(
        &self,
        slices: &Listing<Slice>,
        exists: impl Fn(&str) -> bool,
    ) -> Vec<Endpoint> {
        let deleted = self
            .0
            .iter()
            .filter(|(key, _)| slices.iter().all(|(live, _)| **live != **key));
        let is_ready = |resolver: &Endpoint| {
            slices
                .iter()
                .any(|(_, slice)| slice.ready.contains(resolver))
        };
        let resolvers = deleted.flat_map(|(_, resolvers)| resolvers);
        resolvers
            .filter(|resolver| resolver.pod.as_deref().is_some_and(&exists) && !is_ready(resolver))
            .cloned()
            .collect()
    }
}

#[cfg(test)]
mod tests {
    use std::sync::Arc;

    use serde_json::json;

    use super::*;

    #[test]
    fn a_resolver_outlasts_its_slice_until_its_pod_goes_or_another_slice_lists_it() {
        let endpoints = json!([{"addresses": ["192.0.2.1"], "targetRef": {"name": "a"}}]);
        let slice = json!({"metadata": {}, "addressType": "IPv4", "endpoints": endpoints});
        let slice: Arc<Slice> = serde_json::from_value(slice).unwrap();
        let listed_in = |name: &str| vec![(Arc::new(Key::from(name)), slice.clone())];
        let mut membership = Membership::default();
        membership.observe(&"first".into(), &slice);
        assert_eq!(membership.unlisted(&listed_in("first"), |_| true), []);
        assert_eq!(membership.unlisted(&Vec::new(), |_| true), slice.ready);
        assert_eq!(membership.unlisted(&Vec::new(), |_| false), []);
        assert_eq!(membership.unlisted(&listed_in("second"), |_| true), []);
    }
}

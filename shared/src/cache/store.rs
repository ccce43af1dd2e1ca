//! A cache's contents and indexes.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
};

use super::projection::Projection;
use crate::meta::Key;

/// A projection, or why the object did not decode.
pub(super) type Decoded<T> = Result<Arc<T>, Arc<str>>;

/// What a key held before and holds now.
pub(super) struct Transition<T> {
    pub key: Arc<Key>,
    pub old: Option<Decoded<T>>,
    pub new: Option<Decoded<T>>,
}

struct Entry<T> {
    value: Decoded<T>,
    /// The number of the latest list at the time that the object was last seen.
    list: u32,
}

/// The objects of a cache, with their index. A relist updates the entries in place and then sweeps
/// out the rest, so there is never a second copy.
pub(super) struct Store<T> {
    entries: BTreeMap<Arc<Key>, Entry<T>>,
    /// Pairs of a term and a key. Most terms have one key, so a set for each term would waste half
    /// a kilobyte.
    index: BTreeSet<(Box<str>, Arc<Key>)>,
}

impl<T: Projection> Store<T> {
    pub fn new() -> Self {
        Self {
            entries: BTreeMap::new(),
            index: BTreeSet::new(),
        }
    }

    pub fn get(&self, key: &Key) -> Option<&Decoded<T>> {
        self.entries.get(key).map(|entry| &entry.value)
    }

    /// The entries of one namespace, or of all if it is `None`.
    pub fn within<'a>(
        &'a self,
        namespace: Option<&'a str>,
    ) -> impl Iterator<Item = (&'a Arc<Key>, &'a Decoded<T>)> {
        self.entries
            .range::<Key, _>(Key::new(namespace.unwrap_or_default(), "")..)
            .take_while(move |(key, _)| {
                namespace.is_none_or(|namespace| key.namespace == namespace)
            })
            .map(|(key, entry)| (key, &entry.value))
    }

    /// The keys of the objects whose index has `term`.
    pub fn indexed<'a>(&'a self, term: &'a str) -> impl Iterator<Item = &'a Arc<Key>> {
        let from_first = self.index.range((term.into(), Arc::default())..);
        from_first
            .take_while(move |(found, _)| **found == *term)
            .map(|(_, key)| key)
    }

    /// Stores an object. Returns `None` if its projection is as before.
    pub fn put(&mut self, key: Key, value: Decoded<T>, list: u32) -> Option<Transition<T>> {
        if let Some(entry) = self.entries.get_mut(&key)
            && entry.value == value
        {
            entry.list = list;
            return None;
        }
        let old = self.remove(&key).and_then(|removal| removal.old);
        let key = Arc::new(key);
        self.index.extend(terms(&key, &value));
        self.entries.insert(
            key.clone(),
            Entry {
                value: value.clone(),
                list,
            },
        );
        Some(Transition {
            key,
            old,
            new: Some(value),
        })
    }

    pub fn remove(&mut self, key: &Key) -> Option<Transition<T>> {
        let (key, Entry { value, .. }) = self.entries.remove_entry(key)?;
        for term in terms(&key, &value) {
            self.index.remove(&term);
        }
        Some(Transition {
            key,
            old: Some(value),
            new: None,
        })
    }

    /// Removes the objects of `namespace` that the list numbered `list` did not contain.
    pub fn sweep(&mut self, namespace: Option<&str>, list: u32) -> Vec<Transition<T>> {
        let keys = self.within(namespace).map(|(key, _)| key);
        let vanished: Vec<_> = keys
            .filter(|key| self.entries[*key].list != list)
            .cloned()
            .collect();
        vanished.iter().filter_map(|key| self.remove(key)).collect()
    }
}

fn terms<T: Projection>(
    key: &Arc<Key>,
    value: &Decoded<T>,
) -> impl Iterator<Item = (Box<str>, Arc<Key>)> {
    value
        .iter()
        .flat_map(|value| value.index(key))
        .map(|term| (term.into(), key.clone()))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[derive(PartialEq, serde::Deserialize)]
    struct Colour(String);

    impl Projection for Colour {
        fn index(&self, _: &Key) -> Vec<String> {
            vec![self.0.clone()]
        }
    }

    fn put(store: &mut Store<Colour>, key: &str, colour: &str, list: u32) -> bool {
        store
            .put(key.into(), Ok(Arc::new(Colour(colour.into()))), list)
            .is_some()
    }

    #[test]
    fn a_relist_reports_what_changed_or_vanished_in_its_own_namespace() {
        let mut store = Store::new();
        for key in ["a/same", "a/changed", "a/gone", "ab/elsewhere"] {
            put(&mut store, key, "red", 1);
        }
        assert!(!put(&mut store, "a/same", "red", 2));
        assert!(put(&mut store, "a/changed", "blue", 2));
        let vanished: Vec<_> = store
            .sweep(Some("a"), 2)
            .into_iter()
            .map(|gone| gone.key.to_string())
            .collect();
        assert_eq!(vanished, ["a/gone"]);
        assert_eq!(
            store
                .indexed("red")
                .map(ToString::to_string)
                .collect::<Vec<_>>(),
            ["a/same", "ab/elsewhere"]
        );
    }

    #[test]
    fn an_object_that_stops_decoding_leaves_no_old_version_behind() {
        let mut store = Store::new();
        put(&mut store, "a/b", "red", 1);
        assert!(store.put("a/b".into(), Err("bad".into()), 1).is_some());
        assert!(store.get(&"a/b".into()).unwrap().is_err());
        assert!(store.index.is_empty());
    }
}

//! Who uses which dependency in one member, so that a pass need not look at all its neighbours.

use std::collections::{BTreeMap, BTreeSet};

use quintet::meta::Key;

/// The workload, and the name of its copy that lists a dependency, or `None` for its order.
pub type User = (Key, Option<String>);

/// A dependency is known by its namespace and its [`crate::workload::Sort::term`].
#[derive(Default)]
pub struct Ledger {
    uses: BTreeMap<User, Vec<Key>>,
    users: BTreeSet<(Key, User)>,
    /// Those that exist and are ours to delete.
    ours: BTreeSet<Key>,
    /// Those of them that have no user.
    spare: BTreeSet<Key>,
}

impl Ledger {
    pub fn set_uses(&mut self, user: &User, terms: impl IntoIterator<Item = String>) {
        let new: Vec<Key> = terms.into_iter().map(|term| user.0.sibling(term)).collect();
        let old = if new.is_empty() {
            self.uses.remove(user)
        } else {
            self.uses.insert(user.clone(), new.clone())
        };
        for dependency in old.iter().flatten() {
            self.users.remove(&(dependency.clone(), user.clone()));
        }
        self.users.extend(
            new.iter()
                .map(|dependency| (dependency.clone(), user.clone())),
        );
        old.iter()
            .flatten()
            .chain(&new)
            .for_each(|dependency| self.review(dependency));
    }

    pub fn set_ours(&mut self, dependency: &Key, is_ours: bool) {
        set(&mut self.ours, dependency, is_ours);
        self.review(dependency);
    }

    pub fn workloads_using<'a>(&'a self, dependency: &'a Key) -> impl Iterator<Item = &'a Key> {
        let from_first = self.users.range((dependency.clone(), User::default())..);
        from_first
            .take_while(move |(used, _)| used == dependency)
            .map(|(_, (workload, _))| workload)
    }

    /// Whether a copy that is no workload's of ours uses it.
    pub fn has_a_stranger(&self, dependency: &Key) -> bool {
        self.workloads_using(dependency)
            .any(|workload| workload.name.is_empty())
    }

    pub fn uses_any(&self, workload: &Key) -> bool {
        self.uses
            .range((workload.clone(), None)..)
            .next()
            .is_some_and(|((first, _), _)| first == workload)
    }

    pub fn spare_in(&self, namespace: &str) -> Vec<Key> {
        self.spare
            .range(Key::new(namespace, "")..)
            .take_while(|it| it.namespace == namespace)
            .cloned()
            .collect()
    }

    fn review(&mut self, dependency: &Key) {
        let is_spare =
            self.ours.contains(dependency) && self.workloads_using(dependency).next().is_none();
        set(&mut self.spare, dependency, is_spare);
    }
}

fn set(keys: &mut BTreeSet<Key>, key: &Key, is_member: bool) {
    if is_member {
        keys.insert(key.clone());
    } else {
        keys.remove(key);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_dependency_is_spare_once_no_order_and_no_copy_in_its_namespace_uses_it() {
        let mut ledger = Ledger::default();
        let settings = Key::new("a", "ConfigMap/settings");
        let [order, copy, stranger]: [User; 3] = [
            ("a/web".into(), None),
            ("a/api".into(), Some("api".into())),
            ("ab/web".into(), None),
        ];
        for user in [&order, &copy, &stranger] {
            ledger.set_uses(user, [settings.name.clone()]);
        }
        ledger.set_ours(&settings, true);
        assert_eq!(
            ledger.workloads_using(&settings).collect::<Vec<_>>(),
            [&copy.0, &order.0]
        );

        ledger.set_uses(&order, []);
        assert!(
            ledger.spare_in("a").is_empty()
                && !ledger.uses_any(&order.0)
                && ledger.uses_any(&copy.0)
        );
        ledger.set_uses(&copy, ["Secret/other".into()]);
        assert_eq!(
            [ledger.spare_in("a"), ledger.spare_in("")],
            [vec![settings.clone()], vec![]]
        );
        ledger.set_ours(&settings, false);
        assert!(ledger.spare_in("a").is_empty());
    }
}

//! The callees that a pod's arguments and environment name.

use std::collections::{BTreeSet, HashMap};

use quintet::meta::Key;

use super::view::View;
use crate::{
    api::Callee,
    model::environment::{Environment, Word},
};

/// Every Service and ServiceEntry host, by the words that name it.
pub struct NamedHosts<'a>(HashMap<(Option<&'a str>, Word), Named<'a>>);

enum Named<'a> {
    Service(&'a Key),
    Entry(&'a str),
}

impl<'a> NamedHosts<'a> {
    pub fn new(view: &View<'a>) -> Self {
        let mut named = HashMap::new();
        for host in view.mesh.entries.iter().flat_map(|(_, entry)| &entry.hosts) {
            named.insert((None, Word::new(host)), Named::Entry(host));
        }
        for (key, service) in view.services() {
            // The name alone holds only in the Service's own namespace.
            named.insert(
                (Some(&*key.namespace), Word::new(&key.name)),
                Named::Service(key),
            );
            let addresses = service.addresses.iter().map(ToString::to_string);
            for name in addresses.chain([[&*key.name, &key.namespace].join(".")]) {
                named.insert((None, Word::new(&name)), Named::Service(key));
            }
        }
        Self(named)
    }

    /// What the `environment` of a pod in `namespace` names.
    pub fn callees(&self, namespace: &'a str, environment: &Environment) -> BTreeSet<Callee> {
        let words = environment.words.iter();
        let named = words.filter_map(|&word| {
            self.0
                .get(&(Some(namespace), word))
                .or(self.0.get(&(None, word)))
        });
        named
            .map(|named| match *named {
                Named::Service(key) => Callee::Service(key.clone()),
                Named::Entry(host) => Callee::Entry(host.into()),
            })
            .collect()
    }
}

//! What a cache watches.

use crate::{Cluster, Kind, kinds};

/// The namespaces to look in.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Scope {
    /// Every namespace, or a kind that has none.
    All,
    Namespaces(Vec<String>),
}

impl Scope {
    pub fn only(namespace: impl Into<String>) -> Self {
        Self::Namespaces(vec![namespace.into()])
    }

    pub fn contains(&self, namespace: &str) -> bool {
        self.parts().iter().any(|part| part.as_deref().is_none_or(|part| part == namespace))
    }

    /// One part for each request that it takes to cover the scope.
    pub(crate) fn parts(&self) -> Vec<Option<String>> {
        match self {
            Self::All => vec![None],
            Self::Namespaces(namespaces) => {
                std::collections::BTreeSet::from_iter(namespaces).into_iter().cloned().map(Some).collect()
            }
        }
    }
}

/// A kind, in a scope, in a cluster.
#[derive(Clone)]
pub struct Watch {
    pub(crate) cluster: Cluster,
    pub(crate) kind: Kind,
    pub(crate) scope: Scope,
    pub(crate) labels: Option<String>,
    pub(crate) fields: Option<String>,
    pub(crate) metadata_only: bool,
}

impl Watch {
    pub fn new(cluster: &Cluster, kind: Kind, scope: Scope) -> Self {
        Self { cluster: cluster.clone(), kind, scope, labels: None, fields: None, metadata_only: false }
    }

    pub fn within(self, scope: Scope) -> Self {
        Self { scope, ..self }
    }

    /// Selects on the server.
    pub fn labelled(self, selector: impl Into<String>) -> Self {
        Self { labels: Some(selector.into()), ..self }
    }

    /// Selects on the server, by one of the few fields that a kind allows.
    pub fn with_fields(self, selector: impl Into<String>) -> Self {
        Self { fields: Some(selector.into()), ..self }
    }

    /// Keeps everything but metadata off the wire.
    pub fn metadata_only(self) -> Self {
        Self { metadata_only: true, ..self }
    }

    /// A page is in memory three times over while it is decoded, and some kinds may hold a megabyte each.
    pub(super) fn page_size(&self) -> u32 {
        let is_bulky = !self.metadata_only && [kinds::CONFIG_MAP, kinds::SECRET].contains(&self.kind);
        if is_bulky { 20 } else { 100 }
    }
}

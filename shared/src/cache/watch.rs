//! What a cache watches.

use crate::{
    client::Cluster,
    meta::Kind,
    parse::{parse_list, parse_name},
};

/// The namespaces to look in.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Scope {
    /// Every namespace, or a kind that has none.
    All,
    Namespaces(Vec<String>),
}

impl Scope {
    /// No namespace at all.
    pub const NONE: Self = Self::Namespaces(Vec::new());

    pub fn only(namespace: impl Into<String>) -> Self {
        Self::Namespaces(vec![namespace.into()])
    }

    /// Reads a list such as `a, b`, in which `*` is all.
    pub fn parse(list: &str) -> Result<Self, String> {
        let names = parse_list(list)?;
        if let Some(name) = names
            .iter()
            .find(|name| *name != "*" && parse_name(name).is_err())
        {
            return Err(format!(
                "must be * or namespaces separated by commas, and no namespace can be named {name:?}"
            ));
        }
        Ok(if names.iter().any(|name| name == "*") {
            Self::All
        } else {
            Self::Namespaces(names)
        })
    }

    /// What several lists come to. If they name nothing, that is all.
    pub(crate) fn union(scopes: &[Self]) -> Self {
        let mut all = Vec::new();
        for scope in scopes {
            match scope {
                Self::All => return Self::All,
                Self::Namespaces(names) => all.extend_from_slice(names),
            }
        }
        if all.is_empty() {
            Self::All
        } else {
            Self::Namespaces(all)
        }
    }

    pub fn contains(&self, namespace: &str) -> bool {
        match self {
            Self::All => true,
            Self::Namespaces(names) => names.iter().any(|name| name == namespace),
        }
    }

    /// One part for each request that it takes to cover the scope.
    pub(crate) fn parts(&self) -> Vec<Option<String>> {
        match self {
            Self::All => vec![None],
            Self::Namespaces(namespaces) => std::collections::BTreeSet::from_iter(namespaces)
                .into_iter()
                .cloned()
                .map(Some)
                .collect(),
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
    pub(super) page_size: u32,
}

impl Watch {
    pub fn new(cluster: &Cluster, kind: Kind, scope: Scope) -> Self {
        Self {
            cluster: cluster.clone(),
            kind,
            scope,
            labels: None,
            fields: None,
            metadata_only: false,
            page_size: 100,
        }
    }

    pub fn within(self, scope: Scope) -> Self {
        Self { scope, ..self }
    }

    /// Selects on the server.
    pub fn labelled(self, selector: impl Into<String>) -> Self {
        Self {
            labels: Some(selector.into()),
            ..self
        }
    }

    /// Selects on the server, by one of the few fields that a kind allows.
    pub fn with_fields(self, selector: impl Into<String>) -> Self {
        Self {
            fields: Some(selector.into()),
            ..self
        }
    }

    /// Keeps everything but metadata off the wire.
    pub fn metadata_only(self) -> Self {
        Self {
            metadata_only: true,
            ..self
        }
    }

    /// For large objects. A page is in memory three times over while it is decoded.
    pub fn in_pages_of(self, page_size: u32) -> Self {
        Self { page_size, ..self }
    }
}

//! What a cache watches.

use crate::{
    client::Cluster,
    meta::Kind,
    parse::{parse_list, parse_name},
};

/// A set of namespaces.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Scope {
    /// Every namespace, or the whole of a cluster-scoped kind.
    All,
    Namespaces(Vec<String>),
}

impl Scope {
    /// No namespace at all.
    pub const NONE: Self = Self::Namespaces(Vec::new());

    /// One namespace.
    pub fn only(namespace: impl Into<String>) -> Self {
        Self::Namespaces(vec![namespace.into()])
    }

    /// Reads a list such as `a, b`, in which `*` stands for all namespaces.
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

    /// The scope of a flag that was given once for each of `scopes`. A flag that names no namespace
    /// means all.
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

    /// Whether `namespace` is in the scope.
    pub fn contains(&self, namespace: &str) -> bool {
        match self {
            Self::All => true,
            Self::Namespaces(names) => names.iter().any(|name| name == namespace),
        }
    }

    /// The namespace of each request that it takes to cover the scope. `None` is the whole cluster.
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

/// The description of a watch: a kind, in a scope, in a cluster.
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
    /// A watch of every object of `kind` in `scope`.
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

    /// Replaces the scope.
    pub fn within(self, scope: Scope) -> Self {
        Self { scope, ..self }
    }

    /// Has the server select by label.
    pub fn labelled(self, selector: impl Into<String>) -> Self {
        Self {
            labels: Some(selector.into()),
            ..self
        }
    }

    /// Has the server select by field. Each kind allows only a few fields.
    pub fn with_fields(self, selector: impl Into<String>) -> Self {
        Self {
            fields: Some(selector.into()),
            ..self
        }
    }

    /// Has the server send nothing but metadata.
    pub fn metadata_only(self) -> Self {
        Self {
            metadata_only: true,
            ..self
        }
    }

    /// Lists in smaller pages, for large objects. A page is in memory three times over while it is
    /// decoded.
    pub fn in_pages_of(self, page_size: u32) -> Self {
        Self { page_size, ..self }
    }
}

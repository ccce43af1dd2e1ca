//! Which namespaces can see an object.

use serde::Deserialize;

/// An `exportTo`, as written.
#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
pub struct ExportTo(pub Vec<String>);

impl ExportTo {
    /// Who sees an object in the namespace `home`, given the mesh's default for its kind.
    pub fn audience(&self, home: &str, default: &Self) -> Audience {
        let Self(names) = if self.0.is_empty() { default } else { self };
        if names.is_empty() || names.iter().any(|name| name == "*") {
            return Audience::Everyone;
        }
        Audience::Only(
            names
                .iter()
                .map(|name| {
                    if name == "." {
                        home.into()
                    } else {
                        name.clone()
                    }
                })
                .collect(),
        )
    }
}

/// The namespaces of the callers that something is meant for.
#[derive(Clone, Debug, PartialEq)]
pub enum Audience {
    Everyone,
    Only(Box<[String]>),
}

impl Audience {
    pub fn only(namespace: &str) -> Self {
        Self::Only([namespace.into()].into())
    }

    /// The namespaces that are in both audiences.
    pub fn intersection(&self, other: &Self) -> Self {
        match self {
            Self::Everyone => other.clone(),
            Self::Only(names) => Self::Only(
                names
                    .iter()
                    .filter(|name| other.includes(name))
                    .cloned()
                    .collect(),
            ),
        }
    }

    pub fn includes(&self, namespace: &str) -> bool {
        match self {
            Self::Everyone => true,
            Self::Only(namespaces) => namespaces.iter().any(|name| name == namespace),
        }
    }
}

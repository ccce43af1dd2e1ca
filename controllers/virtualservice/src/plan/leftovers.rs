//! The objects that lazyxds leaves behind.

use std::sync::Arc;

use quintet::meta::Kind;

use super::index::MeshIndex;
use crate::{
    api::{
        Callee,
        kinds::{ENVOY_FILTER, SIDECAR},
    },
    model::proxy::{EnvoyFilter, Sidecar},
};

/// The objects that have the name of a caller's children. The methods count only those of lazyxds.
#[derive(Default)]
pub struct Leftovers {
    /// The Sidecar of that name, whoever wrote it.
    pub sidecar: Option<Arc<Sidecar>>,
    /// The EnvoyFilter of that name, whoever wrote it.
    pub filter: Option<Arc<EnvoyFilter>>,
}

/// An object of lazyxds' that is to be deleted.
#[derive(Debug, PartialEq)]
pub struct Deletion {
    pub kind: Kind,
    pub uid: String,
}

impl Leftovers {
    /// Whether lazyxds' Sidecar is still there.
    pub fn has_sidecar(&self) -> bool {
        self.sidecar_uid().is_some()
    }

    /// The UID of lazyxds' Sidecar.
    pub fn sidecar_uid(&self) -> Option<&str> {
        match self.sidecar.as_deref()? {
            Sidecar::Lazyxds { uid, .. } => Some(uid),
            _ => None,
        }
    }

    /// The hosts in lazyxds' Sidecar that still exist.
    pub fn callees(&self, index: &MeshIndex, namespace: &str) -> Vec<Callee> {
        let Some(Sidecar::Lazyxds { hosts, .. }) = self.sidecar.as_deref() else {
            return Vec::new();
        };
        hosts
            .iter()
            .filter_map(|host| index.callee_named(host.split_once('/')?.1, namespace))
            .collect()
    }

    /// The deletions that remove lazyxds' objects, in order. The EnvoyFilter goes last, since first
    /// calls depend on it while lazyxds' Sidecar is in force.
    pub fn deletions(&self) -> Vec<Deletion> {
        let mut deletions = Vec::new();
        if let Some(uid) = self.sidecar_uid() {
            deletions.push(Deletion {
                kind: SIDECAR,
                uid: uid.into(),
            });
        }
        if let Some(EnvoyFilter::Lazyxds { uid }) = self.filter.as_deref() {
            deletions.push(Deletion {
                kind: ENVOY_FILTER,
                uid: uid.clone(),
            });
        }
        deletions
    }
}

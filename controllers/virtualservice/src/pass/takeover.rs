//! The objects that lazyxds leaves behind.

use std::sync::Arc;

use quintet::{
    children::Children,
    client::Cluster,
    meta::{Key, Owner},
    outcome::Result,
};

use crate::{
    api::{Callee, ENVOY_FILTER, SIDECAR, child_of},
    mesh::{
        Mesh,
        proxy::{EnvoyFilter, Sidecar},
    },
    survey::Survey,
};

pub struct Takeover {
    pub cluster: Cluster,
    pub mesh: Mesh,
    pub sidecars: Children,
}

/// What lazyxds has written for one caller.
pub struct Leftovers {
    sidecar: Option<Arc<Sidecar>>,
    filter: Option<Arc<EnvoyFilter>>,
}

impl Leftovers {
    /// The Sidecar that has the caller's name, whoever wrote it.
    pub fn sidecar(&self) -> Option<&Sidecar> {
        self.sidecar.as_deref()
    }

    pub fn has_sidecar(&self) -> bool {
        self.sidecar_uid().is_some()
    }

    pub fn exist(&self) -> bool {
        self.has_sidecar() || self.filter_uid().is_some()
    }

    /// The hosts of its Sidecar that still exist.
    pub fn callees(&self, survey: &Survey, namespace: &str) -> Vec<Callee> {
        let Some(Sidecar::Lazyxds { hosts, .. }) = self.sidecar.as_deref() else {
            return Vec::new();
        };
        hosts
            .iter()
            .filter_map(|host| survey.callee_named(host.split_once('/')?.1, namespace))
            .collect()
    }

    fn sidecar_uid(&self) -> Option<&str> {
        if let Sidecar::Lazyxds { uid, .. } = self.sidecar.as_deref()? {
            Some(uid)
        } else {
            None
        }
    }

    fn filter_uid(&self) -> Option<&str> {
        if let EnvoyFilter::Lazyxds { uid } = self.filter.as_deref()? {
            Some(uid)
        } else {
            None
        }
    }
}

impl Takeover {
    pub fn leftovers(&self, caller: &Key) -> Result<Leftovers> {
        let child = child_of(caller);
        Ok(Leftovers {
            sidecar: self.mesh.sidecars.get(&child)?,
            filter: self.mesh.envoy_filters.get(&child)?,
        })
    }

    /// Makes the Sidecar ours where it stands, so that the pods are never without one.
    pub async fn adopt(&self, owner: &Owner, leftovers: &mut Leftovers) -> Result<()> {
        if let Some(uid) = leftovers.sidecar_uid() {
            self.sidecars
                .adopt(owner, &child_of(&owner.key), |live| live.uid == uid)
                .await?;
            leftovers.sidecar = None;
        }
        Ok(())
    }

    /// The filter goes last: while lazyxds' Sidecar is in force, first calls depend on it.
    pub async fn remove(&self, owner: &Owner, leftovers: &Leftovers) -> Result<()> {
        for (kind, uid) in [
            (SIDECAR, leftovers.sidecar_uid()),
            (ENVOY_FILTER, leftovers.filter_uid()),
        ] {
            if let Some(uid) = uid.filter(|_| !owner.paused) {
                self.cluster
                    .delete(kind, &child_of(&owner.key), uid)
                    .await?;
            }
        }
        Ok(())
    }
}

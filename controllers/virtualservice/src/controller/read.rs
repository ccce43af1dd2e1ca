//! What a reconcile reads from the caches, besides the mesh index.

use std::sync::Arc;

use quintet::{meta::Key, outcome::Result};

use super::context::Context;
use crate::{
    api::names::child_of,
    model::record::Record,
    plan::{index::caller::Caller, leftovers::Leftovers},
};

/// What lazyxds may have written for a caller.
pub fn leftovers(context: &Context, caller: &Key) -> Result<Leftovers> {
    let child = child_of(caller);
    Ok(Leftovers {
        sidecar: context.mesh.sidecars.get(&child)?,
        filter: context.mesh.envoy_filters.get(&child)?,
    })
}

/// The records that the members of the caller's group have.
pub fn group_records(context: &Context, caller: &Caller) -> Result<Vec<Arc<Record>>> {
    caller
        .group
        .members
        .iter()
        .filter_map(|member| context.records.get(member).transpose())
        .collect()
}

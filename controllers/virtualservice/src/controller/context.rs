//! What a caller's reconcile works with.

use jiff::Timestamp;
use quintet::{
    cache::{Cache, Scope},
    client::Cluster,
    controller::{Events, Releasing},
};

use super::{caller_children::CallerChildren, common::CommonObjects, record_writer::RecordWriter};
use crate::{
    learning::seed::Seeder,
    model::record::Record,
    plan::timing::Timing,
    watches::{Indexer, MeshCaches},
};

/// The flags that bear on a reconcile, and not on the index.
pub struct Options {
    pub timing: Timing,

    pub seeder: Option<Seeder>,
}

/// What the reconciles of all callers share.
pub struct Context {
    pub cluster: Cluster,
    pub events: Events,
    /// The namespaces that are watched for callers.
    pub scope: Scope,
    pub releasing: Releasing,
    pub mesh: MeshCaches,
    pub indexer: Indexer,
    pub records: Cache<Record>,
    pub record_writer: RecordWriter,
    pub sidecars: CallerChildren,
    pub telemetries: CallerChildren,
    pub common: CommonObjects,
    pub options: Options,
    /// When this replica started. It can have received no log before then.
    pub started: Timestamp,
}

//! The leader's writes to CallRecords.

use std::{collections::BTreeMap, sync::Arc};

use quintet::{
    cache::Cache,
    client::{Cluster, Subresource},
    meta::{Key, Meta, MetaOnly},
    outcome::Result,
};
use serde_json::{Value, json};

use crate::{
    api::{CallRecord, Callee, Calls, Status, kinds::CALL_RECORD},
    metrics::METRICS,
    model::record::Record,
};

/// Writes CallRecords. Each write fails unless the cache then shows it, so that nothing is planned
/// from a cache that lacks the write.
pub struct RecordWriter {
    cluster: Cluster,
    records: Cache<Record>,
}

impl RecordWriter {
    pub fn new(cluster: Cluster, records: Cache<Record>) -> Self {
        Self { cluster, records }
    }

    /// Creates an empty record.
    pub async fn create(&self, caller: &Key) -> Result<Arc<Record>> {
        let empty = CallRecord::new(&caller.name, Calls::default());
        let created: MetaOnly = self.cluster.create(CALL_RECORD, caller, &empty).await?;
        self.read_back(&created.metadata).await
    }

    /// Merges `update` into the record's spec.
    pub async fn add(&self, caller: &Key, update: &Calls) -> Result<Arc<Record>> {
        let written = self
            .cluster
            .merge(CALL_RECORD, caller, &json!({"spec": update}))
            .await?;
        self.read_back(&written).await
    }

    /// Drops `callees`. Fails if any replica has written since `record` was read, since that
    /// replica may have seen one of them called.
    pub async fn forget(
        &self,
        caller: &Key,
        record: &Record,
        callees: &[&Callee],
    ) -> Result<Arc<Record>> {
        let callees: BTreeMap<_, _> = callees.iter().map(|callee| (callee, Value::Null)).collect();
        let patch = json!({"spec": {"callees": callees}});
        let written = self
            .cluster
            .patch(CALL_RECORD, &record.version_at(caller), patch)
            .await?;
        self.read_back(&written).await
    }

    /// Stores `status`, if `record` has another.
    pub async fn write_status(&self, caller: &Key, record: &Record, status: &Status) -> Result<()> {
        let at = record.version_at(caller);
        let old = record.status.as_ref();
        let written = self
            .cluster
            .write_status(CALL_RECORD, &at, Subresource::Status, &old, &Some(status))
            .await?;
        if let Some(written) = written {
            self.read_back(&written.metadata).await?;
        }
        Ok(())
    }

    async fn read_back(&self, written: &Meta) -> Result<Arc<Record>> {
        METRICS.count_write(CALL_RECORD, true);
        self.records.read_back(written).await
    }
}

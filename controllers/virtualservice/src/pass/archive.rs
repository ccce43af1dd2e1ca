//! The leader's writes to CallRecords.

use std::{collections::BTreeMap, sync::Arc};

use jiff::Timestamp;
use quintet::{
    cache::Cache,
    client::Cluster,
    meta::{Key, Meta, json},
    outcome::{Error, Result},
};
use serde_json::{Value, json};

use crate::{
    api::{CALL_RECORD, Call, CallRecord, Callee, Calls},
    mesh::source::Source,
    metrics::METRICS,
    record::{MAX_CALLEES, Record},
};

pub struct Archive {
    pub cluster: Cluster,
    pub records: Cache<Record>,
}

impl Archive {
    /// Makes an empty record.
    pub async fn create(&self, caller: &Key) -> Result<Arc<Record>> {
        let empty = CallRecord::new(&caller.name, Calls::default());
        self.read_back(
            &self
                .cluster
                .create::<Source>(CALL_RECORD, caller, &empty)
                .await?
                .metadata,
        )
        .await
    }

    /// The records that these callers have.
    pub fn records_of(&self, callers: &[Key]) -> Result<Vec<Arc<Record>>> {
        callers
            .iter()
            .filter_map(|caller| self.records.get(caller).transpose())
            .collect()
    }

    /// Adds the `callees` that are new, as far as there is room.
    pub async fn add(
        &self,
        caller: &Key,
        record: Arc<Record>,
        callees: impl IntoIterator<Item = &Callee>,
        is_seed: bool,
    ) -> Result<Arc<Record>> {
        let known = &record.calls.callees;
        let now = Timestamp::now();
        let new = callees
            .into_iter()
            .filter(|callee| !known.contains_key(callee));
        let new = new
            .take(MAX_CALLEES.saturating_sub(known.len()))
            .map(|callee| (callee.clone(), Call::at(now)));
        let news = Calls {
            callees: new.collect(),
            seeded: is_seed.then_some(now),
            ..Calls::default()
        };
        if news == Calls::default() {
            return Ok(record);
        }
        self.read_back(
            &self
                .cluster
                .merge(CALL_RECORD, caller, &json!({"spec": news}))
                .await?,
        )
        .await
    }

    /// Fails if any replica has written since, as it may have seen one of the `callees`.
    pub async fn forget(
        &self,
        caller: &Key,
        record: &Record,
        callees: &[&Callee],
    ) -> Result<Arc<Record>> {
        let callees: BTreeMap<_, _> = callees.iter().map(|callee| (callee, Value::Null)).collect();
        let patch = json::on_version(&record.version, json!({"spec": {"callees": callees}}));
        self.read_back(&self.cluster.merge(CALL_RECORD, caller, &patch).await?)
            .await
    }

    pub async fn patch_status(&self, caller: &Key, record: &Record, patch: Value) -> Result<()> {
        let at = quintet::meta::ObjectVersion {
            key: caller.clone(),
            resource_version: record.version.to_string(),
        };
        let written: quintet::meta::MetaOnly = self
            .cluster
            .patch_subresource(
                CALL_RECORD,
                &at,
                quintet::client::Subresource::Status,
                json!({"status": patch}),
            )
            .await?;
        self.read_back(&written.metadata).await.map(drop)
    }

    /// Nothing may be planned from a cache that lacks our own write.
    async fn read_back(&self, written: &Meta) -> Result<Arc<Record>> {
        METRICS.count_write(CALL_RECORD, true);
        self.records.catch_up(written).await;
        let number = |version: &str| version.parse::<u64>().unwrap_or_default();
        let record = self.records.get(&written.key())?;
        let record =
            record.filter(|record| number(&record.version) >= number(&written.resource_version));
        record.ok_or_else(|| {
            Error::requeue(
                "CacheBehind",
                "the cache does not show the CallRecord as written",
            )
        })
    }
}

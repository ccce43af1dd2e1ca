//! Creates a caller's CallRecord, and brings its callees up to date.

use std::sync::Arc;

use jiff::Timestamp;
use quintet::{meta::Key, outcome::Result};

use super::context::Context;
use crate::{
    model::record::Record,
    plan::{
        children::loses_sidecar_without_record,
        connections,
        index::{MeshIndex, caller::Caller},
        leftovers::Leftovers,
        retention,
    },
};

/// A caller's CallRecord, ready to be planned from.
pub struct UpdatedRecord {
    pub record: Arc<Record>,
    /// Why Prometheus did not give the earlier calls.
    pub seeding_error: Option<String>,
}

/// The caller's record, with the callees that lazyxds and Prometheus know of, and without those
/// that are to be forgotten.
pub async fn record(
    context: &Context,
    index: &MeshIndex,
    key: &Key,
    caller: &Caller,
    leftovers: &Leftovers,
) -> Result<UpdatedRecord> {
    let namespace = &key.namespace;
    let writer = &context.record_writer;
    let mut record = get_or_create(context, key, caller).await?;

    // What lazyxds knew is in its Sidecar alone, so that is saved before anything is touched.
    let saved = retention::additions(
        &record.calls,
        leftovers.callees(index, namespace),
        Timestamp::now(),
    );
    if !saved.callees.is_empty() {
        record = writer.add(key, &saved).await?;
    }

    let mut seeding_error = None;
    if let Some(seeder) = &context.options.seeder
        && connections::needs_seed(caller, &record, Timestamp::now())
    {
        match seeder.destinations(namespace, &caller.workloads).await {
            Ok(hosts) => {
                let seed =
                    retention::seed(index, namespace, &record.calls, &hosts, Timestamp::now());
                record = writer.add(key, &seed).await?;
            }
            Err(why) => seeding_error = Some(why),
        }
    }

    if let Some(update) = connections::start_of_wait(caller, &record.calls, Timestamp::now()) {
        record = writer.add(key, &update).await?;
    }

    let timing = context.options.timing;
    let forgotten = retention::to_forget(
        index,
        namespace,
        &record.calls,
        leftovers,
        timing,
        Timestamp::now(),
    );
    if !forgotten.is_empty() {
        record = writer.forget(key, &record, &forgotten).await?;
    }
    Ok(UpdatedRecord {
        record,
        seeding_error,
    })
}

async fn get_or_create(context: &Context, key: &Key, caller: &Caller) -> Result<Arc<Record>> {
    if let Some(record) = context.records.get(key)? {
        return Ok(record);
    }
    let created = context.record_writer.create(key).await;
    if created.as_ref().is_err_and(loses_sidecar_without_record) {
        context
            .sidecars
            .delete(key, &caller.candidate.owner(key))
            .await?;
    }
    created
}

//! The reconcile of a caller that has gone, or has opted out.

use quintet::{
    meta::{Key, Owner, kinds},
    outcome::{Error, Result},
};

use super::{context::Context, migrate, read};
use crate::{
    api::{Reason, caller_key, kinds::CALL_RECORD},
    model::{
        candidate::{Mode, Namespace},
        record::Record,
        service::Service,
        workload::Workload,
    },
    plan::{
        index::MeshIndex,
        removal::{self, Cause, FormerCaller, Removal},
    },
};

/// Deletes what was written and learned for the former caller `key`.
pub async fn finalize(context: &Context, index: &MeshIndex, key: &Key) -> Result<()> {
    let (kind, object) = caller_key::object_of(key);
    let mut owner = match context.mesh.candidate(key)? {
        Some(candidate) => candidate.owner(key),
        None => Owner::named(kind, object),
    };
    let cause = if context.releasing.covers(&key.namespace) {
        owner = owner.unpaused();
        Cause::Released
    } else {
        Cause::Unmanaged {
            is_paused: owner.paused,
        }
    };
    let leftovers = read::leftovers(context, key)?;
    let record = context.records.get(key)?;

    let removal = removal::plan(FormerCaller {
        cause,
        has_record: record.is_some(),
        leftovers: &leftovers,
        replaces_lazyxds: !index.settings.observe_only,
    })?;
    if removal.needs_live_read && is_caller_now(context, &owner).await? {
        return Err(Error::requeue(
            Reason::StaleIndex,
            "it is a caller after all",
        ));
    }

    remove(context, key, &owner, &removal, record.as_deref())
        .await
        .inspect_err(|error| context.events.failure(&owner, error))
}

async fn is_caller_now(context: &Context, Owner { kind, key, .. }: &Owner) -> Result<bool> {
    let cluster = &context.cluster;
    let namespace = cluster
        .get::<Namespace>(kinds::NAMESPACE, &Key::global(&key.namespace))
        .await?;
    let mode = if *kind == kinds::SERVICE {
        let service = cluster.get::<Service>(*kind, key).await?;
        service.and_then(|service| service.candidate.mode_in(namespace.as_ref()))
    } else if let Some(workload) = cluster.get::<Workload>(*kind, key).await? {
        let services = context
            .mesh
            .services_selecting(&key.namespace, workload.pod_labels())?;
        workload.mode_in(namespace.as_ref(), !services.is_empty())
    } else {
        None
    };
    Ok(Mode::makes_a_caller(mode))
}

async fn remove(
    context: &Context,
    key: &Key,
    owner: &Owner,
    removal: &Removal,
    record: Option<&Record>,
) -> Result<()> {
    context.sidecars.delete(key, owner).await?;
    context.telemetries.delete(key, owner).await?;
    migrate::delete(context, key, &removal.leftovers).await?;
    if let Some(record) = record {
        context
            .cluster
            .delete(CALL_RECORD, key, &record.uid)
            .await?;
    }
    Ok(())
}

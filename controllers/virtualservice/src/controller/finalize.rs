//! The reconcile of a Service that has gone, or is no longer a caller.

use quintet::{
    client::Cluster,
    meta::{Key, Owner, kinds},
    outcome::{Error, Result},
};

use super::{context::Context, migrate, read};
use crate::{
    api::{Reason, kinds::CALL_RECORD},
    model::{
        record::Record,
        service::{Mode, Namespace, Service},
    },
    plan::{
        index::MeshIndex,
        removal::{self, Cause, FormerCaller, Removal},
    },
};

/// Deletes what was written and learned for the Service at `key`.
pub async fn finalize(context: &Context, index: &MeshIndex, key: &Key) -> Result<()> {
    let mut owner = match context.mesh.services.get(key)? {
        Some(service) => service.owner(key),
        None => Owner::named(kinds::SERVICE, key.clone()),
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
        replaces_lazyxds: index.settings.first_call.is_some(),
    })?;
    if removal.needs_live_read && is_caller_now(&context.cluster, key).await? {
        return Err(Error::requeue(
            Reason::StaleIndex,
            "the Service is a caller after all",
        ));
    }

    remove(context, &owner, &removal, record.as_deref())
        .await
        .inspect_err(|error| context.events.failure(&owner, error))
}

async fn is_caller_now(cluster: &Cluster, key: &Key) -> Result<bool> {
    let Some(service) = cluster.get::<Service>(kinds::SERVICE, key).await? else {
        return Ok(false);
    };
    let namespace = cluster
        .get::<Namespace>(kinds::NAMESPACE, &Key::global(&key.namespace))
        .await?;
    Ok(service.mode_in(namespace.as_ref()) != Mode::Off)
}

async fn remove(
    context: &Context,
    owner: &Owner,
    removal: &Removal,
    record: Option<&Record>,
) -> Result<()> {
    context.sidecars.prune(owner, &[]).await?;
    context.telemetries.prune(owner, &[]).await?;
    migrate::delete(context, &owner.key, &removal.leftovers).await?;
    if let Some(record) = record {
        context
            .cluster
            .delete(CALL_RECORD, &owner.key, &record.uid)
            .await?;
    }
    Ok(())
}

//! The two ends of a workload. A deletion removes the copies, and a release leaves them running.

use std::time::Instant;

use jiff::Timestamp;
use quintet::{
    client::Cluster,
    controller::{Controller, Reconciler, Report},
    meta::{Key, Meta, Owner, kinds},
    outcome::{Done, Outcome, Result},
};

use super::{apply, context::Context, read};
use crate::{
    api::{
        Reason,
        names::FINALIZER,
        split::{DEPLOYMENT_SPLIT, Spec, Status},
    },
    model::{template::Template, workload::Record},
    plan::{
        desired::DesiredCopy,
        schedule::schedule_deletion,
        status::{WorkloadStatus, workload_status},
        tombstones::Tombstone,
    },
};

/// Deletes the copies of `workload`. The result is ready once no copy can be left.
pub async fn delete_copies(
    context: &Context,
    workload: &Owner,
    record: &Record<'_>,
    template: Option<&Template>,
) -> Result<WorkloadStatus> {
    let members = read::members_for_deletion(context, workload, record, template).await?;
    let schedule = schedule_deletion(record, members.observed, context.timing, Timestamp::now());
    let template_uid = template.map_or("", |template| &template.meta.uid);
    let deletion = || DesiredCopy::deletion(workload, template_uid);
    let applied = apply::copies(workload, &schedule, &members.connected, |_| deletion());
    let found = workload_status(None, &schedule, &applied);
    context.requeue(workload, &found);
    if found.is_ready()
        && let Some(tombstone) = Tombstone::new(deletion(), &schedule, Instant::now())
    {
        context.tombstones.add(tombstone);
    }
    Ok(found)
}

/// Whether `split` is to be released: its namespace is being given up, or the CRD is being deleted.
pub async fn is_split_released(context: &Context, split: &Meta) -> Result<bool> {
    if context.releasing.covers(&split.namespace) {
        return Ok(true);
    }
    let crd = Key::global(DEPLOYMENT_SPLIT.resource());
    context.hub.is_deleting_or_gone(kinds::CRD, &crd).await
}

/// What the status of a split says once it is released.
pub fn released() -> Report {
    Done::ready(
        Reason::Released,
        "no controller manages it; its copies keep running",
    )
    .into()
}

/// Removes the finalizer from `root`, and forgets the root.
pub async fn release_root(hub: &Cluster, root: &Meta) -> Outcome {
    hub.set_finalizer(kinds::DEPLOYMENT, root, FINALIZER, false)
        .await?;
    Ok(Done::gone())
}

/// Releases every split for the `release` command, and touches no member.
pub struct SplitReleaser;

impl Controller for SplitReleaser {
    type Spec = Spec;
    type Status = Status;
    const FINALIZER: Option<&'static str> = Some(FINALIZER);

    async fn reconcile(&self, _: &Meta, _: &Spec, _: &mut Status) -> Result<Report> {
        Ok(Done::nothing().into())
    }

    async fn finalize(&self, _: &Meta, _: Option<&Spec>, _: &mut Status) -> Result<Report> {
        Ok(released())
    }
}

/// Releases every root for the `release` command, and touches no member.
pub struct RootReleaser {
    pub hub: Cluster,
}

impl Reconciler for RootReleaser {
    async fn reconcile(&self, key: &Key) -> Outcome {
        match self.hub.get_meta(kinds::DEPLOYMENT, key).await? {
            Some(root) => release_root(&self.hub, &root).await,
            None => Ok(Done::gone()),
        }
    }
}

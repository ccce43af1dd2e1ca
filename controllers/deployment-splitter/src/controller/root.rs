//! The reconcile of a root. This is kcp's form: a Deployment on a hub that runs no Deployment
//! controller, with a leaf beside it for each member.

use std::{collections::BTreeMap, sync::Arc};

use jiff::Timestamp;
use k8s_openapi::api::apps::v1::DeploymentStatus;
use quintet::{
    cache::Cache,
    children::Children,
    client::Subresource,
    controller::Reconciler,
    meta::{Key, ManagedFields, Meta, MetaOnly, Owner, kinds},
    outcome::{Done, Error, Next, Outcome, Result},
};
use serde::Deserialize;
use serde_json::Value;

use super::{apply, context::Context, finalize, inputs, read, status};
use crate::{
    api::{
        names::{FINALIZER, ROOT_LABEL},
        split::Placement,
    },
    model::{
        leaves::{Form, LeafSync, Leaves},
        rollout_status::count,
        source::CopySource,
        split::ValidSpec,
        template::Template,
        workload::{Record, Total, Workload},
    },
    plan::{
        admission::{self, RootAction},
        desired::DesiredCopy,
        leaves::{DesiredLeaf, desired_leaves},
        root_status,
        schedule::schedule,
        status::{WorkloadStatus, workload_status},
    },
    watches::root_workload_key,
};

/// The reconciler of roots.
pub struct RootReconciler {
    pub context: Arc<Context>,
    pub roots: Cache<MetaOnly>,
    pub leaves: Children,
}

impl Reconciler for RootReconciler {
    /// Reads the root from the server. A root that has left the cache may only have lost its label,
    /// and then still has the finalizer.
    async fn reconcile(&self, key: &Key) -> Outcome {
        let context = &*self.context;
        let Some(object) = context.hub.get::<Value>(kinds::DEPLOYMENT, key).await? else {
            return Ok(Done::gone());
        };
        let root = Template::deserialize(&object)
            .map_err(|error| Error::invalid_spec(error.to_string()))?;
        let outcome =
            match admission::root_action(&root.meta, context.releasing.covers(&key.namespace)) {
                Ok(RootAction::Split) => self.split(&root, &object).await,
                Ok(RootAction::Finalize) => self.finalize(&root.meta).await,
                Ok(RootAction::Release) => finalize::release_root(&context.hub, &root.meta).await,
                Err(error) => Err(error),
            };
        if let Err(error) = &outcome {
            context
                .events
                .failure(&root.meta.owner(kinds::DEPLOYMENT), error);
        }
        outcome
    }

    fn forget(&self, key: &Key) {
        self.context.forget(&root_workload_key(key));
    }
}

impl RootReconciler {
    /// Adds the finalizer, places the replicas, and writes the status. `object` is the whole root.
    async fn split(&self, root: &Template, object: &Value) -> Outcome {
        let managed_fields = ManagedFields::deserialize(&object["metadata"]["managedFields"]);
        admission::check_hub_runs_no_deployments(&managed_fields.unwrap_or_default())?;
        if self
            .context
            .hub
            .set_finalizer(kinds::DEPLOYMENT, &root.meta, FINALIZER, true)
            .await?
        {
            // The watch announces that write, and the next reconcile goes on.
            return Ok(Done::nothing());
        }
        let placed = self.place(root).await;

        let old = DeploymentStatus::deserialize(&object["status"]).unwrap_or_default();
        let new = match &placed {
            Ok(found) => root_status::of_scheduled(&old, root, found, Timestamp::now()),
            Err(error) if error.next == Next::Requeue => return Err(error.clone()),
            Err(error) => root_status::of_unscheduled(&old, error, Timestamp::now()),
        };
        self.roots
            .write_status(&root.meta.version(), Subresource::Status, &old, &new)
            .await?;
        placed?.outcome
    }

    /// Places the replicas of `root`, equally over all members.
    async fn place(&self, root: &Template) -> Result<WorkloadStatus> {
        // Read.
        admission::check_root_name(&root.meta)?;
        let context = &*self.context;
        let inputs = RootInputs::read(context, &self.leaves, root).await?;

        let workload = inputs.workload(root)?;
        let form = Form::Root(&inputs.syncs);
        let members = read::members(context, &workload, form).await?;
        let connected = &members.connected;

        // Plan.
        let schedule = schedule(
            &workload,
            members.observed,
            context.timing,
            Timestamp::now(),
        )?;

        // Apply.
        let desired = |assignment: &_| DesiredCopy::new(&workload, form, &schedule, assignment);
        let applied = apply::copies(workload.owner, &schedule, connected, desired);

        // Status, of which the leaves hold the placements.
        let mut found = workload_status(Some(&workload), &schedule, &applied);
        context.requeue(workload.owner, &found);
        status::record_events(context, &inputs.on_hub, &found);
        let is_connected = |member: &str| connected.contains_key(member);
        let desired = desired_leaves(
            &root.without_label(ROOT_LABEL),
            &inputs.leaves,
            &schedule,
            &found.placements,
            is_connected,
        );
        self.write_leaves(&inputs.on_hub, &desired, &mut found.outcome)
            .await?;
        found.outcome = root.meta.check_pause().and(found.outcome);
        Ok(found)
    }

    /// Writes the `desired` leaves and prunes the others. A leaf that fails becomes the `outcome`,
    /// and does not keep the other leaves from being written.
    async fn write_leaves(
        &self,
        root: &Owner,
        desired: &[DesiredLeaf],
        outcome: &mut Outcome,
    ) -> Result<()> {
        for leaf in desired {
            if let Err(error) = apply::leaf(&self.leaves, root, leaf).await {
                *outcome = Err(error);
            }
        }
        let names: Vec<&str> = desired.iter().map(|leaf| leaf.name.as_str()).collect();
        self.leaves.prune(root, &names).await
    }

    /// Deletes the copies that the controller has pushed, then the leaves, and then the finalizer.
    async fn finalize(&self, root: &Meta) -> Outcome {
        if !root.has_finalizer(FINALIZER) {
            return Ok(Done::nothing());
        }
        let context = &*self.context;
        let on_hub = root.owner(kinds::DEPLOYMENT).unpaused();
        let placements = Leaves::new(&root.name, self.leaves.of(&on_hub)?).pushed_placements();
        let record = Record::complete(root, &placements)?;
        let found = finalize::delete_copies(context, &in_members(&on_hub), &record, None).await?;
        status::record_events(context, &on_hub, &found);
        if !found.is_ready() {
            return found.outcome;
        }
        self.leaves.prune(&on_hub, &[]).await?;
        finalize::release_root(&context.hub, root).await
    }
}

/// What is read from the hub for one root.
struct RootInputs {
    on_hub: Owner,
    in_members: Owner,
    leaves: Leaves,
    syncs: BTreeMap<String, LeafSync>,
    placements: Vec<Placement>,
    spec: ValidSpec,
    source: CopySource,
}

impl RootInputs {
    async fn read(context: &Context, leaves: &Children, root: &Template) -> Result<Self> {
        let on_hub = root.meta.owner(kinds::DEPLOYMENT);
        let in_members = in_members(&on_hub);
        let leaves = Leaves::new(&root.meta.name, leaves.of(&on_hub)?);
        let syncs = leaves.syncs()?;
        let placements = leaves.placements();
        let template = root.without_label(ROOT_LABEL);
        let spec = ValidSpec::of_root();
        let source = inputs::copy_source(context, &in_members.key, template, &spec).await?;
        Ok(Self {
            on_hub,
            in_members,
            leaves,
            syncs,
            placements,
            spec,
            source,
        })
    }

    /// `root` in the form that the plan takes.
    fn workload(&self, root: &Template) -> Result<Workload<'_>> {
        let total = Total::Given(count(root.replicas));
        let record = Record::new(&root.meta, &self.placements, self.leaves.basis())?;
        Ok(Workload::new(
            &self.in_members,
            &self.spec,
            &self.source,
            total,
            record,
        ))
    }
}

/// `root` under its workload key, by which the members know it.
fn in_members(root: &Owner) -> Owner {
    Owner {
        key: root_workload_key(&root.key),
        ..root.clone()
    }
}

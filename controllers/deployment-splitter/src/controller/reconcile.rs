//! The reconcile of a DeploymentSplit.

use std::sync::Arc;

use jiff::Timestamp;
use quintet::{
    cache::MetadataWatch,
    controller::{Controller, Report},
    meta::{Key, Meta},
    outcome::{Done, Next, Result},
};

use super::{apply, context::Context, finalize, read, status};
use crate::{
    api::{
        Reason,
        names::FINALIZER,
        split::{DEPLOYMENT_SPLIT, Spec, Status},
    },
    model::{
        dependencies::uncopied,
        leaves::Form,
        rollout_status::count,
        targets::Targets,
        template::Template,
        workload::{Choices, Record, Total, Workload},
    },
    plan::{admission, desired::DesiredCopy, schedule::schedule, status::workload_status},
};

/// The controller of DeploymentSplits.
pub struct SplitController {
    pub context: Arc<Context>,
    pub templates: MetadataWatch,
}

impl Controller for SplitController {
    type Spec = Spec;
    type Status = Status;
    const FINALIZER: Option<&'static str> = Some(FINALIZER);

    async fn reconcile(&self, meta: &Meta, spec: &Spec, status: &mut Status) -> Result<Report> {
        let result = self.place(meta, spec, status).await;
        if let Err(error) = &result
            && error.next != Next::Requeue
        {
            // Nothing is moved, but the counters must not go on describing the past.
            status::recount(&self.context, &meta.owner(DEPLOYMENT_SPLIT), status);
        }
        result
    }

    async fn finalize(
        &self,
        meta: &Meta,
        spec: Option<&Spec>,
        status: &mut Status,
    ) -> Result<Report> {
        let context = &*self.context;
        if admission::orphans_copies(meta, spec) {
            return Ok(Done::nothing().into());
        }
        if finalize::is_split_released(context, meta).await? {
            context.forget(&meta.key());
            return Ok(finalize::released());
        }
        let template = match spec {
            Some(spec) => self.fetch_template(meta, spec).await?,
            None => None,
        };
        let owner = meta.owner(DEPLOYMENT_SPLIT);
        let record = Record::new(meta, &status.placements, status.basis.as_deref())?;
        let found = finalize::delete_copies(context, &owner, &record, template.as_ref()).await?;
        let done = status::record(context, &owner, found, status).outcome?;
        if done.ready {
            Ok(Done::nothing().into())
        } else {
            Ok(Done::pending(Reason::Removing, done.message).into())
        }
    }

    fn forget(&self, key: &Key) {
        self.context.forget(key);
    }
}

impl SplitController {
    /// Places the replicas of a split. If the split cannot be placed, this fails before any write.
    async fn place(&self, meta: &Meta, spec: &Spec, status: &mut Status) -> Result<Report> {
        // Read.
        let context = &*self.context;
        let owner = meta.owner(DEPLOYMENT_SPLIT);
        let template = self.fetch_template(meta, spec).await?;
        let template = admission::check_template(&spec.template_ref.name, template)?;
        let targets = Targets::new(spec.targets.as_deref().unwrap_or_default())?;
        let choices = Choices::of(spec);
        let source = read::copy_source(context, &owner.key, template, choices).await?;
        let workload = Workload {
            owner: &owner,
            template: &source.template,
            total: Total::of(meta, spec),
            targets,
            choices,
            uncopied: uncopied(&source.template, &source.dependencies),
            record: Record::new(meta, &status.placements, status.basis.as_deref())?,
        };
        let form = Form::Split;
        let members = read::members(context, &workload, form).await?;

        // Plan.
        let now = Timestamp::now();
        let schedule = schedule(&workload, members.observed, context.timing, now)?;

        // Apply.
        if spec.replicas.map(count) != Some(schedule.total) && !owner.paused {
            apply::default_replicas(context, meta, schedule.total).await?;
            return Ok(Done::requeue().into());
        }
        let desired = |assignment: &_| DesiredCopy::new(&workload, form, &source, assignment);
        let applied = apply::copies(context, &owner, &schedule, &members.connected, desired);

        // Status.
        let found = workload_status(Some(&workload), &schedule, &applied, now);
        status::record_inputs(&source.template, schedule.basis, status);
        Ok(status::record(context, &owner, found, status))
    }

    async fn fetch_template(&self, split: &Meta, spec: &Spec) -> Result<Option<Template>> {
        let key = split.key().sibling(&spec.template_ref.name);
        self.templates.fetch(&key).await
    }
}

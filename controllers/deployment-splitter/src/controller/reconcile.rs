//! The reconcile of a DeploymentSplit.

use std::sync::Arc;

use jiff::Timestamp;
use quintet::{
    app::App,
    cache::MetadataWatch,
    controller::{Controller, Report},
    meta::{Key, Meta},
    outcome::{Done, Next, Result},
};

use super::{
    apply,
    autoscale::Autoscalers,
    context::Context,
    finalize,
    inputs::{self, SplitInputs},
    read::{self, Members},
    revisions::Revisions,
    status,
};
use crate::{
    api::{
        Reason,
        autoscaling::AutoscalingState,
        names::FINALIZER,
        split::{DEPLOYMENT_SPLIT, Spec, Status},
    },
    model::{
        leaves::Form,
        rollout_status::count,
        split::ValidSpec,
        template::Template,
        workload::{Record, Workload},
    },
    plan::{
        admission, autoscaling, desired::DesiredCopy, schedule::schedule, status::workload_status,
    },
    watches::watch_templates,
};

/// The controller of DeploymentSplits.
pub struct SplitController {
    context: Arc<Context>,
    templates: MetadataWatch,
    revisions: Revisions,
    autoscalers: Autoscalers,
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
    /// Starts the watches that only splits need.
    pub fn start(app: &mut App, context: Arc<Context>) -> Self {
        let queue = &context.workloads.splits.queue;
        Self {
            templates: watch_templates(app, &context.workloads),
            revisions: Revisions::start(app, queue),
            autoscalers: Autoscalers::new(queue, context.connector.options.metrics_period),
            context,
        }
    }

    /// Places the replicas of a split. If the split cannot be placed, this fails before any write.
    async fn place(&self, meta: &Meta, spec: &Spec, status: &mut Status) -> Result<Report> {
        // Read.
        let context = &*self.context;
        let inputs = self.read_inputs(meta, spec, status).await?;
        let SplitInputs { owner, source, .. } = &inputs;
        let mut workload = inputs.workload()?;
        let members = read::members(context, &workload, Form::Split).await?;

        // Plan.
        let autoscaling = self.autoscale(&inputs, &members, &mut workload);
        let schedule = schedule(
            &workload,
            members.observed,
            context.timing,
            Timestamp::now(),
        )?;

        // Apply.
        let has_total = spec
            .replicas
            .is_some_and(|replicas| autoscaling.is_some() || count(replicas) == schedule.total);
        if !has_total && !owner.paused {
            apply::default_replicas(context, meta, schedule.total).await?;
            return Ok(Done::requeue().into());
        }
        let desired =
            |assignment: &_| DesiredCopy::new(&workload, Form::Split, &schedule, assignment);
        let applied = apply::copies(owner, &schedule, &members.connected, desired);
        let mut found = workload_status(Some(&workload), &schedule, &applied);
        context.requeue(owner, &found);
        if let Err(error) = self
            .revisions
            .keep(owner, found.rollout.as_ref(), source)
            .await
        {
            found.outcome = found
                .outcome
                .and(Err(error.context("the last good revision")));
        }

        // Status.
        status::record_schedule(source, schedule, status);
        status::record_autoscaling(context, owner, autoscaling, status);
        Ok(status::record(context, owner, found, status))
    }

    async fn read_inputs<'a>(
        &self,
        meta: &'a Meta,
        spec: &'a Spec,
        status: &mut Status,
    ) -> Result<SplitInputs<'a>> {
        let context = &*self.context;
        let owner = meta.owner(DEPLOYMENT_SPLIT);
        let template = self.fetch_template(meta, spec).await?;
        // Whatever is reported from here on, a failure too, is of this template.
        if let Some(template) = &template {
            status.template_generation = Some(template.meta.generation);
        }
        let template = admission::check_template(spec, template)?;
        let valid = ValidSpec::new(spec)?;
        let source = inputs::copy_source(context, &owner.key, template, &valid).await?;
        let rollout = status.rollout.as_deref();
        let last_good =
            self.revisions
                .last_good(context, &owner, rollout, &source, valid.choices.opt_ins);
        Ok(SplitInputs {
            last_good: last_good.await?,
            group: inputs::group(context, meta, spec)?,
            last: status.clone(),
            meta,
            spec,
            owner,
            valid,
            source,
        })
    }

    /// Lets the split's autoscaler, if it has one, set the total of `workload`.
    fn autoscale(
        &self,
        inputs: &SplitInputs,
        members: &Members,
        workload: &mut Workload,
    ) -> Option<AutoscalingState> {
        let SplitInputs { owner, last, .. } = inputs;
        let Some(autoscaler) = &inputs.valid.autoscaler else {
            self.autoscalers.forget(&owner.key);
            return None;
        };
        let mut state =
            autoscaling::resume(autoscaler, inputs.spec.replicas, last, &members.observed);
        if let Some(selector) = inputs.source.template.selector()
            && state.replicas > 0
            && !owner.paused
        {
            self.autoscalers.scale(&owner.key, autoscaler, &mut state);
            self.autoscalers
                .poll(&owner.key, selector, &members.connected, &last.placements);
        } else {
            self.autoscalers.forget(&owner.key);
        }
        workload.total = autoscaling::total(autoscaler, &state);
        Some(state)
    }

    async fn fetch_template(&self, split: &Meta, spec: &Spec) -> Result<Option<Template>> {
        let key = split.key().sibling(&spec.template_ref.name);
        self.templates.fetch(&key).await
    }
}

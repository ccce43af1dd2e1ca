//! The reconcile of one ElastiService: read, plan, apply, status.

use std::time::Instant;

use quintet::{
    app::App,
    controller::{Controller, Report},
    meta::{Key, Meta},
    outcome::{Outcome, Result},
    queue::Priority,
};

use super::{
    apply,
    context::{Context, State},
    finalize, obstacles, orphans, prepare, read, reclaimer, sleeps, status,
};
use crate::{
    api::{Spec, Status, names::FINALIZER},
    model::route::Binding,
    plan::{
        checks::{self, Obstacle},
        lifecycle,
    },
};

/// Takes one step towards what `spec` asks for.
async fn reconcile(context: &Context, state: &mut State<'_>, spec: &Spec) -> Outcome {
    // Let go of whatever the spec has stopped naming.
    let held = read::held_binding(context, state)?;
    if let Some(held) = &held
        && held.service != spec.service
    {
        return finalize::release_former_service(context, state, held).await;
    }
    read::check_claim(context, &state.owner.key, spec)?;
    finalize::wake_former_workload(context, state, held.as_ref()).await?;

    // Read.
    let mut objects = read::objects(context, state, Binding::of(spec)).await?;
    if let Err(error) = checks::check_service(spec, &objects) {
        finalize::release_unsuitable_service(context, state, &objects).await?;
        return Err(error);
    }
    state.memory.releasing_since = None;
    // An obstacle does not end the reconcile, since a workload that sleeps must still wake.
    let obstacle = match prepare::prepare(context, state, spec, &mut objects).await {
        Ok(()) => obstacles::first(context, state, spec, &objects),
        Err(error) => Some(Obstacle::ToFallingAsleep(error)),
    };
    state.warnings = checks::warnings(spec, &objects);
    sleeps::join_group(context, state, &objects);
    let is_paused = state.meta.is_paused();
    let intent = checks::intent(obstacle.as_ref(), is_paused, &state.memory.scale_conflict);
    let triggers = context.triggers.current(state.meta);
    let inputs = read::inputs(context, state, &objects, intent, triggers.state).await?;

    // Plan and apply.
    let plan = lifecycle::plan(&inputs.settings, &inputs.observed);
    let mut done = apply::apply(context, state, &objects, &inputs, &plan).await?;

    // Status.
    let start_failure = status::explain_start(context, state, &inputs.pods, &mut done);
    let unseen = status::explain_unseen(state, &inputs.traffic, &mut done);
    state.outlook = status::outlook(context, state, spec, &inputs).await;
    context.schedule(&state.owner, &done);
    let obstacle = obstacle.map(Obstacle::into_error);
    let problem = start_failure.or(obstacle).or(unseen).or(triggers.problem);
    problem.map_or(Ok(done), Err)
}

impl Controller for Context {
    type Spec = Spec;
    type Status = Status;

    const FINALIZER: Option<&'static str> = Some(FINALIZER);

    async fn reconcile(&self, meta: &Meta, spec: &Spec, status: &mut Status) -> Result<Report> {
        let started = Instant::now();
        let mut state = State::new(self, meta, Some(spec), status);
        let before = state.memory.progress.as_sibling();
        let outcome = reconcile(self, &mut state, spec).await;
        status::record_outlook(&mut state, &outcome);
        let after = state.memory.progress.as_sibling();

        let key = meta.key();
        self.metrics
            .record_reconcile(&key, started.elapsed(), &outcome);
        self.memories.insert(key.clone(), state.memory);
        if before != after {
            enqueue_siblings(self, &key, spec);
        }
        Ok(status::report(outcome, &state.warnings))
    }

    async fn finalize(
        &self,
        meta: &Meta,
        spec: Option<&Spec>,
        status: &mut Status,
    ) -> Result<Report> {
        let mut state = State::new(self, meta, spec, status);
        let outcome = finalize::finalize(self, &mut state).await;
        state.status.sleeps_at = None;
        state.status.kept_awake_by = None;
        self.metrics.record_finalization(&state.owner.key, &outcome);
        self.memories.insert(state.owner.key, state.memory);
        Ok(status::report(outcome, &state.warnings))
    }

    fn forget(&self, key: &Key) {
        self.metrics.forget(key);
    }
}

/// Enqueues the other ElastiServices of the same workload.
fn enqueue_siblings(context: &Context, key: &Key, spec: &Spec) {
    let mut siblings = context
        .watches
        .elasti_services
        .keys_with(&spec.scale_target_ref.reference(key));
    siblings.retain(|sibling| sibling != key);
    context.queue.add_all(siblings, Priority::Change);
}

/// Has the leader run the reconcile, and the loops that clean up after it.
pub fn register(app: &mut App, context: Context) {
    reclaimer::register(app, &context);
    orphans::register(app, &context);
    let queue = context.queue.clone();
    let elasti_services = context.watches.elasti_services.clone();
    app.add_controller(&queue, &elasti_services, context);
}

//! What a reconcile tells the user: the mode, the outlook, the warnings, and why pods do not start.

use std::{net::IpAddr, time::Instant};

use quintet::{
    cache::Scope,
    controller::{Report, conditions::ConditionUpdate},
    meta::{Key, MetaOnly, kinds},
    outcome::{Done, Error, Next, Outcome},
};

use super::{
    context::{Context, State},
    read::Inputs,
};
use crate::{
    api::{Mode, Reason, Spec, names::WARNING_CONDITION},
    model::{activity::Origin, warning::Warning},
    plan::{
        inputs::{Observed, PodState, SiblingState},
        lifecycle::Plan,
        outlook::{Outlook, OutlookInput},
        pods::PodReport,
        traffic::Traffic,
    },
};

/// Records in the status and the metrics whether the resolver stands in for the pods.
pub fn record_mode(context: &Context, state: &mut State, plan: &Plan, observed: &Observed) {
    let key = &state.owner.key;
    let mode = if plan.divert {
        Mode::Proxy
    } else {
        Mode::Serve
    };
    if !state.status.is_in(mode) {
        state.status.mode = Some(mode.name().into());
        state.status.last_reconciled_time = Some(observed.now);
        context.metrics.record_mode_change(key, mode);
    }
    context.metrics.record_mode(key, mode);
}

/// Adds to `done` when to look again at a pod that no observer sees. Returns an error if that has
/// lasted. A pod that is still starting need not be seen.
pub fn explain_unseen(state: &mut State, traffic: &Traffic, done: &mut Done) -> Option<Error> {
    let unseen = traffic
        .unseen
        .as_deref()
        .filter(|_| done.reason == Reason::Awake);
    match state.memory.unseen.check(unseen, Instant::now()) {
        Ok(Some(delay)) => *done = done.clone().requeue_after(delay),
        Ok(None) => {}
        Err(error) => return Some(error),
    }
    None
}

/// When the workload will sleep, and who keeps it awake, if nothing prevents a sleep.
pub async fn outlook(
    context: &Context,
    state: &mut State<'_>,
    spec: &Spec,
    inputs: &Inputs,
) -> Outlook {
    if let Some(client) = inputs.traffic.client
        && client.origin == Origin::Elsewhere
        && state
            .memory
            .client
            .as_ref()
            .is_none_or(|(known, _)| *known != client.address)
    {
        let pod = pod_at(context, &state.meta.namespace, client.address).await;
        state.memory.client = Some((client.address, pod));
    }
    let mut siblings = inputs.siblings.iter();
    let awake_sibling = siblings.find(|sibling| sibling.state == SiblingState::Awake);
    let client = inputs.traffic.client.map(|client| client.address);
    let mut resolvers = inputs.resolvers.listening.iter();
    Outlook::of(&OutlookInput {
        is_relayed: resolvers.any(|resolver| Some(resolver.address) == client),
        spec,
        observed: &inputs.observed,
        last_active: state.memory.last_active,
        traffic: &inputs.traffic,
        client_pod: state
            .memory
            .client
            .as_ref()
            .and_then(|(_, pod)| pod.as_ref()),
        awake_sibling: awake_sibling.map(|sibling| sibling.name.as_str()),
    })
}

/// Records the outlook of a workload that is awake, unless a pause or the `outcome` overrules it.
pub fn record_outlook(state: &mut State, outcome: &Outcome) {
    let outlook = match outcome {
        // The next reconcile follows at once.
        Err(error) if error.next == Next::Requeue => return,
        _ if state.ledger().sleep.is_some() => Outlook::default(),
        _ if state.meta.is_paused() => Outlook::kept_by("the annotation quintet.dev/paused"),
        Err(error) => Outlook::kept_by(format!("{}; see the condition Ready", error.reason.name())),
        Ok(_) => std::mem::take(&mut state.outlook),
    };
    state.status.sleeps_at = outlook.sleeps_at;
    state.status.kept_awake_by = outlook.kept_awake_by;
}

/// The pod that has `address`. An installation that is confined looks only in `namespace`. What
/// cannot be read is logged, and merely not named.
async fn pod_at(context: &Context, namespace: &str, address: IpAddr) -> Option<Key> {
    let namespace = if context.scope == Scope::All {
        ""
    } else {
        namespace
    };
    let selector = format!("status.podIP={address},status.phase=Running,spec.hostNetwork=false");
    let pods = context
        .cluster
        .list_by_fields::<MetaOnly>(kinds::POD, namespace, &selector)
        .await;
    let pods = pods.inspect_err(|error| tracing::warn!("{error}")).ok()?;
    Some(pods.first()?.metadata.key())
}

/// Adds to `done` when to read the pods again, and their own reason for not starting. Returns an
/// error if they never will start.
pub fn explain_start(
    context: &Context,
    state: &mut State,
    pods: &PodReport,
    done: &mut Done,
) -> Option<Error> {
    if let Some(delay) = pods.requeue_after {
        *done = done.clone().requeue_after(delay);
    }
    let was_reported = std::mem::take(&mut state.memory.has_reported_start_problem);
    if done.reason != Reason::Waking {
        return None;
    }
    let problem = &pods.problem.as_ref()?.message;
    state.memory.has_reported_start_problem = true;

    if pods.state == PodState::Failed {
        return Some(Error::wait(
            Reason::StartFailed,
            format!("requests get 503, as no pod starts: {problem}"),
        ));
    }
    if !was_reported {
        context
            .events
            .warning(&state.owner, Reason::StartDelayed, problem);
    }
    done.message = format!("{}; {problem}", done.message);
    None
}

/// The `outcome`, with the `warnings` joined in one condition under the reason of the first.
pub fn report(outcome: Outcome, warnings: &[Warning]) -> Report {
    let mut conditions = Vec::new();
    if let Some(first) = warnings.first() {
        let messages: Vec<&str> = warnings
            .iter()
            .map(|warning| warning.message.as_str())
            .collect();
        conditions.push(ConditionUpdate::new(
            WARNING_CONDITION,
            true,
            first.reason,
            messages.join("; "),
        ));
    }
    Report {
        outcome,
        conditions,
    }
}

//! Turns a schedule, and how applying it went, into placements, an outcome and Events.

use std::time::Duration;

use quintet::{
    children::Scaler,
    outcome::{Done, Error, Next, Outcome},
};

use super::{
    apply_status::ApplyStatus,
    assignment::Assignment,
    eligibility::Eligibility,
    findings::{Note, finding},
    member_view::MemberView,
    placement::placement,
    rollout,
    schedule::Schedule,
};
use crate::{
    api::{
        Reason,
        rollout::RolloutState,
        split::{Mode, Placement},
    },
    model::{
        rollout_status::{Counters, count, signed},
        workload::Workload,
    },
};

/// What a reconcile reports of a split or a root.
pub struct WorkloadStatus {
    pub placements: Vec<Placement>,
    /// The sums over the members that can be read.
    pub counters: Counters,
    /// Whether each of those members has observed the present template and count.
    pub caught_up: bool,
    pub outcome: Outcome,
    /// The Events for what the outcome alone would leave unsaid.
    pub warnings: Vec<Note>,
    /// The state in which the next reconcile finds the staged rollout.
    pub rollout: Option<RolloutState>,
    /// When the workload must be reconciled again, even if nothing else changes.
    pub requeue_after: Option<Duration>,
}

impl WorkloadStatus {
    /// Whether the workload is ready or, in a deletion, whether no copy can be left.
    pub fn is_ready(&self) -> bool {
        self.outcome.as_ref().is_ok_and(|done| done.ready)
    }
}

/// What is reported of one member.
struct MemberStatus<'a> {
    name: &'a str,
    finding: Option<Outcome>,
    placement: Option<Placement>,
}

/// The status of `workload`, which is `None` in a deletion. `applied` has an item for each
/// assignment.
pub fn workload_status(
    workload: Option<&Workload>,
    schedule: &Schedule,
    applied: &[ApplyStatus],
) -> WorkloadStatus {
    let now = schedule.timers.now;
    let revision = workload.map_or("", |workload| &workload.source.revision);
    let is_autoscaled = workload.is_some_and(|workload| workload.choices.member_autoscaling);
    let mut members = Vec::new();
    let mut warnings: Vec<Note> = schedule
        .abandoned
        .iter()
        .map(|name| abandonment(name))
        .collect();
    for (assignment, applied) in schedule.assignments.iter().zip(applied) {
        let finding = finding(workload, assignment, applied);
        let placement = placement(workload, assignment, applied, finding.as_ref(), now);
        warnings.extend(warning(assignment, placement.as_ref(), is_autoscaled));
        members.push(MemberStatus {
            name: &assignment.observed().name,
            finding,
            placement,
        });
    }
    let copies = schedule
        .assignments
        .iter()
        .filter_map(|assignment| assignment.observed().copy.as_ref());
    let counters = copies.map(|copy| copy.counters_for(revision)).sum();
    let (rollout, requeue_after) = next_rollout(workload, schedule, applied);
    let mut faults = schedule.faults.clone();
    faults.extend(rollout.as_ref().and_then(rollout_failure));
    let notes = workload.map(|workload| notes(workload, schedule, rollout.as_ref()));
    WorkloadStatus {
        outcome: outcome(&members, faults, notes.unwrap_or_default(), counters),
        placements: members
            .into_iter()
            .filter_map(|member| member.placement)
            .collect(),
        counters,
        caught_up: schedule
            .assignments
            .iter()
            .all(|assignment| has_caught_up(assignment, revision)),
        warnings,
        rollout,
        requeue_after,
    }
}

/// The state of the staged rollout after this reconcile, and when the next reconcile is due.
fn next_rollout(
    workload: Option<&Workload>,
    schedule: &Schedule,
    applied: &[ApplyStatus],
) -> (Option<RolloutState>, Option<Duration>) {
    let mut timers = schedule.timers;
    let mut next = schedule.rollout.clone();
    if let (Some(workload), Some(state)) = (workload, &schedule.rollout)
        && let Some(staging) = &workload.staging
        && !workload.owner.paused
        && !schedule.is_halted
    {
        next = Some(rollout::advance(
            staging,
            state,
            &schedule.assignments,
            applied,
            &mut timers,
        ));
    }
    if next == schedule.rollout {
        (next, timers.requeue_after)
    } else {
        (next, Some(Duration::ZERO))
    }
}

fn rollout_failure(state: &RolloutState) -> Option<Error> {
    let failure = state.failure.as_ref()?;
    let message = format!(
        "the rollout has stopped in {}: {}; undo the change, or make another",
        failure.target, failure.message
    );
    Some(Error::stall(Reason::RolloutFailed, message))
}

/// What there is to say of the workload as a whole, beside any fault.
fn notes(workload: &Workload, schedule: &Schedule, rollout: Option<&RolloutState>) -> Vec<String> {
    let mut notes = Vec::new();
    if let Some(RolloutState {
        wave: Some(wave),
        soaking_since,
        ..
    }) = rollout
    {
        let doing = if soaking_since.is_some() {
            "soaking"
        } else {
            "rolling out"
        };
        notes.push(format!("wave {wave} is {doing}"));
    }
    if workload.group.is_some()
        && workload.choices.mode == Mode::Divided
        && schedule.desired_replicas() > schedule.total
    {
        notes.push("each member of the group has at least one".into());
    }
    if workload.source.template.is_paused() {
        notes.push("the template is paused, so a change to it starts no new pods".into());
    }
    let on_hub = workload.source.template.replicas;
    if workload.choices.allow_hub_replicas && on_hub > 0 {
        notes.push(format!("the template runs {on_hub} on the hub too"));
    }
    notes
}

fn abandonment(member: &str) -> Note {
    let message =
        format!("{member} is forgotten; if that cluster still exists, delete the copy there");
    Note::new(Reason::CopyAbandoned, message)
}

/// The Event for a member, if any.
fn warning(
    assignment: &Assignment,
    placement: Option<&Placement>,
    is_autoscaled: bool,
) -> Option<Note> {
    let MemberView { observed, last, .. } = &assignment.member;
    let name = &observed.name;
    let lost = last
        .share
        .map_or(0, count)
        .saturating_sub(assignment.share.goal);
    match assignment.eligibility {
        Eligibility::Failed if lost > 0 => {
            let message = format!("{name} is down; {lost} replicas move");
            return Some(Note::new(Reason::FailedOver, message));
        }
        Eligibility::Full(_) | Eligibility::Refusing if lost > 0 => {
            let why = placement
                .and_then(|placement| placement.message.as_deref())
                .unwrap_or("they do not become available");
            let message = format!("{name} cannot run {lost} replicas, which move: {why}");
            return Some(Note::new(Reason::Spilled, message));
        }
        _ => {}
    }
    let copy = observed.copy.as_ref()?;
    if let Some(Scaler::Other(manager)) = &copy.scaler
        && !is_autoscaled
        && copy
            .requested
            .is_some_and(|requested| requested != copy.wanted)
    {
        let message = format!(
            "{name}: {manager} has scaled the copy to {}, which is undone; to allow that, set \
             spec.memberAutoscaling",
            copy.wanted
        );
        return Some(Note::new(Reason::Rescaled, message));
    }
    let obstacle = copy.definite_obstacle()?;
    if placement?.reason == last.reason {
        return None;
    }
    Some(Note::new(
        obstacle.cause.reason(),
        format!("{name}: {}", obstacle.message),
    ))
}

/// The outcome over all members. Of several errors, the first that stalls wins, or else the first.
fn outcome(
    members: &[MemberStatus],
    mut errors: Vec<Error>,
    mut notes: Vec<String>,
    counters: Counters,
) -> Outcome {
    let mut is_ready = true;
    for MemberStatus {
        name,
        finding,
        placement,
    } in members
    {
        let mut words = Vec::new();
        match finding {
            Some(Err(error)) => errors.push(error.clone().context(name)),
            Some(Ok(done)) => {
                is_ready &= done.ready;
                words.push(done.reason.name());
            }
            None => {}
        }
        words.extend(
            placement
                .as_ref()
                .and_then(|placement| placement.message.as_deref()),
        );
        if !words.is_empty() {
            notes.push(format!("{name}: {}", words.join(": ")));
        }
    }
    let stall = errors.iter().find(|error| error.next == Next::Stall);
    if let Some(error) = stall.or(errors.first()) {
        return Err(error.clone());
    }
    if is_ready {
        notes.insert(
            0,
            format!("{} replicas are available", counters.available_replicas),
        );
        Ok(Done::ready(Reason::Available, notes.join("; ")))
    } else {
        Ok(Done::pending(Reason::Progressing, notes.join("; ")))
    }
}

fn has_caught_up(assignment: &Assignment, revision: &str) -> bool {
    let Assignment {
        member,
        share,
        eligibility,
        ..
    } = assignment;
    if !member.observed.is_up() {
        return true;
    }
    let replicas = if *eligibility == Eligibility::Refusing {
        share.goal
    } else {
        share.now
    };
    match &member.observed.copy {
        Some(copy) => copy.meets(signed(replicas)) && copy.runs(revision),
        None => replicas == 0,
    }
}

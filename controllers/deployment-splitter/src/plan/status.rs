//! Turns a schedule, and how applying it went, into placements, an outcome and Events.

use std::time::Duration;

use jiff::Timestamp;
use quintet::{
    children::Scaler,
    outcome::{AnyReason, CommonReason, Done, Error, Next, Outcome},
};

use super::{
    assignment::Assignment,
    desired::ApplyStatus,
    eligibility::Eligibility,
    findings::{Note, finding},
    member_view::MemberView,
    rollout,
    schedule::Schedule,
};
use crate::{
    api::{
        Reason,
        rollout::RolloutState,
        split::{HeldBack, Mode, Placement},
    },
    model::{
        dependencies::DependencyName,
        member::Contact,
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
        let placement = placement(assignment, applied, finding.as_ref(), is_autoscaled, now);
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
        "the rollout has stopped in {}: {}; undo the change, or correct it",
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
    let on_hub = workload.source.template.replicas;
    if workload.choices.allow_hub_replicas && on_hub > 0 {
        notes.push(format!("the template runs {on_hub} on the hub too"));
    }
    notes
}

/// The placement to record, or `None` if there is nothing to record of this member.
fn placement(
    assignment: &Assignment,
    applied: &ApplyStatus,
    finding: Option<&Outcome>,
    is_autoscaled: bool,
    now: Timestamp,
) -> Option<Placement> {
    let Assignment { member, share, .. } = assignment;
    let MemberView { observed, last, .. } = member;
    // A deletion waits for the member. Nothing has been learned, so the record must not say that
    // the member has no copy.
    if observed.contact == Contact::Connecting && matches!(finding, Some(Err(_))) {
        if !last.may_have_a_copy() {
            return None;
        }
        return Some(Placement {
            target: observed.name.clone(),
            ..last.clone()
        });
    }
    let reason = placement_reason(assignment, applied, finding);
    if share.now == 0 && reason.is_none() && share.held_back.is_none() {
        return None;
    }
    let held_back_since = match share.held_back {
        None => None,
        held_back if held_back == last.held_back => last.held_back_since.or(Some(now)),
        Some(_) => Some(now),
    };
    Some(Placement {
        target: observed.name.clone(),
        replicas: placed_replicas(assignment, applied, is_autoscaled),
        share: Some(signed(share.goal)),
        ready_replicas: observed
            .copy
            .as_ref()
            .map_or(0, |copy| copy.counters.ready_replicas),
        revision: match &observed.copy {
            Some(copy) => Some(copy.revision.clone()),
            None if observed.is_up() => None,
            None => last.revision.clone(),
        },
        members_own: match share.now {
            0 => Vec::new(),
            _ if !observed.is_up() => last.members_own.clone(),
            _ => observed
                .members_own
                .iter()
                .map(DependencyName::term)
                .collect(),
        },
        reason: reason.map(|reason| reason.to_string()),
        message: placement_message(assignment, finding),
        raised_to: assignment.raised_to.map(signed),
        cluster_id: observed.cluster_id.clone().or(last.cluster_id.clone()),
        server: observed.server.clone().or(last.server.clone()),
        shortfall: last.shortfall,
        held_back: share.held_back,
        held_back_since,
    })
}

/// The replicas that the copy has, or may have by now.
fn placed_replicas(assignment: &Assignment, applied: &ApplyStatus, is_autoscaled: bool) -> i32 {
    let Assignment { member, share, .. } = assignment;
    if !member.observed.is_up() && share.now > 0 {
        return member.last.replicas.max(signed(share.now));
    }
    let copy = member.observed.copy.as_ref();
    let is_not_as_requested = match applied {
        ApplyStatus::Failed(error) => was_refused(error),
        ApplyStatus::Done => copy.is_some_and(|copy| copy.is_reduced_from(share.now)),
        ApplyStatus::Pending => false,
    };
    let is_scaled_by_member = is_autoscaled && copy.is_some() && share.now > 0;
    if is_not_as_requested || is_scaled_by_member {
        copy.map_or(0, |copy| copy.wanted)
    } else {
        signed(share.now)
    }
}

/// Whether a write has certainly not landed. After any other failure it may have.
fn was_refused(error: &Error) -> bool {
    error.reason == CommonReason::NameTaken
        || error.reason == Reason::MemberAutoscaler
        || error.reason == Reason::OverrideFailed
        || error.is_contested()
        || matches!(error.code, Some(400..500))
}

fn placement_reason(
    assignment: &Assignment,
    applied: &ApplyStatus,
    finding: Option<&Outcome>,
) -> Option<AnyReason> {
    Some(match finding? {
        Ok(done) => done.reason,
        // This reason is all that records a copy which is to have no replicas.
        Err(_) if assignment.share.now == 0 && *applied != ApplyStatus::Done => {
            Reason::Removing.into()
        }
        Err(error) => error.reason,
    })
}

fn placement_message(assignment: &Assignment, finding: Option<&Outcome>) -> Option<String> {
    let message = match finding {
        Some(Ok(done)) => &done.message,
        Some(Err(error)) => &error.message,
        None => "",
    };
    if !message.is_empty() {
        return Some(message.into());
    }
    if assignment.share.held_back != Some(HeldBack::Full) {
        return None;
    }
    let copy = assignment.observed().copy.as_ref();
    match copy.and_then(|copy| copy.obstacles.first()) {
        Some(obstacle) => Some(obstacle.message.clone()),
        // The pods that showed why the member is full have gone with their replicas.
        None => assignment.member.last.message.clone(),
    }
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

//! Gives each member its assignment.

use std::time::Duration;

use jiff::Timestamp;
use quintet::outcome::{CommonReason, Error, Result};

use super::{
    assignment::Assignment,
    autoscaled,
    division::{self, Candidate, PlanInput, Share},
    eligibility::{Eligibility, eligibility},
    member_view::{self, Joined, MemberView},
    shortfall,
    timers::Timers,
    webster,
};
use crate::{
    api::{Reason, Timing, names::NAMESPACES_ANNOTATION, split::Placement},
    model::{
        member::{Contact, ForeignCopy, Membership, ObservedMember},
        rollout_status::{count, signed},
        workload::{Record, Total, Workload},
    },
};

/// Where a workload's replicas are to run.
pub struct Schedule {
    pub total: u32,
    pub basis: Option<String>,
    pub assignments: Vec<Assignment>,
    /// The members that may still have a copy, and are forgotten from now on.
    pub abandoned: Vec<String>,
    /// A fault in `spec.targets` that has stopped nothing.
    pub unusable_target: Option<Error>,
    /// When time alone would change the schedule.
    pub requeue_after: Option<Duration>,
}

/// Schedules `workload`. Fails if the workload cannot be placed, and nothing is to be changed then.
pub fn schedule(
    workload: &Workload,
    observed: Vec<ObservedMember>,
    timing: Timing,
    now: Timestamp,
) -> Result<Schedule> {
    check_all_known(workload, &observed)?;
    let unusable_target = unusable_target(workload, &observed);
    let mut timers = Timers::new(timing, now);
    let is_targeted = |member: &ObservedMember| workload.targets.matches(member);
    let Joined {
        mut members,
        abandoned,
    } = member_view::join(&workload.record, observed, is_targeted, &mut timers);
    for member in &mut members {
        shortfall::apply_deadline(member, workload.template, &mut timers);
    }

    let total = total(workload.total, &members);
    let mut candidates: Vec<Candidate> = members
        .iter()
        .map(|member| candidate(workload, member, &members, &mut timers))
        .collect();
    if workload.record.basis.is_none() {
        guess_unverified_shares(workload, total, &mut members, &mut candidates);
    }
    let mut basis = workload.record.basis.map(String::from);
    let shares = if workload.owner.paused {
        members
            .iter()
            .zip(&candidates)
            .map(|(member, candidate)| unchanged_share(member, candidate))
            .collect()
    } else {
        let division = division::divide(&plan_input(workload, total), &candidates)
            .map_err(|error| explain(error, workload, &members, unusable_target.as_ref()))?;
        basis = Some(division.basis);
        division.shares
    };
    // A misspelt name must not empty the member that was meant.
    if let Some(error) = &unusable_target
        && drops_a_member(workload, &candidates)
    {
        return Err(error.clone().context("nothing is moved"));
    }

    let assignments = assign(workload, members, &candidates, &shares);
    Ok(Schedule {
        total,
        basis,
        assignments,
        abandoned,
        unusable_target,
        requeue_after: timers.requeue_after,
    })
}

/// The schedule of a workload that is being deleted: no replicas in any member.
pub fn schedule_deletion(
    record: &Record,
    observed: Vec<ObservedMember>,
    timing: Timing,
    now: Timestamp,
) -> Schedule {
    let mut timers = Timers::new(timing, now);
    // Without a recorded plan, any member may have a copy.
    let is_targeted = |_: &ObservedMember| record.basis.is_none();
    let Joined { members, abandoned } =
        member_view::join(record, observed, is_targeted, &mut timers);
    let share = Share {
        goal: 0,
        now: 0,
        held_back: None,
    };
    let assign = |member| Assignment {
        member,
        eligibility: Eligibility::Removed,
        share,
        raised_to: None,
        is_targeted: false,
    };
    Schedule {
        total: 0,
        basis: None,
        assignments: members.into_iter().map(assign).collect(),
        abandoned,
        unusable_target: None,
        requeue_after: timers.requeue_after,
    }
}

/// Fails if more will soon be known of a member that has a placement, or may get a first share. A
/// plan without that member would give its part to the others.
fn check_all_known(workload: &Workload, observed: &[ObservedMember]) -> Result<()> {
    let Workload {
        record, targets, ..
    } = workload;
    for member in observed {
        let may_get_a_first_share =
            record.basis.is_none() && member.is_granted() && targets.matches(member);
        if !may_get_a_first_share && record.placement(&member.name).is_none() {
            continue;
        }
        if member.contact == Contact::Connecting {
            return Err(Error::requeue(
                Reason::Connecting,
                format!("{} has not answered yet", member.name),
            ));
        }
        if let Some(copy @ ForeignCopy::Unanswered) = &member.foreign_copy {
            return Err(copy.conflict().context(&member.name));
        }
    }
    Ok(())
}

/// The first member that `spec.targets` names and the workload cannot use.
fn unusable_target(workload: &Workload, observed: &[ObservedMember]) -> Option<Error> {
    workload.targets.names().find_map(|(index, name)| {
        let member = observed.iter().find(|member| member.name == name);
        let why = why_unusable(name, member)?;
        Some(Error::wait(
            Reason::UnusableTarget,
            format!("spec.targets[{index}].name: {why}"),
        ))
    })
}

fn why_unusable(name: &str, member: Option<&ObservedMember>) -> Option<String> {
    if let Some(member) = member
        && let Contact::Denied(error) = &member.contact
        && error.reason == CommonReason::InvalidAnnotation
    {
        return Some(format!("on SyncTarget {name}, {error}"));
    }
    match member.map_or(Membership::Deleted, |member| member.membership) {
        Membership::Granted => None,
        Membership::Withdrawn => Some(format!(
            "SyncTarget {name} does not list this namespace in {NAMESPACES_ANNOTATION}"
        )),
        Membership::Deleted => Some(format!(
            "there is no SyncTarget {name}; correct the name, or remove the entry"
        )),
    }
}

/// The replicas to divide. A total that the user has not chosen never stops running replicas.
fn total(total: Total, members: &[MemberView]) -> u32 {
    let running = members
        .iter()
        .map(MemberView::last_share)
        .fold(0, u32::saturating_add);
    match total {
        Total::Omitted => running.max(1),
        Total::Defaulted(total) if members.iter().any(MemberView::is_newly_found) => {
            running.max(total)
        }
        Total::Defaulted(total) | Total::Given(total) => total,
    }
}

fn candidate(
    workload: &Workload,
    member: &MemberView,
    all: &[MemberView],
    timers: &mut Timers,
) -> Candidate {
    let MemberView { observed, last, .. } = member;
    let hash = &workload.template.hash;
    let works_elsewhere = all
        .iter()
        .filter(|other| other.observed.name != observed.name)
        .filter_map(|other| other.observed.copy.as_ref())
        .any(|copy| copy.has_available_pod(hash));
    let copy = observed.copy.as_ref();
    let counters = copy.map(|copy| copy.counters).unwrap_or_default();
    let is_steady =
        copy.is_some_and(|copy| copy.runs(hash)) && counters.replicas == counters.updated_replicas;
    // A request that has not landed yet may already have given some replicas up.
    let replicas = match observed.request {
        Some(request) if request.is_in_flight => observed.replicas().min(request.replicas),
        _ => observed.replicas(),
    };
    // Replicas that a member is known not to have are not frozen with that member.
    let share = if observed.is_up() {
        member.last_share()
    } else {
        member.last_share().min(count(last.replicas))
    };
    Candidate {
        name: observed.name.clone(),
        labels: observed.labels.clone(),
        eligibility: eligibility(workload, member, works_elsewhere, timers),
        cordoned: observed.cordoned,
        share,
        held_back: last.held_back,
        replicas,
        available: count(counters.available_replicas).min(replicas),
        is_rolling: !is_steady && counters.available_replicas > 0,
        room: observed.room,
    }
}

/// If some members have copies and there is no record, assumes that the members which cannot be
/// asked have the rest of `total`.
fn guess_unverified_shares(
    workload: &Workload,
    total: u32,
    members: &mut [MemberView],
    candidates: &mut [Candidate],
) {
    let found = candidates
        .iter()
        .map(|candidate| candidate.share)
        .fold(0, u32::saturating_add);
    if found == 0 {
        return;
    }
    let unverified: Vec<usize> = (0..members.len())
        .filter(|&i| members[i].last.has_reason(Reason::Unverified))
        .collect();
    let recipients: Vec<_> = unverified
        .iter()
        .map(|&i| division::recipient(&workload.targets, &workload.owner.key, &candidates[i]))
        .collect();
    let shares = webster::divide(total.saturating_sub(found), &recipients);
    for (i, share) in unverified.into_iter().zip(shares) {
        if share > 0 {
            candidates[i].share = share;
            members[i].last = Placement {
                replicas: signed(share),
                ..Placement::default()
            };
        }
    }
}

/// The share of a member while the workload is paused.
fn unchanged_share(member: &MemberView, candidate: &Candidate) -> Share {
    let MemberView { observed, last, .. } = member;
    let now = if observed.copy.is_some() {
        observed.replicas()
    } else {
        count(last.replicas)
    };
    Share {
        goal: candidate.share,
        now,
        held_back: last.held_back,
    }
}

fn plan_input<'a>(workload: &'a Workload, total: u32) -> PlanInput<'a> {
    PlanInput {
        workload: &workload.owner.key,
        replicas: total,
        targets: &workload.targets,
        failback: workload.choices.failback,
        basis: workload.record.basis,
    }
}

/// Gives the `error` of a division its likely cause.
fn explain(
    error: Error,
    workload: &Workload,
    members: &[MemberView],
    unusable_target: Option<&Error>,
) -> Error {
    if let Some(cause) = unusable_target {
        return error.context(cause);
    }
    for member in members {
        if let Some(conflict) = &member.conflict
            && workload.targets.matches(&member.observed)
        {
            return conflict.clone().context(&member.observed.name);
        }
    }
    error
}

/// Whether a member has a share, may keep it, and matches no entry of `spec.targets`.
fn drops_a_member(workload: &Workload, candidates: &[Candidate]) -> bool {
    candidates.iter().any(|member| {
        member.share > 0
            && member.eligibility != Eligibility::Removed
            && workload
                .targets
                .find(&member.name, &member.labels)
                .is_none()
    })
}

fn assign(
    workload: &Workload,
    members: Vec<MemberView>,
    candidates: &[Candidate],
    shares: &[Share],
) -> Vec<Assignment> {
    let is_autoscaled = workload.choices.member_autoscaling;
    let mut assignments = Vec::new();
    for (i, member) in members.into_iter().enumerate() {
        assignments.push(Assignment {
            eligibility: candidates[i].eligibility,
            share: shares[i],
            raised_to: if is_autoscaled {
                member.last.raised_to.map(count)
            } else {
                None
            },
            is_targeted: member.observed.is_granted() && workload.targets.matches(&member.observed),
            member,
        });
    }
    if is_autoscaled && !workload.owner.paused {
        autoscaled::hand_over(&mut assignments);
    }
    assignments
}

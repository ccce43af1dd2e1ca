//! Gives each member its assignment.

use jiff::Timestamp;
use quintet::outcome::{Error, Result};

use super::{
    assignment::Assignment,
    candidates::{candidate, guess_unverified_shares},
    division::{self, Candidate, PlanInput, Share},
    eligibility::Eligibility,
    group, member_autoscaling,
    member_view::{self, Joined, MemberView},
    misspellings, rollout, shortfall,
    timers::Timers,
};
use crate::{
    api::{
        Reason, Timing,
        rollout::RolloutState,
        split::{GroupState, Mode},
    },
    model::{
        member::{Contact, ForeignCopy, ObservedMember},
        rollout_status::count,
        workload::{Record, Total, Workload},
    },
};

/// Where a workload's replicas are to run.
pub struct Schedule {
    /// The total before any group or mode raises it.
    pub total: u32,
    pub basis: Option<String>,
    pub assignments: Vec<Assignment>,
    /// The members that may still have a copy, and are forgotten from now on.
    pub abandoned: Vec<String>,
    /// What is wrong with the workload as a whole, and has not kept it from being scheduled.
    pub faults: Vec<Error>,
    /// What the split tells its group.
    pub group: Option<GroupState>,
    /// The state of the staged rollout by which the members' revisions were chosen.
    pub rollout: Option<RolloutState>,
    /// Whether the present revision must reach no further member.
    pub is_halted: bool,
    /// The clock of the plan, with the time after which the schedule would change by itself.
    pub timers: Timers,
}

impl Schedule {
    /// The sum of the members' shares.
    pub fn desired_replicas(&self) -> u32 {
        let goals = self
            .assignments
            .iter()
            .map(|assignment| assignment.share.goal);
        goals.fold(0, u32::saturating_add)
    }
}

/// Schedules `workload`. Fails if the workload cannot be placed, and nothing is to be changed then.
pub fn schedule(
    workload: &Workload,
    observed: Vec<ObservedMember>,
    timing: Timing,
    now: Timestamp,
) -> Result<Schedule> {
    check_all_known(workload, &observed)?;
    let unusable_target = misspellings::unusable_target(workload, &observed);
    let unknown_member = misspellings::unknown_member(workload, &observed);
    if let Some(error) = &unknown_member
        && workload.record.basis.is_none()
    {
        return Err(error.clone());
    }
    let mut timers = Timers::new(timing, now);
    let is_targeted = |member: &ObservedMember| workload.targets.matches(member);
    let Joined {
        mut members,
        abandoned,
    } = member_view::join(&workload.record, observed, is_targeted, &mut timers);

    // Which revision each member is to run.
    let staging = workload.staging.as_ref();
    let rollout =
        staging.map(|staging| rollout::resume(staging, &workload.source.revision, &members));
    let is_halted = unknown_member.is_some();
    rollout::choose_revisions(workload, rollout.as_ref(), is_halted, &mut members);
    for member in &mut members {
        shortfall::apply_deadline(member, &workload.source.template, &mut timers);
    }

    // How many replicas.
    let total = total(workload, &members);
    let has_failed = rollout
        .as_ref()
        .is_some_and(|state| state.failure.is_some());
    let mut candidates: Vec<Candidate> = members
        .iter()
        .map(|member| candidate(workload, member, &members, has_failed, &mut timers))
        .collect();
    if workload.record.basis.is_none() {
        guess_unverified_shares(workload, total, &mut members, &mut candidates);
    }
    let Decision {
        shares,
        basis,
        fault,
    } = decide_shares(
        workload,
        total,
        &members,
        &candidates,
        unusable_target.as_ref(),
    )?;
    let mut assignments = assign(workload, members, &candidates, &shares);
    let group = keep_with_group(workload, total, &candidates, &mut assignments);

    let missing_include = misspellings::missing_include(workload);
    let faults = [unusable_target, unknown_member, fault, missing_include];
    Ok(Schedule {
        total,
        basis,
        assignments,
        abandoned,
        faults: faults.into_iter().flatten().collect(),
        group,
        rollout,
        is_halted,
        timers,
    })
}

/// The result of [`decide_shares`].
struct Decision {
    shares: Vec<Share>,
    basis: Option<String>,
    /// Why the shares have been left as they were, if that is a fault.
    fault: Option<Error>,
}

fn decide_shares(
    workload: &Workload,
    total: u32,
    members: &[MemberView],
    candidates: &[Candidate],
    unusable_target: Option<&Error>,
) -> Result<Decision> {
    let unchanged = |fault| Decision {
        shares: members
            .iter()
            .zip(candidates)
            .map(unchanged_share)
            .collect(),
        basis: workload.record.basis.map(String::from),
        fault,
    };
    let decision = if workload.owner.paused {
        unchanged(None)
    } else {
        match division::divide(&plan_input(workload, total), candidates) {
            Ok(division) => Decision {
                shares: division.shares,
                basis: Some(division.basis),
                fault: None,
            },
            Err(error) => match (&workload.group, unusable_target) {
                (_, Some(cause)) => return Err(error.context(cause)),
                (None, None) => return Err(explain(error, workload, members, candidates)),
                // The split must still tell its group where it could run. The other splits may be
                // waiting for that, as this one is for them.
                (Some(_), None) => unchanged(Some(explain(error, workload, members, candidates))),
            },
        }
    };
    // A misspelt name must not empty the member that was meant.
    if let Some(error) = unusable_target
        && drops_a_member(workload, candidates)
    {
        return Err(error.clone().context("nothing is moved"));
    }
    Ok(decision)
}

/// Holds the copies that would leave a member before the rest of their group. Returns what the split
/// tells that group.
fn keep_with_group(
    workload: &Workload,
    total: u32,
    candidates: &[Candidate],
    assignments: &mut [Assignment],
) -> Option<GroupState> {
    let group = workload.group.as_ref()?;
    let is_allowed = |member: &Candidate| {
        division::recipient(workload.targets, &workload.owner.key, member).max > 0
    };
    let state = group::publish(group, candidates, assignments, is_allowed);
    if total > 0 {
        for assignment in assignments {
            group::hold_leaving(group, assignment);
        }
    }
    Some(state)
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
        excluded_by: None,
        awaited: None,
    };
    Schedule {
        total: 0,
        basis: None,
        assignments: members.into_iter().map(assign).collect(),
        abandoned,
        faults: Vec::new(),
        group: None,
        rollout: None,
        is_halted: false,
        timers,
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

/// The replicas to divide. A total that the user has not chosen never stops running replicas.
fn total(workload: &Workload, members: &[MemberView]) -> u32 {
    let shares = members.iter().map(MemberView::last_share);
    let running = match workload.choices.mode {
        Mode::Divided => shares.fold(0, u32::saturating_add),
        Mode::Duplicated => shares.fold(0, u32::max),
    };
    match workload.total {
        Total::Omitted => running.max(1),
        Total::Defaulted(total) if members.iter().any(MemberView::is_newly_found) => {
            running.max(total)
        }
        Total::Defaulted(replicas)
        | Total::Given(replicas)
        | Total::Autoscaled { replicas, .. } => replicas,
    }
}

/// The share of a member while nothing is to move.
fn unchanged_share((member, candidate): (&MemberView, &Candidate)) -> Share {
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
        autoscaler_min: match workload.total {
            Total::Autoscaled { min, .. } => Some(min),
            _ => None,
        },
        mode: workload.choices.mode,
        is_grouped: workload.group.is_some(),
        targets: workload.targets,
        failback: workload.choices.failback,
        basis: workload.record.basis,
    }
}

/// Gives the `error` of a division its likely cause.
fn explain(
    error: Error,
    workload: &Workload,
    members: &[MemberView],
    candidates: &[Candidate],
) -> Error {
    for (member, candidate) in members.iter().zip(candidates) {
        let name = &candidate.name;
        if !workload.targets.matches(&member.observed) {
            continue;
        }
        if let Some(conflict) = &member.conflict {
            return conflict.clone().context(name);
        }
        if let Some(sibling) = &candidate.excluded_by {
            return error.context(format!(
                "the split {sibling} of its group cannot run in {name}"
            ));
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
            excluded_by: candidates[i].excluded_by.clone(),
            awaited: None,
            member,
        });
    }
    if is_autoscaled && !workload.owner.paused {
        member_autoscaling::hand_over(&mut assignments);
    }
    assignments
}

//! Takes a revision through the members in waves.
//!
//! Before a division, [`resume`] and [`choose_revisions`] say what each member is to run. After the
//! apply, [`advance`] says whether the next wave may start. The result is kept in the status.

use quintet::outcome::CommonReason;

use super::{
    apply_status::ApplyStatus,
    assignment::Assignment,
    eligibility::Eligibility,
    member_view::{MemberView, Wanted},
    timers::Timers,
};
use crate::{
    api::{
        Reason,
        rollout::{Failure, RolloutState},
    },
    model::{rollout_status::count, staging::Staging, workload::Workload},
};

/// The state of the rollout of the `present` revision, which starts afresh if that is new.
pub fn resume(staging: &Staging, present: &str, members: &[MemberView]) -> RolloutState {
    if let Some(last) = staging.last
        && last.revision == present
    {
        return last.clone();
    }
    let last_good = staging
        .last
        .and_then(|last| last.last_good_revision.clone());
    let has_nothing_to_protect = match &last_good {
        Some(last_good) => last_good == present,
        None => members.iter().all(|member| {
            member.observed.copy.as_ref().is_none_or(|copy| {
                copy.counters.available_replicas == 0
                    || [present, &staging.unstaged_revision].contains(&copy.revision.as_str())
            })
        }),
    };
    RolloutState {
        revision: present.into(),
        last_good_revision: last_good,
        wave: if has_nothing_to_protect {
            None
        } else {
            Some(1)
        },
        soaking_since: None,
        failure: None,
    }
}

/// Sets the wave and the revision of each member. While the workload `is_halted`, the present
/// revision reaches no further member.
pub fn choose_revisions(
    workload: &Workload,
    state: Option<&RolloutState>,
    is_halted: bool,
    members: &mut [MemberView],
) {
    let present = &workload.source.revision;
    let staging = workload.staging.as_ref();
    let last_good = staging.and_then(|staging| staging.last_good);
    for (position, member) in members.iter_mut().enumerate() {
        member.wave = staging.map_or(1, |staging| staging.waves.of(&member.observed, position));
        let own = member.observed.copy.as_ref().map(|copy| &copy.revision);
        let is_due = !is_halted && state.is_none_or(|state| is_due(state, member));
        (member.wanted, member.revision) = match (last_good, own) {
            _ if is_due || own == Some(present) => (Wanted::Present, present.clone()),
            (Some(last_good), _) => (Wanted::LastGood, last_good.revision.clone()),
            (None, Some(own)) => (Wanted::Unchanged, own.clone()),
            (None, None) => (Wanted::Present, present.clone()),
        };
    }
}

/// Whether it is the turn of `member`. After a failure it is nobody's, but that the member in which
/// the revision has failed may try again.
fn is_due(state: &RolloutState, member: &MemberView) -> bool {
    match &state.failure {
        Some(failure) => failure.target == member.observed.name,
        None => has_started(state, member),
    }
}

fn has_started(state: &RolloutState, member: &MemberView) -> bool {
    state.wave.is_none_or(|wave| member.wave <= wave)
}

/// One member's part in a rollout.
struct Progress<'a> {
    assignment: &'a Assignment,
    applied: &'a ApplyStatus,
}

/// The state after one reconcile, in which each of the `assignments` has been `applied`.
pub fn advance(
    staging: &Staging,
    state: &RolloutState,
    assignments: &[Assignment],
    applied: &[ApplyStatus],
    timers: &mut Timers,
) -> RolloutState {
    let members: Vec<Progress> = assignments
        .iter()
        .zip(applied)
        .map(|(assignment, applied)| Progress {
            assignment,
            applied,
        })
        .collect();
    let mut next = state.clone();
    next.failure = failure(state, &members);
    if next.failure.is_some() {
        next.soaking_since = None;
        return next;
    }

    let (started, waiting): (Vec<&Progress>, Vec<&Progress>) = members
        .iter()
        .filter(|member| member.assignment.share.goal > 0)
        .partition(|member| has_started(state, &member.assignment.member));
    if !started.iter().all(|member| member.has_passed(state)) {
        return next;
    }
    let waves = waiting.iter().map(|member| member.assignment.member.wave);
    let Some(next_wave) = waves.min() else {
        // With no replicas anywhere, nothing has shown that the revision is good.
        if !started.is_empty() {
            next.last_good_revision = Some(state.revision.clone());
            next.wave = None;
            next.soaking_since = None;
        }
        return next;
    };
    let since = *next.soaking_since.get_or_insert(timers.now);
    if started.is_empty() || timers.is_over_since(staging.waves.soak, since) {
        next.wave = Some(next_wave);
        next.soaking_since = None;
    }
    next
}

/// What stops the rollout. A recorded failure stands until its member has passed. It outlasts a
/// spill and a drain, which take the evidence away but say nothing good of the revision.
fn failure(state: &RolloutState, members: &[Progress]) -> Option<Failure> {
    state.wave?;
    if let Some(failure) = &state.failure {
        let mut passed = members.iter().filter(|member| member.has_passed(state));
        if !passed.any(|member| member.name() == failure.target) {
            return Some(failure.clone());
        }
    }
    members.iter().find_map(|member| {
        Some(Failure {
            message: member.failure(state)?,
            target: member.name().into(),
        })
    })
}

impl Progress<'_> {
    fn name(&self) -> &str {
        &self.assignment.observed().name
    }

    /// Whether all of the member's pods are available, and of the revision.
    fn has_passed(&self, state: &RolloutState) -> bool {
        let copy = self.assignment.observed().copy.as_ref();
        *self.applied == ApplyStatus::Done
            && copy.is_some_and(|copy| copy.wanted > 0 && copy.has_rolled_out(&state.revision))
    }

    /// How the revision is failing in this member, if it is.
    fn failure(&self, state: &RolloutState) -> Option<String> {
        let Assignment {
            member,
            share,
            eligibility,
            ..
        } = self.assignment;
        if member.wanted != Wanted::Present {
            return None;
        }
        let copy = member.observed.copy.as_ref()?;
        if let ApplyStatus::Failed(error) = self.applied
            && (error.reason == Reason::OverrideFailed || error.reason == CommonReason::Rejected)
        {
            return Some(error.message.clone());
        }
        if !copy.runs(&state.revision) {
            return None;
        }
        let is_spilling =
            matches!(eligibility, Eligibility::Full(_)) && share.goal < count(copy.wanted);
        let has_lost_a_pod =
            copy.counters.ready_replicas < member.last.ready_replicas.min(copy.wanted);
        let what = if copy.is_overdue {
            "progressDeadlineSeconds has passed"
        } else if is_spilling && !copy.has_available_pod(&state.revision) {
            "no new pod can start"
        } else if state.soaking_since.is_some() && has_lost_a_pod {
            "a pod has stopped being ready during the soak"
        } else {
            return None;
        };
        Some(match copy.definite_obstacle() {
            Some(obstacle) => format!("{what}: {}", obstacle.message),
            None => what.into(),
        })
    }
}

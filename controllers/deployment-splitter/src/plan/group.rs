//! Keeps the splits of a group in the same members.
//!
//! No reconcile plans for the whole group. Each split publishes in its status where it could run,
//! going by its own spec and its own pods alone, and keeps to the members that all splits allow. What
//! holds for a member as a whole, such as a drain or an outage, every split sees for itself.

use super::{
    assignment::Assignment, division::Candidate, eligibility::Eligibility, member_view::MemberView,
};
use crate::{
    api::split::GroupState,
    model::group::{Group, Sibling},
};

/// Whether the split cannot run in `member`, though it does elsewhere. That stays so until it has a
/// pod there, so that the split tries again alone, and the group follows only if that works.
pub fn is_unfit(
    group: &Group,
    member: &MemberView,
    eligibility: Eligibility,
    works_elsewhere: bool,
) -> bool {
    let observed = &member.observed;
    let copy = observed.copy.as_ref();
    let cannot_run = match eligibility {
        Eligibility::Full(runnable) => runnable == 0,
        Eligibility::Refusing => observed.replicas() == 0,
        Eligibility::Conflicted => observed.foreign_copy.is_some(),
        _ => false,
    };
    let was_unfit = group
        .last
        .is_some_and(|last| last.unfit.contains(&observed.name));
    let has_recovered = copy.is_some_and(|copy| copy.has_available_pod(&member.revision));
    (cannot_run && works_elsewhere) || (was_unfit && !has_recovered)
}

/// Narrows `candidate` by what the other splits have published.
pub fn constrain(group: &Group, candidate: &mut Candidate) {
    let name = &candidate.name;
    // A split that is unfit itself goes on trying. Otherwise two that are would wait for each other.
    let rules_out = |state: &GroupState| {
        !state.allowed.contains(name) || (state.unfit.contains(name) && !candidate.is_unfit)
    };
    let excluding = group
        .siblings
        .iter()
        .find(|sibling| rules_out(&sibling.state));
    candidate.excluded_by = excluding.map(|sibling| sibling.name.clone());
    // A cordon keeps replicas out, but not a split's only replica beside the rest of its group.
    if candidate.cordoned
        && candidate.eligibility == Eligibility::Eligible
        && needing(group, name).is_some()
    {
        candidate.share = candidate.share.max(1);
    }
}

/// What the split publishes, from its own plan. `is_allowed` says what its targets allow.
pub fn publish(
    group: &Group,
    candidates: &[Candidate],
    assignments: &[Assignment],
    is_allowed: impl Fn(&Candidate) -> bool,
) -> GroupState {
    let mut state = GroupState {
        name: group.name.into(),
        ..GroupState::default()
    };
    for (candidate, Assignment { share, .. }) in candidates.iter().zip(assignments) {
        let name = &candidate.name;
        if is_allowed(candidate) {
            state.allowed.push(name.clone());
            if candidate.is_unfit {
                state.unfit.push(name.clone());
            }
        }
        let serves = share.now > 0 && candidate.available > 0;
        if serves || (share.goal > 0 && !candidate.is_unfit) {
            state.needed.push(name.clone());
        }
    }
    state
}

/// Keeps a copy that is leaving a member as it is, for as long as another split still needs that
/// member. So the member serves the whole application until all of it runs elsewhere.
pub fn hold_leaving(group: &Group, assignment: &mut Assignment) {
    let member = &assignment.member.observed;
    let copy = member.copy.as_ref();
    let serves = copy.is_some_and(|copy| copy.counters.available_replicas > 0);
    if assignment.share.goal == 0
        && serves
        && let Some(sibling) = needing(group, &member.name)
    {
        assignment.awaited = (assignment.share.now == 0).then(|| sibling.name.clone());
        assignment.share.now = assignment.share.now.max(member.replicas());
    }
}

/// A split that still needs `member`.
fn needing<'a>(group: &'a Group, member: &String) -> Option<&'a Sibling> {
    let mut siblings = group.siblings.iter();
    siblings.find(|sibling| sibling.state.needed.contains(member))
}

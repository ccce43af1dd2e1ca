//! Sums each member up for the division.

use super::{
    division::{self, Candidate},
    eligibility::eligibility,
    group,
    member_view::{MemberView, Wanted},
    timers::Timers,
    webster,
};
use crate::{
    api::{Reason, split::Placement},
    model::{
        rollout_status::{count, signed},
        workload::Workload,
    },
};

/// The candidate for `member`, which is one of `all` members.
pub fn candidate(
    workload: &Workload,
    member: &MemberView,
    all: &[MemberView],
    has_rollout_failed: bool,
    timers: &mut Timers,
) -> Candidate {
    let MemberView { observed, last, .. } = member;
    let revision = &member.revision;
    let copy = observed.copy.as_ref();
    let counters = copy.map(|copy| copy.counters).unwrap_or_default();
    let has_bad_revision = has_rollout_failed && member.wanted == Wanted::Present;
    // Where a failed rollout has left no pod at all, the last good revision will do in its place.
    let takes_any_revision = has_bad_revision && counters.available_replicas == 0;
    let works_elsewhere = all.iter().any(|other| {
        let wanted = if takes_any_revision {
            &other.revision
        } else {
            revision
        };
        other.observed.name != observed.name
            && other
                .observed
                .copy
                .as_ref()
                .is_some_and(|copy| copy.has_available_pod(wanted))
    });
    let is_steady = copy.is_some_and(|copy| copy.runs(revision))
        && counters.replicas == counters.updated_replicas;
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

    let mut candidate = Candidate {
        name: observed.name.clone(),
        labels: observed.labels.clone(),
        eligibility: eligibility(workload, member, works_elsewhere, timers),
        cordoned: observed.cordoned,
        share,
        held_back: last.held_back,
        replicas,
        available: count(counters.available_replicas).min(replicas),
        is_rolling: !is_steady && counters.available_replicas > 0,
        // Replicas that must move go to the members that have the last good revision, if they fit.
        room: if has_bad_revision {
            Some(0)
        } else {
            observed.room
        },
        is_unfit: false,
        excluded_by: None,
    };
    if let Some(group) = &workload.group {
        candidate.is_unfit = group::is_unfit(group, member, candidate.eligibility, works_elsewhere);
        group::constrain(group, &mut candidate);
    }
    candidate
}

/// If some members have copies and there is no record, assumes that the members which cannot be
/// asked have the rest of `total`.
pub fn guess_unverified_shares(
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
        .map(|&i| division::recipient(workload.targets, &workload.owner.key, &candidates[i]))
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

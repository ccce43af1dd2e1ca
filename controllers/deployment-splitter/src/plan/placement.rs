//! The placement that is recorded for one member, which the next reconcile starts from.

use jiff::Timestamp;
use quintet::outcome::{AnyReason, CommonReason, Error, Outcome};

use super::{apply_status::ApplyStatus, assignment::Assignment, member_view::MemberView};
use crate::{
    api::{
        Reason,
        split::{HeldBack, Placement},
    },
    model::{
        dependencies::DependencyName, member::Contact, rollout_status::signed, workload::Workload,
    },
};

/// The placement to record, or `None` if there is nothing to record of this member.
pub fn placement(
    workload: Option<&Workload>,
    assignment: &Assignment,
    applied: &ApplyStatus,
    finding: Option<&Outcome>,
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
    let is_autoscaled = workload.is_some_and(|workload| workload.choices.member_autoscaling);
    let keeps_services = workload.is_some_and(|workload| !assignment.kept_services(workload.source).is_empty())
        // Those that are no longer kept can only be deleted once the member answers.
        || (last.keeps_services && share.now == 0 && !observed.is_up());
    if share.now == 0 && reason.is_none() && share.held_back.is_none() && !keeps_services {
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
        revised_at: last.revised_at,
        keeps_services,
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
        || error.reason == CommonReason::Rejected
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
    let obstacle = copy.and_then(|copy| copy.obstacles.first());
    // The pods that showed why the member is full go with their replicas, so the message is kept.
    let known = obstacle
        .map(|it| &it.message)
        .or(assignment.member.last.message.as_ref());
    Some(
        known
            .map_or("some of its pods did not become available", String::as_str)
            .into(),
    )
}

//! What there is to report of one member.

use quintet::outcome::{AnyReason, CommonReason, Done, Error, Outcome};

use super::{
    apply_status::ApplyStatus, assignment::Assignment, eligibility::Eligibility,
    member_view::Wanted,
};
use crate::{
    api::{Reason, names::ABANDON_ANNOTATION},
    model::{
        dependencies::DependencyName,
        member::{Contact, ForeignCopy, Membership},
        pods::Cause,
        rollout_status::{RolloutStatus, count, signed},
        workload::Workload,
    },
};

/// A reason with its message, for a placement or an Event.
pub struct Note {
    pub reason: AnyReason,
    pub message: String,
}

impl Note {
    pub fn new(reason: Reason, message: impl Into<String>) -> Self {
        Self {
            reason: reason.into(),
            message: message.into(),
        }
    }
}

/// The outcome in one member, or `None` if the member runs its share and nothing is amiss. A
/// `workload` of `None` is being deleted.
pub fn finding(
    workload: Option<&Workload>,
    assignment: &Assignment,
    applied: &ApplyStatus,
) -> Option<Outcome> {
    if let Some(conflict) = &assignment.member.conflict {
        return of_conflict(assignment, conflict);
    }
    match (assignment.observed().is_up(), workload) {
        (false, Some(_)) => of_unread(assignment),
        (false, None) => of_unread_in_deletion(assignment),
        (true, Some(workload)) => {
            of_apply(assignment, applied).or_else(|| of_copy(workload, assignment, applied))
        }
        (true, None) => of_apply(assignment, applied),
    }
}

fn of_conflict(assignment: &Assignment, conflict: &Error) -> Option<Outcome> {
    let is_taking_over = assignment.observed().foreign_copy == Some(ForeignCopy::Unanswered);
    if assignment.is_targeted || is_taking_over {
        Some(Err(conflict.clone()))
    } else {
        None
    }
}

/// The finding for a member that cannot be read.
fn of_unread(assignment: &Assignment) -> Option<Outcome> {
    match &assignment.observed().contact {
        Contact::Denied(error) | Contact::NoKubeconfig(error) => of_denied(assignment, error),
        _ => of_unanswering(assignment).map(Ok),
    }
}

/// The finding for a member that the controller may not, or cannot, ask.
fn of_denied(assignment: &Assignment, error: &Error) -> Option<Outcome> {
    let last = &assignment.member.last;
    if assignment.share.now > 0 {
        Some(Err(Error::wait(
            error.reason,
            format!("{error}; its share is frozen"),
        )))
    } else if last.has_reason(Reason::Unverified) {
        Some(Ok(Done::ready(Reason::Unverified, &error.message)))
    } else if last.may_have_a_copy() {
        Some(Err(stranded(assignment, error)))
    } else if assignment.is_targeted {
        Some(Ok(Done::ready(error.reason, &error.message)))
    } else {
        None
    }
}

/// The finding for a member that gives no answer.
fn of_unanswering(assignment: &Assignment) -> Option<Done> {
    let last = &assignment.member.last;
    if assignment.share.now > 0 {
        Some(Done::pending(Reason::Unreachable, ""))
    } else if last.has_reason(Reason::Unverified) {
        Some(Done::ready(Reason::Unverified, ""))
    } else if !last.may_have_a_copy() {
        None
    } else if assignment.observed().membership == Membership::Deleted {
        // The member may yet return, and be emptied.
        Some(Done::pending(Reason::Unreachable, ""))
    } else {
        // The replicas have been replaced, and nothing says that the old replicas still run.
        Some(Done::ready(Reason::CleanupPending, ""))
    }
}

fn stranded(assignment: &Assignment, why: &Error) -> Error {
    let member = assignment.observed();
    let first = if member.is_granted() {
        "delete its SyncTarget and "
    } else {
        ""
    };
    let message = format!(
        "its copy cannot be removed: {why}. Mend that, or to leave the copy behind, {first}set the \
         annotation {ABANDON_ANNOTATION}={}",
        member.name
    );
    Error::wait(Reason::Stranded, message)
}

/// Like [`of_unread`], but a deletion waits for every member that may have a copy.
fn of_unread_in_deletion(assignment: &Assignment) -> Option<Outcome> {
    if assignment.observed().contact == Contact::Connecting {
        return Some(Err(Error::requeue(
            Reason::Connecting,
            "it has not answered yet",
        )));
    }
    let message = "it may still run a copy; if that member is gone for good, delete its SyncTarget";
    let error = match of_unread(assignment)? {
        Ok(_) => Error::wait(Reason::MemberUnreachable, message),
        Err(error) => error,
    };
    Some(Err(error))
}

/// The finding for an apply that failed, or that removes the copy.
fn of_apply(assignment: &Assignment, applied: &ApplyStatus) -> Option<Outcome> {
    let Assignment {
        member,
        eligibility,
        share,
        ..
    } = assignment;
    let has_copy = member
        .observed
        .copy
        .as_ref()
        .is_some_and(|copy| copy.wanted > 0 || copy.counters.replicas > 0);
    if let ApplyStatus::Failed(error) = applied {
        let has_spilled_all = *eligibility == Eligibility::Refusing && share.goal == 0 && !has_copy;
        // The other members run the share. A name or a patch is still the user's to settle.
        if has_spilled_all
            && error.reason != CommonReason::NameTaken
            && error.reason != Reason::OverrideFailed
        {
            return Some(Ok(Done::ready(error.reason, &error.message)));
        }
        return Some(Err(Error::wait(error.reason, &error.message)));
    }
    if share.now == 0 && (has_copy || *applied == ApplyStatus::Pending) {
        return Some(Ok(Done::pending(Reason::Removing, "")));
    }
    None
}

/// The finding for a copy that is to run.
fn of_copy(workload: &Workload, assignment: &Assignment, applied: &ApplyStatus) -> Option<Outcome> {
    let Assignment {
        member,
        eligibility,
        share,
        raised_to,
        ..
    } = assignment;
    if share.now == 0 {
        return of_exclusion(assignment).map(Ok);
    }
    let copy = member.observed.copy.clone().unwrap_or_default();
    if let Some(error) = failure_of_copy(workload, assignment, &copy) {
        return Some(Err(error));
    }
    let is_applied = *applied == ApplyStatus::Done;
    let has_rolled_out = is_applied && copy.has_rolled_out(&member.revision);
    let has_its_goal = workload.choices.member_autoscaling || copy.meets(signed(share.goal));
    let obstacle = describe_obstacle(workload, &member.revision, &copy);
    let done = if is_applied && copy.is_reduced_from(share.now) {
        let message = format!(
            "the member's admission allows {} of {} replicas",
            copy.wanted, share.now
        );
        Done {
            ready: has_rolled_out && count(copy.wanted) >= share.goal,
            ..Done::pending(Reason::ReducedByAdmission, message)
        }
    } else if let Some(sibling) = &assignment.awaited {
        Done::pending(
            Reason::WaitingForGroup,
            format!("the split {sibling} still runs there"),
        )
    } else if share.now > share.goal && *eligibility == Eligibility::Settling {
        Done::pending(Reason::Settling, "")
    } else if share.now > share.goal && *eligibility != Eligibility::Refusing {
        let message = obstacle
            .map(|obstacle| obstacle.message)
            .unwrap_or_default();
        Done::pending(Reason::WaitingForReplacements, message)
    } else if has_rolled_out && has_its_goal && raised_to.is_none() {
        of_running(assignment)?
    } else if let Some(obstacle) = obstacle {
        Done::pending(obstacle.reason, obstacle.message)
    } else {
        Done::pending(Reason::RollingOut, "")
    };
    Some(Ok(done))
}

/// The finding for a member that has no copy, and is to have none.
fn of_exclusion(assignment: &Assignment) -> Option<Done> {
    let sibling = assignment.excluded_by.as_ref()?;
    let message = format!("the split {sibling} cannot run there");
    assignment
        .is_targeted
        .then(|| Done::ready(Reason::ExcludedByGroup, message))
}

/// The finding for a copy that runs its whole share of the revision that it is to have.
fn of_running(assignment: &Assignment) -> Option<Done> {
    let member = assignment.observed();
    if assignment.member.wanted != Wanted::Present {
        return Some(Done::pending(Reason::WaitingForWave, ""));
    }
    if member.forbidden.is_empty() {
        return None;
    }
    let terms: Vec<String> = member.forbidden.iter().map(DependencyName::term).collect();
    let message = format!(
        "it lacks the rights to copy {}; run join for it, or see its SyncTarget",
        terms.join(" and ")
    );
    Some(Done::ready(Reason::MissingRights, message))
}

/// What keeps `copy` from its share until the user acts.
fn failure_of_copy(
    workload: &Workload,
    assignment: &Assignment,
    copy: &RolloutStatus,
) -> Option<Error> {
    let is_spilling = matches!(assignment.eligibility, Eligibility::Full(_))
        && assignment.share.goal < count(copy.wanted);
    let revision = &assignment.member.revision;
    if copy.is_overdue && copy.runs(revision) && !is_spilling {
        let cause = match describe_obstacle(workload, revision, copy) {
            Some(obstacle) => obstacle.message,
            None => "its pods are not available".into(),
        };
        let message = format!("progressDeadlineSeconds has passed: {cause}");
        return Some(Error::stall(Reason::ProgressDeadlineExceeded, message));
    }
    if let Some(floor) = assignment.raised_to
        && assignment.is_overruled()
    {
        let message = format!(
            "it needs {floor} replicas to take over from another member, and its autoscaler has \
             lowered them; raise that one's minReplicas until the move is over"
        );
        return Some(Error::wait(Reason::MemberAutoscaler, message));
    }
    None
}

/// Why the pods of `copy` do not start. Every pod waits for its sandbox at first, so that is
/// reported only if a likely cause is known.
fn describe_obstacle(workload: &Workload, revision: &str, copy: &RolloutStatus) -> Option<Note> {
    if !copy.runs(revision) {
        return None;
    }
    if let Some(obstacle) = copy.definite_obstacle() {
        return Some(Note::new(obstacle.cause.reason(), &obstacle.message));
    }
    if workload.uncopied.is_empty() {
        return None;
    }
    let needs = format!(
        "the member must have its own {}",
        workload.uncopied.join(" and ")
    );
    match copy.obstacles.first() {
        Some(obstacle) => Some(Note::new(
            Cause::NoSandbox.reason(),
            format!("{}; {needs}", obstacle.message),
        )),
        None if copy.is_overdue => Some(Note::new(Reason::ProgressDeadlineExceeded, needs)),
        None => None,
    }
}

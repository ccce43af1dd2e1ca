//! Turns a schedule, and what became of its orders, into placements, an outcome and Events.

use jiff::Timestamp;
use quintet::{
    children::Scaler,
    outcome::{Done, Error, Next, Outcome},
};

use super::{
    Assignment, Contact, Delivery, MEMBER_AUTOSCALER, Membership, NAME_TAKEN, Rival, Schedule,
    Workload, sites::reason, standing::Standing,
};
use crate::{
    api::split::{ABANDON_ANNOTATION, HeldBack, Placement},
    model::{
        pods::Cause,
        progress::{Counters, Progress, count, signed},
    },
};

const DEADLINE_EXCEEDED: &str = "ProgressDeadlineExceeded";

pub struct Report {
    pub placements: Vec<Placement>,
    /// The sums over the members that can be read.
    pub counters: Counters,
    /// Each of those has seen the present template and count.
    pub caught_up: bool,
    pub outcome: Outcome,
    /// The reasons and messages of Events, for what the outcome alone would leave unsaid.
    pub warnings: Vec<(&'static str, String)>,
}

/// What there is to say of one member. `None` if it runs its share and nothing is amiss.
type Finding = Option<Outcome>;

/// `deliveries` has an item for each assignment. A `workload` of `None` is being deleted.
pub fn report(
    workload: Option<&Workload>,
    schedule: &Schedule,
    deliveries: &[Delivery],
    now: Timestamp,
) -> Report {
    let hash = workload.map_or("", |workload| &workload.template.hash);
    let is_autoscaled = workload.is_some_and(|workload| workload.choices.member_autoscaling);
    let mut placements = Vec::new();
    let mut findings = Vec::new();
    let mut warnings: Vec<_> = schedule
        .given_up
        .iter()
        .map(|name| abandonment(name))
        .collect();
    for (assignment, delivery) in schedule.assignments.iter().zip(deliveries) {
        let finding = match (&assignment.site.conflict, workload) {
            (Some(conflict), _) => of_conflict(assignment, conflict),
            (None, None) if !assignment.view().is_up() => of_unread_in_deletion(assignment),
            (None, Some(_)) if !assignment.view().is_up() => of_unread(assignment),
            (None, _) => of_delivery(assignment, delivery)
                .or_else(|| of_copy(workload?, assignment, delivery)),
        };
        let placement = placement(assignment, delivery, &finding, is_autoscaled, now);
        warnings.extend(warning(assignment, placement.as_ref(), is_autoscaled));
        findings.push((
            assignment.view().name.as_str(),
            finding,
            placement.clone().and_then(|at| at.message),
        ));
        placements.extend(placement);
    }
    let copies = schedule
        .assignments
        .iter()
        .filter_map(|assignment| assignment.view().copy.as_ref());
    let counters = copies.map(|copy| copy.counters_for(hash)).sum();
    let outcome = conclude(&findings, schedule.unusable_target.as_ref(), counters);
    let caught_up = schedule
        .assignments
        .iter()
        .all(|assignment| has_caught_up(assignment, hash));
    Report {
        placements,
        counters,
        caught_up,
        outcome,
        warnings,
    }
}

fn abandonment(member: &str) -> (&'static str, String) {
    (
        "CopyAbandoned",
        format!("{member} is forgotten; if that cluster still exists, delete the copy there"),
    )
}

fn of_conflict(assignment: &Assignment, conflict: &Error) -> Finding {
    let matters = assignment.is_wanted || assignment.view().rival == Some(Rival::Silent);
    matters.then(|| Err(conflict.clone()))
}

/// Of a member that we cannot read.
fn of_unread(
    Assignment {
        site,
        share,
        is_wanted,
        ..
    }: &Assignment,
) -> Finding {
    let refusal = match &site.view.contact {
        Contact::Denied(error) | Contact::NoKubeconfig(error) => Some(error),
        _ => None,
    };
    let has_left = site.view.membership != Membership::Granted;
    Some(match refusal {
        Some(error) if share.now > 0 => Err(Error::wait(
            error.reason,
            format!("{error}; its share is frozen"),
        )),
        None if share.now > 0 => Ok(Done::pending(reason::UNREACHABLE, "")),
        _ if site.last.is(&[reason::UNVERIFIED]) => Ok(Done::ready(
            reason::UNVERIFIED,
            refusal.map(ToString::to_string).unwrap_or_default(),
        )),
        Some(error) if !site.last.may_have_a_copy() && *is_wanted => {
            Ok(Done::ready(error.reason, &error.message))
        }
        _ if !site.last.may_have_a_copy() => return None,
        Some(error) => Err(stranded(&site.view.name, &error.message, has_left)),
        // It may yet return, and be emptied.
        None if site.view.membership == Membership::Deleted => {
            Ok(Done::pending(reason::UNREACHABLE, ""))
        }
        // The replicas have been replaced, and nothing says that the old ones still run.
        None => Ok(Done::ready(reason::CLEANUP_PENDING, "")),
    })
}

fn stranded(member: &str, why: &str, has_left: bool) -> Error {
    let first = if has_left {
        ""
    } else {
        "delete its SyncTarget and "
    };
    let message = format!(
        "its copy cannot be removed: {why}. Mend that, or to leave the copy behind, {first}set the annotation \
         {ABANDON_ANNOTATION}={member}"
    );
    Error::wait(reason::STRANDED, message)
}

/// A deletion waits for every member that may have a copy.
fn of_unread_in_deletion(assignment: &Assignment) -> Finding {
    if assignment.view().contact == Contact::Connecting {
        return Some(Err(Error::requeue("Connecting", "it has not answered yet")));
    }
    let message = "it may still run a copy; if that member is gone for good, delete its SyncTarget";
    Some(of_unread(assignment)?.and_then(|_| Err(Error::wait(reason::MEMBER_UNREACHABLE, message))))
}

/// Of an order that failed, or was for nothing.
fn of_delivery(assignment: &Assignment, delivery: &Delivery) -> Finding {
    let Assignment {
        site,
        standing,
        share,
        ..
    } = assignment;
    let has_copy = site
        .view
        .copy
        .as_ref()
        .is_some_and(|copy| copy.wanted > 0 || copy.counters.replicas > 0);
    match delivery {
        // The others run its share. A name that is taken is still the user's to settle.
        Delivery::Failed(error)
            if *standing == Standing::Refusing
                && share.goal == 0
                && !has_copy
                && error.reason != NAME_TAKEN =>
        {
            Some(Ok(Done::ready(error.reason, &error.message)))
        }
        Delivery::Failed(error) => Some(Err(Error::wait(error.reason, &error.message))),
        _ if share.now == 0 && (has_copy || *delivery == Delivery::Pending) => {
            Some(Ok(Done::pending(reason::REMOVING, "")))
        }
        _ => None,
    }
}

/// Of a copy that is to run.
fn of_copy(workload: &Workload, assignment: &Assignment, delivery: &Delivery) -> Finding {
    let Assignment {
        site,
        standing,
        share,
        ..
    } = assignment;
    let copy = site.view.copy.clone().unwrap_or_default();
    let hash = &workload.template.hash;
    let is_spilling = matches!(standing, Standing::Full(_)) && share.goal < count(copy.wanted);
    let has_arrived = *delivery == Delivery::Done && copy.has_rolled_out(hash);
    let is_autoscaled = workload.choices.member_autoscaling;
    let obstacle = describe_obstacle(workload, &copy);
    let done = if share.now == 0 {
        return None;
    } else if copy.is_overdue && copy.runs(hash) && !is_spilling {
        let cause = obstacle.map_or("its pods are not available".into(), |(_, message)| message);
        return Some(Err(Error::stall(
            DEADLINE_EXCEEDED,
            format!("progressDeadlineSeconds has passed: {cause}"),
        )));
    } else if let Some(floor) = assignment.raised_to.filter(|_| assignment.is_overruled()) {
        let message = format!(
            "it needs {floor} replicas to take over from another member, and its autoscaler has lowered them; \
             raise that one's minReplicas until the move is over"
        );
        return Some(Err(Error::wait(MEMBER_AUTOSCALER, message)));
    } else if *delivery == Delivery::Done && is_reduced(&copy, share.now) {
        let message = format!(
            "the member's admission allows {} of {} replicas",
            copy.wanted, share.now
        );
        Done {
            ready: has_arrived && count(copy.wanted) >= share.goal,
            ..Done::pending("ReducedByAdmission", message)
        }
    } else if share.now > share.goal && *standing == Standing::Settling {
        Done::pending("Settling", "")
    } else if share.now > share.goal && *standing != Standing::Refusing {
        Done::pending(
            "WaitingForReplacements",
            obstacle.map(|(_, message)| message).unwrap_or_default(),
        )
    } else if has_arrived
        && (is_autoscaled || copy.meets(signed(share.goal)))
        && assignment.raised_to.is_none()
    {
        return None;
    } else {
        let (reason, message) = obstacle.unwrap_or(("RollingOut", String::new()));
        Done::pending(reason, message)
    };
    Some(Ok(done))
}

fn is_reduced(copy: &Progress, ordered: u32) -> bool {
    copy.ordered == Some(signed(ordered)) && count(copy.wanted) < ordered
}

/// Every pod waits for its sandbox at first, so that is worth a word only if we know of a likely cause.
fn describe_obstacle(workload: &Workload, copy: &Progress) -> Option<(&'static str, String)> {
    let obstacle = copy
        .obstacles
        .iter()
        .min_by_key(|obstacle| obstacle.cause == Cause::NoSandbox);
    let needs = format!(
        "the member must have its own {}",
        workload.uncopied.join(" and ")
    );
    match obstacle {
        _ if !copy.runs(&workload.template.hash) => None,
        Some(obstacle) if obstacle.cause != Cause::NoSandbox => {
            Some((obstacle.cause.reason(), obstacle.message.clone()))
        }
        _ if workload.uncopied.is_empty() => None,
        Some(obstacle) => Some((
            obstacle.cause.reason(),
            format!("{}; {needs}", obstacle.message),
        )),
        None => copy.is_overdue.then_some((DEADLINE_EXCEEDED, needs)),
    }
}

/// `None` if there is nothing to record of this member.
fn placement(
    assignment: &Assignment,
    delivery: &Delivery,
    finding: &Finding,
    is_autoscaled: bool,
    now: Timestamp,
) -> Option<Placement> {
    let Assignment { site, share, .. } = assignment;
    // A deletion waits for it. Nothing has been learned, so the record must not say that it has no copy.
    if site.view.contact == Contact::Connecting && matches!(finding, Some(Err(_))) {
        return site.last.may_have_a_copy().then(|| Placement {
            target: site.view.name.clone(),
            ..site.last.clone()
        });
    }
    let copy = site.view.copy.clone().unwrap_or_default();
    let replicas = match delivery {
        _ if !site.view.is_up() && share.now > 0 => site.last.replicas.max(signed(share.now)),
        Delivery::Failed(error) if was_refused(error) => copy.wanted,
        Delivery::Done if is_reduced(&copy, share.now) => copy.wanted,
        _ if is_autoscaled && site.view.copy.is_some() && share.now > 0 => copy.wanted,
        _ => signed(share.now),
    };
    let (reason, message) = match finding {
        // The reason is all that records a copy which is to have no replicas.
        Some(Err(error)) if share.now == 0 && *delivery != Delivery::Done => {
            (Some(reason::REMOVING), &*error.message)
        }
        Some(Ok(done)) => (Some(done.reason.name()), done.message.as_str()),
        Some(Err(error)) => (Some(error.reason.name()), error.message.as_str()),
        None => (None, ""),
    };
    // The pods that showed why it is full go with their replicas.
    let message = match message {
        "" if share.held_back == Some(HeldBack::Full) => copy
            .obstacles
            .first()
            .map(|obstacle| obstacle.message.clone())
            .or(site.last.message.clone()),
        "" => None,
        message => Some(message.into()),
    };
    let since = if site.last.held_back == share.held_back {
        site.last.held_back_since
    } else {
        None
    };
    (share.now > 0 || reason.is_some() || share.held_back.is_some()).then(|| Placement {
        target: site.view.name.clone(),
        replicas,
        share: Some(signed(share.goal)),
        ready_replicas: copy.counters.ready_replicas,
        reason: reason.map(Into::into),
        message,
        raised_to: assignment.raised_to.map(signed),
        cluster_id: site
            .view
            .cluster_id
            .clone()
            .or(site.last.cluster_id.clone()),
        server: site.view.server.clone().or(site.last.server.clone()),
        shortfall: site.last.shortfall,
        held_back: share.held_back,
        held_back_since: share.held_back.map(|_| since.unwrap_or(now)),
    })
}

/// After any other failure the write may have landed.
fn was_refused(error: &Error) -> bool {
    [NAME_TAKEN, MEMBER_AUTOSCALER].contains(&error.reason.name())
        || error.is_contested()
        || error.code.is_some_and(|code| (400..500).contains(&code))
}

fn warning(
    assignment: &Assignment,
    placement: Option<&Placement>,
    autoscaled: bool,
) -> Option<(&'static str, String)> {
    let Assignment { site, share, .. } = assignment;
    let name = &site.view.name;
    let lost = count(site.last.share.unwrap_or(0)).saturating_sub(share.goal);
    let why = placement.and_then(|at| at.message.as_deref());
    match assignment.standing {
        Standing::Failed if lost > 0 => {
            return Some((
                "FailedOver",
                format!("{name} is down; {lost} replicas move"),
            ));
        }
        Standing::Full(_) | Standing::Refusing if lost > 0 => {
            let why = why.unwrap_or("they do not become available");
            return Some((
                "Spilled",
                format!("{name} cannot run {lost} replicas, which move: {why}"),
            ));
        }
        _ => {}
    }
    let copy = site.view.copy.as_ref()?;
    if let Some(Scaler::Other(manager)) = &copy.scaler
        && !autoscaled
        && copy.ordered.is_some_and(|ordered| ordered != copy.wanted)
    {
        let message = format!(
            "{name}: {manager} has scaled the copy to {}, which is undone; to allow that, set spec.memberAutoscaling",
            copy.wanted
        );
        return Some(("Rescaled", message));
    }
    let obstacle = copy
        .obstacles
        .iter()
        .find(|obstacle| obstacle.cause != Cause::NoSandbox)?;
    let is_new = placement.is_some_and(|at| at.reason != site.last.reason);
    is_new.then(|| {
        (
            obstacle.cause.reason(),
            format!("{name}: {}", obstacle.message),
        )
    })
}

/// Each finding comes with its member's name and its placement's message.
fn conclude(
    findings: &[(&str, Finding, Option<String>)],
    unusable: Option<&Error>,
    counters: Counters,
) -> Outcome {
    let errors = findings
        .iter()
        .filter_map(|(name, finding, _)| Some(finding.clone()?.err()?.context(name)));
    if let Some(error) = unusable
        .cloned()
        .into_iter()
        .chain(errors)
        .min_by_key(|error| error.next != Next::Stall)
    {
        return Err(error);
    }
    let mut is_ready = true;
    let mut notes = Vec::new();
    for (name, finding, message) in findings {
        let done = finding.as_ref().and_then(|finding| finding.as_ref().ok());
        is_ready &= done.is_none_or(|done| done.ready);
        let words: Vec<&str> = done
            .map(|done| done.reason.name())
            .into_iter()
            .chain(message.as_deref())
            .collect();
        if !words.is_empty() {
            notes.push(format!("{name}: {}", words.join(": ")));
        }
    }
    if is_ready {
        notes.insert(
            0,
            format!("{} replicas are available", counters.available_replicas),
        );
        Ok(Done::ready("Available", notes.join("; ")))
    } else {
        Ok(Done::pending("Progressing", notes.join("; ")))
    }
}

fn has_caught_up(assignment: &Assignment, template: &str) -> bool {
    let Assignment {
        site,
        share,
        standing,
        ..
    } = assignment;
    let replicas = if *standing == Standing::Refusing {
        share.goal
    } else {
        share.now
    };
    let has_seen = |copy: &Progress| copy.meets(signed(replicas)) && copy.runs(template);
    !site.view.is_up() || site.view.copy.as_ref().map_or(replicas == 0, has_seen)
}

//! Moves under `memberAutoscaling`, where a share says nothing of how many replicas a copy runs.

use super::{
    assignment::Assignment,
    eligibility::Eligibility,
    webster::{Recipient, redivide, sum},
};
use crate::model::rollout_status::count;

/// Raises the copies that stay by what the leaving copies really run, and keeps the leaving copies
/// until those replicas are available.
pub fn hand_over(assignments: &mut [Assignment]) {
    let floors = floors(assignments);
    let has_leaving_pods = assignments
        .iter()
        .any(|assignment| assignment.share.goal == 0 && assignment.observed().replicas() > 0);
    let is_replaced = assignments
        .iter()
        .zip(&floors)
        .all(|(assignment, &floor)| has_reached(assignment, floor, has_leaving_pods));
    for (assignment, floor) in assignments.iter_mut().zip(floors) {
        assignment.raised_to = if floor > 0 && !is_replaced {
            Some(floor)
        } else {
            None
        };
        assignment.share.now = replicas_now(assignment, is_replaced);
    }
}

/// What each copy must run at least, which is nothing unless a move is under way.
fn floors(assignments: &[Assignment]) -> Vec<u32> {
    let is_moving = assignments.iter().any(|assignment| {
        assignment.member.last.raised_to.is_some()
            || (is_leaving(assignment) && running(assignment) > 0)
    });
    let has_successor = assignments
        .iter()
        .any(|assignment| assignment.share.goal > 0);
    if !is_moving || !has_successor {
        return vec![0; assignments.len()];
    }
    let loads: Vec<u32> = assignments.iter().map(load).collect();
    let recipients: Vec<Recipient> = assignments.iter().map(recipient).collect();
    let total = sum(&loads).try_into().unwrap_or(u32::MAX);
    let floors = redivide(total, &recipients, &loads, &loads);
    // If the members that stay have no room for the whole load, every member keeps its own.
    if sum(&floors) < sum(&loads) {
        loads
    } else {
        floors
    }
}

/// Whether a member has done its part of the move.
fn has_reached(assignment: &Assignment, floor: u32, has_leaving_pods: bool) -> bool {
    if assignment.share.goal == 0 {
        return floor == 0;
    }
    if assignment.is_overruled() && !has_leaving_pods {
        return true;
    }
    let is_frozen_above_floor = !assignment.observed().is_up() && floor <= running(assignment);
    available(assignment) >= floor.max(1) || is_frozen_above_floor
}

fn replicas_now(assignment: &Assignment, is_replaced: bool) -> u32 {
    let share = assignment.share;
    match assignment.eligibility {
        Eligibility::Refusing => share.now,
        _ if share.goal > 0 => share.goal,
        Eligibility::Settling => share.now,
        _ if is_replaced => 0,
        _ => assignment.observed().replicas(),
    }
}

/// Whether the member loses its share in this very plan.
fn is_leaving(assignment: &Assignment) -> bool {
    assignment.share.goal == 0 && assignment.member.last.share.is_some_and(|share| share > 0)
}

fn running(assignment: &Assignment) -> u32 {
    let observed = assignment.observed();
    if observed.is_up() {
        observed.replicas()
    } else {
        count(assignment.member.last.replicas)
    }
}

fn available(assignment: &Assignment) -> u32 {
    let Some(copy) = &assignment.observed().copy else {
        return 0;
    };
    count(copy.counters.available_replicas.min(copy.wanted))
}

/// The replicas that a member is responsible for. Those of a member that left earlier are already
/// in the other members' floors.
fn load(assignment: &Assignment) -> u32 {
    match assignment.member.last.raised_to.map(count) {
        Some(floor) if is_leaving(assignment) => floor.max(running(assignment)),
        Some(floor) => floor,
        None if assignment.share.goal > 0 || is_leaving(assignment) => running(assignment),
        None => 0,
    }
}

/// How much of the whole load a member can take.
fn recipient(assignment: &Assignment) -> Recipient {
    let max = if assignment.share.goal == 0 {
        0
    } else if !assignment.observed().is_up() {
        load(assignment)
    } else if let Eligibility::Full(runnable) = assignment.eligibility {
        // A full member's share says nothing of its room, but its available replicas do.
        runnable.max(available(assignment))
    } else {
        u32::MAX
    };
    Recipient {
        weight: assignment.share.goal,
        min: 0,
        max,
        tie_break: 0,
    }
}

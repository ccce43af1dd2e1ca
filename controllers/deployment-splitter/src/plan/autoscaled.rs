//! Moves under `memberAutoscaling`, where a share says nothing of how many replicas a copy runs.

use super::{
    Assignment,
    standing::Standing,
    webster::{Claim, redivide, sum},
};
use crate::model::progress::count;

/// Raises the copies that stay by what the leaving ones really run, and keeps those until that is available.
pub fn hand_over(assignments: &mut [Assignment]) {
    let is_moving = assignments
        .iter()
        .any(|it| it.site.last.raised_to.is_some() || (is_leaving(it) && runs(it) > 0));
    let has_successor = assignments.iter().any(|it| it.share.goal > 0);
    let loads: Vec<u32> = assignments.iter().map(load).collect();
    let floors = if is_moving && has_successor {
        reassign(assignments, &loads)
    } else {
        vec![0; loads.len()]
    };
    let has_pods_at_stake = assignments
        .iter()
        .any(|it| it.share.goal == 0 && it.site.view.replicas() > 0);
    let is_replaced = assignments
        .iter()
        .zip(&floors)
        .all(|(it, &floor)| match it.share.goal {
            0 => floor == 0,
            _ if it.is_overruled() && !has_pods_at_stake => true,
            _ => available(it) >= floor.max(1) || (!it.site.view.is_up() && floor <= runs(it)),
        });
    for (it, floor) in assignments.iter_mut().zip(floors) {
        it.raised_to = (floor > 0 && !is_replaced).then_some(floor);
        if it.share.goal == 0 && !matches!(it.standing, Standing::Settling | Standing::Refusing) {
            it.share.now = if is_replaced {
                0
            } else {
                it.site.view.replicas()
            };
        } else if it.share.goal > 0 && it.standing != Standing::Refusing {
            it.share.now = it.share.goal;
        }
    }
}

/// Whether it loses its share in this very plan.
fn is_leaving(it: &Assignment) -> bool {
    it.share.goal == 0 && it.site.last.share.is_some_and(|share| share > 0)
}

fn runs(it: &Assignment) -> u32 {
    if it.site.view.is_up() {
        it.site.view.replicas()
    } else {
        count(it.site.last.replicas)
    }
}

fn available(it: &Assignment) -> u32 {
    it.site.view.copy.as_ref().map_or(0, |copy| {
        count(copy.counters.available_replicas.min(copy.wanted))
    })
}

/// The replicas that it answers for. Those of a member that left earlier are already in the others' floors.
fn load(it: &Assignment) -> u32 {
    match it.site.last.raised_to.map(count) {
        Some(floor) if is_leaving(it) => floor.max(runs(it)),
        Some(floor) => floor,
        None if it.share.goal > 0 || is_leaving(it) => runs(it),
        None => 0,
    }
}

/// The loads once the leaving members have none. If the others have no room for that, all stay as they are.
fn reassign(assignments: &[Assignment], loads: &[u32]) -> Vec<u32> {
    let claim = |(it, &load): (&Assignment, &u32)| {
        let max = match it.standing {
            _ if it.share.goal == 0 => 0,
            _ if !it.site.view.is_up() => load,
            // A full member's share says nothing of its room, but what it has running does.
            Standing::Full(room) => room.max(available(it)),
            _ => u32::MAX,
        };
        Claim {
            weight: it.share.goal,
            min: 0,
            max,
            tie_break: 0,
        }
    };
    let claims: Vec<Claim> = assignments.iter().zip(loads).map(claim).collect();
    let floors = redivide(
        sum(loads).try_into().unwrap_or(u32::MAX),
        &claims,
        loads,
        loads,
    );
    if sum(&floors) < sum(loads) {
        loads.to_vec()
    } else {
        floors
    }
}

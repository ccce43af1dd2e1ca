//! Divides a total over the members, and says how far each may shrink now.

use quintet::{
    meta::{Key, Labels, sha256},
    outcome::{Error, Result},
};

use super::{
    Targets,
    standing::Standing,
    webster::{Claim, divide, redivide, sum},
};
use crate::api::{split::HeldBack, target::NAMESPACES_ANNOTATION};

/// A member, as far as the division needs to know it.
#[derive(Clone, Debug)]
pub struct Member {
    pub name: String,
    pub labels: Labels,
    pub standing: Standing,
    pub cordoned: bool,
    /// From the last plan.
    pub share: u32,
    pub held_back: Option<HeldBack>,
    /// What its copy asks for.
    pub holds: u32,
    pub available: u32,
    /// Its copy is in the middle of a rollout.
    pub is_rolling: bool,
    /// How many replicas its nodes could take beside our other workloads, if that is known.
    pub room: Option<u32>,
}

pub struct Wish<'a> {
    pub workload: &'a Key,
    pub replicas: u32,
    pub targets: &'a Targets,
    pub failback: bool,
    /// From the last plan. Without one, what runs stays where it is.
    pub basis: Option<&'a str>,
}

#[derive(Debug)]
pub struct Division {
    pub basis: String,
    /// One for each member.
    pub shares: Vec<Share>,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Share {
    pub goal: u32,
    /// What its copy is to ask for now. That is above the goal while replicas wait for their replacements elsewhere,
    /// and in a member that is owed more than it is trusted with.
    pub now: u32,
    pub held_back: Option<HeldBack>,
}

pub fn plan(wish: &Wish, members: &[Member]) -> Result<Division> {
    let Goals {
        basis,
        replicas: goals,
        held_back,
    } = goals(wish, members)?;
    let dues = dues(wish, members, &goals);
    let kept: Vec<u32> = members
        .iter()
        .zip(&dues)
        .map(|(member, &due)| kept(member, due))
        .collect();
    let now = make_before_break(wish.replicas, members, &goals, &kept);
    let shares = (0..members.len()).map(|i| Share {
        goal: goals[i],
        now: now[i],
        held_back: held_back[i],
    });
    Ok(Division {
        basis,
        shares: shares.collect(),
    })
}

/// Each list has an item for each member.
struct Goals {
    basis: String,
    replicas: Vec<u32>,
    held_back: Vec<Option<HeldBack>>,
}

fn goals(wish: &Wish, members: &[Member]) -> Result<Goals> {
    let total = wish.replicas;
    let configured: Vec<Claim> = members
        .iter()
        .map(|member| wish.targets.claim(wish.workload, member))
        .collect();
    let basis = basis(members, &configured);
    let is_leaving = |standing| {
        matches!(
            standing,
            Standing::Failed | Standing::Draining | Standing::Removed
        )
    };
    let is_evacuating = members
        .iter()
        .any(|member| member.share > 0 && is_leaving(member.standing));
    let claims = |at_a_pinch| -> Vec<Claim> {
        members
            .iter()
            .zip(&configured)
            .map(|(member, &claim)| limit(claim, member, at_a_pinch))
            .collect()
    };
    let mut preferred = claims(false);
    let previous = members
        .iter()
        .map(|member| member.share)
        .collect::<Vec<_>>();
    // Only when many workloads move at once. Otherwise a full member may be about to add nodes.
    for (claim, member) in preferred.iter_mut().zip(members).filter(|_| is_evacuating) {
        claim.max = claim.max.min(
            member
                .room
                .unwrap_or(u32::MAX)
                .max(member.share)
                .max(claim.min),
        );
    }
    let reachable = members
        .iter()
        .zip(&preferred)
        .filter(|(member, _)| member.standing != Standing::Unreachable);
    let least: u64 = reachable.map(|(_, claim)| u64::from(claim.min)).sum();
    if least > total.into() {
        let message =
            format!("the targets' minimums add up to {least}, more than the {total} replicas");
        return Err(Error::wait("MinimumsExceedTotal", message));
    }

    let reconfigured = wish.basis.is_some_and(|old| old != basis);
    let changes = reconfigured || sum(&previous) != u64::from(total);
    let held_back: Vec<_> = members
        .iter()
        .map(|member| held_back(member, changes))
        .collect();
    let has_returned = |(member, now): (&Member, &Option<HeldBack>)| match member
        .held_back
        .filter(|_| now.is_none())
    {
        Some(HeldBack::Failed | HeldBack::Full | HeldBack::Refusing) => wish.failback,
        was_held_back => was_held_back.is_some(),
    };
    let available: Vec<u32> = members.iter().map(|member| member.available).collect();
    let mut goals = if reconfigured || members.iter().zip(&held_back).any(has_returned) {
        divide(total, &preferred)
    } else {
        redivide(total, &preferred, &previous, &available)
    };
    if sum(&goals) < total.into() {
        goals = redivide(total, &claims(true), &goals, &available);
    }
    if sum(&goals) < total.into() {
        let message = format!(
            "only {} of {total} replicas have a place; a member must be Ready and schedulable, match \
             spec.targets with room to spare, and list {} in its annotation {NAMESPACES_ANNOTATION}",
            sum(&goals),
            wish.workload.namespace
        );
        return Err(Error::wait("NoEligibleTarget", message));
    }
    Ok(Goals {
        basis,
        replicas: goals,
        held_back,
    })
}

/// The goals as they will be once the members that are settling or refusing have proved themselves.
fn dues(wish: &Wish, members: &[Member], present: &[u32]) -> Vec<u32> {
    let is_on_probation =
        |member: &Member| matches!(member.standing, Standing::Settling | Standing::Refusing);
    if !members.iter().any(is_on_probation) {
        return present.to_vec();
    }
    let mut members = members.to_vec();
    for member in members.iter_mut().filter(|member| is_on_probation(member)) {
        member.held_back = held_back(member, false);
        member.standing = Standing::Open;
    }
    goals(wish, &members).map_or_else(|_| present.to_vec(), |later| later.replicas)
}

/// What a member is told to run whatever its goal. Nobody relies on those replicas.
fn kept(member: &Member, due: u32) -> u32 {
    match member.standing {
        // Pods that have survived an outage are not stopped only to be started again.
        Standing::Settling => due.min(member.holds),
        // To go on asking is the only way to learn that it has stopped refusing.
        Standing::Refusing => due,
        _ => 0,
    }
}

/// A replica is given up only while enough others are available. An unavailable one can go at
/// once, except during a rollout: the member would then take its `maxUnavailable` off the lower
/// count, again and again.
fn make_before_break(total: u32, members: &[Member], goals: &[u32], kept: &[u32]) -> Vec<u32> {
    let counted = |i: usize| {
        let member = &members[i];
        if member.is_rolling && member.holds > goals[i] {
            member.holds
        } else {
            member.available
        }
    };
    let unrelied = |i: usize| counted(i).min(kept[i]).saturating_sub(goals[i]);
    let relied: Vec<u32> = (0..members.len())
        .map(|i| counted(i) - unrelied(i))
        .collect();
    let mut surplus = u32::try_from(sum(&relied).saturating_sub(total.into())).unwrap_or(u32::MAX);
    let now = (0..members.len()).map(|i| {
        let least = goals[i].max(kept[i]);
        let excess = counted(i).saturating_sub(least);
        let spared = excess.min(surplus);
        surplus -= spared;
        least + excess - spared
    });
    now.collect()
}

fn basis(members: &[Member], claims: &[Claim]) -> String {
    let matched = members
        .iter()
        .zip(claims)
        .filter(|(_, claim)| claim.max > 0);
    let terms: Vec<String> = matched
        .map(|(it, claim)| format!("{} {} {} {}", it.name, claim.weight, claim.min, claim.max))
        .collect();
    sha256(terms.join(","))[..16].into()
}

/// `at_a_pinch`, replicas that fit nowhere else may stay with a member in trouble.
fn limit(claim: Claim, member: &Member, at_a_pinch: bool) -> Claim {
    let ceiling = match (member.standing, at_a_pinch) {
        (Standing::Unreachable, _) if claim.max > 0 => {
            return Claim {
                min: member.share,
                max: member.share,
                ..claim
            };
        }
        (Standing::Draining | Standing::Removed | Standing::Barred | Standing::Unreachable, _)
        | (Standing::Failed | Standing::Settling, false) => 0,
        (Standing::Failed, true) => member.share,
        (Standing::Full(room), false) => room,
        (Standing::Refusing, false) => member.holds,
        (Standing::Open, _)
        | (Standing::Settling | Standing::Full(_) | Standing::Refusing, true) => u32::MAX,
    };
    let ceiling = if member.cordoned {
        ceiling.min(member.share)
    } else {
        ceiling
    };
    Claim {
        min: claim.min.min(ceiling),
        max: claim.max.min(ceiling),
        ..claim
    }
}

/// A member that was merely unreachable is owed a rebalance only if it missed some of the `changes`.
fn held_back(member: &Member, changes: bool) -> Option<HeldBack> {
    match member.standing {
        Standing::Failed | Standing::Settling => Some(HeldBack::Failed),
        Standing::Full(_) => Some(HeldBack::Full),
        Standing::Refusing | Standing::Barred => Some(HeldBack::Refusing),
        Standing::Removed => None,
        Standing::Unreachable => member
            .held_back
            .or(changes.then_some(HeldBack::Unreachable)),
        Standing::Draining => Some(HeldBack::Cordoned),
        Standing::Open => member.cordoned.then_some(HeldBack::Cordoned),
    }
}

//! How many replicas each member should run now. Splits and roots share this plan.

mod targets;
#[cfg(test)]
mod tests;
mod webster;

use quintet::{Error, Key, Labels, Result, sha256};

pub use self::targets::Targets;
use self::webster::{Claim, divide, redivide, sum};
use crate::api::{split::HeldBack, target::NAMESPACES_ANNOTATION};

/// Whether a member can run this workload's replicas.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Standing {
    Open,
    Draining,
    /// Its share is frozen: the replicas may well be running.
    Unreachable,
    /// Unreachable for so long that its share moves.
    Failed,
    /// Back from a failure, but not yet for long enough.
    Settling,
    /// Only so many replicas find a node.
    Full(u32),
}

/// A member that grants the workload's namespace.
#[derive(Clone, Debug)]
pub struct Member {
    pub name: String,
    pub labels: Labels,
    pub standing: Standing,
    pub cordoned: bool,
    /// From the last plan.
    pub share: u32,
    pub held_back: Option<HeldBack>,
    pub available: u32,
    /// What its copy asks for, if that is in the middle of a rollout.
    pub rolling: Option<u32>,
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
    /// Above the goal while replicas wait for their replacements elsewhere.
    pub now: u32,
    pub held_back: Option<HeldBack>,
}

pub fn plan(wish: &Wish, members: &[Member]) -> Result<Division> {
    let total = wish.replicas;
    let configured: Vec<Claim> = members.iter().map(|member| wish.targets.claim(wish.workload, member)).collect();
    let basis = basis(members, &configured);
    let is_evacuating =
        members.iter().any(|it| it.share > 0 && matches!(it.standing, Standing::Failed | Standing::Draining));
    let claims = |at_a_pinch| -> Vec<Claim> {
        members.iter().zip(&configured).map(|(member, &claim)| limit(claim, member, at_a_pinch)).collect()
    };
    let (mut preferred, previous) = (claims(false), members.iter().map(|member| member.share).collect::<Vec<_>>());
    // Only when many workloads move at once. Otherwise a full member may be about to add nodes.
    for (claim, member) in preferred.iter_mut().zip(members).filter(|_| is_evacuating) {
        claim.max = claim.max.min(member.room.unwrap_or(u32::MAX).max(member.share).max(claim.min));
    }
    let reachable = members.iter().zip(&preferred).filter(|(member, _)| member.standing != Standing::Unreachable);
    let least: u64 = reachable.map(|(_, claim)| u64::from(claim.min)).sum();
    if least > total.into() {
        let message = format!("the targets' minimums add up to {least}, more than the {total} replicas");
        return Err(Error::wait("MinimumsExceedTotal", message));
    }

    let reconfigured = wish.basis.is_some_and(|old| old != basis);
    let changes = reconfigured || sum(&previous) != u64::from(total);
    let held_back: Vec<_> = members.iter().map(|member| held_back(member, changes)).collect();
    let has_returned = |(member, now): (&Member, &Option<HeldBack>)| match member.held_back.filter(|_| now.is_none()) {
        Some(HeldBack::Failed | HeldBack::Full) => wish.failback,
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

    let now = make_before_break(total, members, &goals);
    let shares =
        goals.into_iter().zip(now).zip(held_back).map(|((goal, now), held_back)| Share { goal, now, held_back });
    Ok(Division { basis, shares: shares.collect() })
}

/// A replica is given up only while enough others are available. An unavailable one can go at
/// once, except during a rollout: the member would then take its `maxUnavailable` off the lower
/// count, again and again.
fn make_before_break(total: u32, members: &[Member], goals: &[u32]) -> Vec<u32> {
    let counted =
        |(member, &goal): (&Member, &u32)| member.rolling.filter(|&held| held > goal).unwrap_or(member.available);
    let counted: Vec<u32> = members.iter().zip(goals).map(counted).collect();
    let mut surplus = u32::try_from(sum(&counted).saturating_sub(total.into())).unwrap_or(u32::MAX);
    let now = counted.iter().zip(goals).map(|(counted, &goal)| {
        let excess = counted.saturating_sub(goal);
        let spared = excess.min(surplus);
        surplus -= spared;
        goal + excess - spared
    });
    now.collect()
}

pub fn count(number: i32) -> u32 {
    number.try_into().unwrap_or(0)
}

fn basis(members: &[Member], claims: &[Claim]) -> String {
    let matched = members.iter().zip(claims).filter(|(_, claim)| claim.max > 0);
    let terms: Vec<String> =
        matched.map(|(it, claim)| format!("{} {} {} {}", it.name, claim.weight, claim.min, claim.max)).collect();
    sha256(terms.join(","))[..16].into()
}

/// `at_a_pinch`, replicas that fit nowhere else may stay with a member in trouble.
fn limit(claim: Claim, member: &Member, at_a_pinch: bool) -> Claim {
    let ceiling = match (member.standing, at_a_pinch) {
        (Standing::Unreachable, _) if claim.max > 0 => return Claim { min: member.share, max: member.share, ..claim },
        (Standing::Draining | Standing::Unreachable, _) | (Standing::Failed | Standing::Settling, false) => 0,
        (Standing::Failed, true) => member.share,
        (Standing::Full(room), false) => room,
        (Standing::Open, _) | (Standing::Settling | Standing::Full(_), true) => u32::MAX,
    };
    let ceiling = if member.cordoned { ceiling.min(member.share) } else { ceiling };
    Claim { min: claim.min.min(ceiling), max: claim.max.min(ceiling), ..claim }
}

/// A member that was merely unreachable is owed a rebalance only if it missed some of the `changes`.
fn held_back(member: &Member, changes: bool) -> Option<HeldBack> {
    match member.standing {
        Standing::Failed | Standing::Settling => Some(HeldBack::Failed),
        Standing::Full(_) => Some(HeldBack::Full),
        Standing::Unreachable => member.held_back.or(changes.then_some(HeldBack::Unreachable)),
        Standing::Draining => Some(HeldBack::Cordoned),
        Standing::Open => member.cordoned.then_some(HeldBack::Cordoned),
    }
}

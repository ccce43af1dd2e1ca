//! Divides a total over the members, and says how far each copy may shrink now.

use quintet::{
    meta::{Key, Labels, sha256},
    outcome::{Error, Result},
};

use super::{
    eligibility::Eligibility,
    webster::{self, Recipient, sum},
};
use crate::{
    api::{
        Reason,
        names::NAMESPACES_ANNOTATION,
        split::{HeldBack, Mode},
    },
    model::{rollout_status::count, targets::Targets},
};

/// A member, as far as the division needs to know it.
#[derive(Clone, Debug)]
pub struct Candidate {
    pub name: String,
    pub labels: Labels,
    pub eligibility: Eligibility,
    pub cordoned: bool,
    /// The share in the last plan.
    pub share: u32,
    /// Why the last plan held the member back.
    pub held_back: Option<HeldBack>,
    /// The `spec.replicas` of the copy.
    pub replicas: u32,
    pub available: u32,
    /// Whether the copy is in the middle of a rollout.
    pub is_rolling: bool,
    /// How many replicas the nodes could take beside the other workloads, if that is known.
    pub room: Option<u32>,
    /// Whether the workload has told its group that it cannot run in the member.
    pub is_unfit: bool,
    /// Another split of the group, which cannot run in the member.
    pub excluded_by: Option<String>,
}

/// What is to be divided, and by which rules.
pub struct PlanInput<'a> {
    pub workload: &'a Key,
    pub replicas: u32,
    /// Set if an autoscaler has chosen `replicas`: so many must find a place, and the rest may.
    pub autoscaler_min: Option<u32>,
    pub mode: Mode,
    /// Whether each member that is used gets at least one replica.
    pub is_grouped: bool,
    pub targets: &'a Targets,
    pub failback: bool,
    /// The basis of the last plan. If there is none, what runs stays where it is.
    pub basis: Option<&'a str>,
}

/// The result of [`divide`].
#[derive(Debug)]
pub struct Division {
    /// A hash of the members and their weights and bounds.
    pub basis: String,
    /// A share for each member.
    pub shares: Vec<Share>,
}

/// One member's part of the total.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Share {
    /// The replicas that the copy has once every move is over.
    pub goal: u32,
    /// The replicas that the copy is to have now. That is above the goal while replicas wait for
    /// their replacements elsewhere, and in a member that is settling or refusing.
    pub now: u32,
    pub held_back: Option<HeldBack>,
}

/// The goals of all members. Each list has an item for each member.
struct Goals {
    basis: String,
    /// The replicas that must stay available.
    total: u32,
    replicas: Vec<u32>,
    held_back: Vec<Option<HeldBack>>,
}

/// Divides the replicas. Fails if they do not fit the targets' bounds.
pub fn divide(input: &PlanInput, members: &[Candidate]) -> Result<Division> {
    let mut members = members.to_vec();
    if input.mode == Mode::Duplicated {
        // No other member would take the replicas that one cannot run, so it keeps trying.
        for member in &mut members {
            if let Eligibility::Full(_) | Eligibility::Refusing = member.eligibility {
                member.eligibility = Eligibility::Eligible;
            }
        }
    }
    let members = &members;
    let Goals {
        basis,
        total,
        replicas: goals,
        held_back,
    } = goals(input, members)?;
    let eventual = eventual_goals(input, members, &goals);
    let on_trial: Vec<u32> = members
        .iter()
        .zip(eventual)
        .map(|(member, goal)| trial_replicas(member, goal))
        .collect();
    let now = make_before_break(total, members, &goals, &on_trial);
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

/// The weight and the bounds that `targets` give `member`.
pub fn recipient(targets: &Targets, workload: &Key, member: &Candidate) -> Recipient {
    // This differs between workloads, so that their odd replicas do not all land on one member.
    let hash = sha256(format!("{workload}/{}", member.name));
    let tie_break = u64::from_str_radix(&hash[..16], 16).unwrap_or_default();
    match targets.find(&member.name, &member.labels) {
        Some(target) if member.eligibility != Eligibility::Removed => {
            let weight = target.weight.map_or(1, count);
            let min = target.min.map_or(0, count);
            let max = if weight == 0 {
                min
            } else {
                target.max.map_or(u32::MAX, count)
            };
            Recipient {
                weight,
                min,
                max,
                tie_break,
            }
        }
        _ => Recipient {
            weight: 0,
            min: 0,
            max: 0,
            tie_break,
        },
    }
}

/// The weight and the bounds of `member`, by the targets, the mode and the group.
fn configure(input: &PlanInput, member: &Candidate) -> Recipient {
    let mut recipient = recipient(input.targets, input.workload, member);
    if member.excluded_by.is_some() {
        recipient.min = 0;
        recipient.max = 0;
    } else if input.mode == Mode::Duplicated {
        recipient.min = input.replicas.clamp(recipient.min, recipient.max);
        recipient.max = recipient.min;
    } else if input.is_grouped {
        recipient.min = recipient.min.max(input.replicas.min(recipient.max).min(1));
    }
    recipient
}

fn goals(input: &PlanInput, members: &[Candidate]) -> Result<Goals> {
    let configured: Vec<Recipient> = members
        .iter()
        .map(|member| configure(input, member))
        .collect();
    let mut preferred = limit_each(&configured, members, Limits::Preferred);
    // Room counts only when many workloads move at once. Otherwise a full member may be about to
    // add nodes.
    if members.iter().any(is_being_evacuated) {
        limit_to_room(&mut preferred, members);
    }
    let total = total(input, members, &configured, &preferred)?;

    let basis = basis(members, &configured);
    let previous: Vec<u32> = members.iter().map(|member| member.share).collect();
    let available: Vec<u32> = members.iter().map(|member| member.available).collect();
    let is_reconfigured = input.basis.is_some_and(|old| old != basis);
    let has_changed = is_reconfigured || sum(&previous) != u64::from(total);
    let held_back: Vec<_> = members
        .iter()
        .map(|member| held_back(member, has_changed))
        .collect();
    let has_returned = members
        .iter()
        .zip(&held_back)
        .any(|(member, now)| now.is_none() && is_owed_a_rebalance(member, input.failback));

    let mut goals = if is_reconfigured || has_returned {
        webster::divide(total, &preferred)
    } else {
        webster::redivide(total, &preferred, &previous, &available)
    };
    if sum(&goals) < u64::from(total) {
        let relaxed = limit_each(&configured, members, Limits::LastResort);
        goals = webster::redivide(total, &relaxed, &goals, &available);
    }
    check_all_placed(input, input.autoscaler_min.unwrap_or(total), &goals)?;
    Ok(Goals {
        basis,
        total,
        replicas: goals,
        held_back,
    })
}

fn is_being_evacuated(member: &Candidate) -> bool {
    member.share > 0
        && matches!(
            member.eligibility,
            Eligibility::Failed | Eligibility::Draining | Eligibility::Removed
        )
}

/// Whether the replicas are divided afresh once `member` is no longer held back.
fn is_owed_a_rebalance(member: &Candidate, failback: bool) -> bool {
    match member.held_back {
        Some(HeldBack::Failed | HeldBack::Full | HeldBack::Refusing) => failback,
        Some(HeldBack::Cordoned | HeldBack::Unreachable) => true,
        None => false,
    }
}

/// The replicas to divide. Unless the user has chosen that very number, it is raised to the sum of
/// the members' minimums.
fn total(
    input: &PlanInput,
    members: &[Candidate],
    configured: &[Recipient],
    preferred: &[Recipient],
) -> Result<u32> {
    let least = members
        .iter()
        .zip(preferred)
        .filter(|(member, _)| member.eligibility != Eligibility::Unreachable)
        .fold(0, |sum: u32, (_, recipient)| {
            sum.saturating_add(recipient.min)
        });
    let total = input.replicas;
    if input.mode == Mode::Duplicated {
        // The last member is not emptied, even by a drain.
        let one_member = configured.iter().map(|recipient| recipient.min).max();
        return Ok(least.max(one_member.filter(|&replicas| replicas > 0).unwrap_or(total)));
    }
    if least > total && !input.is_grouped && input.autoscaler_min.is_none() {
        let message =
            format!("the targets' minimums add up to {least}, more than the {total} replicas");
        return Err(Error::wait(Reason::MinimumsExceedTotal, message));
    }
    Ok(total.max(least))
}

fn check_all_placed(input: &PlanInput, total: u32, goals: &[u32]) -> Result<()> {
    let placed = sum(goals);
    if placed < u64::from(total) {
        let message = format!(
            "only {placed} of {total} replicas have a place; a member must be Ready and \
             schedulable, match spec.targets with room to spare, and list {} in its annotation \
             {NAMESPACES_ANNOTATION}",
            input.workload.namespace
        );
        return Err(Error::wait(Reason::NoEligibleTarget, message));
    }
    Ok(())
}

/// The goals as they will be once the members that are settling or refusing are eligible again.
fn eventual_goals(input: &PlanInput, members: &[Candidate], present: &[u32]) -> Vec<u32> {
    let is_on_trial = |member: &Candidate| {
        matches!(
            member.eligibility,
            Eligibility::Settling | Eligibility::Refusing
        )
    };
    if !members.iter().any(is_on_trial) {
        return present.to_vec();
    }
    let mut members = members.to_vec();
    for member in members.iter_mut().filter(|member| is_on_trial(member)) {
        member.held_back = held_back(member, false);
        member.eligibility = Eligibility::Eligible;
    }
    match goals(input, &members) {
        Ok(eventual) => eventual.replicas,
        Err(_) => present.to_vec(),
    }
}

/// The replicas that `member` is to run whatever its present goal. The plan does not rely on them.
fn trial_replicas(member: &Candidate, eventual_goal: u32) -> u32 {
    match member.eligibility {
        // Pods that have survived an outage are not stopped only to be started again.
        Eligibility::Settling => eventual_goal.min(member.replicas),
        // Only a repeated request can show that the member has stopped refusing.
        Eligibility::Refusing => eventual_goal,
        _ => 0,
    }
}

/// The replicas that each copy is to have now. A replica is given up only while enough others are
/// available.
fn make_before_break(
    total: u32,
    members: &[Candidate],
    goals: &[u32],
    on_trial: &[u32],
) -> Vec<u32> {
    let protected: Vec<u32> = members
        .iter()
        .zip(goals)
        .map(|(member, &goal)| protected_replicas(member, goal))
        .collect();
    let mut relied_on = 0;
    for i in 0..members.len() {
        let only_on_trial = protected[i].min(on_trial[i]).saturating_sub(goals[i]);
        relied_on += u64::from(protected[i] - only_on_trial);
    }
    let mut surplus = u32::try_from(relied_on.saturating_sub(total.into())).unwrap_or(u32::MAX);
    let mut now = Vec::new();
    for i in 0..members.len() {
        let least = goals[i].max(on_trial[i]);
        let excess = protected[i].saturating_sub(least);
        let given_up = excess.min(surplus);
        surplus -= given_up;
        now.push(least + excess - given_up);
    }
    now
}

/// The replicas of `member` that must be replaced before they go. An unavailable replica can go at
/// once, except during a rollout: the member would then take its `maxUnavailable` off the lower
/// count, again and again.
fn protected_replicas(member: &Candidate, goal: u32) -> u32 {
    if member.is_rolling && member.replicas > goal {
        member.replicas
    } else {
        member.available
    }
}

fn basis(members: &[Candidate], recipients: &[Recipient]) -> String {
    let mut terms = Vec::new();
    for (
        member,
        &Recipient {
            weight, min, max, ..
        },
    ) in members.iter().zip(recipients)
    {
        if max > 0 {
            terms.push(format!("{} {weight} {min} {max}", member.name));
        }
    }
    sha256(terms.join(","))[..16].into()
}

/// How strictly the members that are not eligible are limited.
#[derive(Clone, Copy)]
enum Limits {
    Preferred,
    /// Replicas that fit nowhere else may stay with a member that is failed, full or refusing.
    LastResort,
}

fn limit_each(recipients: &[Recipient], members: &[Candidate], limits: Limits) -> Vec<Recipient> {
    recipients
        .iter()
        .zip(members)
        .map(|(&recipient, member)| limit(recipient, member, limits))
        .collect()
}

/// Narrows the configured bounds of `member` by its eligibility.
fn limit(recipient: Recipient, member: &Candidate, limits: Limits) -> Recipient {
    use Eligibility::{
        Conflicted, Draining, Eligible, Failed, Full, Refusing, Removed, Settling, Unreachable,
    };

    if member.eligibility == Unreachable && recipient.max > 0 {
        return Recipient {
            min: member.share,
            max: member.share,
            ..recipient
        };
    }
    let mut ceiling = match (member.eligibility, limits) {
        (Draining | Removed | Conflicted | Unreachable, _)
        | (Failed | Settling, Limits::Preferred) => 0,
        (Full(runnable), Limits::Preferred) => runnable,
        (Refusing, Limits::Preferred) => member.replicas,
        (Failed, Limits::LastResort) => member.share,
        (Eligible, _) | (Settling | Full(_) | Refusing, Limits::LastResort) => u32::MAX,
    };
    if member.cordoned {
        ceiling = ceiling.min(member.share);
    }
    Recipient {
        min: recipient.min.min(ceiling),
        max: recipient.max.min(ceiling),
        ..recipient
    }
}

/// Lets no member grow beyond the room on its nodes, except to its minimum.
fn limit_to_room(recipients: &mut [Recipient], members: &[Candidate]) {
    for (recipient, member) in recipients.iter_mut().zip(members) {
        if let Some(room) = member.room {
            let ceiling = room.max(member.share).max(recipient.min);
            recipient.max = recipient.max.min(ceiling);
        }
    }
}

/// Why `member` may get less than its weight calls for. A member that was merely unreachable is
/// owed a rebalance only if the total or the basis `has_changed` in the meantime.
fn held_back(member: &Candidate, has_changed: bool) -> Option<HeldBack> {
    match member.eligibility {
        Eligibility::Failed | Eligibility::Settling => Some(HeldBack::Failed),
        Eligibility::Full(_) => Some(HeldBack::Full),
        Eligibility::Refusing | Eligibility::Conflicted => Some(HeldBack::Refusing),
        Eligibility::Unreachable if has_changed => member.held_back.or(Some(HeldBack::Unreachable)),
        Eligibility::Unreachable => member.held_back,
        Eligibility::Draining => Some(HeldBack::Cordoned),
        Eligibility::Eligible if member.cordoned => Some(HeldBack::Cordoned),
        Eligibility::Eligible | Eligibility::Removed => None,
    }
}

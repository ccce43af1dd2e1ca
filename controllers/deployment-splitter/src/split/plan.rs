//! How many replicas each member should run now.

use kube::core::{Selector, SelectorExt};
use quintet::{Error, Key, Labels, Meta, Result, json::sha256};

use super::webster::{Claim, divide};
use crate::api::{
    split::{Spec, Target},
    target::NAMESPACES_ANNOTATION,
};

/// Whether a member takes this split's replicas.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Standing {
    Open,
    Cordoned,
    Draining,
    /// Its share is frozen: the replicas may well be running.
    Unreachable,
}

/// A member that grants the split's namespace.
#[derive(Clone, Debug)]
pub struct Member {
    pub name: String,
    pub labels: Labels,
    pub standing: Standing,
    /// The replicas that its copy asks for now, and how many of those are available.
    pub held: u32,
    pub available: u32,
}

impl Member {
    pub fn new(target: &Meta, standing: Standing, held: u32, available: u32) -> Self {
        Self { name: target.name.clone(), labels: target.labels.clone(), standing, held, available }
    }
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Share {
    pub goal: u32,
    /// Above the goal while replicas wait for their replacements elsewhere.
    pub now: u32,
}

/// One share for each of `members`.
pub fn plan(split: &Key, spec: &Spec, members: &[Member]) -> Result<Vec<Share>> {
    let total = count(spec.replicas);
    let rules = rules(spec)?;
    let claims: Vec<Claim> = members.iter().map(|member| claim(split, member, &rules)).collect();
    let least: u64 = claims.iter().map(|claim| u64::from(claim.min)).sum();
    let frozen: u64 = members.iter().filter(|m| m.standing == Standing::Unreachable).map(|m| u64::from(m.held)).sum();
    if least - frozen > total.into() {
        let message = format!("the targets' minimums add up to {}, more than the {total} replicas", least - frozen);
        return Err(Error::wait("MinimumsExceedTotal", message));
    }
    let goals = divide(total, &claims);
    let placed: u64 = goals.iter().copied().map(u64::from).sum();
    if placed < total.into() {
        let message = format!(
            "only {placed} of {total} replicas have a place; a member must be Ready and schedulable, match \
             spec.targets with room to spare, and list {} in its annotation {NAMESPACES_ANNOTATION}",
            split.namespace
        );
        return Err(Error::wait("NoEligibleTarget", message));
    }

    // Make before break: an available replica is given up only while enough others are.
    let available: u64 = members.iter().map(|member| u64::from(member.available.min(member.held))).sum();
    let mut surplus = u32::try_from(available.saturating_sub(total.into())).unwrap_or(u32::MAX);
    let shares = members.iter().zip(goals).map(|(member, goal)| {
        let excess = member.available.min(member.held).saturating_sub(goal);
        let spared = excess.min(surplus);
        surplus -= spared;
        Share { goal, now: goal + excess - spared }
    });
    Ok(shares.collect())
}

pub fn count(number: i32) -> u32 {
    number.try_into().unwrap_or(0)
}

fn rules(spec: &Spec) -> Result<Vec<(Target, Selector)>> {
    let Some(targets) = spec.targets.as_ref().filter(|targets| !targets.is_empty()) else {
        return Ok(vec![(Target::default(), Selector::default())]);
    };
    let rule = |(number, target): (usize, &Target)| {
        let invalid = |why: &dyn std::fmt::Display| Error::invalid_spec(format!("spec.targets[{number}]: {why}"));
        if target.name.is_some() == target.selector.is_some() {
            return Err(invalid(&"give either a name or a selector"));
        }
        if target.max.is_some_and(|max| Some(max) < target.min) {
            return Err(invalid(&"min exceeds max"));
        }
        let selector = target.selector.clone().unwrap_or_default().try_into().map_err(|error| invalid(&error))?;
        Ok((target.clone(), selector))
    };
    targets.iter().enumerate().map(rule).collect()
}

fn claim(split: &Key, member: &Member, rules: &[(Target, Selector)]) -> Claim {
    // Differs between workloads, so that their odd replicas do not all land on one member.
    let tie_break = u64::from_str_radix(&sha256(format!("{split}/{}", member.name))[..16], 16).unwrap_or_default();
    let none = Claim { weight: 0, min: 0, max: 0, tie_break };
    let rule = rules.iter().find(|(target, selector)| {
        target.name.as_ref().is_none_or(|name| *name == member.name) && selector.matches(&member.labels)
    });
    let ceiling = match member.standing {
        Standing::Unreachable => return Claim { min: member.held, max: member.held, ..none },
        Standing::Draining => 0,
        Standing::Cordoned => member.held,
        Standing::Open => u32::MAX,
    };
    rule.map_or(none, |(target, _)| Claim {
        weight: target.weight.map_or(1, count),
        min: target.min.map_or(0, count).min(ceiling),
        max: target.max.map_or(u32::MAX, count).min(ceiling),
        ..none
    })
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::{Standing::*, *};

    fn member(name: &str, standing: Standing, held: u32, available: u32) -> Member {
        let labels = Labels::from([("first-letter".into(), name[..1].into())]);
        Member { name: name.into(), labels, standing, held, available }
    }

    fn shares(split: &str, replicas: i32, targets: &Value, members: &[Member]) -> Result<Vec<u32>, &'static str> {
        let spec = json!({"templateRef": {"name": "web"}, "replicas": replicas, "targets": targets});
        let plan = plan(&split.into(), &serde_json::from_value(spec).unwrap(), members);
        plan.map(|shares| shares.iter().map(|share| share.now).collect()).map_err(|error| error.reason)
    }

    #[test]
    fn a_member_takes_the_first_target_that_matches_it() {
        let members = ["east", "edge", "west"].map(|name| member(name, Open, 0, 0));
        let targets =
            json!([{"name": "east", "weight": 9, "max": 7}, {"selector": {"matchLabels": {"first-letter": "e"}}}]);
        assert_eq!(shares("a/web", 11, &targets, &members), Ok(vec![7, 4, 0]));
    }

    #[test]
    fn odd_replicas_of_different_workloads_spread_out() {
        let members = ["east", "west", "north"].map(|name| member(name, Open, 0, 0));
        let mut totals = [0; 3];
        for number in 0..300 {
            let shares = shares(&format!("a/app-{number}"), 1, &Value::Null, &members).unwrap();
            totals.iter_mut().zip(shares).for_each(|(total, share)| *total += share);
        }
        assert!(totals.iter().all(|total| (70..130).contains(total)), "{totals:?}");
    }

    #[test]
    fn a_drained_member_shrinks_only_as_its_replacements_become_available() {
        for (arrived, left) in [(5, 5), (7, 3), (10, 0)] {
            let members = [member("old", Draining, 5, 5), member("new", Open, 10, arrived)];
            assert_eq!(shares("a/web", 10, &Value::Null, &members), Ok(vec![left, 10]));
        }
    }

    #[test]
    fn cordoned_and_unreachable_members_keep_what_they_have() {
        let members = [member("a", Cordoned, 2, 2), member("b", Unreachable, 3, 0), member("c", Open, 2, 2)];
        assert_eq!(shares("a/web", 20, &Value::Null, &members), Ok(vec![2, 3, 15]));
    }

    #[test]
    fn an_impossible_split_says_why_and_moves_nothing() {
        let members = [member("east", Open, 3, 3)];
        for (targets, reason) in [
            (json!([{"name": "gone"}]), "NoEligibleTarget"),
            (json!([{"name": "east", "min": 4}]), "MinimumsExceedTotal"),
            (json!([{"weight": 1}]), "InvalidSpec"),
            (json!([{"name": "east", "min": 2, "max": 1}]), "InvalidSpec"),
        ] {
            assert_eq!(shares("a/web", 3, &targets, &members), Err(reason));
        }
    }
}

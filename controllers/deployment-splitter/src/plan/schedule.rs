//! Gives each member its assignment.

use std::time::Duration;

use jiff::Timestamp;
use quintet::outcome::{Error, Result};

use super::{
    Contact, MEMBER_AUTOSCALER, MemberView, Membership, Record, Rival, Timing, Total, Workload,
    autoscaled,
    division::{self, Member, Share, Wish},
    shortfall,
    sites::{self, Site, reason},
    standing::{Clock, Standing, standing},
    webster::{self, sum},
};
use crate::{
    api::{split::Placement, target::NAMESPACES_ANNOTATION},
    model::progress::{count, signed},
};

pub struct Schedule {
    pub total: u32,
    pub basis: Option<String>,
    pub assignments: Vec<Assignment>,
    /// The members that may still have a copy, and are forgotten from now on.
    pub given_up: Vec<String>,
    /// A fault in `spec.targets` that has stopped nothing.
    pub unusable_target: Option<Error>,
    /// When time alone would change it.
    pub recheck: Option<Duration>,
}

pub struct Assignment {
    pub site: Site,
    pub standing: Standing,
    pub share: Share,
    /// What an autoscaled copy must run at least.
    pub raised_to: Option<u32>,
    /// Whether the workload's targets pick this member.
    pub is_wanted: bool,
}

impl Assignment {
    pub fn view(&self) -> &MemberView {
        &self.site.view
    }

    /// Whether the member's autoscaler has undone a raise. Another would only start and stop pods.
    pub fn is_overruled(&self) -> bool {
        let Site { view, last, .. } = &self.site;
        let is_lowered = |floor: i32| view.copy.as_ref().is_some_and(|copy| copy.wanted < floor);
        last.raised_to.is_some_and(|floor| {
            is_lowered(floor) && (last.replicas >= floor || last.is(&[MEMBER_AUTOSCALER]))
        })
    }

    /// What an autoscaled copy is to be raised to now.
    pub fn floor(&self) -> u32 {
        self.raised_to.filter(|_| !self.is_overruled()).unwrap_or(0)
    }

    pub fn takes_orders(&self) -> bool {
        self.site.view.is_up() && self.site.conflict.is_none()
    }
}

/// Fails if the workload cannot be placed. Nothing is to be changed then.
pub fn schedule(
    workload: &Workload,
    views: Vec<MemberView>,
    timing: Timing,
    now: Timestamp,
) -> Result<Schedule> {
    let is_matched = |view: &MemberView| workload.targets.find(&view.name, &view.labels).is_some();
    let mut clock = Clock::new(timing, now);
    for view in &views {
        let may_get_a_first_share = workload.record.basis.is_none()
            && view.membership == Membership::Granted
            && is_matched(view);
        if may_get_a_first_share || workload.record.placement(&view.name).is_some() {
            check_known(view)?;
        }
    }
    let unusable_target = unusable_target(workload, &views);
    let (mut sites, given_up) = sites::join(&workload.record, views, is_matched, &mut clock);
    for site in &mut sites {
        shortfall::apply_deadline(site, workload.template, &mut clock);
    }
    let total = total(workload.total, &sites);
    let mut members: Vec<Member> = sites
        .iter()
        .map(|site| member(workload, site, &sites, &mut clock))
        .collect();
    if workload.record.basis.is_none() {
        guess_unverified_shares(workload, total, &mut sites, &mut members);
    }

    let (basis, shares) = divide(workload, total, &sites, &members).map_err(|error| {
        let mut barred = sites.iter().filter(|site| is_matched(&site.view));
        let conflict =
            barred.find_map(|site| Some(site.conflict.clone()?.context(&site.view.name)));
        match &unusable_target {
            Some(cause) => error.context(cause),
            None => conflict.unwrap_or(error),
        }
    })?;
    // A misspelt name must not empty the member that was meant.
    let is_dropped = |(site, member): (&Site, &Member)| {
        member.share > 0 && member.standing != Standing::Removed && !is_matched(&site.view)
    };
    if let Some(error) = &unusable_target
        && sites.iter().zip(&members).any(is_dropped)
    {
        return Err(error.clone().context("nothing is moved"));
    }

    let assign = |((site, member), share): ((Site, Member), Share)| {
        let is_wanted = site.view.membership == Membership::Granted && is_matched(&site.view);
        Assignment {
            raised_to: site.last.raised_to.map(count),
            site,
            standing: member.standing,
            share,
            is_wanted,
        }
    };
    let mut assignments: Vec<Assignment> = sites
        .into_iter()
        .zip(members)
        .zip(shares)
        .map(assign)
        .collect();
    if !workload.choices.member_autoscaling {
        for assignment in &mut assignments {
            assignment.raised_to = None;
        }
    } else if !workload.owner.paused {
        autoscaled::hand_over(&mut assignments);
    }
    Ok(Schedule {
        total,
        basis,
        assignments,
        given_up,
        unusable_target,
        recheck: clock.recheck,
    })
}

/// The schedule of a workload that is being deleted: nothing, anywhere.
pub fn withdrawal(
    record: &Record,
    views: Vec<MemberView>,
    timing: Timing,
    now: Timestamp,
) -> Schedule {
    let mut clock = Clock::new(timing, now);
    let (sites, given_up) = sites::join(record, views, |_| record.basis.is_none(), &mut clock);
    let share = Share {
        goal: 0,
        now: 0,
        held_back: None,
    };
    let assign = |site| Assignment {
        site,
        standing: Standing::Removed,
        share,
        raised_to: None,
        is_wanted: false,
    };
    let assignments = sites.into_iter().map(assign).collect();
    Schedule {
        total: 0,
        basis: None,
        assignments,
        given_up,
        unusable_target: None,
        recheck: clock.recheck,
    }
}

/// Fails if we shall soon know more of a member. A plan without it would give its part to the others.
fn check_known(view: &MemberView) -> Result<()> {
    match (&view.contact, &view.rival) {
        (Contact::Connecting, _) => Err(Error::requeue(
            "Connecting",
            format!("{} has not answered yet", view.name),
        )),
        (_, Some(rival @ Rival::Silent)) => Err(rival.conflict().context(&view.name)),
        _ => Ok(()),
    }
}

/// A total that the user has not chosen is never the reason why running replicas are stopped.
fn total(total: Total, sites: &[Site]) -> u32 {
    let running = sites
        .iter()
        .map(|site| share(&site.last))
        .fold(0, u32::saturating_add);
    match total {
        Total::Omitted => running.max(1),
        Total::Defaulted(total) if sites.iter().any(Site::is_newly_found) => running.max(total),
        Total::Defaulted(total) | Total::Given(total) => total,
    }
}

fn share(last: &Placement) -> u32 {
    count(last.share.unwrap_or(last.replicas))
}

fn member(workload: &Workload, site: &Site, all: &[Site], clock: &mut Clock) -> Member {
    let Site { view, last, .. } = site;
    let hash = &workload.template.hash;
    let mut others = all.iter().filter(|other| other.view.name != view.name);
    let works_elsewhere = others.any(|other| {
        other
            .view
            .copy
            .as_ref()
            .is_some_and(|copy| copy.proves(hash))
    });
    let counters = view
        .copy
        .as_ref()
        .map(|copy| copy.counters)
        .unwrap_or_default();
    let is_steady = view.copy.as_ref().is_some_and(|it| it.runs(hash))
        && counters.replicas == counters.updated_replicas;
    // An order that has not landed yet may already have given some replicas up.
    let holds = match view.order {
        Some(order) if order.is_in_flight => view.replicas().min(order.replicas),
        _ => view.replicas(),
    };
    Member {
        name: view.name.clone(),
        labels: view.labels.clone(),
        standing: standing(workload, site, works_elsewhere, clock),
        cordoned: view.cordoned,
        // Replicas that a member is known not to have are not frozen with it.
        share: if view.is_up() {
            share(last)
        } else {
            share(last).min(count(last.replicas))
        },
        held_back: last.held_back,
        holds,
        available: count(counters.available_replicas).min(holds),
        is_rolling: !is_steady && counters.available_replicas > 0,
        room: view.room,
    }
}

/// If some members have copies and we have no record, then the members that we cannot ask have the rest.
fn guess_unverified_shares(
    workload: &Workload,
    total: u32,
    sites: &mut [Site],
    members: &mut [Member],
) {
    let found: Vec<u32> = members.iter().map(|member| member.share).collect();
    if sum(&found) == 0 {
        return;
    }
    let rest = found.into_iter().fold(total, u32::saturating_sub);
    let unverified: Vec<usize> = (0..sites.len())
        .filter(|&i| sites[i].last.is(&[reason::UNVERIFIED]))
        .collect();
    let claims: Vec<_> = unverified
        .iter()
        .map(|&i| workload.targets.claim(&workload.owner.key, &members[i]))
        .collect();
    for (i, share) in unverified
        .into_iter()
        .zip(webster::divide(rest, &claims))
        .filter(|(_, share)| *share > 0)
    {
        members[i].share = share;
        sites[i].last = Placement {
            replicas: signed(share),
            ..Placement::default()
        };
    }
}

fn divide(
    workload: &Workload,
    total: u32,
    sites: &[Site],
    members: &[Member],
) -> Result<(Option<String>, Vec<Share>)> {
    let Workload {
        owner,
        targets,
        choices,
        record,
        ..
    } = workload;
    if owner.paused {
        let as_it_is = |(Site { view, last, .. }, member): (&Site, &Member)| Share {
            goal: member.share,
            now: if view.copy.is_some() {
                view.replicas()
            } else {
                count(last.replicas)
            },
            held_back: last.held_back,
        };
        return Ok((
            record.basis.map(Into::into),
            sites.iter().zip(members).map(as_it_is).collect(),
        ));
    }
    let wish = Wish {
        workload: &owner.key,
        replicas: total,
        targets,
        failback: choices.failback,
        basis: record.basis,
    };
    let division = division::plan(&wish, members)?;
    Ok((Some(division.basis), division.shares))
}

/// The first member that `spec.targets` names and the workload cannot use.
fn unusable_target(workload: &Workload, views: &[MemberView]) -> Option<Error> {
    workload.targets.names().find_map(|(number, name)| {
        let view = views.iter().find(|view| view.name == name);
        let why = match view.map(|view| (view.membership, &view.contact)) {
            Some((_, Contact::Denied(error))) if error.reason == "InvalidAnnotation" => {
                format!("on SyncTarget {name}, {error}")
            }
            Some((Membership::Granted, _)) => return None,
            Some((Membership::Withdrawn, _)) => {
                format!("SyncTarget {name} does not list this namespace in {NAMESPACES_ANNOTATION}")
            }
            Some((Membership::Deleted, _)) | None => {
                format!("there is no SyncTarget {name}; correct the name, or remove the entry")
            }
        };
        Some(Error::wait(
            "UnusableTarget",
            format!("spec.targets[{number}].name: {why}"),
        ))
    })
}

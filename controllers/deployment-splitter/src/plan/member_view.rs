//! Joins what is observed of each member with what the last reconcile recorded of that member.

use std::{cmp::Reverse, time::Duration};

use quintet::outcome::{CommonReason, Error, ReasonEnum};

use super::timers::Timers;
use crate::{
    api::{Reason, names::ABANDON_ANNOTATION, split::Placement},
    model::{
        member::{Contact, ForeignCopy, Membership, ObservedMember},
        rollout_status::{count, signed},
        workload::Record,
    },
};

/// All that a plan knows of one member.
pub struct MemberView {
    pub observed: ObservedMember,
    /// The recorded placement, or else a placement that is made up from what runs.
    pub last: Placement,
    /// Why this workload must not be written to the member.
    pub conflict: Option<Error>,
    /// The member's wave in a staged rollout, counted from 1.
    pub wave: i32,
    pub wanted: Wanted,
    /// The revision that is wanted.
    pub revision: String,
}

/// Which revision a member is to run.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Wanted {
    Present,
    LastGood,
    /// Whichever its copy has.
    Unchanged,
}

/// The result of [`join`].
pub struct Joined {
    pub members: Vec<MemberView>,
    /// The members that may still have a copy, and are forgotten from now on.
    pub abandoned: Vec<String>,
}

/// Joins `observed` with `record`. `is_targeted` says whether the workload's targets pick a member.
pub fn join(
    record: &Record,
    observed: Vec<ObservedMember>,
    is_targeted: impl Fn(&ObservedMember) -> bool,
    timers: &mut Timers,
) -> Joined {
    let is_recreated =
        record.basis.is_none() && observed.iter().any(|member| member.copy.is_some());
    let mut abandoned = Vec::new();
    let mut members = Vec::new();
    for observed in observed {
        if !observed.is_granted() && record.placement(&observed.name).is_none() {
            continue;
        }
        let may_have_unrecorded_copy = observed.contact != Contact::Connecting
            && is_targeted(&observed)
            && (is_recreated || observed.has_ever_answered);
        let mut member = MemberView::new(record, observed, may_have_unrecorded_copy);
        let is_abandoned = record.abandoned.contains(&member.observed.name);
        if !member.observed.is_granted() && (is_abandoned || member.is_gone_for_good(timers)) {
            if member.last.may_have_a_copy() {
                abandoned.push(member.observed.name);
            }
            continue;
        }
        if member.leads_to_another_cluster() {
            // After an outage, a new cluster is taken to be the old cluster's replacement.
            if is_abandoned || member.last.was_down() {
                abandoned.push(member.observed.name.clone());
            } else {
                member.hide_the_other_cluster();
            }
        }
        members.push(member);
    }
    merge_duplicates(&mut members, is_targeted);
    Joined { members, abandoned }
}

impl MemberView {
    fn new(record: &Record, mut observed: ObservedMember, may_have_unrecorded_copy: bool) -> Self {
        let mut last = match record.placement(&observed.name) {
            Some(recorded) => recorded.clone(),
            None => assumed_placement(record, &observed, may_have_unrecorded_copy),
        };
        if observed.lacks_namespace {
            last = Placement {
                share: Some(0),
                held_back: last.held_back,
                held_back_since: last.held_back_since,
                ..Placement::default()
            };
        }
        // A cluster's Secret is often deleted with the cluster.
        if matches!(observed.contact, Contact::NoKubeconfig(_)) && last.was_down() {
            observed.contact = Contact::Down {
                lasted: Duration::MAX,
                counted: Duration::MAX,
            };
        }
        let conflict = observed.foreign_copy.as_ref().map(ForeignCopy::conflict);
        let mut member = Self {
            observed,
            last,
            conflict,
            wave: 1,
            wanted: Wanted::Present,
            revision: String::new(),
        };
        if member.is_newly_found() {
            member.last.share = Some(signed(member.observed.replicas()));
        }
        member
    }

    /// The share that the last plan gave the member.
    pub fn last_share(&self) -> u32 {
        count(self.last.share.unwrap_or(self.last.replicas))
    }

    /// Whether this is the first reconcile to see the copy, which has been adopted, or was in a
    /// member that did not answer.
    pub fn is_newly_found(&self) -> bool {
        let Some(copy) = &self.observed.copy else {
            return false;
        };
        self.last.replicas == 0
            && (copy.is_newly_adopted || self.last.has_reason(Reason::Unverified))
    }

    /// Whether the member will not come back. The user says so by deleting the SyncTarget of a
    /// member that stays down.
    fn is_gone_for_good(&self, timers: &mut Timers) -> bool {
        if self.observed.membership != Membership::Deleted {
            return false;
        }
        match self.observed.contact {
            Contact::Up(_) | Contact::Connecting => false,
            Contact::Denied(_) | Contact::NoKubeconfig(_) => {
                self.last.has_reason(Reason::Unverified)
            }
            Contact::Down { lasted, .. } => {
                self.last.has_reason(Reason::Unverified)
                    || self.last.has_reason(Reason::CleanupPending)
                    || timers.is_over(timers.timing.failover_after, lasted)
            }
        }
    }

    /// Whether the kubeconfig leads away from the cluster that has the copy. At the same server, a
    /// new identity only means that the namespace was created again.
    fn leads_to_another_cluster(&self) -> bool {
        let Self { observed, last, .. } = self;
        let (Some(cluster_id), Some(last_cluster_id)) = (&observed.cluster_id, &last.cluster_id)
        else {
            return false;
        };
        let has_own_copy = observed
            .copy
            .as_ref()
            .is_some_and(|copy| copy.target.as_ref() == Some(&observed.name));
        cluster_id != last_cluster_id
            && observed.server != last.server
            && !has_own_copy
            && last.may_have_a_copy()
    }

    fn hide_the_other_cluster(&mut self) {
        let message = format!(
            "its kubeconfig now leads to another cluster than the one that has the copy; put the \
             old kubeconfig back, or leave that copy behind with the annotation \
             {ABANDON_ANNOTATION}={}",
            self.observed.name
        );
        self.observed.contact = Contact::Denied(Error::wait(Reason::ClusterChanged, message));
        self.observed.cluster_id = None;
        self.observed.server = None;
        self.observed.copy = None;
        self.conflict = None;
    }
}

/// Stands in for the placement of a member that has none recorded.
fn assumed_placement(
    record: &Record,
    observed: &ObservedMember,
    may_have_unrecorded_copy: bool,
) -> Placement {
    let mut placement = Placement::default();
    let found = if observed.is_up() {
        Some(observed.replicas())
    } else {
        observed.last_seen
    };
    match found {
        // With no record at all, as on a hub rebuilt from Git, what runs is the record.
        Some(replicas) if record.basis.is_none() => placement.share = Some(signed(replicas)),
        None if may_have_unrecorded_copy => {
            placement.reason = Some(Reason::Unverified.name().into());
        }
        _ => placement.share = Some(0),
    }
    if !observed.is_up() {
        placement.replicas = signed(found.unwrap_or(0));
    }
    placement
}

/// Of the SyncTargets that lead to one cluster, gives one the copy and the others a conflict.
fn merge_duplicates(members: &mut [MemberView], is_targeted: impl Fn(&ObservedMember) -> bool) {
    let named_by_a_copy: Vec<String> = members
        .iter()
        .filter_map(|member| member.observed.copy.as_ref()?.target.clone())
        .collect();
    let mut ranking: Vec<usize> = (0..members.len()).collect();
    ranking.sort_by_key(|&i| {
        let member = &members[i].observed;
        let is_usable = member.is_granted() && is_targeted(member);
        Reverse((
            member.is_up(),
            is_usable,
            member.evict_after.is_none(),
            named_by_a_copy.contains(&member.name),
        ))
    });
    let mut holders: Vec<usize> = Vec::new();
    for i in ranking {
        let is_same =
            |&holder: &usize| is_one_cluster(&members[holder].observed, &members[i].observed);
        let Some(holder) = holders.iter().copied().find(is_same) else {
            holders.push(i);
            continue;
        };
        let duplicate = std::mem::take(&mut members[i].last);
        let MemberView { observed, last, .. } = &mut members[holder];
        last.share = last.share.max(duplicate.share);
        last.replicas = last.replicas.max(duplicate.replicas);
        let message = format!(
            "it is the same cluster as SyncTarget {}, which has the copy",
            observed.name
        );
        members[i].conflict = Some(Error::wait(CommonReason::NameTaken, message));
        members[i].observed.copy = None;
    }
}

/// Whether two members are one cluster. If either's identity is unknown, a copy may tell.
fn is_one_cluster(a: &ObservedMember, b: &ObservedMember) -> bool {
    if let (Some(a), Some(b)) = (&a.cluster_id, &b.cluster_id) {
        return a == b;
    }
    match (&a.copy, &b.copy) {
        (Some(a), Some(b)) => !a.uid.is_empty() && a.uid == b.uid,
        (Some(copy), None) => copy.target.as_ref() == Some(&b.name),
        (None, Some(copy)) => copy.target.as_ref() == Some(&a.name),
        (None, None) => false,
    }
}

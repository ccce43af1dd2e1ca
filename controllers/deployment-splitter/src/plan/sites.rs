//! Joins what is seen of each member with what the last pass recorded of it.

use std::{cmp::Reverse, time::Duration};

use quintet::outcome::Error;

use super::{Contact, MemberView, Membership, NAME_TAKEN, Record, Rival, standing::Clock};
use crate::{
    api::split::{ABANDON_ANNOTATION, Placement},
    model::progress::{Progress, signed},
};

/// The reasons of a placement that later passes go by.
pub mod reason {
    /// It gives no answer, and keeps its share.
    pub const UNREACHABLE: &str = "Unreachable";
    /// It gives no answer, and has lost its share.
    pub const CLEANUP_PENDING: &str = "CleanupPending";
    /// It has lost its share and is probably well, but we cannot get at its copy.
    pub const STRANDED: &str = "Stranded";
    /// We have no record of it, and could not ask whether it has a copy.
    pub const UNVERIFIED: &str = "Unverified";
    /// It gives no answer, and a deletion waits for it.
    pub const MEMBER_UNREACHABLE: &str = "MemberUnreachable";
    pub const REMOVING: &str = "Removing";
}

pub struct Site {
    pub view: MemberView,
    pub last: Placement,
    /// Why this workload must not be written there.
    pub conflict: Option<Error>,
}

impl Placement {
    pub fn may_have_a_copy(&self) -> bool {
        self.replicas > 0
            || self.was_down()
            || self.is(&[reason::STRANDED, reason::UNVERIFIED, reason::REMOVING])
    }

    pub(super) fn is(&self, reasons: &[&str]) -> bool {
        self.reason
            .as_deref()
            .is_some_and(|reason| reasons.contains(&reason))
    }

    fn was_down(&self) -> bool {
        self.is(&[
            reason::UNREACHABLE,
            reason::CLEANUP_PENDING,
            reason::MEMBER_UNREACHABLE,
        ])
    }
}

/// Returns the sites, and the names of the members that may have a copy and are given up.
pub fn join(
    record: &Record,
    views: Vec<MemberView>,
    is_matched: impl Fn(&MemberView) -> bool,
    clock: &mut Clock,
) -> (Vec<Site>, Vec<String>) {
    let is_recreated = record.basis.is_none() && views.iter().any(|view| view.copy.is_some());
    let mut given_up = Vec::new();
    let mut sites = Vec::new();
    for view in views {
        if view.membership != Membership::Granted && record.placement(&view.name).is_none() {
            continue;
        }
        let may_be_unknown = view.contact != Contact::Connecting
            && is_matched(&view)
            && (is_recreated || view.has_ever_answered);
        let mut site = Site::new(record, view, may_be_unknown);
        let is_abandoned = record.abandoned.contains(&site.view.name);
        if site.view.membership != Membership::Granted
            && (is_abandoned || site.is_gone_for_good(clock))
        {
            given_up.extend(site.last.may_have_a_copy().then_some(site.view.name));
            continue;
        }
        if site.leads_to_another_cluster() {
            // After an outage, a new cluster is taken for the old one's replacement.
            if is_abandoned || site.last.was_down() {
                given_up.push(site.view.name.clone());
            } else {
                site.hide_the_other_cluster();
            }
        }
        sites.push(site);
    }
    merge_twins(&mut sites, is_matched);
    (sites, given_up)
}

impl Site {
    fn new(record: &Record, mut view: MemberView, may_be_unknown: bool) -> Self {
        let recorded = record.placement(&view.name);
        let mut last = recorded.cloned().unwrap_or_default();
        // With no record at all, as on a hub rebuilt from Git, what runs is the record.
        let found = if view.is_up() {
            Some(view.replicas())
        } else {
            view.last_seen
        };
        match found {
            _ if recorded.is_some() => {}
            Some(replicas) if record.basis.is_none() => last.share = Some(signed(replicas)),
            None if may_be_unknown => last.reason = Some(reason::UNVERIFIED.into()),
            _ => last.share = Some(0),
        }
        if recorded.is_none() && !view.is_up() {
            last.replicas = signed(found.unwrap_or(0));
        }
        if view.lacks_namespace {
            last = Placement {
                share: Some(0),
                held_back: last.held_back,
                held_back_since: last.held_back_since,
                ..Placement::default()
            };
        }
        // A cluster's Secret often goes with the cluster.
        if matches!(view.contact, Contact::NoKubeconfig(_)) && last.was_down() {
            view.contact = Contact::Down {
                lasted: Duration::MAX,
                counted: Duration::MAX,
            };
        }
        let conflict = view.rival.as_ref().map(Rival::conflict);
        let mut site = Self {
            view,
            last,
            conflict,
        };
        if site.is_newly_found() {
            site.last.share = Some(signed(site.view.replicas()));
        }
        site
    }

    /// Whether this is the first pass to see its copy, which has been adopted, or was in a member that did not answer.
    pub fn is_newly_found(&self) -> bool {
        let was_unknown =
            |copy: &Progress| copy.is_newly_adopted || self.last.is(&[reason::UNVERIFIED]);
        self.view.copy.as_ref().is_some_and(was_unknown) && self.last.replicas == 0
    }

    /// To delete the SyncTarget of a member that stays down says that it will not come back.
    fn is_gone_for_good(&self, clock: &mut Clock) -> bool {
        match self.view.contact {
            _ if self.view.membership != Membership::Deleted => false,
            Contact::Up(_) | Contact::Connecting => false,
            _ if self.last.is(&[reason::UNVERIFIED]) => true,
            Contact::Down { .. } if self.last.is(&[reason::CLEANUP_PENDING]) => true,
            Contact::Down { lasted, .. } => clock.is_over(clock.timing.failover_after, lasted),
            Contact::Denied(_) | Contact::NoKubeconfig(_) => false,
        }
    }

    /// At the same server, a new identity only means that the namespace was made again.
    fn leads_to_another_cluster(&self) -> bool {
        let Self { view, last, .. } = self;
        let has_our_copy = view
            .copy
            .as_ref()
            .is_some_and(|copy| copy.target.as_ref() == Some(&view.name));
        let differs = view
            .cluster_id
            .as_ref()
            .zip(last.cluster_id.as_ref())
            .is_some_and(|(now, then)| now != then);
        differs && view.server != last.server && !has_our_copy && last.may_have_a_copy()
    }

    fn hide_the_other_cluster(&mut self) {
        let message = format!(
            "its kubeconfig now leads to another cluster than the one that has the copy; put the old kubeconfig back, \
             or leave that copy behind with the annotation {ABANDON_ANNOTATION}={}",
            self.view.name
        );
        self.view.contact = Contact::Denied(Error::wait("ClusterChanged", message));
        self.view.cluster_id = None;
        self.view.server = None;
        self.view.copy = None;
        self.conflict = None;
    }
}

/// Of the SyncTargets that lead to one cluster, one gets the copy and the others get nothing.
fn merge_twins(sites: &mut [Site], is_matched: impl Fn(&MemberView) -> bool) {
    let named: Vec<String> = sites
        .iter()
        .filter_map(|site| site.view.copy.as_ref()?.target.clone())
        .collect();
    let is_usable = |view: &MemberView| view.membership == Membership::Granted && is_matched(view);
    let mut ranking: Vec<usize> = (0..sites.len()).collect();
    ranking.sort_by_key(|&i| {
        let view = &sites[i].view;
        Reverse((
            view.is_up(),
            is_usable(view),
            view.evict_after.is_none(),
            named.contains(&view.name),
        ))
    });
    let mut holders: Vec<usize> = Vec::new();
    for i in ranking {
        let Some(&holder) = holders
            .iter()
            .find(|&&holder| is_one_cluster(&sites[holder].view, &sites[i].view))
        else {
            holders.push(i);
            continue;
        };
        let twin = std::mem::take(&mut sites[i].last);
        let Site { view, last, .. } = &mut sites[holder];
        last.share = last.share.max(twin.share);
        last.replicas = last.replicas.max(twin.replicas);
        let message = format!(
            "it is the same cluster as SyncTarget {}, which has the copy",
            view.name
        );
        sites[i].conflict = Some(Error::wait(NAME_TAKEN, message));
        sites[i].view.copy = None;
    }
}

/// Where one of them has not told us its identity, the copy itself may.
fn is_one_cluster(a: &MemberView, b: &MemberView) -> bool {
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

//! Which Services and workloads of a namespace are callers, and which of those share pods.

use std::collections::BTreeSet;

use jiff::Timestamp;
use quintet::meta::Key;

use super::{
    declared::Declared,
    named_hosts::NamedHosts,
    overlap::{Member, Overlaps},
    view::View,
};
use crate::{
    api::{Callee, caller_key},
    model::candidate::Mode,
};

/// The callers that share pods, directly or through others. Only one Sidecar applies to a pod, so
/// all that might apply must import the same.
#[derive(Debug, PartialEq)]
pub struct Group {
    pub members: Vec<Key>,
    /// What the annotations of the members and of their namespace ask for.
    pub declared: Declared,
    /// What the arguments and the environment of the members' pods name.
    pub named: BTreeSet<Callee>,
    /// When the oldest pod was created that has settings which the controller cannot read.
    pub has_unread_settings_since: Option<Timestamp>,
}

/// The Services and workloads of one namespace, each known by its position in `overlaps`.
pub struct Members<'a> {
    view: &'a View<'a>,
    namespace: &'a str,
    pub overlaps: &'a Overlaps<'a>,
    /// The mode in force for each.
    pub modes: Vec<Option<Mode>>,
}

impl<'a> Members<'a> {
    pub fn new(view: &'a View<'a>, namespace: &'a str, overlaps: &'a Overlaps<'a>) -> Self {
        let parent = view.namespace(namespace);
        let is_service = |position: usize| overlaps.members[position].workload.is_none();
        let mode = |(position, member): (usize, &Member)| match member.workload {
            Some(workload) => {
                workload.mode_in(parent, overlaps.selecting(position).any(is_service))
            }
            None => member.candidate.mode_in(parent),
        };
        Self {
            modes: overlaps.members.iter().enumerate().map(mode).collect(),
            view,
            namespace,
            overlaps,
        }
    }

    pub fn has_callers(&self) -> bool {
        self.modes.iter().copied().any(Mode::makes_a_caller)
    }

    fn is_caller(&self, position: usize) -> bool {
        Mode::makes_a_caller(self.modes[position])
    }

    fn is_service(&self, position: usize) -> bool {
        self.overlaps.members[position].workload.is_none()
    }

    /// Every group, with the positions of its members.
    pub fn groups(&self, named_hosts: &NamedHosts<'a>) -> Vec<(BTreeSet<usize>, Group)> {
        let mut for_all = Declared::default();
        let parent = self.view.namespace(self.namespace);
        if let Some(declarations) = parent.and_then(|parent| parent.declarations.as_deref()) {
            let place = format!("Namespace {}", self.namespace);
            for_all.add(self.view, self.namespace, &place, declarations);
        }

        let mut left: BTreeSet<usize> = (0..self.modes.len())
            .filter(|&it| self.is_caller(it))
            .collect();
        let mut groups = Vec::new();
        while let Some(first) = left.pop_first() {
            let mut positions = BTreeSet::from([first]);
            let mut unvisited = vec![first];
            while let Some(member) = unvisited.pop() {
                for sibling in self.overlaps.siblings(member) {
                    if left.remove(&sibling) {
                        positions.insert(sibling);
                        unvisited.push(sibling);
                    }
                }
            }
            let group = self.group(&positions, for_all.clone(), named_hosts);
            groups.push((positions, group));
        }
        groups
    }

    fn group(
        &self,
        positions: &BTreeSet<usize>,
        mut declared: Declared,
        named_hosts: &NamedHosts<'a>,
    ) -> Group {
        let Self {
            view,
            namespace,
            overlaps,
            ..
        } = *self;
        // A workload behind a Service need not be a caller itself to declare what its pods call.
        let mut declaring = positions.clone();
        for &position in positions {
            declaring.extend(
                overlaps
                    .siblings(position)
                    .into_iter()
                    .filter(|&it| !self.is_service(it)),
            );
        }
        for Member { key, candidate, .. } in declaring.iter().map(|&it| &overlaps.members[it]) {
            if let Some(declarations) = &candidate.declarations {
                declared.add(view, namespace, &caller_key::describe(key), declarations);
            }
        }

        let members = || positions.iter().map(|&it| &overlaps.members[it]);
        let pods = || positions.iter().flat_map(|&it| overlaps.pods(it));
        let templates = members().filter_map(|member| Some(&member.workload?.environment));
        let environments = templates.chain(pods().map(|pod| &pod.environment));
        let unread = pods().filter(|pod| pod.environment.has_unread_settings);
        Group {
            members: members().map(|member| Key::clone(&member.key)).collect(),
            declared,
            named: environments
                .flat_map(|it| named_hosts.callees(namespace, it))
                .collect(),
            has_unread_settings_since: unread.map(|pod| pod.created).min(),
        }
    }

    /// A sentence for each member that shares pods with the one at `position`, and has one of `modes`.
    pub fn siblings_that_are(&self, position: usize, modes: &[Mode]) -> Vec<String> {
        let siblings = self.overlaps.siblings(position).into_iter();
        siblings
            .filter(|&sibling| self.modes[sibling].is_some_and(|mode| modes.contains(&mode)))
            .map(|sibling| {
                let sibling = caller_key::describe(&self.overlaps.members[sibling].key);
                format!("it shares pods with {sibling}, whose lazy-xds is not \"true\"")
            })
            .collect()
    }

    /// The obstacle that the workload at `position` also selects the pods of one that has not opted
    /// in, as a CronJob does that has only the labels of a whole chart.
    pub fn other_workload_selected_by(&self, position: usize) -> Option<String> {
        let Overlaps { members, .. } = self.overlaps;
        let is_restricted_unasked = |&other: &usize| {
            let selecting = || self.overlaps.selecting(other);
            members[other]
                .workload
                .is_some_and(|workload| !workload.is_finished)
                && self.modes[other].is_none()
                && selecting().any(|it| it == position)
                && !selecting().any(|it| self.is_service(it) && self.is_caller(it))
        };
        let other = self
            .overlaps
            .siblings(position)
            .into_iter()
            .find(is_restricted_unasked)?;
        let other = caller_key::describe(&members[other].key);
        Some(format!(
            "its pods' labels are also those of {other}, which is no caller"
        ))
    }
}

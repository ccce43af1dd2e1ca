//! Which selectors in one namespace pick the same pods.
//!
//! A Service's selector, and a workload's template, count as a pod with just those labels. So most
//! answers hold before any pod exists.

use std::{collections::BTreeSet, hash::BuildHasher, iter::repeat, sync::Arc};

use fnv::FnvBuildHasher;
use quintet::meta::{Key, PackedLabels};

use crate::model::{candidate::Candidate, pod::Pod, workload::Workload};

/// A Service or a workload.
pub struct Member<'a> {
    /// Its key as a caller.
    pub key: Arc<Key>,
    pub candidate: &'a Arc<Candidate>,
    /// `None` for a Service.
    pub workload: Option<&'a Workload>,
}

/// The members and pods of one namespace, indexed by label.
pub struct Overlaps<'a> {
    /// The Services in the order of their keys, and then the workloads.
    pub members: Vec<Member<'a>>,
    pods: &'a [(Arc<Key>, Arc<Pod>)],
    /// The labels of the pods, and then those that stand for each member.
    sets: Vec<&'a PackedLabels>,
    /// The sets, by the hash of each of their labels.
    sets_with: Index<u64>,
    /// The members that select each set.
    selected_by: Index<usize>,
    /// The sets that each member selects.
    selected: Index<usize>,
}

/// Sorted pairs of a term and a position. A map of lists would allocate for nearly every pod.
#[derive(Default)]
struct Index<T>(Vec<(T, usize)>);

impl<T: Ord + Copy> Index<T> {
    fn new(pairs: impl Iterator<Item = (T, usize)>) -> Self {
        let mut pairs: Vec<_> = pairs.collect();
        pairs.sort_unstable();
        Self(pairs)
    }

    fn get(&self, term: T) -> impl ExactSizeIterator<Item = usize> {
        let rest = &self.0[self.0.partition_point(|&(other, _)| other < term)..];
        rest[..rest.partition_point(|&(other, _)| other == term)]
            .iter()
            .map(|&(_, position)| position)
    }
}

/// The hash of a label. A collision only makes for more candidates.
fn hash(label: (&str, &str)) -> u64 {
    FnvBuildHasher::default().hash_one(label)
}

impl<'a> Overlaps<'a> {
    pub fn new(members: Vec<Member<'a>>, pods: &'a [(Arc<Key>, Arc<Pod>)]) -> Self {
        let of_members = members.iter().map(|member| {
            member
                .workload
                .map_or(&member.candidate.selector, Workload::pod_labels)
        });
        let sets: Vec<&PackedLabels> = pods
            .iter()
            .map(|(_, pod)| &pod.labels)
            .chain(of_members)
            .collect();
        let labels = sets
            .iter()
            .zip(0..)
            .flat_map(|(set, position)| set.pairs().map(hash).zip(repeat(position)));
        let this = Self {
            members,
            pods,
            sets_with: Index::new(labels),
            sets,
            selected_by: Index::default(),
            selected: Index::default(),
        };
        let selections = this.members.iter().zip(0..).flat_map(|(member, position)| {
            this.matching(&member.candidate.selector)
                .zip(repeat(position))
        });
        let selections: Vec<(usize, usize)> = selections.collect();
        Self {
            selected: Index::new(selections.iter().map(|&(set, member)| (member, set))),
            selected_by: Index::new(selections.into_iter()),
            ..this
        }
    }

    /// The position of the Service `key`.
    pub fn position_of(&self, key: &Key) -> Option<usize> {
        let position = self
            .members
            .partition_point(|member| member.workload.is_none() && *member.key < *key);
        self.members
            .get(position)
            .filter(|member| *member.key == *key)
            .map(|_| position)
    }

    /// The pods that the member at `position` selects.
    pub fn pods(&self, position: usize) -> impl Iterator<Item = &'a Pod> {
        self.selected
            .get(position)
            .filter_map(|set| Some(&*self.pods.get(set)?.1))
    }

    /// The positions of the members that share pods with the one at `position`, itself included.
    pub fn siblings(&self, position: usize) -> BTreeSet<usize> {
        self.selected
            .get(position)
            .flat_map(|set| self.selected_by.get(set))
            .collect()
    }

    /// The positions of the members that select all pods of the one at `position`, itself included.
    pub fn selecting(&self, position: usize) -> impl Iterator<Item = usize> {
        self.selected_by.get(self.pods.len() + position)
    }

    /// The positions of the members that have pods which `selector` picks.
    pub fn touched_by(&self, selector: &PackedLabels) -> BTreeSet<usize> {
        let wider = (0..self.members.len())
            .filter(|&position| self.members[position].candidate.selector.selects(selector));
        let sharing = self
            .matching(selector)
            .flat_map(|set| self.selected_by.get(set));
        sharing.chain(wider).collect()
    }

    fn matching(&self, selector: &PackedLabels) -> impl Iterator<Item = usize> {
        let fewest = selector
            .pairs()
            .map(|label| self.sets_with.get(hash(label)))
            .min_by_key(ExactSizeIterator::len);
        fewest
            .into_iter()
            .flatten()
            .filter(|&set| selector.selects(self.sets[set]))
    }
}

//! Which selectors in one namespace pick the same pods.
//!
//! A Service's selector counts as a pod with just those labels, so most answers hold before any pod exists.

use std::{
    collections::{BTreeSet, HashMap},
    sync::Arc,
};

use quintet::Key;

use crate::mesh::{
    source::LabelSet,
    workloads::{Pod, Service},
};

pub struct Overlaps<'a> {
    pub services: &'a [(Key, Arc<Service>)],
    pods: &'a [(Key, Arc<Pod>)],
    /// The labels of the pods, and then the selectors of the Services.
    sets: Vec<&'a LabelSet>,
    sets_with: HashMap<&'a str, Vec<usize>>,
    /// The Services that select each set.
    selected_by: Vec<Vec<usize>>,
}

impl<'a> Overlaps<'a> {
    pub fn new(services: &'a [(Key, Arc<Service>)], pods: &'a [(Key, Arc<Pod>)]) -> Self {
        let selectors = services.iter().map(|(_, service)| &service.selector);
        let sets: Vec<&LabelSet> = pods.iter().map(|(_, pod)| &pod.labels).chain(selectors.clone()).collect();
        let mut sets_with: HashMap<&str, Vec<usize>> = HashMap::new();
        for (number, set) in sets.iter().enumerate() {
            set.pairs().for_each(|pair| sets_with.entry(pair).or_default().push(number));
        }
        let mut selected_by = vec![Vec::new(); sets.len()];
        let this = Self { services, pods, sets, sets_with, selected_by: Vec::new() };
        for (service, selector) in selectors.enumerate() {
            this.matching(selector).for_each(|set| selected_by[set].push(service));
        }
        Self { selected_by, ..this }
    }

    pub fn pods(&self, selector: &LabelSet) -> impl Iterator<Item = &'a Pod> {
        self.matching(selector).filter_map(|set| Some(&*self.pods.get(set)?.1))
    }

    /// The positions of the Services that share pods with the one at `position`, itself included.
    pub fn siblings(&self, position: usize) -> BTreeSet<usize> {
        self.sharing(&self.services[position].1.selector).collect()
    }

    /// The positions of the Services that have pods which `selector` picks.
    pub fn touched_by(&self, selector: &LabelSet) -> BTreeSet<usize> {
        let wider = (0..self.services.len()).filter(|&position| self.services[position].1.selector.selects(selector));
        self.sharing(selector).chain(wider).collect()
    }

    fn sharing(&self, selector: &LabelSet) -> impl Iterator<Item = usize> {
        self.matching(selector).flat_map(|set| self.selected_by[set].iter().copied())
    }

    fn matching(&self, selector: &LabelSet) -> impl Iterator<Item = usize> {
        let candidates = selector.pairs().map(|pair| self.sets_with.get(pair).map_or(&[][..], Vec::as_slice));
        let fewest = candidates.min_by_key(|sets| sets.len()).unwrap_or_default();
        fewest.iter().copied().filter(|&set| selector.selects(self.sets[set]))
    }
}

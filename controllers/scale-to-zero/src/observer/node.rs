//! All pods that the observer watches, and the report that they add up to.

use std::{
    collections::{BTreeMap, HashSet},
    net::IpAddr,
    path::PathBuf,
};

use jiff::Timestamp;
use quintet::{cache::Listing, client::Cluster, meta::Key};

use super::{
    namespaces,
    pod::{Surroundings, WatchedPod, WatchedService},
};
use crate::{
    model::{
        activity::{Activity, Coverage, NodeActivity},
        observed_pod::ObservedPod,
        route::ObservedRoute,
    },
    watches::SourcePods,
};

/// The observer's state.
pub struct Node {
    namespaces_folder: PathBuf,
    cluster: Cluster,
    source_pods: SourcePods,
    /// The ElastiServices that have pods on the node, or whose pods were in use there lately.
    services: BTreeMap<Key, WatchedService>,
    pods: BTreeMap<Key, WatchedPod>,
}

impl Node {
    pub fn new(namespaces_folder: PathBuf, cluster: Cluster) -> Self {
        Self {
            namespaces_folder,
            cluster,
            source_pods: SourcePods::default(),
            services: BTreeMap::new(),
            pods: BTreeMap::new(),
        }
    }

    /// Takes in the present `routes`, and the node's `pods`.
    pub fn follow(&mut self, routes: &Listing<ObservedRoute>, pods: &Listing<ObservedPod>) {
        let namespaces: HashSet<&str> = pods.iter().map(|(key, _)| &*key.namespace).collect();
        for service in self.services.values_mut() {
            service.routes.clear();
        }
        for route in routes.iter().filter_map(|(_, route)| route.0.as_deref()) {
            if namespaces.contains(&*route.owner.namespace)
                || self.services.contains_key(&route.owner)
            {
                let service = self.services.entry(route.owner.clone()).or_default();
                service.routes.push(route.clone());
            }
        }
        self.services
            .retain(|_, service| !service.routes.is_empty());

        let mut old_pods = std::mem::take(&mut self.pods);
        for (key, pod) in pods.iter().filter(|(_, pod)| !pod.addresses.is_empty()) {
            let services: Vec<_> = self
                .services
                .range(key.sibling("")..)
                .take_while(|(owner, _)| owner.namespace == key.namespace)
                .filter(|(_, service)| service.has(pod))
                .collect();
            if services.is_empty() {
                continue;
            }
            let mut watched = match old_pods.remove(key) {
                Some(watched) if watched.pod.addresses == pod.addresses => watched,
                _ => WatchedPod::new(pod.clone()),
            };
            watched.update(pod, &services);
            self.pods.insert(Key::clone(key), watched);
        }

        let report = self.report(Timestamp::now());
        self.services
            .retain(|key, _| report.services.contains_key(key));
        let routes = self.services.values().flat_map(|service| &service.routes);
        self.source_pods.follow(
            &self.cluster,
            routes.flat_map(|route| &route.ignored_sources),
        );
    }

    /// Marks the services for which `is_falling_asleep` holds. Their pods are scanned at every sample.
    pub fn follow_phases(&mut self, is_falling_asleep: impl Fn(&Key) -> bool) {
        for (key, service) in &mut self.services {
            service.is_falling_asleep = is_falling_asleep(key);
        }
    }

    /// Reads what has happened since the last call. `probing` has the kubelet's addresses.
    pub fn sample(&mut self, probing: &[IpAddr], now: Timestamp) {
        self.search_namespaces();
        let mut surroundings = Surroundings {
            services: &mut self.services,
            source_pods: &self.source_pods,
            probing,
            now,
        };
        for pod in self.pods.values_mut() {
            pod.sample(&mut surroundings);
        }
    }

    /// What to tell the controller.
    pub fn report(&self, now: Timestamp) -> NodeActivity {
        let mut findings: BTreeMap<&Key, Vec<_>> = BTreeMap::new();
        for (pod, watched) in &self.pods {
            for (service, coverage, connected) in watched.findings() {
                findings
                    .entry(service)
                    .or_default()
                    .push((pod, coverage, connected));
            }
        }
        let mut report = NodeActivity::default();
        for (key, service) in &self.services {
            let findings = findings.remove(key).unwrap_or_default();
            let connected = findings.iter().find_map(|(_, _, connected)| *connected);
            let mut activity = service.usage.activity(connected, service.cooldown(), now);
            let mut sources = service
                .routes
                .iter()
                .flat_map(|route| &route.ignored_sources);
            let unknown_sources = sources.find_map(|source| self.source_pods.problem(source));
            for (pod, coverage, _) in findings {
                let coverage = unknown_sources.clone().map_or(coverage, Coverage::Blind);
                activity.pods.insert(pod.name.clone(), coverage);
                activity.alert = service.is_falling_asleep;
            }
            if activity != Activity::default() {
                report.services.insert(key.clone(), activity);
            }
        }
        report
    }

    fn search_namespaces(&mut self) {
        let is_due = |watched: &&WatchedPod| watched.is_search_due();
        let due = self.pods.values().filter(is_due);
        let wanted: Vec<IpAddr> = due
            .flat_map(|watched| watched.pod.addresses.clone())
            .collect();
        if wanted.is_empty() {
            return;
        }
        let folder = self.namespaces_folder.display();
        let known = self.pods.values().filter_map(WatchedPod::path).collect();
        let (mut found, why) = match namespaces::find(&self.namespaces_folder, &wanted, &known) {
            Ok(found) => (
                found,
                "its network namespace is not in the folder that the chart's value observer.namespacesFolder names".into(),
            ),
            Err(error) => (
                Vec::new(),
                format!("the observer cannot enter the network namespaces in {folder}: {error}"),
            ),
        };
        for watched in self.pods.values_mut() {
            let addresses = &watched.pod.addresses;
            if !addresses.iter().any(|address| wanted.contains(address)) {
                continue;
            }
            let is_own = |namespace: &mut namespaces::Namespace| {
                addresses
                    .iter()
                    .any(|address| namespace.addresses.contains(address))
            };
            let namespace = found.extract_if(.., is_own).next();
            watched.set_namespace(namespace.ok_or_else(|| why.clone()));
        }
    }
}

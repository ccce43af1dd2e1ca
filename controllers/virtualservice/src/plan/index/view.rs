//! The mesh as istiod sees it.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
};

use quintet::{
    cache::Listing,
    meta::{Key, PackedLabels},
};

use super::{
    overlap::{Member, Overlaps},
    revisions::Revisions,
};
use crate::{
    api::{Settings, caller_key},
    model::{
        audience::Audience,
        candidate::{Mode, Namespace},
        config::Config,
        destination::{DestinationRule, ServiceEntry},
        host,
        pod::Pod,
        proxy::{Sidecar, UsersSidecar},
        service::Service,
        snapshot::{Snapshot, find, within},
    },
};

/// A snapshot, with the look-ups that building the index needs.
pub struct View<'a> {
    pub settings: &'a Settings,
    pub revisions: &'a Revisions,
    /// The combined configuration of all revisions.
    pub config: &'a Config,
    /// The snapshot. Its Services and pods include those of the hidden namespaces.
    pub mesh: &'a Snapshot,
    /// The namespaces that `discoverySelectors` leave out.
    pub hidden: &'a BTreeSet<String>,
    /// Which selectors pick the same pods, for each namespace that has Services or workloads.
    pub overlaps: BTreeMap<&'a str, Overlaps<'a>>,
}

/// Drops the Istio objects that istiod does not read, and names their namespaces.
pub fn hide_undiscovered(
    mesh: &mut Snapshot,
    config: &Config,
    settings: &Settings,
) -> BTreeSet<String> {
    fn hide<T>(all: &mut Listing<T>, hidden: &BTreeSet<String>) {
        all.retain(|(key, _)| !hidden.contains(&key.namespace));
    }
    let hidden = mesh.namespaces.iter().filter(|(key, namespace)| {
        !config.discovers(&namespace.labels) && !settings.istio_namespaces().contains(&&*key.name)
    });
    let hidden = hidden.map(|(key, _)| key.name.clone()).collect();
    hide(&mut mesh.envoy_filters, &hidden);
    hide(&mut mesh.virtual_services, &hidden);
    hide(&mut mesh.entries, &hidden);
    hide(&mut mesh.destination_rules, &hidden);
    hide(&mut mesh.peer_authentications, &hidden);

    mesh.extensions
        .iter_mut()
        .for_each(|(_, extensions)| hide(extensions, &hidden));
    mesh.gateway_routes
        .iter_mut()
        .for_each(|(_, routes)| hide(routes, &hidden));
    hidden
}

/// The Services of each namespace, and its workloads if any of them may bear on a caller.
fn members(mesh: &Snapshot) -> BTreeMap<&str, Vec<Member<'_>>> {
    let mut members: BTreeMap<&str, Vec<Member>> = BTreeMap::new();
    for (key, service) in &mesh.services {
        members.entry(&key.namespace).or_default().push(Member {
            key: key.clone(),
            candidate: &service.candidate,
            workload: None,
        });
    }
    let workloads = mesh
        .workloads
        .iter()
        .flat_map(|(kind, all)| all.iter().map(move |(key, workload)| (kind, key, workload)));
    let annotated = workloads.clone().filter(|(.., workload)| {
        workload.candidate.mode.is_some() || workload.candidate.declarations.is_some()
    });
    let opted_in = mesh
        .namespaces
        .iter()
        .filter(|(_, namespace)| Mode::makes_a_caller(namespace.mode));
    let concerned: BTreeSet<&str> = (annotated.map(|(_, key, _)| &*key.namespace))
        .chain(opted_in.map(|(key, _)| &*key.name))
        .collect();
    for (kind, key, workload) in workloads.filter(|(_, key, _)| concerned.contains(&*key.namespace))
    {
        members.entry(&key.namespace).or_default().push(Member {
            key: caller_key::of_workload(*kind, key).into(),
            candidate: &workload.candidate,
            workload: Some(workload),
        });
    }
    members
}

impl<'a> View<'a> {
    pub fn new(
        settings: &'a Settings,
        revisions: &'a Revisions,
        mesh: &'a Snapshot,
        hidden: &'a BTreeSet<String>,
    ) -> Self {
        let overlaps = members(mesh).into_iter().map(|(namespace, members)| {
            (
                namespace,
                Overlaps::new(members, within(&mesh.pods, namespace)),
            )
        });
        Self {
            settings,
            revisions,
            config: &revisions.combined,
            mesh,
            hidden,
            overlaps: overlaps.collect(),
        }
    }

    /// The Services that istiod discovers.
    pub fn services(&self) -> impl Iterator<Item = &'a (Arc<Key>, Arc<Service>)> + use<'a> {
        let hidden = self.hidden;
        self.mesh
            .services
            .iter()
            .filter(|(key, _)| !hidden.contains(&key.namespace))
    }

    /// The Service at `key`, if istiod discovers it.
    pub fn service(&self, key: &Key) -> Option<&'a Service> {
        if self.hidden.contains(&key.namespace) {
            return None;
        }
        find(&self.mesh.services, key)
    }

    pub fn full_name(&self, service: &Key) -> String {
        host::full_name(service, &self.settings.domain)
    }

    /// A host as a VirtualService or a DestinationRule means it. A ServiceEntry's stay as written.
    pub fn expand(&self, host: &str, object: &Key) -> String {
        host::expand(host, &object.namespace, &self.settings.domain)
    }

    /// The users' DestinationRules, each with its full host.
    pub fn destination_rules(
        &self,
    ) -> impl Iterator<Item = (&'a Key, String, &'a DestinationRule)> {
        let rules = self.mesh.destination_rules.iter();
        rules.filter_map(|(key, rule)| {
            Some((&**key, self.expand(rule.host.as_ref()?, key), &**rule))
        })
    }

    pub fn namespace(&self, name: &str) -> Option<&'a Namespace> {
        find(&self.mesh.namespaces, &Key::global(name))
    }

    pub fn users_sidecars(
        &self,
        namespace: &str,
    ) -> impl Iterator<Item = (&'a Key, &'a UsersSidecar)> + use<'a> {
        within(&self.mesh.sidecars, namespace).iter().filter_map(
            |(key, sidecar)| match &**sidecar {
                Sidecar::Users(sidecar) => Some((&**key, &**sidecar)),
                _ => None,
            },
        )
    }

    pub fn is_root(&self, object: &Key) -> bool {
        object.namespace == self.settings.root_namespace
    }

    /// The audience of an object without a selector: its own namespace, or everyone if that is the
    /// root namespace.
    pub fn reach(&self, object: &Key) -> Audience {
        if self.is_root(object) {
            Audience::Everyone
        } else {
            Audience::only(&object.namespace)
        }
    }

    /// The namespaces whose sidecars can import a Service.
    pub fn audience_of(&self, key: &Key, service: &Service) -> Audience {
        if self.hidden.contains(&key.namespace) {
            return Audience::Only([].into());
        }
        service
            .export_to
            .audience(&key.namespace, &self.config.default_service_export_to)
    }

    pub fn audience_of_entry(&self, key: &Key, entry: &ServiceEntry) -> Audience {
        entry
            .export_to
            .audience(&key.namespace, &self.config.default_service_export_to)
    }

    /// Whether every namespace can import a Service.
    pub fn is_public(&self, key: &Key, service: &Service) -> bool {
        self.audience_of(key, service) == Audience::Everyone
    }

    /// The pods that the Service `key` selects.
    pub fn pods_of(&self, key: &Key) -> impl Iterator<Item = &'a Pod> {
        let overlaps = self.overlaps.get(&*key.namespace);
        let pods = overlaps.and_then(|overlaps| Some(overlaps.pods(overlaps.position_of(key)?)));
        pods.into_iter().flatten()
    }

    /// One of the WorkloadEntries that `selector` picks in `namespace`.
    pub fn workload_entry_of(&self, namespace: &str, selector: &PackedLabels) -> Option<&'a Key> {
        let mut entries = within(&self.mesh.workload_entries, namespace).iter();
        entries
            .find(|(_, entry)| selector.selects(&entry.labels))
            .map(|(key, _)| &**key)
    }
}

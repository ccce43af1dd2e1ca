//! The mesh as istiod sees it.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
};

use quintet::{Key, Listing};

use super::overlap::Overlaps;
use crate::{
    host,
    mesh::{
        Snapshot,
        config::Config,
        find,
        routing::DestinationRule,
        source::Audience,
        within,
        workloads::{Pod, Service},
    },
    settings::Settings,
};

pub struct View<'a> {
    pub settings: &'a Settings,
    pub config: &'a Config,
    /// Its Services and pods include those of the hidden namespaces.
    pub mesh: &'a Snapshot,
    /// The namespaces that `discoverySelectors` leave out.
    pub hidden: &'a BTreeSet<String>,
    /// For each namespace that has Services.
    pub overlaps: BTreeMap<&'a str, Overlaps<'a>>,
}

/// Drops the Istio objects that istiod does not read, and names their namespaces.
pub fn hide_undiscovered(mesh: &mut Snapshot, config: &Config, settings: &Settings) -> BTreeSet<String> {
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
    hide(&mut mesh.authorization_policies, &hidden);
    mesh.gateway_routes.iter_mut().for_each(|(_, routes)| hide(routes, &hidden));
    hidden
}

impl<'a> View<'a> {
    pub fn new(settings: &'a Settings, config: &'a Config, mesh: &'a Snapshot, hidden: &'a BTreeSet<String>) -> Self {
        let overlaps = mesh.services.chunk_by(|(a, _), (b, _)| a.namespace == b.namespace).map(|services| {
            let namespace = &*services[0].0.namespace;
            (namespace, Overlaps::new(services, within(&mesh.pods, namespace)))
        });
        Self { settings, config, mesh, hidden, overlaps: overlaps.collect() }
    }

    /// Those that istiod discovers.
    pub fn services(&self) -> impl Iterator<Item = &'a (Arc<Key>, Arc<Service>)> + use<'a> {
        let hidden = self.hidden;
        self.mesh.services.iter().filter(|(key, _)| !hidden.contains(&key.namespace))
    }

    pub fn service(&self, key: &Key) -> Option<&'a Service> {
        find(&self.mesh.services, key).filter(|_| !self.hidden.contains(&key.namespace))
    }

    pub fn full_name(&self, service: &Key) -> String {
        host::full_name(service, &self.settings.domain)
    }

    /// A host as `object` means it.
    pub fn expand(&self, host: &str, object: &Key) -> String {
        host::expand(host, &object.namespace, &self.settings.domain)
    }

    /// The users' DestinationRules, each with its full host.
    pub fn destination_rules(&self) -> impl Iterator<Item = (&'a Key, String, &'a DestinationRule)> {
        let rules = self.mesh.destination_rules.iter();
        rules.filter_map(|(key, rule)| Some((&**key, self.expand(rule.host.as_ref()?, key), &**rule)))
    }

    pub fn is_root(&self, object: &Key) -> bool {
        object.namespace == self.settings.root_namespace
    }

    /// Whom an object applies to that is for its namespace, or for all if that is the root.
    pub fn reach(&self, object: &Key) -> Audience {
        if self.is_root(object) { Audience::Everyone } else { Audience::only(&object.namespace) }
    }

    pub fn audience_of(&self, key: &Key, service: &Service) -> Audience {
        service.export_to.audience(&key.namespace, &self.config.default_service_export_to)
    }

    pub fn pods_of(&self, key: &Key, service: &Service) -> impl Iterator<Item = &'a Pod> {
        self.overlaps.get(&*key.namespace).into_iter().flat_map(|overlaps| overlaps.pods(&service.selector))
    }

    /// Whether all that answers for a Service can speak Istio's mTLS.
    pub fn has_sidecars(&self, key: &Key, service: &Service) -> bool {
        !service.selector.is_empty() && self.pods_of(key, service).all(Pod::has_sidecar)
    }
}

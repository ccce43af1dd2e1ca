//! What every caller imports before calling it, because a first call would fail or go astray.

use std::collections::BTreeSet;

use quintet::Key;

use super::{routes, view::View, wildcard::Coverage};
use crate::{
    host::{self, Import},
    mesh::{
        policy::{Policy, Target},
        proxy::{EnvoyFilter, Sidecar},
        source::{Audience, Port, Protocol},
        workloads::Service,
    },
};

#[derive(Debug, PartialEq)]
pub struct Always {
    pub import: Import,
    pub audience: Audience,
    pub reason: String,
}

/// Also says what is left for the wildcard to carry, which is nothing unless first calls use mTLS.
pub fn find(view: &View) -> (Vec<Always>, Coverage) {
    let is_mtls = view.settings.is_mtls();
    let mut search =
        Search { view, is_mtls, found: Vec::new(), namespaces: BTreeSet::new(), services: BTreeSet::new() };
    search.infrastructure();
    search.policies();
    search.routes();
    search.entries();
    search.destination_rules();
    search.unusual_services();
    search.port_80_listener();
    let coverage = if is_mtls { search.beyond_the_wildcard() } else { Coverage::default() };
    (search.found, coverage)
}

struct Search<'a> {
    view: &'a View<'a>,
    is_mtls: bool,
    found: Vec<Always>,
    /// What has been imported for all who can see it.
    namespaces: BTreeSet<&'a str>,
    services: BTreeSet<&'a Key>,
}

impl<'a> Search<'a> {
    fn infrastructure(&mut self) {
        let View { settings, config, mesh, .. } = self.view;
        self.namespace(&settings.istio_namespace, "Istio's control plane".into());
        self.namespace(&settings.root_namespace, "Istio's root namespace".into());
        if self.is_mtls {
            // The import of the wildcard brings all of it.
            self.namespaces.insert(&settings.own_service.namespace);
        }
        for provider in config.providers() {
            self.host(provider.host, Audience::Everyone, format!("the extension provider {}", provider.name));
        }
        for (key, filter) in &mesh.envoy_filters {
            let EnvoyFilter::Users(hosts) = &**filter else { continue };
            for host in hosts {
                self.host(host, self.view.reach(key), format!("named in EnvoyFilter {key}"));
            }
        }
    }

    fn policies(&mut self) {
        let mesh = self.view.mesh;
        let peer = mesh.peer_authentications.iter().map(|(key, it)| (key, it, "PeerAuthentication", false));
        let access = mesh.authorization_policies.iter().map(|(key, it)| (key, it, "AuthorizationPolicy", true));
        for (key, policy, kind, spans_mesh) in peer.chain(access) {
            if let Some(effect) = policy.refusal(self.is_mtls) {
                self.policy(key, policy, spans_mesh && self.view.is_root(key), &format!("{kind} {key} {effect}"));
            }
        }
    }

    fn policy(&mut self, key: &'a Key, policy: &Policy, spans_mesh: bool, reason: &str) {
        let namespaces = self.view.overlaps.iter().filter(|(namespace, _)| spans_mesh || **namespace == key.namespace);
        match &policy.target {
            Target::Namespace => self.namespace(&key.namespace, reason.into()),
            Target::Pods(selector) => {
                for (_, overlaps) in namespaces {
                    let touched = overlaps.touched_by(selector);
                    for (position, (key, service)) in overlaps.services.iter().enumerate() {
                        // Nothing here says which pods are behind a Service that has no selector.
                        if touched.contains(&position) || (service.selector.is_empty() && service.alias_of.is_none()) {
                            self.service(key, service, reason);
                        }
                    }
                }
            }
            Target::Services(names) => {
                for name in names {
                    self.host(&self.view.full_name(&key.sibling(name)), Audience::Everyone, reason.into());
                }
            }
        }
    }

    fn routes(&mut self) {
        let view = self.view;
        for (key, rules) in &view.mesh.virtual_services {
            let audience = routes::audience_of(view, key, rules);
            for host in &rules.hosts {
                self.defined(key, host, audience.clone(), format!("routed by VirtualService {key}"));
            }
        }
        for (kind, all) in &view.mesh.gateway_routes {
            for (key, route) in all {
                for (host, audience) in routes::parents_of(view, key, route) {
                    self.host(&host, audience, format!("routed by {kind} {key}"));
                }
            }
        }
    }

    fn entries(&mut self) {
        let view = self.view;
        let with_tls: Vec<_> = view.destination_rules().filter(|(_, _, rule)| rule.breaks_plaintext).collect();
        for (key, entry) in &view.mesh.entries {
            let audience = entry.export_to.audience(&key.namespace, &view.config.default_service_export_to);
            for host in &entry.hosts {
                let has_tls = with_tls.iter().any(|(_, pattern, _)| host::covers(pattern, host));
                let reason = match entry.needs_import.or(has_tls.then_some("has a DestinationRule that sets TLS")) {
                    _ if !entry.wants_to_be_lazy => format!("ServiceEntry {key}"),
                    Some(hazard) => format!("ServiceEntry {key} cannot be lazy: it {hazard}"),
                    None => continue,
                };
                self.defined(key, host, audience.clone(), reason);
            }
        }
    }

    /// istiod looks for a rule in the caller's namespace, the callee's and the root.
    fn destination_rules(&mut self) {
        let view = self.view;
        for (key, host, rule) in view.destination_rules() {
            if !(if self.is_mtls { rule.breaks_mtls } else { rule.breaks_plaintext }) {
                continue;
            }
            let reason = format!("DestinationRule {key} sets TLS");
            let audience = rule.export_to.audience(&key.namespace, &view.config.default_destination_rule_export_to);
            let service = host::service_named(&host, &view.settings.domain);
            if view.is_root(key) || service.as_ref().is_some_and(|it| it.namespace == key.namespace) {
                self.host(&host, audience, reason);
                continue;
            }
            self.host(&host, Audience::only(&key.namespace), reason.clone());
            if service.is_none() && host::is_importable(&host) {
                self.found.push(Always { import: Import::new(&key.namespace, host), audience, reason });
            }
        }
    }

    fn unusual_services(&mut self) {
        let view = self.view;
        let captured = self.captured_ports();
        let entry_ports = view.mesh.entries.iter().flat_map(|(_, entry)| &entry.ports);
        let ports = view.services().flat_map(|(_, service)| &service.ports).chain(entry_ports);
        let http: BTreeSet<u16> = ports.filter(|port| port.is_http()).map(|port| port.number).collect();
        for (key, service) in view.services() {
            if let Some(target) = &service.alias_of {
                self.service(key, service, "an ExternalName Service");
                self.host(target, view.audience_of(key, service), format!("the target of ExternalName Service {key}"));
            } else if service.addresses.is_empty() {
                self.service(key, service, "a headless Service");
            }
            for &Port { number, protocol } in &service.ports {
                if protocol == Protocol::Tcp && http.contains(&number) {
                    self.service(key, service, &format!("a first call to TCP port {number} could be taken for HTTP"));
                }
                for (_, audience, captor) in captured.iter().filter(|(port, ..)| *port == number) {
                    let reason = format!("{captor} would capture a first call to port {number}");
                    match audience {
                        Audience::Everyone => self.service(key, service, &reason),
                        Audience::Only(_) => self.host(&view.full_name(key), audience.clone(), reason),
                    }
                }
            }
        }
    }

    /// The ports on which some listener takes every address that no import claims, for whom, and whose it is.
    fn captured_ports(&self) -> Vec<(u16, Audience, String)> {
        let mut captured = Vec::new();
        for (key, entry) in self.view.mesh.entries.iter().filter(|(_, entry)| entry.is_addressless) {
            let opaque = entry.ports.iter().filter(|port| matches!(port.protocol, Protocol::Tcp | Protocol::Sniffed));
            let audience = entry.export_to.audience(&key.namespace, &self.view.config.default_service_export_to);
            captured.extend(opaque.map(|port| (port.number, audience.clone(), format!("ServiceEntry {key}"))));
        }
        for (key, sidecar) in &self.view.mesh.sidecars {
            if let Sidecar::Users(sidecar) = &**sidecar
                && sidecar.selector.is_empty()
            {
                captured.extend(sidecar.ports().map(|number| (number, self.view.reach(key), format!("Sidecar {key}"))));
            }
        }
        captured
    }

    /// istiod routes a host that has no Service on port 80, but only if some import has that port.
    fn port_80_listener(&mut self) {
        let view = self.view;
        let is_defined = |host: &str| {
            host::service_named(host, &view.settings.domain).is_some_and(|key| view.service(&key).is_some())
                || view.mesh.entries.iter().any(|(_, entry)| entry.hosts.iter().any(|defined| defined == host))
        };
        let candidates = view.services().filter(|(key, service)| {
            service.ports.contains(&Port { number: 80, protocol: Protocol::Http })
                && view.audience_of(key, service) == Audience::Everyone
        });
        let Some((chosen, _)) = candidates.min_by_key(|(key, _)| !self.has(key)).filter(|(key, _)| !self.has(key))
        else {
            return;
        };
        for (key, rules) in &view.mesh.virtual_services {
            if rules.hosts.iter().any(|host| !is_defined(&view.expand(host, key))) {
                let reason = format!("brings the listener on port 80 that VirtualService {key} needs");
                self.host(&view.full_name(chosen), routes::audience_of(view, key, rules), reason);
            }
        }
    }

    fn beyond_the_wildcard(&mut self) -> Coverage {
        let view = self.view;
        for (key, service) in view.services() {
            if !service.is_http() {
                self.service(key, service, "it has a port that is not HTTP, which the wildcard cannot match");
            } else if !view.has_sidecars(key, service) {
                self.service(key, service, "it may be answered without a sidecar, and the wildcard insists on mTLS");
            }
        }
        let lazy: Vec<_> = view.services().filter(|(key, _)| !self.has(key)).collect();
        let coverage = Coverage::new(view, lazy.iter().map(|(key, service)| (&**key, &**service)));
        for (key, service) in lazy {
            if let Some(gap) = coverage.gap(key, service) {
                self.service(key, service, &gap);
            }
        }
        coverage
    }

    fn has(&self, service: &Key) -> bool {
        self.namespaces.contains(&*service.namespace) || self.services.contains(service)
    }

    fn namespace(&mut self, namespace: &'a str, reason: String) {
        if self.namespaces.insert(namespace) {
            self.found.push(Always { import: Import::all_of(namespace), audience: Audience::Everyone, reason });
        }
    }

    fn service(&mut self, key: &'a Key, service: &Service, reason: &str) {
        if !self.has(key) {
            self.services.insert(key);
            self.host(&self.view.full_name(key), self.view.audience_of(key, service), reason.into());
        }
    }

    /// A host that `object` defines or routes. If a Sidecar cannot name it, its namespace has to do.
    fn defined(&mut self, object: &Key, host: &str, audience: Audience, reason: String) {
        let host = self.view.expand(host, object);
        if host::is_importable(&host) && host != "*" {
            self.host(&host, audience, reason);
        } else {
            self.found.push(Always { import: Import::all_of(&object.namespace), audience, reason });
        }
    }

    fn host(&mut self, host: &str, audience: Audience, reason: String) {
        let service = host::service_named(host, &self.view.settings.domain);
        if host::is_importable(host) && service.is_none_or(|key| !self.view.hidden.contains(&key.namespace)) {
            self.found.push(Always { import: Import::anywhere(host), audience, reason });
        }
    }
}

//! What every caller imports before calling it, because a first call would fail or go astray.

use std::collections::{BTreeSet, HashSet};

use quintet::meta::Key;

use super::{coverage::Coverage, listeners::Listeners, routes, view::View, wildcard};
use crate::model::{
    audience::Audience,
    extension::Mentions,
    host::{self, Import},
    pod::Pod,
    policy::{Policy, Target},
    port::{Port, Protocol},
    proxy::{EnvoyFilter, Sidecar},
    service::Service,
};

/// An import that the callers in `audience` get whether or not they call it.
#[derive(Debug, PartialEq)]
pub struct AlwaysImport {
    pub import: Import,
    pub audience: Audience,
    pub reason: String,
}

/// What is always imported, and how first calls to all else travel.
pub struct Findings {
    pub always: Vec<AlwaysImport>,
    /// Empty unless first calls use mTLS.
    pub coverage: Coverage,
    pub listeners: Listeners,
}

pub fn find(view: &View) -> Findings {
    let is_mtls = view.settings.is_mtls();
    let mut search = Search {
        view,
        is_mtls,
        found: Vec::new(),
        namespaces: BTreeSet::new(),
        services: BTreeSet::new(),
    };
    search.infrastructure();
    search.extensions();
    search.policies();
    search.routes();
    search.entries();
    search.destination_rules();
    search.aliases_within_namespaces();
    search.unusual_services();
    let coverage = if is_mtls {
        search.beyond_the_wildcard()
    } else {
        Coverage::default()
    };
    let listeners = search.listeners(&coverage);
    Findings {
        always: search.found,
        coverage,
        listeners,
    }
}

/// A port on which some listener takes every address that no import claims.
struct CapturedPort {
    number: u16,
    audience: Audience,
    /// The kind and key of the object that makes the listener.
    owner: String,
}

/// A search of the mesh for imports. Each method covers one cause.
struct Search<'a> {
    view: &'a View<'a>,
    is_mtls: bool,
    found: Vec<AlwaysImport>,
    /// The namespaces and Services that are already imported for all who can see them.
    namespaces: BTreeSet<&'a str>,
    services: BTreeSet<&'a Key>,
}

impl<'a> Search<'a> {
    fn infrastructure(&mut self) {
        let View {
            settings, config, ..
        } = self.view;
        self.import_namespace(&settings.istio_namespace, "Istio's control plane".into());
        self.import_namespace(&settings.root_namespace, "Istio's root namespace".into());
        if self.is_mtls {
            // The import of the wildcard brings the controller's whole namespace.
            self.namespaces.insert(&settings.own_service.namespace);
        }
        for provider in config.providers() {
            self.import_host(
                provider.host,
                Audience::Everyone,
                format!("the extension provider {}", provider.name),
            );
        }
    }

    fn extensions(&mut self) {
        let mesh = self.view.mesh;
        for (key, filter) in &mesh.envoy_filters {
            if let EnvoyFilter::Users(mentions) = &**filter {
                self.mentioned("EnvoyFilter", key, mentions);
            }
        }
        for (kind, all) in &mesh.extensions {
            for (key, extension) in all {
                self.mentioned(kind, key, &extension.0);
            }
        }
    }

    fn mentioned(&mut self, kind: &str, key: &Key, mentions: &Mentions) {
        let view = self.view;
        let known = mentions
            .words
            .iter()
            .filter_map(|word| known_host(view, word, &key.namespace));
        for host in mentions.clusters.iter().cloned().chain(known) {
            self.import_host(&host, view.reach(key), format!("named in {kind} {key}"));
        }
    }

    fn policies(&mut self) {
        let mesh = self.view.mesh;
        let peer = mesh
            .peer_authentications
            .iter()
            .map(|(key, policy)| (key, policy, "PeerAuthentication", false));
        let access = mesh
            .authorization_policies
            .iter()
            .map(|(key, policy)| (key, policy, "AuthorizationPolicy", true));
        for (key, policy, kind, spans_mesh) in peer.chain(access) {
            if let Some(effect) = policy.refusal(self.is_mtls) {
                self.policy(
                    key,
                    policy,
                    spans_mesh && self.view.is_root(key),
                    &format!("{kind} {key} {effect}"),
                );
            }
        }
    }

    fn policy(&mut self, key: &'a Key, policy: &Policy, spans_mesh: bool, reason: &str) {
        let namespaces = self
            .view
            .overlaps
            .iter()
            .filter(|(namespace, _)| spans_mesh || **namespace == key.namespace);
        match &policy.target {
            Target::Namespace => self.import_namespace(&key.namespace, reason.into()),
            Target::Pods(selector) => {
                for (_, overlaps) in namespaces {
                    let touched = overlaps.touched_by(selector);
                    for (position, (key, service)) in overlaps.services.iter().enumerate() {
                        // Nothing here says which pods are behind a Service that has no selector.
                        if touched.contains(&position)
                            || (service.selector.is_empty() && service.alias_of.is_none())
                        {
                            self.import_service(key, service, reason);
                        }
                    }
                }
            }
            Target::Services(names) => {
                for name in names {
                    self.import_host(
                        &self.view.full_name(&key.sibling(name)),
                        Audience::Everyone,
                        reason.into(),
                    );
                }
            }
        }
    }

    fn routes(&mut self) {
        let view = self.view;
        for (key, rules) in &view.mesh.virtual_services {
            let audience = routes::audience_of(view, key, rules);
            for host in &rules.hosts {
                self.import_defined(
                    key,
                    &view.expand(host, key),
                    audience.clone(),
                    format!("routed by VirtualService {key}"),
                );
            }
        }
        for (kind, all) in &view.mesh.gateway_routes {
            for (key, route) in all {
                for (host, audience) in routes::parents_of(view, key, route) {
                    self.import_defined(key, &host, audience, format!("routed by {kind} {key}"));
                }
            }
        }
    }

    fn entries(&mut self) {
        let view = self.view;
        let rules: Vec<_> = view
            .destination_rules()
            .filter(|(_, _, rule)| rule.needs_import(false).is_some())
            .collect();
        for (key, entry) in &view.mesh.entries {
            let audience = view.audience_of_entry(key, entry);
            for host in &entry.hosts {
                let has_rule = rules
                    .iter()
                    .any(|(_, pattern, _)| host::covers(pattern, host));
                let hazard = if has_rule {
                    Some("has a DestinationRule that it needs")
                } else if host::covers(&wildcard::host(view.settings), host) {
                    Some("has the name of a Service")
                } else {
                    None
                };
                let reason = match entry.needs_import.or(hazard) {
                    _ if !entry.wants_to_be_lazy => format!("ServiceEntry {key}"),
                    Some(hazard) => format!("ServiceEntry {key} cannot be lazy: it {hazard}"),
                    None => continue,
                };
                self.import_defined(key, host, audience.clone(), reason);
            }
        }
    }

    /// Imports the hosts whose DestinationRule a first call could not do without. istiod looks for
    /// a rule in the caller's namespace, the callee's and the root.
    fn destination_rules(&mut self) {
        let view = self.view;
        for (key, host, rule) in view.destination_rules() {
            let Some(setting) = rule.needs_import(self.is_mtls) else {
                continue;
            };
            let reason = format!("DestinationRule {key} sets {setting}");
            let audience = rule.export_to.audience(
                &key.namespace,
                &view.config.default_destination_rule_export_to,
            );
            let service = host::service_named(&host, &view.settings.domain);
            if view.is_root(key)
                || service
                    .as_ref()
                    .is_some_and(|service| service.namespace == key.namespace)
            {
                self.import_host(&host, audience, reason);
                continue;
            }
            self.import_host(&host, Audience::only(&key.namespace), reason.clone());
            if service.is_none() && host::is_importable(&host) {
                self.found.push(AlwaysImport {
                    import: Import::new(&key.namespace, host),
                    audience,
                    reason,
                });
            }
        }
    }

    /// Imports the aliases of what is imported from one namespace. If such an import matches a
    /// host, istiod keeps only the aliases that are imported from there too.
    fn aliases_within_namespaces(&mut self) {
        let view = self.view;
        let is_partial =
            |always: &&AlwaysImport| always.import.namespace != "*" && always.import.host != "*";
        let partial = self
            .found
            .iter()
            .filter(is_partial)
            .map(|always| (always.import.clone(), always.audience.clone()));
        for (Import { namespace, host }, audience) in partial.collect::<Vec<_>>() {
            let mut targets = vec![host];
            let mut seen = BTreeSet::new();
            while let Some(pattern) = targets.pop() {
                for (key, service) in view.services() {
                    if service
                        .alias_of
                        .as_ref()
                        .is_some_and(|target| host::covers(&pattern, target))
                        && seen.insert(key)
                    {
                        let alias = view.full_name(key);
                        let reason = format!("an alias of {pattern}");
                        let import = Import::new(&namespace, &alias);
                        self.found.push(AlwaysImport {
                            import,
                            audience: audience.clone(),
                            reason,
                        });
                        targets.push(alias);
                    }
                }
            }
        }
    }

    fn unusual_services(&mut self) {
        let view = self.view;
        let captured_ports = self.captured_ports();
        for (key, service) in view.services() {
            if let Some(reason) = self.unusual(key, service) {
                self.import_service(key, service, reason);
            }
            if let Some(target) = &service.alias_of {
                self.import_host(
                    target,
                    view.audience_of(key, service),
                    format!("the target of ExternalName Service {key}"),
                );
            }
            for &Port { number, .. } in &service.ports {
                for CapturedPort {
                    audience, owner, ..
                } in captured_ports.iter().filter(|port| port.number == number)
                {
                    let reason = format!("{owner} would capture a first call to port {number}");
                    match audience {
                        Audience::Everyone => self.import_service(key, service, &reason),
                        Audience::Only(_) => {
                            self.import_host(&view.full_name(key), audience.clone(), reason);
                        }
                    }
                }
            }
        }
    }

    /// Why a Service's address is no good for a first call, with or without mTLS.
    fn unusual(&self, key: &Key, service: &Service) -> Option<&'static str> {
        let view = self.view;
        if key.namespace == "default" && key.name == "kubernetes" {
            // The API server is never in the mesh, and its address always leads to it.
            None
        } else if service.alias_of.is_some() {
            Some("an ExternalName Service")
        } else if service.is_headless() {
            Some("a headless Service")
        } else if service.ports.is_empty() {
            // The Service has only UDP ports, which no sidecar takes.
            None
        } else if !service.is_http() {
            Some(
                "it has a port that is not HTTP, where a first connection would lack mTLS for as long as it lives",
            )
        } else if view.workload_entry_of(key, service).is_some() {
            Some("it selects WorkloadEntries, which its address does not lead to")
        } else if view
            .pods_of(key, service)
            .all(|pod| pod.is_starting_or_stopping)
        {
            Some("it has no running pods here, so it may be asleep or served from another cluster")
        } else if service.has_persistent_sessions {
            Some("it has persistent sessions")
        } else {
            None
        }
    }

    /// The ports that ServiceEntries and users' Sidecars capture.
    fn captured_ports(&self) -> Vec<CapturedPort> {
        let mut captured = Vec::new();
        for (key, entry) in self
            .view
            .mesh
            .entries
            .iter()
            .filter(|(_, entry)| entry.is_addressless)
        {
            let opaque = entry
                .ports
                .iter()
                .filter(|port| matches!(port.protocol, Protocol::Tcp | Protocol::Sniffed));
            let audience = self.view.audience_of_entry(key, entry);
            captured.extend(opaque.map(|port| CapturedPort {
                number: port.number,
                audience: audience.clone(),
                owner: format!("ServiceEntry {key}"),
            }));
        }
        for (key, sidecar) in &self.view.mesh.sidecars {
            if let Sidecar::Users(sidecar) = &**sidecar
                && sidecar.selector.is_empty()
            {
                captured.extend(sidecar.ports().map(|number| CapturedPort {
                    number,
                    audience: self.view.reach(key),
                    owner: format!("Sidecar {key}"),
                }));
            }
        }
        captured
    }

    fn listeners(&self, coverage: &Coverage) -> Listeners {
        let for_all = self.found.iter().filter(|always| {
            always.audience == Audience::Everyone && always.import.namespace == "*"
        });
        let mut hosts: HashSet<String> = for_all.map(|always| always.import.host.clone()).collect();
        hosts.extend(self.services.iter().map(|key| self.view.full_name(key)));
        let is_imported = |namespace: &str, host: &str| {
            self.namespaces.contains(namespace) || hosts.contains(host)
        };
        Listeners::new(self.view, is_imported, &coverage.ports)
    }

    /// Imports the Services that the wildcard cannot carry a call to, and returns what it does
    /// carry.
    fn beyond_the_wildcard(&mut self) -> Coverage {
        let view = self.view;
        for (key, service) in view.services() {
            if service.selector.is_empty() || !view.pods_of(key, service).all(Pod::has_sidecar) {
                self.import_service(
                    key,
                    service,
                    "it may be answered without a sidecar, and the wildcard insists on mTLS",
                );
            } else if !view.is_public(key, service) {
                self.import_service(
                    key,
                    service,
                    "it is not exported to all, and the wildcard is the same for all",
                );
            }
        }
        self.contested_addresses();
        let lazy = self.lazy();
        let mut coverage = Coverage::new(view, &lazy);
        for (key, service) in lazy {
            match coverage.gap(key, service) {
                Some(gap) => self.import_service(key, service, &gap),
                None => coverage.add_addresses(service),
            }
        }
        coverage
    }

    /// Imports the Services whose address must stay out of the wildcard. The wildcard's route for a
    /// ClusterIP outranks the Service's own, even where the Service is imported.
    fn contested_addresses(&mut self) {
        let view = self.view;
        let imports = self.found.iter().map(|always| always.import.clone());
        let (patterns, exact): (Vec<Import>, Vec<Import>) =
            imports.partition(|import| import.host.starts_with('*'));
        let exact: HashSet<String> = exact.into_iter().map(|import| import.host).collect();
        for (key, service) in self.lazy() {
            let host = view.full_name(key);
            let mut addresses = service.addresses.iter().map(ToString::to_string);
            if view.mesh.called_by_address.contains(key) {
                self.import_service(key, service, "a caller keeps naming it by its address");
            } else if exact.contains(&host)
                || host::is_imported(patterns.iter(), &key.namespace, &host)
                || addresses.any(|address| !view.virtual_services_for(&address).is_empty())
            {
                self.import_service(
                    key,
                    service,
                    "some callers have a rule for it, which a call to its address would skip",
                );
            }
        }
    }

    /// The Services that are not imported so far.
    fn lazy(&self) -> Vec<(&'a Key, &'a Service)> {
        self.view
            .services()
            .map(|(key, service)| (&**key, &**service))
            .filter(|(key, _)| !self.is_imported(key))
            .collect()
    }

    fn is_imported(&self, service: &Key) -> bool {
        self.namespaces.contains(&*service.namespace) || self.services.contains(service)
    }

    fn import_namespace(&mut self, namespace: &'a str, reason: String) {
        if self.namespaces.insert(namespace) {
            self.found.push(AlwaysImport {
                import: Import::all_of(namespace),
                audience: Audience::Everyone,
                reason,
            });
        }
    }

    fn import_service(&mut self, key: &'a Key, service: &Service, reason: &str) {
        if !self.is_imported(key) {
            self.services.insert(key);
            self.import_host(
                &self.view.full_name(key),
                self.view.audience_of(key, service),
                reason.into(),
            );
        }
    }

    /// Imports a host that `object` defines or routes. If a Sidecar cannot name the host, the
    /// object's whole namespace is imported.
    fn import_defined(&mut self, object: &Key, host: &str, audience: Audience, reason: String) {
        let is_nameable = host::is_importable(host) && host != "*";
        let import = if is_nameable {
            Import::anywhere(host)
        } else {
            Import::all_of(&object.namespace)
        };
        self.found.push(AlwaysImport {
            import,
            audience,
            reason,
        });
    }

    fn import_host(&mut self, host: &str, audience: Audience, reason: String) {
        if host::is_importable(host) {
            self.found.push(AlwaysImport {
                import: Import::anywhere(host),
                audience,
                reason,
            });
        }
    }
}

/// The full host that a `word` in an object of `namespace` names, if a Service or a ServiceEntry has
/// that host.
fn known_host(view: &View, word: &str, namespace: &str) -> Option<String> {
    if let Some(service) = host::service_of(word, namespace, &view.settings.domain)
        && view.service(&service).is_some()
    {
        return Some(view.full_name(&service));
    }
    let mut hosts = view.mesh.entries.iter().flat_map(|(_, entry)| &entry.hosts);
    hosts.find(|host| *host == word).cloned()
}

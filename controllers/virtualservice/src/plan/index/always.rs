//! What every caller imports before calling it, because a first call would fail or go astray.

use std::collections::BTreeSet;

use quintet::meta::Key;

use super::{coverage::Coverage, routes, view::View};
use crate::model::{
    audience::Audience,
    extension::Mentions,
    host::{self, Import},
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

/// What is imported before it is called.
#[derive(PartialEq)]
pub struct Findings {
    pub always: Vec<AlwaysImport>,
    /// The lazy Services that have a port which is not HTTP.
    pub lazy_tcp: Vec<Import>,
    /// The Services that first calls would give mTLS, but that are imported for their own sake.
    pub imported_with_mtls: Vec<Key>,
}

pub fn find(view: &View, coverage: &Coverage) -> Findings {
    let mut search = Search {
        view,
        coverage,
        found: Vec::new(),
        namespaces: BTreeSet::new(),
        services: BTreeSet::new(),
    };
    search.extensions();
    search.peer_authentications();
    search.routes();
    search.entries();
    search.destination_rules();
    search.aliases_within_namespaces();
    search.uncovered_services();
    search.rules_for_plain_services();
    search.shadowed_names();
    let lazy_tcp = view
        .services()
        .filter(|(key, service)| !service.is_http() && !search.is_imported(key));
    let with_mtls = coverage.with_mtls.keys().copied();
    Findings {
        imported_with_mtls: with_mtls
            .filter(|key| search.is_imported(key))
            .cloned()
            .collect(),
        lazy_tcp: lazy_tcp
            .map(|(key, _)| Import::anywhere(view.full_name(key)))
            .collect(),
        always: search.found,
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
    coverage: &'a Coverage<'a>,
    found: Vec<AlwaysImport>,
    /// The namespaces and Services that are already imported for all who can see them.
    namespaces: BTreeSet<&'a str>,
    services: BTreeSet<&'a Key>,
}

impl<'a> Search<'a> {
    fn extensions(&mut self) {
        let View { mesh, config, .. } = self.view;
        for provider in config.providers() {
            let reason = format!("the extension provider {}", provider.name);
            self.import_host(provider.host, Audience::Everyone, reason);
        }
        for (key, filter) in &mesh.envoy_filters {
            if let EnvoyFilter::Users { mentions, .. } = &**filter {
                self.mentioned("EnvoyFilter", key, mentions);
            }
        }
        for (kind, all) in &mesh.extensions {
            for (key, extension) in all {
                self.mentioned(kind.name, key, &extension.0);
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

    fn peer_authentications(&mut self) {
        let view = self.view;
        let policies = view.mesh.peer_authentications.iter();
        for (key, policy) in policies.filter(|(_, policy)| policy.disables_mtls) {
            let reason =
                format!("PeerAuthentication {key} turns off the mTLS that a first call would use");
            if policy.selector.is_empty() {
                self.import_namespace(&key.namespace, reason);
            } else if let Some(overlaps) = view.overlaps.get(&*key.namespace) {
                for position in overlaps.touched_by(&policy.selector) {
                    let key = &overlaps.members[position].key;
                    if let Some(service) = view.service(key) {
                        self.import_service(key, service, &reason);
                    }
                }
            }
        }
    }

    fn routes(&mut self) {
        let view = self.view;
        for (key, rules) in &view.mesh.virtual_services {
            let route = format!("VirtualService {key}");
            for host in rules.hosts.iter().map(|host| view.expand(host, key)) {
                let destinations = rules.destinations.iter().map(|to| view.expand(to, key));
                if let Some(reason) =
                    routes::reason_to_import(view, &route, &rules.laziness, &host, destinations)
                {
                    self.import_defined(key, &host, routes::callers_of(view, key, rules), reason);
                }
            }
        }
        for (kind, all) in &view.mesh.gateway_routes {
            for (key, rules) in all {
                let route = format!("{} {key}", kind.name);
                for (host, audience) in routes::parents_of(view, key, rules) {
                    let destinations = rules.backends.iter().map(|to| view.full_name(to));
                    if let Some(reason) =
                        routes::reason_to_import(view, &route, &rules.laziness, &host, destinations)
                    {
                        self.import_defined(key, &host, audience, reason);
                    }
                }
            }
        }
    }

    fn entries(&mut self) {
        let view = self.view;
        let rules = view.destination_rules();
        let rules: Vec<_> = rules
            .filter(|(.., rule)| rule.is_needed_without_mtls())
            .collect();
        let http_ports = &self.coverage.http_ports;
        for (key, entry) in &view.mesh.entries {
            let audience = view.audience_of_entry(key, entry);
            for host in &entry.hosts {
                let hazard = if rules
                    .iter()
                    .any(|(_, pattern, _)| host::covers(pattern, host))
                {
                    Some("has a DestinationRule that it needs")
                } else if host::service_named(host, &view.settings.domain).is_some()
                    || host::covers("*.svc", host)
                {
                    Some("has the name of a Service")
                } else if !entry
                    .ports
                    .iter()
                    .all(|port| http_ports.contains(&port.number))
                {
                    Some("has a port on which not every sidecar has a listener")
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
            let Some(setting) = rule.needs_import() else {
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

    fn uncovered_services(&mut self) {
        let view = self.view;
        let captured_ports = self.captured_ports();
        for (key, service) in view.services() {
            if let Some(reason) = self.coverage.gap(view, key, service) {
                self.import_service(key, service, &reason);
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

    /// Imports the Services with no sidecar to which a DestinationRule sends mTLS all the same.
    fn rules_for_plain_services(&mut self) {
        let view = self.view;
        let rules: Vec<_> = view
            .destination_rules()
            .filter(|(.., rule)| rule.breaks_plaintext)
            .collect();
        for (&key, service) in &self.coverage.passed_through {
            let host = view.full_name(key);
            for (rule, ..) in rules
                .iter()
                .filter(|(_, pattern, _)| host::covers(pattern, &host))
            {
                let reason = format!("DestinationRule {rule} sets TLS");
                if view.is_root(rule) || rule.namespace == key.namespace {
                    self.import_service(key, service, &reason);
                } else {
                    self.import_host(&host, Audience::only(&rule.namespace), reason);
                }
            }
        }
    }

    /// Imports the Services with a short name that the routes of first calls would never see.
    fn shadowed_names(&mut self) {
        let view = self.view;
        // An import of `*.bank` takes the requests to `pay.bank`, but does not import that Service.
        let imported = self
            .found
            .iter()
            .map(|always| (always.import.host.clone(), always.audience.clone()));
        let imported = imported
            .filter(|(host, _)| host.starts_with("*.") && !host.ends_with(&view.settings.domain));
        // So does a headless Service `bank`, in its own namespace.
        let headless = view.services().filter(|(key, service)| {
            service.is_headless() && view.overlaps.contains_key(&*key.name)
        });
        let headless =
            headless.map(|(key, _)| (format!("*.{}", key.name), Audience::only(&key.namespace)));
        let patterns: Vec<(String, Audience)> = imported.chain(headless).collect();

        for key in view.services().map(|(key, _)| key) {
            if key.name.len() == 1 {
                let reason = "no wildcard matches a name of one letter".into();
                self.import_host(&view.full_name(key), Audience::only(&key.namespace), reason);
            }
            for (pattern, audience) in &patterns {
                let long = format!("{}.{}.svc", key.name, key.namespace);
                if host::covers(pattern, &long)
                    || host::covers(pattern, long.trim_end_matches(".svc"))
                {
                    let reason = format!("{pattern} would take a first call to it");
                    self.import_host(&view.full_name(key), audience.clone(), reason);
                }
            }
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

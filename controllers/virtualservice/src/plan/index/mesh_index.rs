//! The index itself, and the questions that it answers.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
};

use quintet::{
    cache::{Listing, Scope},
    meta::{Key, PackedLabels, kinds::SERVICE},
};

use super::{
    always,
    always::Findings,
    caller,
    caller::Caller,
    common_object::CommonObject,
    coverage::Coverage,
    first_calls::{self, Users},
    logging,
    revisions::Revisions,
    routes::Routes,
    view,
    view::View,
};
use crate::{
    api::{Callee, Settings, caller_key},
    model::{
        audience::{Audience, ExportTo},
        candidate::Candidate,
        host,
        own_hosts::OwnHosts,
        proxy::Sidecar,
        service::Service,
        snapshot::{Snapshot, find, within},
    },
};

/// The domain of multi-cluster Services.
const CLUSTER_SET: &str = "clusterset.local";

/// The namespaces whose callers the controller manages.
#[derive(Clone)]
pub struct CallerScope {
    /// The namespaces that are watched for callers.
    pub watched: Scope,
    /// The namespaces that are not being released.
    pub kept: Scope,
}

/// Everything that follows from the objects in the mesh, worked out once for all callers.
pub struct MeshIndex {
    pub settings: Settings,
    pub callers: BTreeMap<Key, Caller>,
    pub findings: Findings,
    /// The ports on which a first TCP connection has mTLS.
    pub tcp_ports: BTreeSet<u16>,
    /// The objects that all callers rely on. `None` leaves them as they are.
    pub common: Option<Arc<[CommonObject]>>,
    /// Whether some mesh configuration cannot be read, so that what a Telemetry should hold is not
    /// known.
    pub is_config_unreadable: bool,
    /// The Services that istiod discovers.
    services: Listing<Service>,
    /// The Services to which a first call has no mTLS, and rightly so.
    passed_through: Listing<Service>,
    /// The callers that are workloads.
    workloads: Vec<(Arc<Key>, Arc<Candidate>)>,
    service_export_to: ExportTo,
    entry_hosts: Vec<EntryHost>,
    routes: Routes,
}

/// One host of a ServiceEntry.
#[derive(PartialEq)]
struct EntryHost {
    host: String,
    namespace: String,
    audience: Audience,
    is_http: bool,
}

impl MeshIndex {
    pub fn new(settings: &Settings, caller_scope: &CallerScope, mut mesh: Snapshot) -> Self {
        let revisions = Revisions::new(&mesh.config_maps, &mesh.istiods);
        let hidden = view::hide_undiscovered(&mut mesh, &revisions.combined, settings);
        let view = View::new(settings, &revisions, &mesh, &hidden);
        let coverage = Coverage::new(&view);
        let findings = always::find(&view, &coverage);
        let mut callers = caller::find(&view, &caller_scope.watched);
        callers.retain(|key, _| caller_scope.kept.contains(&key.namespace));

        let mut entry_hosts = Vec::new();
        for (key, entry) in &mesh.entries {
            entry_hosts.extend(entry.hosts.iter().map(|host| EntryHost {
                host: host.clone(),
                namespace: key.namespace.clone(),
                audience: view.audience_of_entry(key, entry),
                is_http: entry.ports.iter().all(|port| port.is_http()),
            }));
        }
        entry_hosts.sort_by(|a, b| a.host.cmp(&b.host));
        let workloads = callers
            .iter()
            .filter(|(key, _)| caller_key::object_of(key).0 != SERVICE);
        let passed_through = view
            .services()
            .filter(|(key, _)| coverage.passed_through.contains_key(&**key));
        Self {
            settings: settings.clone(),
            common: common_objects(&view, &coverage, &findings, caller_scope, &callers),
            is_config_unreadable: revisions.unreadable.is_some(),
            services: view.services().cloned().collect(),
            service_export_to: view.config.default_service_export_to.clone(),
            routes: Routes::new(&view),
            findings,
            passed_through: passed_through.cloned().collect(),
            workloads: workloads
                .map(|(key, caller)| (key.clone().into(), caller.candidate.clone()))
                .collect(),
            tcp_ports: coverage.tcp_ports,
            callers,
            entry_hosts,
        }
    }

    /// Whether a first call from `namespace` to the Service `key` should have had mTLS.
    pub fn expects_mtls(&self, key: &Key, namespace: &str) -> bool {
        find(&self.passed_through, key).is_none()
            && self.offers(&Callee::Service(key.clone()), namespace)
    }

    /// The workloads among the callers that select a pod of `namespace` with these `labels`.
    pub fn workloads_selecting(
        &self,
        namespace: &str,
        labels: &PackedLabels,
    ) -> impl Iterator<Item = &(Arc<Key>, Arc<Candidate>)> {
        let workloads = within(&self.workloads, namespace).iter();
        workloads.filter(|(_, candidate)| candidate.selector.selects(labels))
    }

    /// Whether the sidecars of `namespace` can import `callee`.
    pub fn offers(&self, callee: &Callee, namespace: &str) -> bool {
        match callee {
            Callee::Service(key) => find(&self.services, key)
                .is_some_and(|service| self.exports(key, service, namespace)),
            Callee::Entry(host) => self
                .entries_for(host)
                .any(|entry| entry.audience.includes(namespace)),
        }
    }

    /// Whether `host` has the form of a Service's, which may exist only in another cluster.
    pub fn may_be_remote(&self, host: &str) -> bool {
        let is_service = [&self.settings.domain, CLUSTER_SET]
            .iter()
            .any(|domain| host::service_named(host, domain).is_some());
        is_service && self.entries_for(host).next().is_none()
    }

    /// Whether a callee that was learned is worth importing in `namespace`.
    pub fn is_live(&self, callee: &Callee, namespace: &str) -> bool {
        self.offers(callee, namespace)
            || matches!(callee, Callee::Entry(host) if self.may_be_remote(host))
    }

    /// Every host that the sidecars of `namespace` can import, with the namespace that defines it.
    pub fn hosts_for<'a>(&'a self, namespace: &'a str) -> impl Iterator<Item = (&'a str, String)> {
        let services = self
            .services
            .iter()
            .filter(|(key, service)| self.exports(key, service, namespace));
        let entries = self
            .entry_hosts
            .iter()
            .filter(|entry| entry.audience.includes(namespace));
        (services.map(|(key, _)| (&*key.namespace, host::full_name(key, &self.settings.domain))))
            .chain(entries.map(|entry| (&*entry.namespace, entry.host.clone())))
    }

    /// What a full host name stands for, if the sidecars of `namespace` can import it.
    pub fn callee_named(&self, host: &str, namespace: &str) -> Option<Callee> {
        let service = host::service_named(host, &self.settings.domain).map(Callee::Service);
        service
            .into_iter()
            .chain([Callee::Entry(host.into())])
            .find(|callee| self.offers(callee, namespace))
    }

    /// What was called, given where routing sent the call.
    pub fn callees_behind(&self, destination: &str, namespace: &str) -> Vec<Callee> {
        let called = self.routes.hosts_leading_to(destination, namespace);
        called
            .into_iter()
            .filter_map(|host| self.callee_named(host, namespace))
            .collect()
    }

    /// Like [`Self::callees_behind`], for a `destination_service` in Istio's metrics. For a first
    /// call, that label is the Host header.
    pub fn callees_of_metric(&self, destination: &str, namespace: &str) -> Vec<Callee> {
        let host = host::of_authority(destination);
        let domain = &self.settings.domain;
        let service = host::service_of(&host, namespace, domain)
            .filter(|key| find(&self.services, key).is_some());
        self.callees_behind(
            &service.map_or(host, |key| host::full_name(&key, domain)),
            namespace,
        )
    }

    /// Whether use of `callee` shows in the log soon. A TCP connection shows only when it closes.
    pub fn is_logged_promptly(&self, callee: &Callee) -> bool {
        match callee {
            Callee::Service(key) => find(&self.services, key).is_none_or(Service::is_http),
            Callee::Entry(host) => self.entries_for(host).all(|entry| entry.is_http),
        }
    }

    /// The callers that need a reconcile now that this index has replaced `old`. `callers_of` names
    /// the callers that have learned a callee.
    pub fn affected(&self, old: &Self, callers_of: impl Fn(&Key) -> Vec<Key>) -> BTreeSet<Key> {
        let affects_all = self.findings != old.findings
            || self.tcp_ports != old.tcp_ports
            || self.entry_hosts != old.entry_hosts
            || self.service_export_to != old.service_export_to;
        let mut affected = BTreeSet::new();
        for (one, other) in [(self, old), (old, self)] {
            let changed = one
                .callers
                .iter()
                .filter(|&(key, caller)| affects_all || other.callers.get(key) != Some(caller));
            affected.extend(changed.map(|(key, _)| key.clone()));
            let changed = one
                .services
                .iter()
                .filter(|(key, service)| find(&other.services, key) != Some(service));
            affected.extend(
                changed
                    .flat_map(|(key, _)| callers_of(key))
                    .flat_map(|caller| self.group_of(&caller)),
            );
        }
        affected
    }

    /// A caller, and the callers that get the same imports.
    pub fn group_of(&self, key: &Key) -> Vec<Key> {
        self.callers
            .get(key)
            .map_or_else(|| vec![key.clone()], |caller| caller.group.members.clone())
    }

    fn exports(&self, key: &Key, service: &Service, namespace: &str) -> bool {
        service
            .export_to
            .audience(&key.namespace, &self.service_export_to)
            .includes(namespace)
    }

    fn entries_for(&self, host: &str) -> impl Iterator<Item = &EntryHost> {
        let first = self
            .entry_hosts
            .partition_point(|entry| *entry.host < *host);
        self.entry_hosts[first..]
            .iter()
            .take_while(move |entry| entry.host == host)
    }
}

/// The common objects that `callers` need, or `None` to leave the present ones as they are. Each
/// must exist before the first Sidecar that imports it, and until the last has gone.
fn common_objects(
    view: &View,
    coverage: &Coverage,
    findings: &Findings,
    scope: &CallerScope,
    callers: &BTreeMap<Key, Caller>,
) -> Option<Arc<[CommonObject]>> {
    let hosts = OwnHosts::new(view.settings);
    let mut users = Users::default();
    for (key, sidecar) in &view.mesh.sidecars {
        // A release does not wait for a user's Sidecar to go.
        let counts =
            scope.kept.contains(&key.namespace) || matches!(**sidecar, Sidecar::Managed { .. });
        let imported = sidecar.own_hosts();
        if counts
            && scope.watched.contains(&key.namespace)
            && imported
                .iter()
                .any(|host| host::covers(host, &hosts.http()))
        {
            users.namespaces.insert(&key.namespace);
            users
                .tcp_ports
                .extend(imported.iter().filter_map(|host| hosts.port_of(host)));
        }
    }
    if scope.kept == Scope::NONE && !users.namespaces.is_empty() {
        return None;
    }
    let restricted = callers
        .iter()
        .filter(|(_, caller)| caller.can_be_restricted() && caller.has_first_calls);
    users
        .namespaces
        .extend(restricted.map(|(key, _)| &*key.namespace));
    users.tcp_ports.extend(&coverage.tcp_ports);

    let mut objects = first_calls::objects(view, coverage, findings, &users);
    if !callers.is_empty() {
        objects.extend(logging::plaintext_rule(view));
    }
    Some(objects.into())
}

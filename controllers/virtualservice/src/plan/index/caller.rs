//! Who the callers are, and what stands in the way of restricting each.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
};

use jiff::Timestamp;
use quintet::{cache::Scope, meta::Key};

use super::{
    declared,
    listeners::Listeners,
    logging::{self, Logs, LogsByRevision},
    obstacles,
    overlap::Overlaps,
    view::View,
};
use crate::{
    api::{
        Reason,
        names::{DEPENDENCIES, child_of},
    },
    model::{
        host::{self, Import},
        proxy::{Sidecar, Telemetry, UsersSidecar},
        service::{Mode, Namespace, Service},
        snapshot::{find as lookup, within},
    },
};

/// The messages of a caller's warnings.
pub type Warnings = BTreeMap<Reason, String>;

/// A Service whose calls are learned, with all that the mesh says about it.
#[derive(Debug, PartialEq)]
pub struct Caller {
    pub service: Arc<Service>,
    /// This caller, and those that share pods with it, directly or through others.
    pub group: Arc<[Key]>,
    /// What the group's annotations ask for, and where.
    pub declared: BTreeMap<Import, String>,
    /// The namespace's or the mesh's Sidecar, which the caller's own would shadow.
    pub inherited: Option<Arc<(Key, UsersSidecar)>>,
    pub uses_wildcard: bool,
    /// The imports that bring an HTTP listener, each with its port.
    pub listeners: Arc<[(u16, Import)]>,
    /// How the caller's sidecars log to the controller, if their revisions have a provider for
    /// that.
    pub logs: Option<Arc<Logs>>,
    /// Whether a user's Telemetry sets the caller's logging. The controller then writes none.
    pub has_users_telemetry: bool,
    /// Why the caller is only observed, whatever is known of its calls.
    pub obstacles: Vec<String>,
    pub warnings: Warnings,
    /// The warning to give while the caller is not restricted, if the user's Sidecar does not
    /// import the controller's Service.
    pub log_cut_off: Option<String>,
    /// When the oldest of the caller's pods was created.
    pub has_pods_since: Option<Timestamp>,
    /// What Istio's metrics call the caller's pods.
    pub workloads: BTreeSet<Box<str>>,
}

impl Caller {
    pub fn can_be_restricted(&self) -> bool {
        self.obstacles.is_empty()
    }
}

/// The callers in the namespaces of `scope`.
pub fn find(view: &View, scope: &Scope, listeners: &Listeners) -> BTreeMap<Key, Caller> {
    let obstacles = obstacles::in_mesh(view);
    let mut callers = BTreeMap::new();
    for (&name, overlaps) in view
        .overlaps
        .iter()
        .filter(|(name, _)| scope.contains(name))
    {
        let namespace = lookup(&view.mesh.namespaces, &Key::global(name));
        if overlaps
            .services
            .iter()
            .any(|(_, service)| service.mode_in(namespace) != Mode::Off)
        {
            callers.extend(
                NamespaceCallers::new(
                    view,
                    name,
                    namespace,
                    overlaps,
                    listeners,
                    obstacles.clone(),
                )
                .callers(),
            );
        }
    }
    callers
}

/// What the callers of one namespace have in common.
struct NamespaceCallers<'a> {
    view: &'a View<'a>,
    name: &'a str,
    namespace: Option<&'a Namespace>,
    overlaps: &'a Overlaps<'a>,
    inherited: Option<Arc<(Key, UsersSidecar)>>,
    uses_wildcard: bool,
    listeners: Arc<[(u16, Import)]>,
    logs: LogsByRevision<'a>,
    obstacles: Vec<String>,
}

impl<'a> NamespaceCallers<'a> {
    fn new(
        view: &'a View<'a>,
        name: &'a str,
        namespace: Option<&'a Namespace>,
        overlaps: &'a Overlaps<'a>,
        listeners: &Listeners,
        mut obstacles: Vec<String>,
    ) -> Self {
        let settings = view.settings;
        let inherited = [name, &settings.root_namespace]
            .into_iter()
            .find_map(|level| {
                let wide = view
                    .users_sidecars(level)
                    .filter(|(_, sidecar)| sidecar.selector.is_empty());
                wide.min_by_key(|(_, sidecar)| sidecar.created)
            });
        obstacles.extend(obstacles::in_namespace(view, name, inherited));
        let everything = vec![Import::all_of("*")];
        let limits = inherited.map_or_else(
            || everything.clone(),
            |(_, sidecar)| sidecar.catch_all(name),
        );
        // The wildcard would reach what a narrowing Sidecar leaves out.
        let uses_wildcard = settings.is_mtls() && limits == everything;
        if uses_wildcard {
            obstacles.extend(obstacles::to_wildcard(view, name));
        }
        if view.hidden.contains(name) {
            obstacles.push(format!("discoverySelectors leave out the namespace {name}"));
        }
        Self {
            inherited: inherited.map(|(key, sidecar)| Arc::new((key.clone(), sidecar.clone()))),
            listeners: listeners.imports(name, &limits).into(),
            logs: LogsByRevision::new(view, name),
            view,
            name,
            namespace,
            overlaps,
            uses_wildcard,
            obstacles,
        }
    }

    fn callers(&self) -> impl Iterator<Item = (Key, Caller)> {
        let mut callers = BTreeMap::new();
        for first in
            (0..self.overlaps.services.len()).filter(|&position| self.mode(position) != Mode::Off)
        {
            if !callers.contains_key(&first) {
                let members = self.group_around(first);
                let group: Arc<[Key]> = members
                    .iter()
                    .map(|&member| Key::clone(&self.overlaps.services[member].0))
                    .collect();
                callers.extend(
                    members
                        .iter()
                        .map(|&member| (member, self.caller(member, &members, group.clone()))),
                );
            }
        }
        self.defer_to_users(&mut callers);
        callers
            .into_iter()
            .map(|(position, caller)| (Key::clone(&self.overlaps.services[position].0), caller))
    }

    fn mode(&self, position: usize) -> Mode {
        self.overlaps.services[position].1.mode_in(self.namespace)
    }

    /// The positions of the callers that share pods with `first`, directly or through others. Only
    /// one Sidecar applies to a pod, so all that might apply must import the same.
    fn group_around(&self, first: usize) -> BTreeSet<usize> {
        let mut members = BTreeSet::from([first]);
        let mut unvisited = vec![first];
        while let Some(member) = unvisited.pop() {
            let siblings = self.overlaps.siblings(member).into_iter();
            unvisited.extend(
                siblings
                    .filter(|&sibling| self.mode(sibling) != Mode::Off && members.insert(sibling)),
            );
        }
        members
    }

    fn caller(&self, position: usize, members: &BTreeSet<usize>, group: Arc<[Key]>) -> Caller {
        let (key, service) = &self.overlaps.services[position];
        let mut obstacles = Vec::new();
        let mut warnings = BTreeMap::new();
        match self.mode(position) {
            Mode::Observe => obstacles.push("lazy-xds is \"observe\"".into()),
            Mode::Invalid => {
                let message = "the annotation lazy-xds must be \"true\", \"false\" or \"observe\"";
                obstacles.push(message.into());
                warnings.insert(Reason::InvalidSpec, message.into());
            }
            Mode::Restrict | Mode::Off => {
                obstacles.extend(self.unwilling_siblings(position));
            }
        }
        if let Some(message) = &service.unreadable_pause {
            warnings.insert(Reason::InvalidAnnotation, message.to_string());
        }
        obstacles.extend_from_slice(&self.obstacles);
        if let Some(Sidecar::Users(_)) = lookup(&self.view.mesh.sidecars, &child_of(key)) {
            obstacles.push(format!(
                "Sidecar {} exists and belongs to someone else",
                child_of(key)
            ));
        }
        obstacles.extend(obstacles::in_workload(self.view, key, service));
        let pods = || self.overlaps.pods(&service.selector);
        let logs = match self
            .logs
            .common_to(pods().filter_map(|pod| pod.revision.as_deref()).collect())
        {
            _ if self.view.revisions.unreadable.is_some() => None,
            Err(why) => {
                warnings.insert(Reason::NoLogProvider, format!("nothing is learned: {why}"));
                obstacles.push(why);
                None
            }
            Ok(_) if self.view.hidden.contains(self.name) => None,
            Ok(logs) => Some(logs),
        };
        obstacles.extend(
            logs.as_ref()
                .and_then(|logs| logs.rules.as_ref().err().cloned()),
        );
        Caller {
            service: service.clone(),
            declared: self.declared(members, &mut warnings),
            inherited: self.inherited.clone(),
            uses_wildcard: self.uses_wildcard,
            listeners: self.listeners.clone(),
            has_users_telemetry: false,
            log_cut_off: self
                .inherited
                .as_deref()
                .and_then(|(key, sidecar)| self.log_cut_off(key, sidecar)),
            has_pods_since: pods().map(|pod| pod.created).min(),
            workloads: pods().map(|pod| pod.workload.clone()).collect(),
            logs,
            group,
            obstacles,
            warnings,
        }
    }

    /// An obstacle for each Service that shares pods with the caller at `position`, and is
    /// annotated not to be restricted.
    fn unwilling_siblings(&self, position: usize) -> Vec<String> {
        let inherited = self
            .namespace
            .and_then(|namespace| namespace.mode)
            .filter(|&mode| mode != Mode::Off);
        let mut obstacles = Vec::new();
        for sibling in self.overlaps.siblings(position) {
            let (key, service) = &self.overlaps.services[sibling];
            if service
                .mode
                .or(inherited)
                .is_some_and(|mode| mode != Mode::Restrict)
            {
                obstacles.push(format!(
                    "it shares pods with {key}, whose lazy-xds is not \"true\""
                ));
            }
        }
        obstacles
    }

    /// What the annotations of a group and its namespace ask for, and where.
    fn declared(
        &self,
        members: &BTreeSet<usize>,
        warnings: &mut Warnings,
    ) -> BTreeMap<Import, String> {
        let lists = members
            .iter()
            .map(|&member| &self.overlaps.services[member]);
        let lists = lists.filter(|(_, service)| !service.dependencies.is_empty());
        let lists = lists.map(|(key, service)| (format!("Service {key}"), &service.dependencies));
        let namespace = self
            .namespace
            .filter(|namespace| !namespace.dependencies.is_empty());
        let lists =
            lists
                .chain(namespace.map(|namespace| {
                    (format!("Namespace {}", self.name), &namespace.dependencies)
                }));
        let mut declared = BTreeMap::new();
        for (place, list) in lists {
            for item in declared::parse(list, self.name, &self.view.settings.domain) {
                match item {
                    Ok(import) => {
                        declared.insert(import, format!("declared on {place}"));
                    }
                    Err(item) => {
                        let expected = "name, namespace/name, namespace/* or a host";
                        let message = format!(
                            "{DEPENDENCIES} on {place} has {item:.80?}, which is not {expected}"
                        );
                        warnings.entry(Reason::InvalidDependency).or_insert(message);
                    }
                }
            }
        }
        declared
    }

    /// Marks the callers whose pods a user's Sidecar or Telemetry selects. A workload should have
    /// one Sidecar and one Telemetry that sets logging, and the user's come first.
    fn defer_to_users(&self, callers: &mut BTreeMap<usize, Caller>) {
        let mut for_each_touched = |selector, act: &dyn Fn(&mut Caller)| {
            for position in self.overlaps.touched_by(selector) {
                if let Some(caller) = callers.get_mut(&position) {
                    act(caller);
                }
            }
        };
        for (key, sidecar) in self.view.users_sidecars(self.name) {
            for_each_touched(&sidecar.selector, &|caller| {
                caller
                    .obstacles
                    .push(format!("Sidecar {key} selects its pods"));
                caller.log_cut_off = self.log_cut_off(key, sidecar);
            });
        }
        for (key, telemetry) in within(&self.view.mesh.telemetries, self.name) {
            let Telemetry::Users {
                selector, logging, ..
            } = &**telemetry
            else {
                continue;
            };
            if logging.is_empty() {
                continue;
            }
            for_each_touched(selector, &|caller| {
                caller.has_users_telemetry = true;
                let Some(provider) = caller.logs.as_ref().map(|logs| &logs.provider) else {
                    return;
                };
                if !logging::sends_everything_to(logging, provider)
                    || !selector.selects(&caller.service.selector)
                {
                    let advice = format!(
                        "have it select them all, and add the provider {provider} with no filter"
                    );
                    caller.obstacles.push(format!(
                        "Telemetry {key} sets the logging of its pods; {advice}"
                    ));
                }
            });
        }
    }

    /// The warning that the Sidecar `in_force` does not import the controller's Service.
    fn log_cut_off(&self, key: &Key, in_force: &UsersSidecar) -> Option<String> {
        let own = &self.view.settings.own_service;
        let host = self.view.full_name(own);
        if host::is_imported(in_force.catch_all(self.name).iter(), &own.namespace, &host) {
            return None;
        }
        Some(format!(
            "nothing is learned until Sidecar {key} imports */{host}"
        ))
    }
}

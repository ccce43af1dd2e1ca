//! Who the callers are, and what stands in the way of restricting each.

use std::{
    cell::LazyCell,
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
};

use jiff::Timestamp;
use quintet::{cache::Scope, meta::Key};

use super::{
    group::{Group, Members},
    logging::{self, Logs, LogsByRevision},
    named_hosts::NamedHosts,
    obstacles,
    overlap::{Member, Overlaps},
    view::View,
};
use crate::{
    api::{Reason, caller_key, names::child_of},
    model::{
        candidate::{Candidate, Mode},
        host::{self, Import},
        proxy::{Sidecar, Telemetry, UsersSidecar},
        snapshot::{find as lookup, within},
    },
};

/// The messages of a caller's warnings.
pub type Warnings = BTreeMap<Reason, String>;

/// A Service or a workload whose calls are learned, with all that the mesh says about it.
#[derive(Debug, PartialEq)]
pub struct Caller {
    pub candidate: Arc<Candidate>,
    pub group: Arc<Group>,
    /// The namespace's or the mesh's Sidecar, which the caller's own would shadow.
    pub inherited: Option<Arc<(Key, UsersSidecar)>>,
    /// The Sidecar from `recommend` that selects the caller's pods, with its imports.
    pub recommended: Option<(Key, Vec<Import>)>,
    /// Whether the caller makes first calls. Under a Sidecar that narrows its imports, it does not.
    pub has_first_calls: bool,
    /// How the caller's sidecars log to the controller, if their revisions have a provider for
    /// that.
    pub logs: Option<Arc<Logs>>,
    /// Whether a user's Telemetry sets the caller's logging. The controller then writes none.
    pub has_users_telemetry: bool,
    /// Why no Sidecar would be safe for the caller, whatever is known of its calls.
    pub obstacles: Vec<String>,
    /// The user's choices that keep the controller from writing a Sidecar which would be safe.
    pub choices: Vec<String>,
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
        self.choices.is_empty() && self.obstacles.is_empty()
    }
}

/// The callers in the namespaces of `scope`.
pub fn find(view: &View, scope: &Scope) -> BTreeMap<Key, Caller> {
    let obstacles = obstacles::in_mesh(view);
    let named_hosts = LazyCell::new(|| NamedHosts::new(view));
    let mut callers = BTreeMap::new();
    for (&name, overlaps) in view
        .overlaps
        .iter()
        .filter(|(name, _)| scope.contains(name))
    {
        let members = Members::new(view, name, overlaps);
        if members.has_callers() {
            let namespace = NamespaceCallers::new(view, name, members, obstacles.clone());
            callers.extend(namespace.callers(&named_hosts));
        }
    }
    callers
}

/// What the callers of one namespace have in common.
struct NamespaceCallers<'a> {
    view: &'a View<'a>,
    name: &'a str,
    overlaps: &'a Overlaps<'a>,
    members: Members<'a>,
    inherited: Option<Arc<(Key, UsersSidecar)>>,
    has_first_calls: bool,
    logs: LogsByRevision<'a>,
    obstacles: Vec<String>,
}

impl<'a> NamespaceCallers<'a> {
    fn new(
        view: &'a View<'a>,
        name: &'a str,
        members: Members<'a>,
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
        // The routes of first calls would reach what a narrowing Sidecar leaves out.
        let has_first_calls =
            inherited.is_none_or(|(_, sidecar)| sidecar.catch_all(name) == [Import::all_of("*")]);
        if has_first_calls {
            obstacles.extend(obstacles::to_first_calls(view, name));
        }
        if view.hidden.contains(name) {
            obstacles.push(format!("discoverySelectors leave out the namespace {name}"));
        }
        Self {
            inherited: inherited.map(|(key, sidecar)| Arc::new((key.clone(), sidecar.clone()))),
            logs: LogsByRevision::new(view, name),
            overlaps: members.overlaps,
            view,
            name,
            members,
            has_first_calls,
            obstacles,
        }
    }

    fn callers(&self, named_hosts: &NamedHosts<'a>) -> Vec<(Key, Caller)> {
        let mut callers = BTreeMap::new();
        for (positions, group) in self.members.groups(named_hosts) {
            let group = Arc::new(group);
            for position in positions {
                callers.insert(position, self.caller(position, group.clone()));
            }
        }
        self.defer_to_users(&mut callers);
        let key = |position: usize| Key::clone(&self.overlaps.members[position].key);
        callers
            .into_iter()
            .map(|(position, caller)| (key(position), caller))
            .collect()
    }

    fn caller(&self, position: usize, group: Arc<Group>) -> Caller {
        let Member {
            key,
            candidate,
            workload,
        } = &self.overlaps.members[position];
        let mut choices = Vec::new();
        let mut obstacles = Vec::new();
        let mut warnings = Warnings::new();
        match self.members.modes[position] {
            Some(Mode::Observe) => choices.push("lazy-xds is \"observe\"".into()),
            Some(Mode::Invalid) => {
                let message = "the annotation lazy-xds must be \"true\", \"false\" or \"observe\"";
                choices.push(message.into());
                warnings.insert(Reason::InvalidSpec, message.into());
            }
            _ => choices.extend(
                self.members
                    .siblings_that_are(position, &[Mode::Observe, Mode::Invalid]),
            ),
        }
        if self.view.settings.observe_only {
            choices.push("the controller has --first-call=none".into());
        }
        obstacles.extend(self.members.siblings_that_are(position, &[Mode::Off]));
        obstacles.extend(workload.and_then(|_| self.members.other_workload_selected_by(position)));
        warnings.extend(
            candidate
                .unreadable_pause
                .as_deref()
                .map(|why| (Reason::InvalidAnnotation, why.into())),
        );
        warnings.extend(
            group
                .declared
                .fault
                .clone()
                .map(|why| (Reason::InvalidDependency, why)),
        );
        obstacles.extend_from_slice(&self.obstacles);
        if let Some(Sidecar::Users(_)) = lookup(&self.view.mesh.sidecars, &child_of(key)) {
            obstacles.push(format!(
                "Sidecar {} exists and belongs to someone else",
                child_of(key)
            ));
        }
        obstacles.extend(obstacles::in_pods(
            self.view,
            self.name,
            self.overlaps,
            position,
        ));
        let pods = || self.overlaps.pods(position);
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
        let own_name = workload.map(|_| caller_key::object_of(key).1.name.into());
        Caller {
            candidate: Arc::clone(candidate),
            inherited: self.inherited.clone(),
            has_first_calls: self.has_first_calls,
            recommended: None,
            has_users_telemetry: false,
            log_cut_off: self
                .inherited
                .as_deref()
                .and_then(|(key, sidecar)| self.log_cut_off(key, sidecar)),
            has_pods_since: pods().map(|pod| pod.created).min(),
            workloads: pods()
                .map(|pod| pod.workload.clone())
                .chain(own_name)
                .collect(),
            logs,
            group,
            obstacles,
            choices,
            warnings,
        }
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
                let reasons = if sidecar.is_recommended {
                    caller.recommended = Some((key.clone(), sidecar.catch_all(self.name)));
                    &mut caller.choices
                } else {
                    &mut caller.obstacles
                };
                reasons.push(format!("Sidecar {key} selects its pods"));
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
                    || !selector.selects(&caller.candidate.selector)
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

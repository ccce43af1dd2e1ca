//! Who the callers are, and what stands in the way of restricting each.

use std::{
    cell::LazyCell,
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
};

use jiff::Timestamp;
use quintet::{cache::Scope, meta::Key};

use super::{
    declared::Declared,
    logging::{self, Logs, LogsByRevision},
    named_hosts::NamedHosts,
    obstacles,
    overlap::{Member, Overlaps},
    view::View,
};
use crate::{
    api::{Callee, Reason, caller_key, names::child_of},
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

/// The callers that share pods, directly or through others. Only one Sidecar applies to a pod, so
/// all that might apply must import the same.
#[derive(Debug, PartialEq)]
pub struct Group {
    pub members: Vec<Key>,
    /// What the annotations of the members and of their namespace ask for.
    pub declared: Declared,
    /// What the arguments and the environment of the members' pods name.
    pub named: BTreeSet<Callee>,
    /// When the oldest pod was created that has settings which the controller cannot read.
    pub has_unread_settings_since: Option<Timestamp>,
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
        let modes = modes(view, name, overlaps);
        if modes.iter().copied().any(Mode::makes_a_caller) {
            let namespace =
                NamespaceCallers::new(view, name, modes, &named_hosts, obstacles.clone());
            callers.extend(namespace.callers());
        }
    }
    callers
}

/// The mode in force for each member of a namespace.
fn modes(view: &View, name: &str, overlaps: &Overlaps) -> Vec<Option<Mode>> {
    let namespace = view.namespace(name);
    let is_service = |position: usize| overlaps.members[position].workload.is_none();
    let mode = |(position, member): (usize, &Member)| match member.workload {
        Some(workload) => workload.mode_in(namespace, overlaps.selecting(position).any(is_service)),
        None => member.candidate.mode_in(namespace),
    };
    overlaps.members.iter().enumerate().map(mode).collect()
}

/// What the callers of one namespace have in common.
struct NamespaceCallers<'a> {
    view: &'a View<'a>,
    name: &'a str,
    overlaps: &'a Overlaps<'a>,
    modes: Vec<Option<Mode>>,
    named_hosts: &'a NamedHosts<'a>,
    declared: Declared,
    inherited: Option<Arc<(Key, UsersSidecar)>>,
    has_first_calls: bool,
    logs: LogsByRevision<'a>,
    obstacles: Vec<String>,
}

impl<'a> NamespaceCallers<'a> {
    fn new(
        view: &'a View<'a>,
        name: &'a str,
        modes: Vec<Option<Mode>>,
        named_hosts: &'a NamedHosts<'a>,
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
        let mut declared = Declared::default();
        if let Some(declarations) = view
            .namespace(name)
            .and_then(|namespace| namespace.declarations.as_deref())
        {
            declared.add(view, name, &format!("Namespace {name}"), declarations);
        }
        Self {
            inherited: inherited.map(|(key, sidecar)| Arc::new((key.clone(), sidecar.clone()))),
            logs: LogsByRevision::new(view, name),
            overlaps: &view.overlaps[name],
            view,
            name,
            modes,
            named_hosts,
            declared,
            has_first_calls,
            obstacles,
        }
    }

    fn callers(&self) -> Vec<(Key, Caller)> {
        let mut callers = BTreeMap::new();
        for first in (0..self.modes.len()).filter(|&position| self.is_caller(position)) {
            if !callers.contains_key(&first) {
                let positions = self.sharing_pods_with(first);
                let group = Arc::new(self.group(&positions));
                callers.extend(
                    positions
                        .into_iter()
                        .map(|position| (position, self.caller(position, group.clone()))),
                );
            }
        }
        self.defer_to_users(&mut callers);
        let keyed = |(position, caller): (usize, Caller)| {
            (Key::clone(&self.overlaps.members[position].key), caller)
        };
        callers.into_iter().map(keyed).collect()
    }

    fn is_caller(&self, position: usize) -> bool {
        Mode::makes_a_caller(self.modes[position])
    }

    /// The positions of the callers that share pods with `first`, directly or through others.
    fn sharing_pods_with(&self, first: usize) -> BTreeSet<usize> {
        let mut found = BTreeSet::from([first]);
        let mut unvisited = vec![first];
        while let Some(member) = unvisited.pop() {
            let siblings = self.overlaps.siblings(member).into_iter();
            unvisited.extend(
                siblings.filter(|&sibling| self.is_caller(sibling) && found.insert(sibling)),
            );
        }
        found
    }

    fn group(&self, positions: &BTreeSet<usize>) -> Group {
        let members = || {
            positions
                .iter()
                .map(|&position| &self.overlaps.members[position])
        };
        let mut declared = self.declared.clone();
        // A workload behind a Service need not be a caller itself to declare what its pods call.
        let siblings = positions
            .iter()
            .flat_map(|&position| self.overlaps.siblings(position));
        let workloads =
            siblings.filter(|&sibling| self.overlaps.members[sibling].workload.is_some());
        for position in workloads
            .chain(positions.iter().copied())
            .collect::<BTreeSet<_>>()
        {
            let Member { key, candidate, .. } = &self.overlaps.members[position];
            if let Some(declarations) = &candidate.declarations {
                declared.add(
                    self.view,
                    self.name,
                    &caller_key::describe(key),
                    declarations,
                );
            }
        }
        let pods = || members().flat_map(|member| self.overlaps.pods(&member.candidate.selector));
        let templates = members()
            .filter_map(|member| member.workload)
            .map(|workload| &workload.environment);
        let environments = templates.chain(pods().map(|pod| &pod.environment));
        let unread = pods().filter(|pod| pod.environment.has_unread_settings);
        Group {
            members: members().map(|member| Key::clone(&member.key)).collect(),
            declared,
            named: environments
                .flat_map(|environment| self.named_hosts.callees(self.name, environment))
                .collect(),
            has_unread_settings_since: unread.map(|pod| pod.created).min(),
        }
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
        match self.modes[position] {
            Some(Mode::Observe) => choices.push("lazy-xds is \"observe\"".into()),
            Some(Mode::Invalid) => {
                let message = "the annotation lazy-xds must be \"true\", \"false\" or \"observe\"";
                choices.push(message.into());
                warnings.insert(Reason::InvalidSpec, message.into());
            }
            _ => choices.extend(self.siblings_that_are(position, &[Mode::Observe, Mode::Invalid])),
        }
        if self.view.settings.observe_only {
            choices.push("the controller has --first-call=none".into());
        }
        obstacles.extend(self.siblings_that_are(position, &[Mode::Off]));
        obstacles.extend(workload.and_then(|_| self.stranger_selected_by(position)));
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
            &candidate.selector,
        ));
        let pods = || self.overlaps.pods(&candidate.selector);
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

    /// A sentence for each member that shares pods with the one at `position`, and has one of `modes`.
    fn siblings_that_are(&self, position: usize, modes: &[Mode]) -> Vec<String> {
        let siblings = self.overlaps.siblings(position).into_iter();
        siblings
            .filter(|&sibling| self.modes[sibling].is_some_and(|mode| modes.contains(&mode)))
            .map(|sibling| {
                let sibling = caller_key::describe(&self.overlaps.members[sibling].key);
                format!("it shares pods with {sibling}, whose lazy-xds is not \"true\"")
            })
            .collect()
    }

    /// The obstacle that the workload at `position` also selects the pods of one that has not opted
    /// in, as a CronJob does that has only the labels of a whole chart.
    fn stranger_selected_by(&self, position: usize) -> Option<String> {
        let Overlaps { members, .. } = self.overlaps;
        let stranger = self
            .overlaps
            .siblings(position)
            .into_iter()
            .find(|&sibling| {
                let selecting = || self.overlaps.selecting(sibling);
                members[sibling]
                    .workload
                    .is_some_and(|workload| !workload.is_finished)
                    && self.modes[sibling].is_none()
                    && selecting().any(|other| other == position)
                    && !selecting()
                        .any(|other| members[other].workload.is_none() && self.is_caller(other))
            })?;
        let stranger = caller_key::describe(&members[stranger].key);
        Some(format!(
            "its pods' labels are also those of {stranger}, which is no caller"
        ))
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

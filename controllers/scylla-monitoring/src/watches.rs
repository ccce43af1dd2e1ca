//! The caches, and which stacks their changes enqueue.

use std::sync::Arc;

use kube::core::Selector;
use quintet::{
    app::App,
    cache::{Cache, Change, MetadataWatch, Scope},
    children::{Children, Ownership},
    meta::{Key, Kind, kinds},
    outcome::Result,
    queue::Queue,
};

use crate::{
    api::{
        ChildReasons, Group, Monitoring, child_kinds,
        kinds::PROMETHEUS,
        names::{COMPONENT_LABEL, NAME, STACK_LABEL},
    },
    model::{Budget, Component, Labelled, OperatorLease, Service},
};

/// How many children a list asks for at once. Dashboards and rules are large.
const PAGE_SIZE: u32 = 20;

/// All that the controller watches.
pub struct Watches {
    pub stacks: Cache<Monitoring>,
    /// In the order of the kinds' names.
    pub child_kinds: Vec<ChildKind>,
    pub secrets: MetadataWatch,
    pub config_maps: MetadataWatch,
    pub services: Cache<Service>,
    pub budgets: Cache<Budget>,
    /// Watched only in scylla-operator's own group. That operator cannot run without its monitoring
    /// controller.
    pub operator_leases: Option<Cache<OperatorLease>>,
}

/// The objects of one kind that belong to stacks.
pub struct ChildKind {
    /// Those that this controller has applied, whole.
    pub children: Children,
    /// The metadata of all that have a stack's label. It also shows what scylla-operator has made,
    /// which must be taken over or pruned whatever its name.
    pub labelled: Cache<Labelled>,
    pub reasons: ChildReasons,
}

impl Watches {
    /// Starts watching, and points the changes at `queue`.
    pub fn start(app: &mut App, group: Group, queue: &Queue) -> Self {
        let stacks: Cache<Monitoring> = app.cache(app.watch(group.kind()));
        let mut child_kinds = Vec::from(
            child_kinds().map(|(kind, reasons)| ChildKind::start(app, kind, reasons, queue)),
        );
        child_kinds.sort_by_key(|child_kind| child_kind.kind().name);

        let secrets = app.metadata_watch(app.watch(kinds::SECRET));
        secrets.enqueue_referrers(queue, &stacks);
        let config_maps = app.metadata_watch(app.watch(kinds::CONFIG_MAP));
        config_maps.enqueue_referrers(queue, &stacks);

        let services = app.cache(app.watch(kinds::SERVICE));
        let all = stacks.clone();
        services.enqueue(queue, move |change| stacks_selecting(&all, change));
        let budgets = app.cache(
            app.watch(kinds::DISRUPTION_BUDGET)
                .labelled(format!("!{COMPONENT_LABEL}")),
        );
        let all = stacks.clone();
        budgets.enqueue(queue, move |change| all.keys(Some(&change.key.namespace)));

        let operator_leases = match group {
            Group::Scylla => Some(Cache::start(
                app.watch(kinds::LEASE)
                    .within(Scope::All)
                    .with_fields("metadata.name=scylla-operator-lock"),
            )),
            Group::Quintet => None,
        };
        Self {
            stacks,
            child_kinds,
            secrets,
            config_maps,
            services,
            budgets,
            operator_leases,
        }
    }

    /// The caches of `kind`, which must be one of [`child_kinds`].
    pub fn child_kind(&self, kind: Kind) -> &ChildKind {
        &self.child_kinds[self
            .child_kinds
            .partition_point(|other| other.kind().name < kind.name)]
    }

    /// The kinds that `component` can have. Grafana thus works without Prometheus Operator.
    pub fn kinds_of(&self, component: Component) -> impl Iterator<Item = &ChildKind> {
        self.child_kinds.iter().filter(move |child_kind| {
            component == Component::Prometheus || !child_kind.needs_prometheus_operator()
        })
    }
}

impl ChildKind {
    fn start(app: &mut App, kind: Kind, reasons: ChildReasons, queue: &Queue) -> Self {
        let children = app.optional_children(
            app.watch(kind).in_pages_of(PAGE_SIZE),
            Ownership::by_owner_reference(NAME),
            queue,
        );
        let labelled = app.optional_cache(app.watch(kind).labelled(STACK_LABEL).metadata_only());
        labelled.enqueue(queue, |change| {
            change.sides().map(Labelled::stack).collect()
        });

        let child_kind = Self {
            children,
            labelled,
            reasons,
        };
        if !child_kind.needs_prometheus_operator() {
            app.add_required(child_kind.children.cache());
            app.add_required(&child_kind.labelled);
        }
        child_kind
    }

    pub fn kind(&self) -> Kind {
        self.children.kind()
    }

    /// The cached objects that have the label of `stack`.
    pub fn labelled_for(&self, stack: &Key) -> Result<Vec<Arc<Labelled>>> {
        let found = self.labelled.find(&stack.to_string())?;
        Ok(found.into_iter().map(|(_, object)| object).collect())
    }

    fn needs_prometheus_operator(&self) -> bool {
        self.kind().group() == PROMETHEUS.group()
    }
}

/// The stacks whose selector matches a Service before or after its `change`.
fn stacks_selecting(stacks: &Cache<Monitoring>, change: &Change<Service>) -> Vec<Key> {
    let mut keys = Vec::new();
    for (key, stack) in stacks.list(Some(&change.key.namespace)).unwrap_or_default() {
        if let Ok(spec) = &stack.spec
            && let Ok(selector) = Selector::try_from(spec.endpoints_selector.clone())
            && change.sides().any(|service| service.matches(&selector))
        {
            keys.push(Key::clone(&key));
        }
    }
    keys
}

//! What else is in a stack's namespace: the Services that it scrapes, and others' disruption budgets.

use k8s_openapi::apimachinery::pkg::apis::meta::v1::LabelSelector;
use kube::core::{Selector, SelectorExt};
use quintet::{
    app::App,
    cache::{Cache, Projection},
    meta::{Key, Labels, Meta, PackedLabels, kinds},
    outcome::{Error, Result},
    queue::Queue,
};
use serde::Deserialize;

use crate::{api::Managed, plan::SIDE_LABEL, stack::Stack};

pub const SERVICE_TYPE: &str = "scylla-operator.scylladb.com/scylla-service-type";

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Surroundings {
    /// How many Services the selector matches, and how many of those have ScyllaDB's metrics port.
    pub services: usize,
    pub scrapable: usize,
    pub has_alternator: bool,
    /// Each node is behind its own Service, and again behind its cluster's.
    pub finds_nodes_twice: bool,
    budgets: Vec<LabelSelector>,
}

impl Surroundings {
    /// A pod under two budgets cannot be evicted at all.
    pub fn has_budget_for(&self, pod: &Labels) -> bool {
        self.budgets
            .iter()
            .any(|budget| Selector::try_from(budget.clone()).is_ok_and(|it| it.matches(pod)))
    }
}

pub struct Lookout {
    services: Cache<Service>,
    budgets: Cache<Budget>,
}

impl Lookout {
    pub fn start(app: &mut App, queue: &Queue, stacks: &Cache<Managed>) -> Self {
        let services: Cache<Service> = app.cache(app.watch(kinds::SERVICE));
        let budgets = app.cache(
            app.watch(kinds::DISRUPTION_BUDGET)
                .labelled(format!("!{SIDE_LABEL}")),
        );
        let all = stacks.clone();
        budgets.enqueue(queue, move |change| all.keys(Some(&change.key.namespace)));
        let all = stacks.clone();
        services.enqueue(queue, move |change| {
            let neighbours = all
                .list(Some(&change.key.namespace))
                .unwrap_or_default()
                .into_iter();
            let selecting = neighbours.filter(|(_, stack)| {
                let selector = stack
                    .spec
                    .as_ref()
                    .ok()
                    .and_then(|spec| spec.endpoints_selector.clone().try_into().ok());
                selector.is_some_and(|selector| {
                    change.sides().any(|service| service.matches(&selector))
                })
            });
            selecting.map(|(key, _)| Key::clone(&key)).collect()
        });
        Self { services, budgets }
    }

    pub fn look(&self, stack: &Stack) -> Result<Surroundings> {
        let namespace = Some(stack.key.namespace.as_str());
        let selector = Selector::try_from(stack.selector.clone());
        let selector =
            selector.map_err(|error| Error::invalid_spec(format!("endpointsSelector: {error}")))?;
        let mut services = self.services.list(namespace)?;
        services.retain(|(_, service)| service.matches(&selector));
        let has_type = |name: &str| {
            services
                .iter()
                .any(|(_, it)| it.labels.get(SERVICE_TYPE) == Some(name))
        };
        Ok(Surroundings {
            services: services.len(),
            scrapable: services
                .iter()
                .filter(|(_, service)| service.is_scrapable)
                .count(),
            has_alternator: services.iter().any(|(_, service)| service.has_alternator),
            finds_nodes_twice: has_type("member") && has_type("identity"),
            budgets: self
                .budgets
                .list(namespace)?
                .iter()
                .filter_map(|(_, it)| it.spec.selector.clone())
                .collect(),
        })
    }
}

#[derive(PartialEq, Deserialize)]
#[serde(from = "ServiceSource")]
struct Service {
    labels: PackedLabels,
    is_scrapable: bool,
    has_alternator: bool,
}

#[derive(Deserialize)]
struct ServiceSource {
    metadata: Meta,
    spec: Ports,
}

#[derive(Deserialize)]
struct Ports {
    #[serde(default)]
    ports: Vec<Port>,
}

#[derive(Deserialize)]
struct Port {
    #[serde(default)]
    name: String,
}

impl From<ServiceSource> for Service {
    fn from(ServiceSource { metadata, spec }: ServiceSource) -> Self {
        Self {
            labels: metadata.labels,
            is_scrapable: spec.ports.iter().any(|port| port.name == "prometheus"),
            has_alternator: spec
                .ports
                .iter()
                .any(|port| port.name.starts_with("alternator")),
        }
    }
}

impl Service {
    fn matches(&self, selector: &Selector) -> bool {
        selector.matches(&self.labels.to_map())
    }
}

impl Projection for Service {}

#[derive(PartialEq, Deserialize)]
struct Budget {
    spec: BudgetSpec,
}

#[derive(PartialEq, Deserialize)]
struct BudgetSpec {
    selector: Option<LabelSelector>,
}

impl Projection for Budget {}

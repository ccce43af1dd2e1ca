//! What else is in a stack's namespace: the Services that the stack scrapes, and others' disruption
//! budgets. Also scylla-operator's Lease, wherever that is.

use jiff::Timestamp;
use k8s_openapi::{
    api::coordination::v1::LeaseSpec, apimachinery::pkg::apis::meta::v1::LabelSelector,
};
use kube::core::{Selector, SelectorExt};
use quintet::{
    cache::{Listing, Projection},
    meta::{Labels, PackedLabels, PartialObject},
    outcome::{Error, Result},
};
use serde::Deserialize;

use crate::api::names::SERVICE_TYPE_LABEL;

/// What a stack's plan needs to know about its namespace.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct NamespaceState {
    /// How many Services the stack's selector matches.
    pub services: usize,
    /// How many of those have ScyllaDB's metrics port.
    pub scrapable: usize,
    /// Whether any of those has a port for Alternator, ScyllaDB's DynamoDB API.
    pub has_alternator: bool,
    /// Whether the selector matches both the nodes' own Services and their cluster's.
    pub finds_nodes_twice: bool,
    budgets: Vec<LabelSelector>,
}

impl NamespaceState {
    /// Sums up the namespace's `services` and `budgets` for a stack with the selector `endpoints`.
    pub fn new(
        endpoints: &LabelSelector,
        services: &Listing<Service>,
        budgets: &Listing<Budget>,
    ) -> Result<Self> {
        let selector = Selector::try_from(endpoints.clone())
            .map_err(|error| Error::invalid_spec(format!("endpointsSelector: {error}")))?;
        let selected: Vec<&Service> = services
            .iter()
            .map(|(_, service)| &**service)
            .filter(|service| service.matches(&selector))
            .collect();
        let has_type = |name| {
            selected
                .iter()
                .any(|service| service.labels.get(SERVICE_TYPE_LABEL) == Some(name))
        };
        Ok(Self {
            services: selected.len(),
            scrapable: selected
                .iter()
                .filter(|service| service.is_scrapable)
                .count(),
            has_alternator: selected.iter().any(|service| service.has_alternator),
            finds_nodes_twice: has_type("member") && has_type("identity"),
            budgets: budgets
                .iter()
                .filter_map(|(_, budget)| budget.spec.selector.clone())
                .collect(),
        })
    }

    /// Whether someone else's budget covers a pod with these labels. A pod under two budgets cannot
    /// be evicted at all.
    pub fn has_budget_for(&self, pod: &Labels) -> bool {
        self.budgets.iter().any(|budget| {
            Selector::try_from(budget.clone()).is_ok_and(|selector| selector.matches(pod))
        })
    }
}

/// A Service, which may be a ScyllaDB node's.
#[derive(PartialEq, Deserialize)]
#[serde(from = "PartialObject<ServiceSpec>")]
pub struct Service {
    labels: PackedLabels,
    is_scrapable: bool,
    has_alternator: bool,
}

#[derive(Default, Deserialize)]
struct ServiceSpec {
    #[serde(default)]
    ports: Vec<Port>,
}

#[derive(Deserialize)]
struct Port {
    #[serde(default)]
    name: String,
}

impl From<PartialObject<ServiceSpec>> for Service {
    fn from(service: PartialObject<ServiceSpec>) -> Self {
        let ports = &service.spec.ports;
        Self {
            is_scrapable: ports.iter().any(|port| port.name == "prometheus"),
            has_alternator: ports.iter().any(|port| port.name.starts_with("alternator")),
            labels: service.metadata.labels,
        }
    }
}

impl Service {
    /// Whether `selector` picks this Service.
    pub fn matches(&self, selector: &Selector) -> bool {
        selector.matches(&self.labels.to_map())
    }
}

impl Projection for Service {}

/// A PodDisruptionBudget that no stack has made.
#[derive(PartialEq, Deserialize)]
pub struct Budget {
    spec: BudgetSpec,
}

#[derive(PartialEq, Deserialize)]
struct BudgetSpec {
    selector: Option<LabelSelector>,
}

impl Projection for Budget {}

/// The Lease of scylla-operator's leader.
#[derive(PartialEq, Deserialize)]
#[serde(from = "PartialObject<LeaseSpec>")]
pub struct OperatorLease {
    pub renewed: Option<Timestamp>,
}

impl From<PartialObject<LeaseSpec>> for OperatorLease {
    fn from(lease: PartialObject<LeaseSpec>) -> Self {
        Self {
            renewed: lease.spec.renew_time.map(|time| time.0),
        }
    }
}

impl Projection for OperatorLease {}

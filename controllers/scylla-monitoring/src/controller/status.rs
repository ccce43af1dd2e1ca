//! The health of a component's workload.

use quintet::meta::{Kind, Owner, kinds};

use super::context::Context;
use crate::{
    api::kinds::PROMETHEUS,
    model::{Component, Stack, WorkloadStatus},
    plan::health::Health,
};

/// The health of `component`, as the cache shows its workload.
pub(super) fn health(
    context: &Context,
    owner: &Owner,
    stack: &Stack,
    component: Component,
) -> Health {
    let status_of = |kind: Kind, name: &str| {
        let children = context.watches.child_kind(kind).children.of(owner).ok()?;
        WorkloadStatus::of(children.iter().find(|child| child.meta.name == name)?)
    };
    match component {
        _ if !stack.runs(component) => Health::default(),
        Component::Prometheus => {
            Health::of_prometheus(status_of(PROMETHEUS, &stack.key.name).as_ref())
        }
        Component::Grafana => {
            Health::of_grafana(status_of(kinds::DEPLOYMENT, &stack.name("grafana")).as_ref())
        }
    }
}

//! Writes what a diversion needs: the private Service, a route for each port, and the
//! NetworkPolicies that admit the resolver to the pods.

use std::collections::BTreeSet;

use k8s_openapi::api::core::v1::Pod;
use quintet::{
    meta::{json, kinds},
    outcome::{Error, Result},
};

use super::{
    context::{Context, State},
    front, migrate, pods, read, routes,
};
use crate::{
    api::{Reason, Spec},
    model::{
        network_policy::{Destination, Policy},
        objects::Objects,
        service::{Measurement, Service},
        workload::Workload,
    },
    plan::{
        policy_check::PolicyCheck,
        resolver_access::ResolverAccess,
        routes::{RouteInput, wanted_routes},
        startup::is_current,
    },
};

/// Writes all of it, and updates the routes in `objects`. The policies are followed even if the
/// rest fails.
pub async fn prepare(
    context: &Context,
    state: &mut State<'_>,
    spec: &Spec,
    objects: &mut Objects,
) -> Result<()> {
    // Even during a pause, a route must gain the template that the policies are checked against.
    let is_frozen =
        state.meta.is_paused() && objects.routes.iter().all(|route| route.template.is_some());
    let routed = if is_frozen {
        Ok(())
    } else {
        apply_routes(context, state, spec, objects).await
    };
    let followed = follow_policies(context, state, objects).await;
    routed.and(followed)
}

/// Applies the private Service, any front Service, and the routes that lead to it.
async fn apply_routes(
    context: &Context,
    state: &mut State<'_>,
    spec: &Spec,
    objects: &mut Objects,
) -> Result<()> {
    let Some(service) = &objects.service else {
        return Ok(());
    };
    if objects.measurement == Some(Measurement::InPath) {
        objects.frozen_endpoints =
            migrate::frozen_endpoints(context, state, service, &objects.binding).await?;
    }
    let selector = match service.selector() {
        Some(selector) => selector,
        None => objects.workload_selector()?,
    };

    let owner = &state.owner;
    let private_services = &context.watches.private_services;
    let key = owner.key.sibling(objects.binding.private_service());
    private_services
        .apply(
            owner,
            key.clone(),
            json::encode(&service.private_service(selector))?,
        )
        .await?;
    front::apply(context, owner, objects, service.is_withheld()).await?;
    let front = owner.key.sibling(objects.binding.front_service());
    private_services
        .retain(owner, |child| {
            child.name == key.name || (child.name == front.name && service.is_headless())
        })
        .await?;
    let private_ip = read::cluster_ips(context, &key)?.first().copied();
    let selector = &selector.clone();
    objects.front_addresses = read::cluster_ips(context, &front)?;

    let wanted = wanted_routes(&RouteInput {
        meta: state.meta,
        spec,
        objects,
        service,
        selector,
        private_ip,
        route_by_header: context.config.route_by_header,
    });
    objects.routes = routes::assign(&context.watches.routes, owner, &wanted).await?;
    Ok(())
}

/// Admits the resolver to isolated pods, and brings `memory.policy_obstacle` up to date. A failed
/// read leaves that as it was.
async fn follow_policies(
    context: &Context,
    state: &mut State<'_>,
    objects: &Objects,
) -> Result<()> {
    let caches = &context.watches.network_policies;
    let listing = caches.policies.list(Some(&state.meta.namespace))?;
    let policies: Vec<&Policy> = listing
        .iter()
        .map(|(_, policy)| &**policy)
        .filter(|policy| policy.isolated.is_some())
        .collect();
    admit_resolver(context, state, objects, &policies).await?;
    if !policies.is_empty() {
        observe_running_pods(context, state, objects).await?;
    }

    let resolver_pods = caches.resolver_pods.list(None)?;
    let check = PolicyCheck {
        policies: &policies,
        routes: &objects.routes,
        running: &state.memory.running_pods,
        is_exposed: objects.service.as_ref().is_some_and(Service::is_exposed),
        sidecar: resolver_pods
            .iter()
            .find_map(|(_, pod)| pod.sidecar.as_deref()),
        scope: &context.scope,
    };
    state.memory.policy_obstacle = check.obstacle().map(|why| {
        Error::wait(
            Reason::UnsuitableNetworkPolicy,
            format!("no sleep starts and no request is held: {why}"),
        )
    });
    Ok(())
}

/// Applies a policy that admits the resolver for each of the user's `policies` that needs it.
async fn admit_resolver(
    context: &Context,
    state: &mut State<'_>,
    objects: &Objects,
    policies: &[&Policy],
) -> Result<()> {
    let children = &context.watches.network_policies.children;
    let owner = &state.owner;
    let access = ResolverAccess {
        routes: &objects.routes,
        probe_ports: objects
            .workload
            .as_ref()
            .map(Workload::probe_ports)
            .unwrap_or_default(),
        resolver_namespace: &context.namespace,
    };
    let wanted: Vec<_> = policies
        .iter()
        .filter_map(|policy| access.resolver_policy(policy))
        .collect();
    children
        .retain(owner, |child| {
            wanted.iter().any(|(name, _)| *name == child.name)
        })
        .await?;
    for (name, policy) in &wanted {
        if let Err(error) = children
            .apply(owner, owner.key.sibling(name), json::encode(policy)?)
            .await
        {
            let error = error.context("cannot admit the resolver to the pods");
            if children.of(owner)?.is_empty() {
                state.memory.policy_obstacle = Some(error.clone());
            }
            return Err(error);
        }
    }
    Ok(())
}

/// Remembers the Service's pods. While there are none, the last pods are the best guide to the
/// next.
async fn observe_running_pods(
    context: &Context,
    state: &mut State<'_>,
    objects: &Objects,
) -> Result<()> {
    let Some(route) = objects.routes.first() else {
        return Ok(());
    };
    if objects.replicas().unwrap_or(0) == 0 && !pods::has_ready_pods(context, state, objects)? {
        return Ok(());
    }
    let pods: Vec<Pod> = context
        .cluster
        .list(kinds::POD, &state.meta.namespace, &route.pod_selector())
        .await?;
    let running: BTreeSet<Destination> = pods
        .into_iter()
        .filter(is_current)
        .map(|pod| Destination::new(pod.metadata.labels.unwrap_or_default(), pod.spec.as_ref()))
        .collect();
    if !running.is_empty() {
        state.memory.running_pods = running.into_iter().collect();
    }
    Ok(())
}

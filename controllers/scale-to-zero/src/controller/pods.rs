//! Reads what the plan needs to know about a workload's pods.

use std::{
    collections::HashMap,
    time::{Duration, Instant},
};

use jiff::Timestamp;
use k8s_openapi::api::core::v1::Pod;
use quintet::{cache::Listing, meta::kinds, outcome::Result};

use super::context::{Context, State};
use crate::{
    api::names::{MANAGED_BY_KUBERNETES, MANAGED_BY_LABEL, SERVICE_NAME_LABEL},
    model::{endpoints::Slice, objects::Objects, service::Service},
    plan::{
        pods::{self, EndpointCounts, PodInput, PodReport},
        resolver_status::ResolverStatus,
        startup::{self, StartupProblem},
        traffic::Traffic,
    },
};

/// The slices of the private Service.
pub fn private_slices(
    context: &Context,
    state: &State,
    objects: &Objects,
) -> Result<Listing<Slice>> {
    let private_service = state.owner.key.sibling(objects.binding.private_service());
    context
        .watches
        .private_slices
        .find(&private_service.to_string())
}

fn endpoint_counts(
    context: &Context,
    state: &State,
    objects: &Objects,
) -> Result<Option<EndpointCounts>> {
    Ok(EndpointCounts::of(
        &private_slices(context, state, objects)?,
        &objects.routes,
    ))
}

/// Whether some pod behind the Service is ready.
pub fn has_ready_pods(context: &Context, state: &State, objects: &Objects) -> Result<bool> {
    Ok(pods::has_ready_pods(
        endpoint_counts(context, state, objects)?,
        objects.workload.as_ref(),
    ))
}

/// What the observers say about the use of the pods.
pub fn traffic(
    context: &Context,
    state: &State,
    objects: &Objects,
    now: Timestamp,
) -> Result<Traffic> {
    let reports = context.watches.observers.activity(&state.owner.key, now)?;
    let slices = private_slices(context, state, objects)?;
    Ok(Traffic::of(
        slices.iter().flat_map(|(_, slice)| &slice.ready),
        &reports,
    ))
}

/// Whether a container of a current pod has started. This takes a call.
pub async fn has_started_pod(
    context: &Context,
    state: &State<'_>,
    objects: &Objects,
) -> Result<bool> {
    let Some(route) = objects.routes.first() else {
        return Ok(true);
    };
    let pods: Vec<Pod> = context
        .cluster
        .list(kinds::POD, &state.meta.namespace, &route.pod_selector())
        .await?;
    Ok(pods.iter().any(startup::has_started))
}

/// Whether the slices that Kubernetes keeps for the Service lead to a pod. `None` while Kubernetes
/// has made none for the private Service either. This takes a call, so it is asked only around a
/// change of the selector.
pub async fn are_published(
    context: &Context,
    state: &State<'_>,
    objects: &Objects,
) -> Result<Option<bool>> {
    if private_slices(context, state, objects)?.is_empty() {
        return Ok(None);
    }
    let selector = format!(
        "{SERVICE_NAME_LABEL}={},{MANAGED_BY_LABEL}={MANAGED_BY_KUBERNETES}",
        objects.binding.service
    );
    let slices: Vec<Slice> = context
        .cluster
        .list(kinds::ENDPOINT_SLICE, &state.meta.namespace, &selector)
        .await?;
    Ok(Some(slices.iter().any(|slice| !slice.ready.is_empty())))
}

/// Judges the pods. `checks_listening` is for pods that Kubernetes would call ready too soon.
pub async fn judge(
    context: &Context,
    state: &mut State<'_>,
    objects: &Objects,
    resolvers: &ResolverStatus,
    checks_listening: bool,
) -> Result<PodReport> {
    let input = PodInput {
        workload: objects.workload.as_ref(),
        endpoints: endpoint_counts(context, state, objects)?,
        publishes_unready_pods: objects
            .service
            .as_ref()
            .is_some_and(Service::publishes_unready_pods),
        open_ports: checks_listening.then_some(resolvers.open_ports),
        is_busy: resolvers.demand.busy,
        settle: context.config.settle,
    };
    let mut report = state.memory.pods.observe(&input, Instant::now());
    if let Some(waited) = report.late_for {
        report.set_problem(startup_problem(context, &state.meta.namespace, objects, waited).await);
    }
    Ok(report)
}

/// Why the pods are late. What cannot be read is logged, and merely not explained.
async fn startup_problem(
    context: &Context,
    namespace: &str,
    objects: &Objects,
    waited: Duration,
) -> Option<StartupProblem> {
    let workload = objects.workload.as_ref()?;
    let selector = objects.routes.first()?.pod_selector();
    let now = Timestamp::now();
    let pods = context
        .cluster
        .list::<Pod>(kinds::POD, namespace, &selector)
        .await;
    let mut pods = pods.inspect_err(|error| tracing::warn!("{error}")).ok()?;
    pods.retain(|pod| workload.owns(pod));
    let warnings = pod_warnings(context, namespace, &pods, now).await;
    startup::diagnose(&pods, &warnings, workload.refusal(), waited, now)
}

/// What the Events of late pods say, by the pods' names. Each pod takes a call, so this stops at
/// the first pod that may yet start.
async fn pod_warnings<'a>(
    context: &Context,
    namespace: &str,
    pods: &'a [Pod],
    now: Timestamp,
) -> HashMap<&'a str, StartupProblem> {
    let mut warnings = HashMap::new();
    for pod in pods.iter().filter(|pod| startup::is_unexplained(pod, now)) {
        let (Some(name), Some(uid)) = (&pod.metadata.name, &pod.metadata.uid) else {
            break;
        };
        let selector = format!("involvedObject.uid={uid}");
        let events = context
            .cluster
            .list_by_fields(kinds::EVENT, namespace, &selector)
            .await;
        let events = events
            .inspect_err(|error| tracing::warn!("{error}"))
            .unwrap_or_default();
        let Some(warning) = startup::current_warning(&events) else {
            break;
        };
        let is_fatal = warning.is_fatal;
        warnings.insert(name.as_str(), warning);
        if !is_fatal {
            break;
        }
    }
    warnings
}

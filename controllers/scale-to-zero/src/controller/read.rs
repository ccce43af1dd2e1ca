//! Reads the objects of an ElastiService, and gathers the inputs of its plan.

use std::{
    collections::HashMap,
    time::{Duration, Instant},
};

use jiff::Timestamp;
use k8s_openapi::api::core::v1::Pod;
use quintet::{
    cache::Listing,
    meta::{Key, kinds},
    outcome::Result,
};

use super::{
    context::{Context, State},
    migrate,
};
use crate::{
    api::{
        Mode, Spec,
        names::{MANAGED_BY_KUBERNETES, MANAGED_BY_LABEL, NAME, SERVICE_NAME_LABEL},
        tuning,
    },
    model::{
        endpoints::Slice, objects::Objects, route::Binding, service::Service, workload::Withholding,
    },
    plan::{
        checks::{self, Claimant, Obstacle},
        inputs::{Intent, Observed, PodState, Settings, SiblingState, TriggerState},
        keda,
        memory::SleepProgress,
        pods::{self, EndpointCounts, PodInput, PodReport},
        resolver_status::ResolverStatus,
        siblings::{self, Sibling},
        slices::PublishedSlices,
        startup::{self, StartupProblem},
        unmeasured,
    },
};

/// The Service and the workload that the ElastiService holds now, whatever its spec says.
pub fn held_binding(context: &Context, state: &State) -> Result<Option<Binding>> {
    let routes = context.watches.routes.in_use(&state.owner)?;
    Ok(routes.into_iter().next().map(|route| route.binding))
}

/// Reads the objects that `binding` names. The Service and the workload come from the API server.
pub async fn objects(
    context: &Context,
    state: &mut State<'_>,
    binding: Binding,
) -> Result<Objects> {
    let key = &state.owner.key;
    let service_key = key.sibling(&binding.service);
    let workload_key = key.sibling(&binding.workload.name);
    let frontends = context.watches.frontends.of(&service_key)?;
    let (service, workload) = tokio::try_join!(
        context.cluster.get::<Service>(kinds::SERVICE, &service_key),
        context.cluster.get(binding.workload.kind(), &workload_key)
    )?;
    if let Some(service) = &service {
        state
            .memory
            .selector_resets
            .observe(service.has_withheld_key(), Instant::now());
    }
    Ok(Objects {
        kubeelasti_slice: migrate::kubeelasti_slice(context, key, &binding)?,
        routes: context.watches.routes.in_use(&state.owner)?,
        frozen_endpoints: Vec::new(),
        frontend_obstacle: service
            .as_ref()
            .and_then(|service| frontends.obstacle(service)),
        ingress_port: service
            .as_ref()
            .and_then(|service| frontends.ingress_port(service)),
        binding,
        service,
        workload,
    })
}

/// Fails if the Service in `spec` belongs to an ElastiService other than `key`.
pub fn check_claim(context: &Context, key: &Key, spec: &Spec) -> Result<()> {
    let watches = &context.watches;
    let private_key = key.sibling(Binding::of(spec).private_service());
    let holder = watches
        .private_services
        .cache()
        .get(&private_key)?
        .and_then(|service| service.owner_key());
    let found = watches
        .elasti_services
        .find(&kinds::SERVICE.reference(&key.sibling(&spec.service)))?;
    let claimants: Vec<_> = found
        .iter()
        .map(|(key, object)| Claimant {
            key,
            created: object.meta.creation_timestamp,
        })
        .collect();
    checks::check_claim(key, &spec.service, holder.as_ref(), &claimants)
}

/// The first thing that keeps the workload from sleeping.
pub fn obstacle(
    context: &Context,
    state: &State,
    spec: &Spec,
    objects: &Objects,
) -> Option<Obstacle> {
    if let Err(error) = check_sleep_may_start(context, state, spec, objects) {
        return Some(Obstacle::ToFallingAsleep(error));
    }
    if let Some(error) = &state.memory.policy_obstacle {
        return Some(Obstacle::ToStayingAsleep(error.clone()));
    }
    check_traffic_is_measured(context, state, spec, objects)
        .err()
        .map(Obstacle::ToStayingAsleep)
}

fn check_sleep_may_start(
    context: &Context,
    state: &State,
    spec: &Spec,
    objects: &Objects,
) -> Result<()> {
    let key = &state.owner.key;
    checks::check_spec(state.meta, spec)?;
    context.watches.frontends.check_listed(key)?;
    state
        .memory
        .selector_resets
        .check(&spec.service, Instant::now())?;
    objects.require_workload()?;
    if let Some(name) = spec.scaled_object() {
        let scaled_object = context.watches.scaled_objects.get(&key.sibling(name))?;
        keda::check(name, scaled_object.as_deref())?;
    }
    Ok(())
}

fn check_traffic_is_measured(
    context: &Context,
    state: &State,
    spec: &Spec,
    objects: &Objects,
) -> Result<()> {
    if !spec.measures_traffic() {
        return Ok(());
    }
    let key = &state.owner.key;
    let mut accounted_for = tuning::ignored_traffic(state.meta)?;
    // Each ElastiService of the same workload answers for its own Service.
    for (_, object) in context
        .watches
        .elasti_services
        .find(&spec.scale_target_ref.reference(key))?
    {
        if let Ok(spec) = &object.spec {
            accounted_for.push(spec.service.clone());
        }
    }
    let services = context.watches.services.list(Some(&key.namespace))?;
    unmeasured::check(objects.require_workload()?, &services, &accounted_for)
}

/// What a plan is made from, and what applying that plan needs.
pub struct Inputs {
    pub settings: Settings,
    pub observed: Observed,
    pub published: PublishedSlices,
    pub resolvers: ResolverStatus,
    pub pods: PodReport,
    /// The progress before this reconcile.
    pub progress: SleepProgress,
}

/// Gathers the inputs of the plan.
pub async fn inputs(
    context: &Context,
    state: &mut State<'_>,
    objects: &Objects,
    intent: Intent,
    mut trigger_state: TriggerState,
) -> Result<Inputs> {
    let now = Timestamp::now();
    // It is put back once the writes have worked. A wait must not run on through a failed
    // reconcile.
    let progress = std::mem::take(&mut state.memory.progress);
    let published = published_slices(context, state)?;
    let mut resolvers =
        context
            .watches
            .resolvers
            .status(&state.owner.key, &objects.routes, &published, now)?;
    if state.memory.policy_obstacle.is_some() {
        resolvers.rule_out();
    }
    let siblings = read_siblings(context, state, objects)?;
    if state.spec.is_some_and(|spec| spec.triggers().is_empty()) {
        trigger_state = siblings::followed_trigger_state(&siblings, now).unwrap_or(trigger_state);
    }
    observe_scaling(
        state,
        objects,
        &published,
        resolvers.demand.busy,
        !siblings.is_empty(),
        now,
    );

    let settings = Settings::new(
        intent,
        state.spec,
        objects,
        state.memory.awake_replicas,
        context.config.settle,
    );
    let diverted = published.is_active || objects.kubeelasti_slice.is_some();
    let checks_listening = diverted && settings.withholding == Withholding::Always;
    let pods = read_pods(context, state, objects, &resolvers, checks_listening).await?;
    let mut pods_published = None;
    if diverted
        && settings.withholding != Withholding::Never
        && matches!(pods.state, PodState::Ready | PodState::NotListening)
    {
        pods_published = are_pods_published(context, state, objects).await?;
    }

    let observed = Observed {
        now,
        created: state.meta.creation_timestamp,
        last_active: state
            .status
            .last_scaled_up_time
            .max(state.memory.last_active),
        replicas: objects.replicas(),
        pods: pods.state,
        diverted,
        withheld: objects.is_withheld(),
        published: pods_published,
        bypassed: !objects.frozen_endpoints.is_empty() || published.to_pods,
        siblings: siblings::least_advanced(&siblings),
        demand: resolvers.demand,
        trigger_state,
        settling: progress.settling(Instant::now()),
    };
    Ok(Inputs {
        settings,
        observed,
        published,
        resolvers,
        pods,
        progress,
    })
}

/// What the controller's slices of the Service say now.
pub fn published_slices(context: &Context, state: &State) -> Result<PublishedSlices> {
    Ok(PublishedSlices::by(
        &context.watches.slices.of(&state.owner)?,
    ))
}

fn read_siblings(context: &Context, state: &State, objects: &Objects) -> Result<Vec<Sibling>> {
    let workload = objects.binding.workload.reference(&state.owner.key);
    let mut siblings = Vec::new();
    for (key, object) in context.watches.elasti_services.find(&workload)? {
        if let Ok(spec) = &object.spec
            && spec.service != objects.binding.service
        {
            let memories = context.memories.lock();
            siblings.push(Sibling {
                state: memories
                    .get(&key)
                    .map_or(SiblingState::Awake, |memory| memory.progress.as_sibling()),
                has_triggers: !spec.triggers().is_empty(),
            });
        }
    }
    Ok(siblings)
}

/// Keeps up with what others have done to the replicas, also while no controller ran.
fn observe_scaling(
    state: &mut State,
    objects: &Objects,
    published: &PublishedSlices,
    is_busy: bool,
    has_siblings: bool,
    now: Timestamp,
) {
    let Some(workload) = &objects.workload else {
        return;
    };
    let memory = &mut state.memory;
    if state.status.is_in(Mode::Proxy) {
        memory.scale_conflict.assume_asleep();
    }
    // A write with no field manager is taken for a sibling's, if there is a sibling.
    let unknown_writer = if has_siblings { NAME } else { "another writer" };
    let scaled_by = workload.scaled_by().unwrap_or(unknown_writer);
    if memory
        .scale_conflict
        .observe(workload.replicas(), scaled_by, is_busy)
    {
        // Whoever woke the workload wants it awake for a cooldown at least.
        memory.last_active = Some(now);
    }
    if let Some(warning) = memory.scale_conflict.warning() {
        state.warnings.insert(0, warning);
    }
    memory.observe_replicas(state.spec, workload.replicas(), published.awake_replicas);
}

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

/// Whether the slices that Kubernetes keeps for the Service lead to a pod. `None` while Kubernetes
/// has made none for the private Service either. This takes a call, so it is asked only around a
/// change of the selector.
async fn are_pods_published(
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
async fn read_pods(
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

//! Reads the objects of an ElastiService, and gathers the inputs of its plan.

use std::{net::IpAddr, time::Instant};

use jiff::Timestamp;
use quintet::{
    meta::{Key, kinds},
    outcome::Result,
};

use super::{
    context::{Context, State},
    migrate, pods,
};
use crate::{
    api::{Mode, Spec, annotations::Annotations, names::NAME},
    model::{
        objects::Objects,
        route::Binding,
        service::{Measurement, Service},
        workload::{Withholding, Workload},
    },
    plan::{
        checks::{self, Claimant},
        inputs::{Intent, Observed, PodState, Settings, SiblingState, TriggerState},
        memory::SleepProgress,
        pods::PodReport,
        resolver_status::ResolverStatus,
        siblings::{self, Sibling},
        slices::PublishedSlices,
        traffic::Traffic,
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
    let (mut service, workload) = tokio::try_join!(
        context.cluster.get::<Service>(kinds::SERVICE, &service_key),
        context
            .cluster
            .get::<Workload>(binding.workload.kind(), &workload_key)
    )?;
    let service_meta = service.as_ref().map(|service| &service.metadata.meta);
    let annotations = Annotations::of([state.meta].into_iter().chain(service_meta));
    let mut ignored_ports = Vec::new();
    let mut measurement = None;
    if let Some(service) = &mut service {
        let pod_ports = workload.as_ref().map(Workload::ports).unwrap_or_default();
        service.use_pod_ports_if_headless(&pod_ports);
        if state.spec.is_some_and(Spec::is_unqueried) && service.selector().is_some() {
            ignored_ports = service.ignore_ports(&annotations.ignored_ports(), &pod_ports);
            measurement = context
                .config
                .has_observers
                .then_some(Measurement::ObservedIfPossible);
        }
        if state.spec.is_some_and(Spec::measures_traffic) {
            measurement = Some(service.measurement());
        }
        state
            .memory
            .selector_resets
            .observe(service.has_withheld_key(), Instant::now());
    }
    Ok(Objects {
        kubeelasti_slice: migrate::kubeelasti_slice(context, key, &binding)?,
        routes: context.watches.routes.in_use(&state.owner)?,
        frozen_endpoints: Vec::new(),
        front_addresses: cluster_ips(context, &key.sibling(binding.front_service()))?,
        annotations,
        measurement,
        ignored_ports,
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

/// The cluster addresses of one of the controller's own Services.
pub fn cluster_ips(context: &Context, service: &Key) -> Result<Vec<IpAddr>> {
    match context.watches.private_services.cache().get(service)? {
        Some(child) => Ok(child.decode::<Service>()?.cluster_ips()),
        None => Ok(Vec::new()),
    }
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

/// What a plan is made from, and what applying that plan needs.
pub struct Inputs {
    pub settings: Settings,
    pub observed: Observed,
    pub published: PublishedSlices,
    pub resolvers: ResolverStatus,
    pub pods: PodReport,
    /// The default unless the pods are observed, and there are any.
    pub traffic: Traffic,
    pub siblings: Vec<Sibling>,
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
    if state.spec.is_some_and(|spec| !spec.starts_sleeps()) {
        trigger_state = siblings::followed_trigger_state(&siblings, now).unwrap_or(trigger_state);
    }
    let is_reapplied = is_merely_reapplied(context, state, objects).await?;
    let is_woken_by_others = observe_scaling(
        state,
        objects,
        &published,
        resolvers.demand.busy,
        !siblings.is_empty(),
    );
    if is_woken_by_others && !is_reapplied {
        // Whoever woke the workload wants it awake for a cooldown at least.
        state.memory.last_active = Some(now);
    }

    let mut demand = resolvers.demand;
    let mut traffic = Traffic::default();
    if objects.is_observed() && objects.replicas() != Some(0) && !is_reapplied {
        traffic = pods::traffic(context, state, objects, now)?;
        traffic.add_to(&mut demand);
    }
    if objects.measurement == Some(Measurement::ObservedIfPossible) {
        traffic.unseen = None;
    }

    let settings = Settings::new(
        intent,
        state.spec,
        objects,
        state.memory.awake_replicas,
        context.config.settle,
    );
    let diverted = published.is_active || objects.kubeelasti_slice.is_some();
    let checks_listening = diverted && settings.withholding == Withholding::Always;
    let pods = pods::judge(context, state, objects, &resolvers, checks_listening).await?;
    let is_starting = state.spec.is_some_and(Spec::is_unqueried)
        && !is_reapplied
        && objects.workload.as_ref().is_some_and(Workload::has_pods)
        && pods.is_starting();
    if (is_starting || traffic.unseen.is_some()) && matches!(trigger_state, TriggerState::Idle(_)) {
        trigger_state = TriggerState::Unknown;
    }
    let mut pods_published = None;
    if diverted
        && settings.withholding != Withholding::Never
        && matches!(pods.state, PodState::Ready | PodState::NotListening)
    {
        pods_published = pods::are_published(context, state, objects).await?;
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
        is_reapplied,
        group_woke: context.wake_calls.get(&state.owner.key),
        demand,
        trigger_state,
        settling: progress.settling(Instant::now()),
    };
    Ok(Inputs {
        settings,
        observed,
        published,
        resolvers,
        pods,
        traffic,
        siblings,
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
                name: key.name.clone(),
                starts_sleeps: spec.starts_sleeps(),
            });
        }
    }
    Ok(siblings)
}

/// Whether an apply has scaled the sleeping workload up in passing, and it is not too late to undo
/// that: a pod that runs may already have a request.
async fn is_merely_reapplied(
    context: &Context,
    state: &State<'_>,
    objects: &Objects,
) -> Result<bool> {
    let memory = &state.memory;
    let is_reapplied = |workload| {
        memory
            .sleeping_workload
            .is_merely_reapplied(workload, memory.awake_replicas)
    };
    Ok(state.spec.is_some_and(Spec::is_unqueried)
        && objects.workload.as_ref().is_some_and(is_reapplied)
        && !pods::has_started_pod(context, state, objects).await?)
}

/// Keeps up with what others have done to the replicas, also while no controller ran. Returns
/// whether they have woken the workload.
fn observe_scaling(
    state: &mut State,
    objects: &Objects,
    published: &PublishedSlices,
    is_busy: bool,
    has_siblings: bool,
) -> bool {
    let Some(workload) = &objects.workload else {
        return false;
    };
    let memory = &mut state.memory;
    if state.status.is_in(Mode::Proxy) {
        memory.scale_conflict.assume_asleep();
    }
    // A write with no field manager is taken for a sibling's, if there is a sibling.
    let unknown_writer = if has_siblings { NAME } else { "another writer" };
    let scaled_by = workload.scaled_by().unwrap_or(unknown_writer);
    let is_woken = memory
        .scale_conflict
        .observe(workload.replicas(), scaled_by, is_busy);
    if let Some(warning) = memory.scale_conflict.warning() {
        state.warnings.insert(0, warning);
    }
    memory.observe_replicas(state.spec, workload.replicas(), published.awake_replicas);
    is_woken
}

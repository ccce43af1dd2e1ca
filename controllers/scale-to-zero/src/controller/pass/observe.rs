//! Reads what a plan needs to know of the pods, and of the workload's other ElastiServices.

use std::{collections::HashMap, time::Duration};

use jiff::Timestamp;
use k8s_openapi::api::core::v1::Pod;
use quintet::{meta::kinds, outcome::Result};
use tokio::time::Instant;

use super::{Objects, Pass};
use crate::{
    api::names::{MANAGED_BY_KUBERNETES, MANAGED_BY_LABEL, SERVICE_NAME_LABEL},
    controller::context::{Context, Memory},
    model::{
        endpoints::Slice,
        service::Service,
        workload::{Withholding, Workload},
    },
    plan::{
        inputs::{PodState, SiblingState, TriggerState},
        resolver_status::ResolverStatus,
        startup::{StartupProblem, current_warning, diagnose, is_unexplained},
    },
};

/// A Service may declare a port on which nothing ever listens. Once another port is open, the rest
/// are given this long.
const LISTENING_PATIENCE: Duration = Duration::from_mins(1);
/// Pods are not watched. They are looked at this often while requests wait for them.
const POD_POLL: Duration = Duration::from_secs(2);
const SLOWEST_POD_POLL: Duration = Duration::from_mins(1);

/// The state of the workload's pods.
pub struct PodReport {
    pub pods: PodState,
    pub trouble: Option<StartupProblem>,
    /// When to look again, since no event marks the next change.
    pub requeue_after: Option<Duration>,
}

/// The endpoints of the private Service, each counted once for each port that it has.
#[derive(Default)]
struct Endpoints {
    ready: usize,
    terminating: usize,
}

impl Pass<'_> {
    /// `checks_listening` is for pods that Kubernetes would call ready too soon.
    pub(super) async fn look_at_pods(
        &mut self,
        scene: &Objects,
        resolvers: &ResolverStatus,
        checks_listening: bool,
    ) -> Result<PodReport> {
        let endpoints = self.endpoints(scene)?;
        let is_ready = self.pods_ready(scene)?;
        if scene.workload.as_ref().is_some_and(Workload::is_stopping) {
            self.memory.slept = Some(Instant::now());
        }
        let publishes_all = scene
            .service
            .as_ref()
            .is_some_and(Service::publishes_unready_pods);
        let is_published =
            is_ready || (publishes_all && endpoints.as_ref().is_some_and(|it| it.terminating > 0));
        let settle = self.context.settle;
        self.memory
            .slept
            .take_if(|slept| !is_published || slept.elapsed() >= settle);

        let mut report = PodReport {
            pods: PodState::Ready,
            trouble: None,
            requeue_after: None,
        };
        if self.memory.slept.is_some() {
            report.pods = PodState::Stopping;
        } else if !is_ready {
            report.pods = PodState::None;
        } else if checks_listening
            && !self.are_listening(scene, &endpoints.unwrap_or_default(), resolvers)
        {
            report.pods = PodState::NotListening;
        }
        if !is_ready || !checks_listening {
            self.memory.partly_listening = None;
        }
        let Some(workload) = scene
            .workload
            .as_ref()
            .filter(|it| it.replicas() > 0 && report.pods != PodState::Ready)
        else {
            self.memory.starting = None;
            return Ok(report);
        };

        let waited = self
            .memory
            .starting
            .get_or_insert_with(Instant::now)
            .elapsed();
        let unhurried = waited.clamp(POD_POLL * 2, SLOWEST_POD_POLL);
        report.requeue_after = Some(if resolvers.demand.busy {
            POD_POLL
        } else {
            unhurried
        });
        if waited >= POD_POLL {
            report.trouble = self.trouble(scene, workload, waited).await;
        }
        if report.pods == PodState::None
            && report
                .trouble
                .as_ref()
                .is_some_and(|trouble| trouble.is_fatal)
        {
            report.pods = PodState::Failed;
        }
        Ok(report)
    }

    /// Goes by endpoints, and by the workload only while the private Service has no slices at all.
    pub(super) fn pods_ready(&self, scene: &Objects) -> Result<bool> {
        let by_workload = || {
            scene
                .workload
                .as_ref()
                .is_some_and(Workload::has_ready_pods)
        };
        Ok(self
            .endpoints(scene)?
            .map_or_else(by_workload, |endpoints| endpoints.ready > 0))
    }

    fn endpoints(&self, scene: &Objects) -> Result<Option<Endpoints>> {
        let slices = self.context.pods.find(
            &self
                .owner
                .key
                .sibling(scene.binding.private_service())
                .to_string(),
        )?;
        let mut endpoints = Endpoints::default();
        for (_, slice) in &slices {
            // A pod that lacks a named target port, as a worker with the same labels does, gets no traffic.
            let served = scene
                .routes
                .iter()
                .filter(|route| slice.port(&route.port.name).is_some());
            let ports = if scene.routes.is_empty() {
                1
            } else {
                served.count()
            };
            endpoints.ready += slice.ready.len() * ports;
            endpoints.terminating += slice.terminating.len() * ports;
        }
        Ok((!slices.is_empty()).then_some(endpoints))
    }

    /// A replica that is not ready yet would be published the moment that its container runs.
    fn are_listening(
        &mut self,
        scene: &Objects,
        endpoints: &Endpoints,
        resolvers: &ResolverStatus,
    ) -> bool {
        let is_complete = scene.workload.as_ref().is_none_or(Workload::is_fully_ready)
            && resolvers.open_ports >= endpoints.ready;
        if resolvers.open_ports > 0 {
            self.memory
                .partly_listening
                .get_or_insert_with(Instant::now);
        }
        is_complete
            || self
                .memory
                .partly_listening
                .is_some_and(|since| since.elapsed() >= LISTENING_PATIENCE)
    }

    /// What cannot be read is merely not explained.
    async fn trouble(
        &self,
        scene: &Objects,
        workload: &Workload,
        waited: Duration,
    ) -> Option<StartupProblem> {
        let cluster = &self.context.cluster;
        let namespace = &self.owner.key.namespace;
        let now = Timestamp::now();
        let pods = cluster
            .list::<Pod>(kinds::POD, namespace, &scene.routes.first()?.pod_selector())
            .await;
        let mut pods = pods.inspect_err(|error| tracing::warn!("{error}")).ok()?;
        pods.retain(|pod| workload.owns(pod));
        diagnose(
            &pods,
            &self.warnings_of(&pods, now).await,
            workload.refusal(),
            waited,
            now,
        )
    }

    /// Each pod takes a call, so this stops at the first that may yet start.
    async fn warnings_of<'a>(
        &self,
        pods: &'a [Pod],
        now: Timestamp,
    ) -> HashMap<&'a str, StartupProblem> {
        let mut warnings = HashMap::new();
        for pod in pods.iter().filter(|pod| is_unexplained(pod, now)) {
            let Some((name, uid)) = pod
                .metadata
                .name
                .as_deref()
                .zip(pod.metadata.uid.as_deref())
            else {
                break;
            };
            let of_pod = format!("involvedObject.uid={uid}");
            let events = self
                .context
                .cluster
                .list_by_fields(kinds::EVENT, &self.owner.key.namespace, &of_pod)
                .await;
            let events = events
                .inspect_err(|error| tracing::warn!("{error}"))
                .unwrap_or_default();
            warnings.extend(current_warning(&events).map(|warning| (name, warning)));
            if !warnings.get(name).is_some_and(|warning| warning.is_fatal) {
                break;
            }
        }
        warnings
    }

    /// Whether Kubernetes leads the Service to a pod. That takes a call, so it is asked only around a
    /// change of the selector.
    pub(super) async fn is_published(
        &self,
        scene: &Objects,
        withholding: Withholding,
        pods: PodState,
    ) -> Result<Option<bool>> {
        if withholding == Withholding::Never
            || !matches!(pods, PodState::Ready | PodState::NotListening)
            || self.endpoints(scene)?.is_none()
        {
            return Ok(None);
        }
        let selector = format!(
            "{SERVICE_NAME_LABEL}={},{MANAGED_BY_LABEL}={MANAGED_BY_KUBERNETES}",
            scene.binding.service
        );
        let slices = self.context.cluster.list::<Slice>(
            kinds::ENDPOINT_SLICE,
            &self.owner.key.namespace,
            &selector,
        );
        Ok(Some(
            slices.await?.iter().any(|slice| !slice.ready.is_empty()),
        ))
    }

    /// A workload with several Services sleeps once each is diverted and settled. An ElastiService
    /// with no triggers follows the others, so this may change its verdict. `None` if it has no siblings.
    pub(super) fn consult_siblings(
        &self,
        scene: &Objects,
        trigger_state: TriggerState,
        now: Timestamp,
    ) -> Result<(TriggerState, Option<SiblingState>)> {
        let Context {
            objects, memories, ..
        } = self.context;
        let mut is_led = false;
        let mut states = Vec::new();
        for (key, sibling) in objects.find(&scene.binding.workload.reference(&self.owner.key))? {
            let Some(spec) = sibling
                .spec
                .as_ref()
                .ok()
                .filter(|spec| spec.service != scene.binding.service)
            else {
                continue;
            };
            let state = memories
                .lock()
                .get(&key)
                .map_or(SiblingState::Awake, Memory::as_sibling);
            is_led |= state != SiblingState::Awake && !spec.triggers().is_empty();
            states.push(state);
        }
        let follows = is_led && self.spec.is_some_and(|spec| spec.triggers().is_empty());
        Ok((
            if follows {
                TriggerState::Idle(now)
            } else {
                trigger_state
            },
            states.into_iter().min(),
        ))
    }
}

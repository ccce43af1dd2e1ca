//! One pass over an ElastiService: read the scene, prepare the way, then steer or leave.

mod isolate;
mod leave;
mod observe;
mod route;
mod steer;

use std::time::Duration;

use quintet::{
    meta::{Labels, Meta, Owner, kinds},
    outcome::{Done, Error, Outcome, Result},
};
use tokio::time::Instant;

use super::{
    context::{Context, Memory},
    leftovers::StaleEndpoints,
    unmeasured,
};
use crate::{
    api::{
        ScaleTarget, Spec, Status, Warning,
        tuning::{self, Tuning},
    },
    model::{
        probe_rules::ProbeRules,
        route::{Binding, Protocol, Route},
        service::Service,
        workload::Workload,
    },
    plan::{
        inputs::Intent, lifecycle::Scaling, scale_conflict::ScaleConflict, slices::PublishedSlices,
    },
};

pub struct Pass<'a> {
    pub context: &'a Context,
    pub meta: &'a Meta,
    /// `None` if it does not decode, which does not stop a deletion.
    pub spec: Option<&'a Spec>,
    pub status: &'a mut Status,
    pub memory: Memory,
    /// Never paused: traffic must be routed whatever the annotation says.
    pub owner: Owner,
}

struct Objects {
    binding: Binding,
    service: Option<Service>,
    workload: Option<Workload>,
    routes: Vec<Route>,
    kubeelasti_slice: Option<StaleEndpoints>,
    frozen: Vec<StaleEndpoints>,
    /// Why something in front of the Service could not reach a resolver.
    frontend_obstacle: Option<String>,
    /// The one port that ingress-nginx may see.
    ingress_port: Option<String>,
}

impl Pass<'_> {
    pub async fn manage(&mut self, spec: &Spec) -> Outcome {
        let routes = self.context.routes.of(&self.owner)?;
        if let Some(old) = routes
            .first()
            .map(|route| &route.binding)
            .filter(|old| old.service != spec.service)
        {
            let scene = self.look(old.clone()).await?;
            let done = self.leave(scene).await?;
            let moving = Done::pending(
                "Releasing",
                format!("releasing Service {}: {}", old.service, done.message),
            );
            return Ok(moving.requeue_after(done.requeue_after.unwrap_or(Duration::ZERO)));
        }
        self.check_claim(spec)?;
        self.wake_former_workload(routes.first(), spec).await?;
        let mut scene = self.look(Binding::of(spec)).await?;
        if let Err(error) = check_service(spec, &scene) {
            let is_withheld = scene.service.as_ref().is_some_and(Service::is_withheld);
            if !scene.routes.is_empty() || is_withheld || self.has_slices(&scene)? {
                let done = self.leave(scene).await?;
                self.schedule(&done);
            }
            return Err(error);
        }
        self.memory.leaving = None;

        // Whatever else is wrong, a workload that sleeps must still wake.
        let is_frozen =
            self.meta.is_paused() && scene.routes.iter().all(|route| route.template.is_some());
        let prepared = if is_frozen {
            Ok(())
        } else {
            self.prepare(spec, &mut scene).await
        };
        let followed = self.follow_policies(&scene).await;
        let fit = prepared
            .and(followed)
            .and_then(|()| self.check_fit(spec, &scene));
        let measured = if fit.is_ok() {
            self.check_measured(spec, &scene)
        } else {
            Ok(())
        };
        let measured = self.memory.policy_obstacle.clone().map_or(measured, Err);
        let intent = match measured {
            _ if fit.is_err() || self.meta.is_paused() => Intent::WakeOnly,
            Ok(()) => Intent::Manage,
            Err(_) if self.memory.scale_conflict.is_zeroed_by_others() => Intent::WakeOnly,
            Err(_) => Intent::StayAwake,
        };
        self.warning(spec, &scene);
        let result = self.context.triggers.on(self.meta);
        let steered = self.steer(&scene, intent, result.trigger_state).await?;
        self.schedule(&steered.done);
        let problem = steered
            .failure
            .or(fit.err())
            .or(measured.err())
            .or(result.problem);
        problem.map_or(Ok(steered.done), Err)
    }

    pub async fn finalize(&mut self) -> Outcome {
        let route = self.context.routes.of(&self.owner)?.into_iter().next();
        if let Some(spec) = self.spec {
            self.wake_former_workload(route.as_ref(), spec).await?;
        }
        let held = route.map(|route| route.binding);
        let asked = self
            .spec
            .filter(|spec| self.check_claim(spec).is_ok())
            .map(Binding::of);
        let binding = match (held, asked) {
            (Some(held), Some(asked)) if held.service == asked.service => asked,
            (Some(binding), _) | (None, Some(binding)) => binding,
            (None, None) => return Ok(Done::ready("Released", "it held nothing")),
        };
        let scene = self.look(binding).await?;
        self.leave(scene).await
    }

    /// Nothing else would wake a workload that the spec stopped naming while it slept.
    async fn wake_former_workload(&mut self, route: Option<&Route>, spec: &Spec) -> Result<()> {
        let reference = |target: &ScaleTarget| target.reference(&self.owner.key);
        let former = route
            .map(|route| &route.binding)
            .filter(|old| reference(&old.workload) != reference(&spec.scale_target_ref));
        if let Some(former) = former.filter(|_| self.status.mode.as_deref() == Some("proxy")) {
            let scene = self.look(former.clone()).await?;
            if scene
                .workload
                .as_ref()
                .is_some_and(|workload| workload.replicas() == 0)
            {
                let before =
                    PublishedSlices::by(&self.context.slices.of(&self.owner)?).awake_replicas;
                let replicas = former.awake_replicas.max(before.unwrap_or_default());
                self.scale(
                    &scene,
                    Scaling {
                        replicas,
                        why: "it is no longer the target",
                    },
                )
                .await?;
            }
            self.memory.scale_conflict = ScaleConflict::default();
        }
        Ok(())
    }

    async fn look(&mut self, binding: Binding) -> Result<Objects> {
        let Context {
            cluster,
            routes,
            leftovers,
            frontends,
            ..
        } = self.context;
        let key = &self.owner.key;
        let service = key.sibling(&binding.service);
        let workload = key.sibling(&binding.workload.name);
        let frontends = frontends.of(&service)?;
        let (service, workload): (Option<Service>, _) = tokio::try_join!(
            cluster.get(kinds::SERVICE, &service),
            cluster.get(binding.workload.kind(), &workload)
        )?;
        if let Some(service) = &service {
            self.memory
                .resets
                .observe(service.has_withheld_key(), Instant::now());
        }
        Ok(Objects {
            kubeelasti_slice: leftovers.of_kubeelasti(key, &binding)?,
            routes: routes.of(&self.owner)?,
            frozen: Vec::new(),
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

    /// Of those that name one Service, the one that has it keeps it. Otherwise the oldest gets it.
    fn check_claim(&self, spec: &Spec) -> Result<()> {
        let key = &self.owner.key;
        let private = self
            .context
            .private_services
            .cache()
            .get(&key.sibling(Binding::of(spec).private_service()))?;
        let holder = private.and_then(|service| service.owner_key());
        let claimants = self
            .context
            .objects
            .find(&kinds::SERVICE.reference(&key.sibling(&spec.service)))?;
        let first = claimants
            .iter()
            .min_by_key(|(key, it)| (Some(&**key) != holder.as_ref(), it.meta.creation_timestamp));
        first
            .filter(|(winner, _)| **winner != *key)
            .map_or(Ok(()), |(winner, _)| {
                let message = format!(
                    "ElastiService {} already has Service {}; delete one of the two",
                    winner.name, spec.service
                );
                Err(Error::wait("ServiceClaimed", message))
            })
    }

    fn check_fit(&self, spec: &Spec, scene: &Objects) -> Result<()> {
        tuning::check(self.meta)?;
        if spec.enabled_period.is_some() && spec.triggers().is_empty() {
            return Err(Error::invalid_spec(
                "spec.enabledPeriod has no effect without spec.triggers; add a trigger",
            ));
        }
        self.context.frontends.check_listed(&self.owner.key)?;
        self.memory.resets.check(&spec.service, Instant::now())?;
        scene
            .workload
            .as_ref()
            .ok_or_else(|| workload_not_found(&scene.binding))?;
        spec.scaled_object().map_or(Ok(()), |name| {
            self.context.keda.check(&self.owner.key.sibling(name))
        })
    }

    /// A Service that has an ElastiService for the same workload is that one's concern.
    fn check_measured(&self, spec: &Spec, scene: &Objects) -> Result<()> {
        let Context {
            objects, services, ..
        } = self.context;
        let key = &self.owner.key;
        let Some(workload) = scene.workload.as_ref().filter(|_| spec.measures_traffic()) else {
            return Ok(());
        };
        let mut accounted_for = tuning::ignored_traffic(self.meta)?;
        let sharing = objects.find(&spec.scale_target_ref.reference(key))?;
        accounted_for.extend(
            sharing
                .iter()
                .filter_map(|(_, it)| Some(it.spec.as_ref().ok()?.service.clone())),
        );
        unmeasured::check(
            workload,
            &services.list(Some(&key.namespace))?,
            &accounted_for,
        )
    }

    /// Puts in place what a diversion needs: the private Service, and a route for each port.
    async fn prepare(&mut self, spec: &Spec, scene: &mut Objects) -> Result<()> {
        let Context {
            private_services,
            leftovers,
            ..
        } = self.context;
        let owner = &self.owner;
        let Some(service) = &scene.service else {
            return Ok(());
        };
        let in_path = spec.measures_traffic();
        let tuning = Tuning::of(self.meta);
        if in_path && self.memory.swept.as_ref() != Some(&service.metadata.meta.resource_version) {
            scene.frozen = leftovers.frozen(&owner.key, &scene.binding).await?;
            self.memory.swept = scene
                .frozen
                .is_empty()
                .then(|| service.metadata.meta.resource_version.clone());
        }
        let selector = service.selector().map_or_else(|| pod_labels(scene), Ok)?;
        let private = owner.key.sibling(scene.binding.private_service());
        private_services
            .apply(owner, private.clone(), service.private_service(selector))
            .await?;
        private_services.prune(owner, &[&private.name]).await?;

        let private = private_services
            .cache()
            .get(&private)?
            .map(|child| child.decode::<Service>())
            .transpose()?;
        // The pods of a workload that has been deleted may still run, and their policies still hold.
        let last_template = || {
            scene
                .routes
                .first()
                .and_then(|route| route.template.clone())
        };
        let template = scene
            .workload
            .as_ref()
            .map(Workload::template)
            .or_else(last_template)
            .unwrap_or_default();
        let routes = service.tcp_ports().map(|port| Route {
            resolver_port: 0,
            owner: owner.key.clone(),
            binding: scene.binding.clone(),
            by_header: self.context.route_by_header && port.protocol() == Protocol::Http,
            port,
            in_path,
            client_affinity: service.has_client_affinity(),
            selector: selector.clone(),
            template: Some(template.clone()),
            families: service.families(),
            public_ip: service.cluster_ip(),
            private_ip: private.as_ref().and_then(Service::cluster_ip),
            cooldown: spec.cooldown(),
            probe_rules: spec.probe_response.clone().unwrap_or_default(),
            tuning,
            retired: None,
        });
        let routes = routes.collect();
        scene.routes = self.context.routes.assign(owner, routes).await?;
        Ok(())
    }

    fn warning(&mut self, spec: &Spec, scene: &Objects) {
        let (_, bad_rules) =
            ProbeRules::compile(spec.probe_response.as_deref().unwrap_or_default());
        let warnings = bad_rules.into_iter().map(|message| Warning {
            reason: "InvalidProbeRule",
            message,
        });
        self.status.warnings = warnings
            .chain(scene.service.as_ref().and_then(Service::warning))
            .collect();
    }

    fn has_slices(&self, scene: &Objects) -> Result<bool> {
        Ok(scene.kubeelasti_slice.is_some() || !self.context.slices.of(&self.owner)?.is_empty())
    }

    /// The next step is due even if this pass goes on to report an error.
    fn schedule(&self, done: &Done) {
        if let Some(delay) = done.requeue_after {
            self.context.queue.add_after(self.owner.key.clone(), delay);
        }
    }
}

/// Fails unless the resolver can stand in for the Service.
fn check_service(spec: &Spec, scene: &Objects) -> Result<()> {
    let missing = || {
        Error::wait(
            "ServiceNotFound",
            format!("Service {} does not exist", spec.service),
        )
    };
    let service = scene.service.as_ref().ok_or_else(missing)?;
    scene
        .frontend_obstacle
        .as_ref()
        .map_or(Ok(()), |why| Err(service.unsuitable(why)))?;
    service.check(spec.measures_traffic())
}

/// What picks the pods of a Service that has no selector.
fn pod_labels(scene: &Objects) -> Result<&Labels> {
    scene
        .workload
        .as_ref()
        .ok_or_else(|| workload_not_found(&scene.binding))?
        .match_labels()
        .ok_or_else(|| {
            let message = format!(
                "a trigger of type traffic needs {} to select by matchLabels alone",
                scene.binding.workload
            );
            Error::wait("UnsuitableWorkload", message)
        })
}

fn workload_not_found(binding: &Binding) -> Error {
    Error::wait(
        "WorkloadNotFound",
        format!("{} does not exist", binding.workload),
    )
}

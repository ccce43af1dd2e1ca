//! One pass over an ElastiService: read, plan, write.

use std::{collections::HashMap, time::Duration};

use jiff::Timestamp;
use k8s_openapi::api::{autoscaling::v1::Scale, core::v1::Service};
use parking_lot::Mutex;
use quintet::{
    Cache, Children, Cluster, Controller, Done, Error, Events, Key, Meta, Next, Outcome, Owner, Queue, Referenced,
    Result,
};
use serde_json::json;
use tokio::time::Instant;

use super::{
    objects::{PublicService, private_service_name, resolver_slice_name},
    plan::{Goal, Mandate, Observed, Policy, Verdict, plan},
    resolvers::Resolvers,
    routes::Routes,
    triggers::Verdicts,
};
use crate::{
    api::{ELASTI_SERVICE, Spec, Status},
    endpoints::Slice,
    route::Route,
};

/// How long a deletion waits for the woken pods before it stops holding requests.
const RELEASE_PATIENCE: Duration = Duration::from_mins(2);

pub struct Sleeper {
    pub cluster: Cluster,
    pub events: Events,
    pub queue: Queue,
    pub services: Referenced,
    pub private_services: Children,
    pub pods: Cache<Slice>,
    pub slices: Children,
    pub routes: Routes,
    pub resolvers: Resolvers,
    pub verdicts: Verdicts,
    pub settle: Duration,
    /// Kept in memory: after a restart the wait begins again, which is the safe side.
    pub goals: Mutex<HashMap<Key, (Goal, Instant)>>,
}

/// A Service for which everything is in place to divert it.
struct Prepared {
    service: PublicService,
    routes: Vec<Route>,
}

impl Controller for Sleeper {
    type Spec = Spec;
    type Status = Status;
    const FINALIZER: Option<&'static str> = Some("elasti.truefoundry.com/finalizer");

    async fn reconcile(&self, meta: &Meta, spec: &Spec, status: &mut Status) -> Outcome {
        let owner = meta.owner(ELASTI_SERVICE);
        let prepared = self.prepare(&owner, spec).await;
        // Whatever is wrong, a workload that we put to sleep must still wake.
        let mandate = match &prepared {
            Err(error) if self.slices.of(&owner)?.is_empty() => return Err(error.clone()),
            Err(error) if matches!(error.next, Next::Wait | Next::Stall) => Mandate::Release,
            Ok(_) if !owner.paused => Mandate::Manage,
            Err(_) | Ok(_) => Mandate::Paused,
        };
        let done = self.steer(meta, spec, status, mandate, prepared.as_ref().ok()).await?;
        if let Some(delay) = done.again_after {
            // Due even if the pass goes on to report an error.
            self.queue.add_after(meta.key(), delay);
        }
        prepared.and(self.verdicts.on(meta)).and(Ok(done))
    }

    async fn finalize(&self, meta: &Meta, spec: Option<&Spec>, status: &mut Status) -> Outcome {
        let owner = meta.owner(ELASTI_SERVICE);
        let waited = meta.deletion_timestamp.map(|since| Timestamp::now().duration_since(since).unsigned_abs());
        if let Some(spec) = spec {
            match self.steer(meta, spec, status, Mandate::Release, None).await {
                Ok(done) if status.mode.as_deref() == Some("proxy") && waited < Some(RELEASE_PATIENCE) => {
                    return Ok(done.again_after(Duration::from_secs(5)));
                }
                Err(error) if !error.is_not_found() => return Err(error),
                Ok(_) | Err(_) => {}
            }
        }
        self.slices.prune(&owner, &[]).await?;
        self.private_services.prune(&owner, &[]).await?;
        self.routes.prune(&owner, &[]).await?;
        Ok(Done::nothing())
    }

    fn forget(&self, key: &Key) {
        self.goals.lock().remove(key);
    }
}

impl Sleeper {
    async fn prepare(&self, owner: &Owner, spec: &Spec) -> Result<Prepared> {
        if let Some(field) = spec.unsupported_field() {
            return Err(Error::stall("Unsupported", format!("{field} is not supported, so the workload stays awake")));
        }
        let service = self.services.fetch::<Service>(&owner.key.sibling(&spec.service)).await?;
        let missing = || Error::wait("ServiceNotFound", format!("Service {} does not exist", spec.service));
        let service = PublicService::try_from(service.ok_or_else(missing)?)?;
        let private = private_service_name(&service.name);
        self.private_services.apply(owner, owner.key.sibling(&private), service.private_service()).await?;
        self.private_services.prune(owner, &[&private]).await?;
        Ok(Prepared { routes: self.routes.assign(owner, &service).await?, service })
    }

    /// Without `prepared`, a slice that exists is kept as it is for as long as it is needed.
    async fn steer(
        &self,
        meta: &Meta,
        spec: &Spec,
        status: &mut Status,
        mandate: Mandate,
        prepared: Option<&Prepared>,
    ) -> Outcome {
        let (owner, now) = (meta.owner(ELASTI_SERVICE).unpaused(), Timestamp::now());
        let scale = self.read_scale(&owner, spec).await?;
        let routes = prepared.map_or_else(|| self.routes.of(&owner), |prepared| Ok(prepared.routes.clone()))?;
        let (demand, resolvers) = self.resolvers.survey(&owner.key, &routes, now)?;
        let private = owner.key.sibling(private_service_name(&spec.service));
        let seen = Observed {
            now,
            created: meta.creation_timestamp,
            last_active: status.last_scaled_up_time,
            replicas: scale.spec.as_ref().and_then(|scale| scale.replicas).unwrap_or(0),
            pods_ready: self.pods.find(&private.to_string())?.iter().any(|(_, slice)| !slice.ready.is_empty()),
            diverted: !self.slices.of(&owner)?.is_empty(),
            demand,
            verdict: self.verdicts.on(meta).unwrap_or(Verdict::Unknown),
            settling: self.goals.lock().get(&owner.key).map(|(goal, since)| (*goal, since.elapsed())),
        };
        let policy =
            Policy { mandate, awake_replicas: spec.awake_replicas(), cooldown: spec.cooldown(), settle: self.settle };
        let plan = plan(&policy, &seen);

        // Taken out until the writes have worked: a wait must not run on through a failed pass.
        let mut settling = self.goals.lock().remove(&owner.key).filter(|(goal, _)| Some(*goal) == plan.goal);
        if let Some(replicas @ 1..) = plan.scale_to {
            self.scale(&owner, spec, replicas, None).await?;
        }
        status.last_scaled_up_time = plan.last_active;
        let slice = resolver_slice_name(&spec.service);
        let mut rerouted = false;
        if !plan.divert {
            self.slices.prune(&owner, &[]).await?;
        } else if let Some(Prepared { service, .. }) = prepared {
            rerouted = self
                .slices
                .apply(&owner, owner.key.sibling(&slice), service.resolver_slice(&routes, &resolvers))
                .await?;
            self.slices.prune(&owner, &[&slice]).await?;
        }
        if prepared.is_some() {
            self.routes.prune(&meta.owner(ELASTI_SERVICE), &routes).await?;
        }
        if rerouted {
            // The settle time starts again, and the slice's own change brings the next pass.
            settling = None;
        } else if plan.scale_to == Some(0) {
            self.scale(&owner, spec, 0, scale.metadata.resource_version.as_deref()).await?;
        }
        if let Some(goal) = plan.goal {
            self.goals.lock().insert(owner.key.clone(), settling.unwrap_or((goal, Instant::now())));
        }

        let mode = if plan.divert { "proxy" } else { "serve" };
        if status.mode.as_deref() != Some(mode) {
            (status.mode, status.last_reconciled_time) = (Some(mode.into()), Some(now));
        }
        Ok(plan.done)
    }

    async fn read_scale(&self, owner: &Owner, spec: &Spec) -> Result<Scale> {
        let (kind, name) = (spec.workload_kind(), &spec.scale_target_ref.name);
        self.cluster.get_subresource(kind, &owner.key.sibling(name), "scale").await?.ok_or_else(|| Error {
            code: Some(404),
            ..Error::wait("WorkloadNotFound", format!("{} {name} does not exist", kind.name))
        })
    }

    async fn scale(&self, owner: &Owner, spec: &Spec, replicas: i32, if_version: Option<&str>) -> Result<()> {
        let (kind, name) = (spec.workload_kind(), &spec.scale_target_ref.name);
        let mut patch = json!({"spec": {"replicas": replicas}});
        if let Some(version) = if_version {
            patch["metadata"]["resourceVersion"] = version.into();
        }
        self.cluster.merge_subresource(kind, &owner.key.sibling(name), "scale", &patch).await?;
        let reason = if replicas == 0 { "Slept" } else { "Woke" };
        let message = format!("scaled {} {name} to {replicas}", kind.name);
        tracing::info!("{message}");
        self.events.normal(owner, reason, &message);
        Ok(())
    }
}

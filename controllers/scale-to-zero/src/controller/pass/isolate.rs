//! Admits the resolver to pods that a `NetworkPolicy` isolates, or finds that it must keep out of the path.

use std::collections::BTreeSet;

use k8s_openapi::api::core::v1::Pod;
use quintet::{
    meta::kinds,
    outcome::{Error, Result},
};
use serde_json::json;

use super::{Objects, Pass};
use crate::{
    model::{
        network_policy::{Destination, Policy},
        service::Service,
        workload::Workload,
    },
    plan::{policy_check::PolicyCheck, resolver_access::ResolverAccess, startup::is_current},
};

impl Pass<'_> {
    /// Brings `memory.policy_obstacle` up to date. What cannot be read leaves it as it was.
    pub(super) async fn follow_policies(&mut self, scene: &Objects) -> Result<()> {
        let isolation = &self.context.isolation;
        let cached = isolation.policies.list(Some(&self.owner.key.namespace))?;
        let policies: Vec<&Policy> = cached
            .iter()
            .map(|(_, it)| &**it)
            .filter(|it| it.isolated.is_some())
            .collect();
        self.admit_resolver(scene, &policies).await?;
        if !policies.is_empty() {
            self.look_at_running_pods(scene).await?;
        }
        let resolver_pods = isolation.resolver_pods.list(None)?;
        let situation = PolicyCheck {
            policies: &policies,
            routes: &scene.routes,
            running: &self.memory.running_pods,
            is_exposed: scene.service.as_ref().is_some_and(Service::is_exposed),
            sidecar: resolver_pods
                .iter()
                .find_map(|(_, pod)| pod.sidecar.as_deref()),
            scope: &isolation.scope,
        };
        self.memory.policy_obstacle = situation.obstacle().map(|why| unsuitable(&why));
        Ok(())
    }

    async fn admit_resolver(&mut self, scene: &Objects, policies: &[&Policy]) -> Result<()> {
        let isolation = &self.context.isolation;
        let access = ResolverAccess {
            routes: &scene.routes,
            probe_ports: scene
                .workload
                .as_ref()
                .map(Workload::probe_ports)
                .unwrap_or_default(),
            resolver_namespace: &isolation.resolver_namespace,
        };
        let wanted: Vec<_> = policies
            .iter()
            .filter_map(|policy| access.resolver_policy(policy))
            .collect();
        isolation
            .children
            .retain(&self.owner, |child| {
                wanted.iter().any(|(name, _)| *name == child.name)
            })
            .await?;
        for (name, resolver_policy) in &wanted {
            if let Err(error) = isolation
                .children
                .apply(
                    &self.owner,
                    self.owner.key.sibling(name),
                    json!(resolver_policy),
                )
                .await
            {
                let error = error.context("cannot admit the resolver to the pods");
                if isolation.children.of(&self.owner)?.is_empty() {
                    self.memory.policy_obstacle = Some(error.clone());
                }
                return Err(error);
            }
        }
        Ok(())
    }

    /// While it has no pods, the last ones are the best guide to the next.
    async fn look_at_running_pods(&mut self, scene: &Objects) -> Result<()> {
        let Some(route) = scene.routes.first() else {
            return Ok(());
        };
        if scene
            .workload
            .as_ref()
            .is_none_or(|workload| workload.replicas() == 0)
            && !self.pods_ready(scene)?
        {
            return Ok(());
        }
        let pods = self
            .context
            .cluster
            .list::<Pod>(kinds::POD, &self.owner.key.namespace, &route.pod_selector())
            .await?;
        let running: BTreeSet<Destination> = pods
            .into_iter()
            .filter(is_current)
            .map(|pod| Destination::new(pod.metadata.labels.unwrap_or_default(), pod.spec.as_ref()))
            .collect();
        if !running.is_empty() {
            self.memory.running_pods = running.into_iter().collect();
        }
        Ok(())
    }
}

fn unsuitable(why: &str) -> Error {
    Error::wait(
        "UnsuitableNetworkPolicy",
        format!("no sleep starts and no request is held: {why}"),
    )
}

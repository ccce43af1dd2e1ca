//! One pass over a ScyllaDBMonitoring, and the changes that call for one.

use std::{collections::HashMap, sync::Arc};

use jiff::Timestamp;
use quintet::{
    App, Cache, Child, Children, Controller, Error, Kind, Manager, Meta, Outcome, Owner, Priority, Queue, Referenced,
    Result, json::sha256, kinds,
};
use serde_json::Value;

use crate::{
    NAME,
    api::{MONITORING, Managed, PROMETHEUS, PROMETHEUS_RULE, SERVICE_MONITOR, Spec, Status},
    health::{Findings, Health},
    render::{self, SIDE_LABEL, Side, Wanted},
    secrets::Keeper,
    stack::{Settings, Stack},
};

const BUILT_IN: [Kind; 7] = [
    kinds::SERVICE_ACCOUNT,
    kinds::ROLE_BINDING,
    kinds::SERVICE,
    kinds::INGRESS,
    kinds::DEPLOYMENT,
    kinds::CONFIG_MAP,
    kinds::SECRET,
];

pub fn manage(app: &mut App, settings: Settings) {
    let (queue, manager) = (Queue::new(NAME), Manager::beside_owner(NAME));
    let objects: Cache<Managed> = app.cache(app.watch(MONITORING));
    let mut children =
        HashMap::from(BUILT_IN.map(|kind| (kind, app.children(app.watch(kind), manager.clone(), &queue))));
    // Without Prometheus Operator, the Grafana side still works and the status says what is missing.
    for kind in [PROMETHEUS, SERVICE_MONITOR, PROMETHEUS_RULE] {
        let optional = app.optional_children(app.watch(kind), manager.clone(), &queue);
        let (queue, objects) = (queue.clone(), objects.clone());
        optional.cache().on_filled(move || queue.add_all(objects.keys(None), Priority::Background));
        children.insert(kind, optional);
    }
    let mountable =
        HashMap::from([kinds::SECRET, kinds::CONFIG_MAP].map(|kind| (kind, app.referenced(app.watch(kind)))));
    for referenced in mountable.values() {
        referenced.enqueue_referrers(&queue, &objects);
    }
    app.manage(&queue, &objects, Builder { settings, children, mountable, queue: queue.clone() });
}

struct Builder {
    settings: Settings,
    children: HashMap<Kind, Children>,
    mountable: HashMap<Kind, Referenced>,
    queue: Queue,
}

impl Controller for Builder {
    type Spec = Spec;
    type Status = Status;

    async fn reconcile(&self, meta: &Meta, spec: &Spec, status: &mut Status) -> Outcome {
        let (owner, stack) = (meta.owner(MONITORING), Stack::new(&meta.key(), spec)?);
        let prometheus_built = self.build(&owner, &stack, Side::Prometheus).await;
        let grafana_built = self.build(&owner, &stack, Side::Grafana).await;

        let mut prometheus = match stack.prometheus {
            Some(_) => Health::of_prometheus(self.child(&owner, PROMETHEUS).as_deref()),
            None => Health::default(),
        };
        let mut grafana = Health::of_grafana(self.child(&owner, kinds::DEPLOYMENT).as_deref());
        prometheus.failure = prometheus_built.err().or(prometheus.failure);
        grafana.failure = grafana_built.err().or(grafana.failure);
        status.findings.insert(Findings { prometheus, grafana }).outcome()
    }
}

impl Builder {
    async fn build(&self, owner: &Owner, stack: &Stack, side: Side) -> Result<()> {
        let now = Timestamp::now();
        let (secrets, config_maps) = (&self.children[&kinds::SECRET], &self.children[&kinds::CONFIG_MAP]);
        let mut keeper =
            Keeper { secrets, config_maps, owner, stack, side, now, kept: Vec::new(), next_renewal: Timestamp::MAX };
        keeper.keep_all().await?;
        self.queue.add_after(owner.key.clone(), keeper.next_renewal.duration_since(now).unsigned_abs());

        let wanted = match side {
            Side::Prometheus => render::prometheus::render(stack, &self.settings),
            Side::Grafana => render::grafana::render(stack, &self.settings, &self.hash_mounts(stack).await?)?,
        };
        // One child that is refused does not keep the rest from being repaired.
        let mut applied = Ok(());
        for Wanted { kind, name, object } in &wanted {
            let result = self.children[kind].apply(owner, owner.key.sibling(name), object.clone()).await;
            applied = applied.and(result.map(drop));
        }
        applied?;

        for (kind, children) in &self.children {
            let is_wanted = |child: &Meta| {
                child.label(SIDE_LABEL) != Some(side.name())
                    || (self.mountable.contains_key(kind) && keeper.kept.contains(&child.name))
                    || wanted.iter().any(|wanted| wanted.kind == *kind && wanted.name == child.name)
            };
            children.retain(owner, is_wanted).await?;
        }
        Ok(())
    }

    /// Only the keys that Grafana reads count, so that a new label on a Secret restarts nothing.
    async fn hash_mounts(&self, stack: &Stack) -> Result<String> {
        let mut contents = Vec::new();
        for mount in stack.mounts() {
            let object = self.mountable[&mount.kind].fetch::<Value>(&stack.key.sibling(&mount.object)).await?;
            let object = object.unwrap_or_default();
            for key in &mount.keys {
                let Some(content) = object["data"][key].as_str() else {
                    let reason = if mount.kind == kinds::SECRET { "WaitingForSecret" } else { "WaitingForConfigMap" };
                    return Err(Error::wait(
                        reason,
                        format!("Grafana needs the key {key} in {} {}", mount.kind.name, mount.object),
                    ));
                };
                contents.push(sha256(content));
            }
        }
        Ok(sha256(contents.concat()))
    }

    fn child(&self, owner: &Owner, kind: Kind) -> Option<Arc<Child>> {
        self.children[&kind].of(owner).ok()?.pop()
    }
}

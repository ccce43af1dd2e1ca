//! One pass over a ScyllaDBMonitoring.

mod adoptions;
mod family;
mod leave;
mod rivals;
mod secrets;
mod wiring;
mod writer;

use std::{collections::HashMap, sync::Arc};

use jiff::Timestamp;
use k8s_openapi::ByteString;
use quintet::{
    cache::MetadataWatch,
    children::Child,
    client::Cluster,
    controller::{Controller, Events},
    meta::{Key, Kind, Meta, Owner, kinds, sha256},
    outcome::{Error, Outcome, Result},
    queue::Queue,
};
use serde::Deserialize;
use serde_json::Value;

pub use self::wiring::manage;
use self::{
    adoptions::{Adoptions, FINALIZER},
    family::Family,
    rivals::Rivals,
    secrets::Keeper,
    writer::Writer,
};
use crate::{
    api::{Managed, PROMETHEUS, Spec, Status},
    health::{Findings, Health},
    plan::{self, Side, Wanted, grafana::Mounted},
    stack::{Settings, Stack, TOKEN_VOLUME},
    surroundings::{Lookout, Surroundings},
};

pub struct Builder {
    kind: Kind,
    settings: Settings,
    cluster: Cluster,
    events: Events,
    families: HashMap<Kind, Family>,
    secrets: MetadataWatch,
    config_maps: MetadataWatch,
    lookout: Lookout,
    rivals: Rivals,
    adoptions: Adoptions,
    queue: Queue,
}

impl Controller for Builder {
    type Spec = Spec;
    type Status = Status;

    const FINALIZER: Option<&'static str> = Some(FINALIZER);

    /// It comes and goes together with an owner reference, so the pass itself writes it.
    fn needs_finalizer(&self, meta: &Meta) -> bool {
        meta.has_finalizer(FINALIZER)
    }

    async fn reconcile(
        &self,
        meta: &Meta,
        spec: &Spec,
        status: &mut Status,
    ) -> quintet::outcome::Result<quintet::controller::Report> {
        let outcome: Outcome = async {
            if meta.has_finalizer(FINALIZER) {
                self.let_go_if_settled(meta).await?;
            } else {
                self.adoptions.reset(&meta.key());
            }
            let outcome = self.build_stack(meta, spec, status).await;
            self.return_when_settled(meta);
            outcome
        }
        .await;
        Ok(outcome?.into())
    }

    async fn finalize(
        &self,
        meta: &Meta,
        _: Option<&Spec>,
        _: &mut Status,
    ) -> quintet::outcome::Result<quintet::controller::Report> {
        let outcome: Outcome = async {
            if meta.is_deleting() {
                self.finish_delete(meta).await
            } else {
                self.release(meta).await
            }
        }
        .await;
        Ok(outcome?.into())
    }

    fn forget(&self, key: &Key) {
        self.adoptions.reset(key);
    }
}

impl Builder {
    async fn build_stack(&self, meta: &Meta, spec: &Spec, status: &mut Status) -> Outcome {
        let owner = meta.owner(self.kind);
        self.check_for_rivals(&owner)?;
        // A resource that is refused will be deleted and made again, so nothing may be tied to it yet.
        let stack = Stack::new(&owner.key, spec)?;
        let surroundings = self.lookout.look(&stack)?;
        let mut sides = [Health::default(), Health::default()];
        for (side, health) in [Side::Prometheus, Side::Grafana]
            .into_iter()
            .zip(&mut sides)
        {
            let built = self.build_side(&owner, &stack, &surroundings, side).await;
            *health = match side {
                Side::Prometheus if stack.is_managed() => {
                    Health::of_prometheus(self.child(&owner, PROMETHEUS, "").as_deref())
                }
                Side::Grafana if stack.has_grafana() => {
                    Health::of_grafana(self.child(&owner, kinds::DEPLOYMENT, "-grafana").as_deref())
                }
                _ => Health::default(),
            };
            health.failure = built.err().or(health.failure.take());
        }
        let [prometheus, grafana] = sides;
        status
            .findings
            .insert(Findings {
                prometheus,
                grafana,
                surroundings,
            })
            .outcome()
    }

    fn check_for_rivals(&self, owner: &Owner) -> Result<()> {
        let mut objects = Vec::new();
        for (&kind, family) in &self.families {
            // A kind that cannot be read fails its own side later.
            objects.extend(
                family
                    .labelled_for(&owner.key)
                    .unwrap_or_default()
                    .into_iter()
                    .map(|it| (kind, it)),
            );
        }
        objects.sort_by_key(|(kind, _)| kind.name);
        self.rivals.check(owner, &objects, Timestamp::now())
    }

    fn families_of(&self, side: Side) -> impl Iterator<Item = &Family> {
        self.families
            .values()
            .filter(move |family| side == Side::Prometheus || !family.is_optional())
    }

    /// Takes over one side's objects that have the stack's label.
    async fn claim(&self, owner: &Owner, side: Side) -> Result<()> {
        for family in self
            .families_of(side)
            .filter(|family| !family.is_replaced_when_claimed() && !owner.paused)
        {
            for object in family.labelled_for(&owner.key)? {
                if Side::of(&object.meta) == side && object.is_to_be_claimed_by(owner) {
                    if object.meta.controller().is_none() {
                        self.prepare_adoption(owner).await?;
                    }
                    family
                        .catch_up(&family.claim(&self.cluster, owner, &object).await?)
                        .await?;
                }
            }
        }
        Ok(())
    }

    /// Fails until `owner` is held. What is tied to an owner that has gone is lost, so no cache is asked.
    async fn prepare_adoption(&self, owner: &Owner) -> Result<()> {
        self.adoptions.reset(&owner.key);
        let live = self.cluster.get::<Managed>(self.kind, &owner.key).await?;
        let Some(live) = live.filter(|live| live.meta.uid == owner.uid && !live.meta.is_deleting())
        else {
            return Err(Error::requeue("OwnerGone", "the resource is being deleted"));
        };
        if adoptions::is_held(&live.meta) {
            return Ok(());
        }
        self.cluster
            .merge(
                self.kind,
                &owner.key,
                &adoptions::hold(self.kind, &live.meta),
            )
            .await?;
        Err(Error::requeue(
            "Adopting",
            "the resource has been given its finalizer",
        ))
    }

    async fn build_side(
        &self,
        owner: &Owner,
        stack: &Stack,
        surroundings: &Surroundings,
        side: Side,
    ) -> Result<()> {
        self.claim(owner, side).await?;
        let mut writer = Writer::new(self, owner, stack, side);
        let now = Timestamp::now();
        let mut keeper = Keeper::new(&mut writer, now);
        let kept = match side {
            Side::Prometheus => keeper.keep_prometheus().await,
            Side::Grafana => keeper.keep_grafana().await,
        };
        if let Some(renewal) = keeper.next_renewal {
            self.queue.add_after(
                owner.key.clone(),
                renewal.duration_since(now).unsigned_abs(),
            );
        }
        stack.check_fields(side)?;
        // One child that is contested or refused does not keep the rest from being repaired.
        let mut written = match kept {
            Err(error) if !error.is_contested() => return Err(error),
            kept => kept,
        };

        let wanted = match side {
            Side::Prometheus => plan::prometheus::plan(stack, &self.settings, surroundings),
            Side::Grafana => plan::grafana::plan(
                stack,
                &self.settings,
                surroundings,
                &self.read_mounts(stack).await?,
            )?,
        };
        let mut has_role = true;
        for Wanted { kind, name, object } in wanted {
            // A binding that works is not replaced by one to a Role that is not there.
            if kind == kinds::ROLE_BINDING && !has_role {
                continue;
            }
            let result = writer.write(kind, &name, object).await;
            if kind == kinds::ROLE {
                has_role = result.is_ok();
            }
            written = written.and(result);
        }
        written?;
        writer.prune().await?;
        if side == Side::Prometheus {
            stack.check_prometheus()
        } else {
            Ok(())
        }
    }

    /// Only the keys that Grafana reads count, so that a new label on a Secret restarts nothing.
    async fn read_mounts(&self, stack: &Stack) -> Result<Mounted> {
        let mut hashes = String::new();
        let mut token_has_dollar = false;
        for mount in stack.mounts() {
            let (source, reason) = match mount.kind {
                kinds::SECRET => (&self.secrets, "WaitingForSecret"),
                _ => (&self.config_maps, "WaitingForConfigMap"),
            };
            let object = source
                .fetch::<Value>(&stack.key.sibling(&mount.object))
                .await?
                .unwrap_or_default();
            for key in &mount.keys {
                let content = [&object["data"][key], &object["binaryData"][key]]
                    .into_iter()
                    .find(|it| it.is_string());
                let missing = || {
                    format!(
                        "Grafana needs the key {key} in {} {}",
                        mount.kind.name, mount.object
                    )
                };
                let content = content.ok_or_else(|| Error::wait(reason, missing()))?;
                hashes += &sha256(content.to_string());
                if mount.volume == TOKEN_VOLUME {
                    let token = ByteString::deserialize(content).unwrap_or_default();
                    token_has_dollar = plan::grafana::needs_variable(&token.0, &mount.object)?;
                }
            }
        }
        Ok(Mounted {
            hash: sha256(hashes),
            token_has_dollar,
        })
    }

    fn child(&self, owner: &Owner, kind: Kind, suffix: &str) -> Option<Arc<Child>> {
        let mut children = self.families[&kind].children.of(owner).ok()?.into_iter();
        children.find(|child| child.meta.name.strip_prefix(&owner.key.name) == Some(suffix))
    }
}

//! Applies and prunes the children of one component, with scylla-operator's Events.

use std::time::Duration;

use quintet::{
    children::{Child, Slot},
    meta::{Key, Kind, Meta, Owner, kinds},
    outcome::{CommonReason, Error, Result},
};
use serde_json::{Value, json};

use super::context::Context;
use crate::{
    api::{
        ActionReasons,
        names::{COMPONENT_LABEL, STACK_LABEL},
    },
    model::{Component, Stack},
    plan::{
        children::Wanted,
        prune::{Pruning, is_binding_replaced, is_deletable},
    },
    watches::ChildKind,
};

/// How often, and how many times, the caches are checked for a delete.
const DELETE_POLL: Duration = Duration::from_millis(10);
const DELETE_POLLS: usize = 100;

/// Writes the children of one component, and remembers them for the prune.
pub(super) struct Writer<'a> {
    context: &'a Context,
    owner: &'a Owner,
    component: Component,
    wanted: Vec<(Kind, String)>,
}

/// A child that has been read. An apply lands only on the version that was read.
pub(super) struct Inspected<'a> {
    child_kind: &'a ChildKind,
    key: Key,
    slot: Slot<'a>,
}

impl Inspected<'_> {
    /// The child, if it exists.
    pub fn live(&self) -> Option<&Child> {
        self.slot.live()
    }
}

impl<'a> Writer<'a> {
    pub fn new(
        context: &'a Context,
        owner: &'a Owner,
        stack: &Stack,
        component: Component,
    ) -> Self {
        // Whatever Grafana mounts must stay, even a child that the controller no longer makes.
        let wanted = stack
            .mounts()
            .into_iter()
            .map(|mount| (mount.kind(), mount.object))
            .collect();
        Self {
            context,
            owner,
            component,
            wanted,
        }
    }

    /// Keeps a child from being pruned, whether or not it is written.
    pub fn retain(&mut self, kind: Kind, name: &str) {
        self.wanted.push((kind, name.into()));
    }

    /// The stack's object of this kind and name, whether or not the controller has applied it.
    pub fn existing(&self, kind: Kind, name: &str) -> Result<Option<Meta>> {
        let labelled = self
            .context
            .watches
            .child_kind(kind)
            .labelled_for(&self.owner.key)?;
        let found = labelled
            .iter()
            .find(|object| object.meta.name == name && is_deletable(self.owner, object));
        Ok(found.map(|object| object.meta.clone()))
    }

    /// Must succeed before a write that makes the owner own something that cannot be made again.
    pub async fn require_guard(&self) -> Result<()> {
        self.context.guard.require(self.owner).await
    }

    /// Reads a child, for [`Self::apply`].
    pub async fn inspect(&self, kind: Kind, name: &str) -> Result<Inspected<'a>> {
        let child_kind = self.context.watches.child_kind(kind);
        let key = self.owner.key.sibling(name);
        let slot = child_kind.children.inspect(self.owner, key.clone()).await?;
        // The garbage collector may just have orphaned the child, and an apply would adopt it again.
        if slot
            .live()
            .is_some_and(|child| child.meta.controller().is_none())
        {
            self.require_guard().await?;
        }
        Ok(Inspected {
            child_kind,
            key,
            slot,
        })
    }

    /// Applies `object` with the stack's labels, and announces a change.
    pub async fn apply(&mut self, inspected: Inspected<'_>, mut object: Value) -> Result<()> {
        let Inspected {
            child_kind,
            key,
            slot,
        } = inspected;
        let labels = &mut object["metadata"]["labels"];
        labels[STACK_LABEL] = json!(self.owner.key.name);
        labels[COMPONENT_LABEL] = json!(self.component.name());
        self.retain(child_kind.kind(), &key.name);

        let reasons = if slot.live().is_some() {
            &child_kind.reasons.update
        } else {
            &child_kind.reasons.create
        };
        let result = match slot.apply(object).await {
            Ok(false) => return Ok(()),
            changed => changed.map(drop),
        };
        let cached = child_kind.children.cache().get(&key).ok().flatten();
        let uid = cached
            .map(|child| child.meta.uid.clone())
            .unwrap_or_default();
        self.announce(
            &Owner {
                kind: child_kind.kind(),
                key,
                uid,
                paused: false,
            },
            reasons,
            &result,
        );
        result
    }

    /// Makes a child as it is `wanted`.
    pub async fn write(&mut self, wanted: Wanted) -> Result<()> {
        if wanted.kind == kinds::ROLE_BINDING {
            self.delete_other_binding(&wanted).await?;
        }
        let inspected = self.inspect(wanted.kind, &wanted.name).await?;
        self.apply(inspected, wanted.object).await
    }

    /// Deletes the RoleBinding that is in the way of the `wanted` one, if there is one.
    async fn delete_other_binding(&self, wanted: &Wanted) -> Result<()> {
        let bindings = self.context.watches.child_kind(wanted.kind);
        let applied = bindings
            .children
            .cache()
            .get(&self.owner.key.sibling(&wanted.name))?;
        let applied = applied.and_then(|binding| binding.decode().ok());
        if is_binding_replaced(self.owner, applied.as_ref(), &wanted.object)
            && let Some(other) = self.existing(wanted.kind, &wanted.name)?
        {
            self.delete(bindings, &other).await?;
        }
        Ok(())
    }

    /// Deletes or orphans the component's objects that were neither written nor retained.
    pub async fn prune(&self) -> Result<()> {
        for child_kind in self.context.watches.kinds_of(self.component) {
            let of_kind = self
                .wanted
                .iter()
                .filter(|(kind, _)| *kind == child_kind.kind());
            let pruning = Pruning {
                owner: self.owner,
                component: self.component,
                wanted: of_kind.map(|(_, name)| name.as_str()).collect(),
            };
            for object in pruning.to_delete(&child_kind.labelled_for(&self.owner.key)?) {
                self.delete(child_kind, object).await?;
            }
            for child in child_kind.children.of(self.owner)? {
                if pruning.is_to_be_orphaned(&child.meta) {
                    child_kind.children.orphan(&child.meta).await?;
                }
            }
        }
        Ok(())
    }

    async fn delete(&self, child_kind: &ChildKind, object: &Meta) -> Result<()> {
        let result = child_kind.children.discard(object).await;
        self.announce(
            &object.owner(child_kind.kind()),
            &child_kind.reasons.delete,
            &result,
        );
        result?;
        until_uncached(child_kind, object).await
    }

    fn announce(&self, child: &Owner, reasons: &ActionReasons, result: &Result<()>) {
        let events = &self.context.events;
        match result {
            Ok(()) => events.normal(
                child,
                reasons.done,
                &format!("for ScyllaDBMonitoring {}", self.owner.key.name),
            ),
            Err(error) => events.failure(child, &error.clone().with_reason(reasons.failed)),
        }
    }
}

/// Waits briefly for both caches to show that `deleted` has gone, so that nothing is done twice.
async fn until_uncached(child_kind: &ChildKind, deleted: &Meta) -> Result<()> {
    let key = deleted.key();
    let is_stale = |cached: &Meta| cached.uid == deleted.uid && !cached.is_deleting();
    for _ in 0..DELETE_POLLS {
        let child = child_kind.children.cache().get(&key)?;
        let labelled = child_kind.labelled.get(&key)?;
        if !child.is_some_and(|child| is_stale(&child.meta))
            && !labelled.is_some_and(|object| is_stale(&object.meta))
        {
            return Ok(());
        }
        tokio::time::sleep(DELETE_POLL).await;
    }
    Err(Error::requeue(
        CommonReason::CacheBehind,
        format!("the cache still shows {key}"),
    ))
}

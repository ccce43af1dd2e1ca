//! Writes and prunes the children of one side, with scylla-operator's Events.

use std::sync::Arc;

use quintet::{
    children::{Child, Slot},
    meta::{Kind, Meta, Owner},
    outcome::{Error, Result},
};
use serde_json::{Value, json};

use super::{
    Builder,
    family::{Family, Labelled},
};
use crate::{
    plan::{NAME_LABEL, SIDE_LABEL, Side},
    stack::Stack,
};

pub struct Writer<'a> {
    builder: &'a Builder,
    owner: &'a Owner,
    pub stack: &'a Stack,
    side: Side,
    wanted: Vec<(Kind, String)>,
}

/// A child's place. What is written there lands only on the version that was read.
pub struct Place<'a> {
    family: &'a Family,
    name: String,
    slot: Slot<'a>,
}

impl Place<'_> {
    pub fn live(&self) -> Option<&Child> {
        self.slot.live()
    }
}

impl<'a> Writer<'a> {
    pub fn new(builder: &'a Builder, owner: &'a Owner, stack: &'a Stack, side: Side) -> Self {
        // Whatever Grafana mounts must stay, even a child that is no longer ours to make.
        let wanted = stack
            .mounts()
            .into_iter()
            .map(|mount| (mount.kind, mount.object))
            .collect();
        Self {
            builder,
            owner,
            stack,
            side,
            wanted,
        }
    }

    /// Keeps a child from being pruned, whether or not it is written.
    pub fn retain(&mut self, kind: Kind, name: &str) {
        self.wanted.push((kind, name.into()));
    }

    /// Whether the stack has such a child, wanted or not.
    pub fn has(&self, kind: Kind, name: &str) -> bool {
        self.claimable(&self.builder.families[&kind])
            .is_ok_and(|owned| owned.iter().any(|it| it.meta.name == name))
    }

    pub async fn open(&self, kind: Kind, name: &str) -> Result<Place<'a>> {
        let family = &self.builder.families[&kind];
        let slot = family
            .children
            .inspect(self.owner, self.owner.key.sibling(name))
            .await?;
        // The garbage collector may just have orphaned it, and an apply would tie it to its owner again.
        if slot
            .live()
            .is_some_and(|child| child.meta.controller().is_none())
        {
            self.prepare_adoption().await?;
        }
        Ok(Place {
            family,
            name: name.into(),
            slot,
        })
    }

    /// Comes before a write that ties what cannot be made again to the owner.
    pub async fn prepare_adoption(&self) -> Result<()> {
        if self.owner.paused {
            Ok(())
        } else {
            self.builder.prepare_adoption(self.owner).await
        }
    }

    pub async fn write(&mut self, kind: Kind, name: &str, object: Value) -> Result<()> {
        let family = &self.builder.families[&kind];
        if family.is_replaced_when_claimed() && !self.owner.paused {
            let live = family.children.cache().get(&self.owner.key.sibling(name))?;
            let has_its_role = live.is_some_and(|it| {
                it.decode()
                    .is_ok_and(|it: Value| it["roleRef"] == object["roleRef"])
            });
            for old in self
                .claimable(family)?
                .iter()
                .filter(|old| old.meta.name == name && !has_its_role)
            {
                self.delete(family, &old.meta).await?;
            }
        }
        self.fill(self.open(kind, name).await?, object).await
    }

    /// What has the stack's label, and is its own or nobody's.
    fn claimable(&self, family: &Family) -> Result<Vec<Arc<Labelled>>> {
        let mut objects = family.labelled_for(&self.owner.key)?;
        objects.retain(|it| {
            it.meta
                .controller()
                .is_none_or(|controller| controller.uid == self.owner.uid)
        });
        Ok(objects)
    }

    pub async fn fill(
        &mut self,
        Place { family, name, slot }: Place<'_>,
        mut object: Value,
    ) -> Result<()> {
        let labels = &mut object["metadata"]["labels"];
        labels[NAME_LABEL] = json!(self.owner.key.name);
        labels[SIDE_LABEL] = json!(self.side.name());
        let kind = family.children.kind();
        let key = self.owner.key.sibling(&name);
        let existed = slot.live().is_some();
        self.wanted.push((kind, name));
        let result = slot.apply(object).await;
        if result != Ok(false) {
            let cached = family.children.cache().get(&key).ok().flatten();
            let child = Owner {
                kind,
                key,
                uid: cached.map(|it| it.meta.uid.clone()).unwrap_or_default(),
                paused: false,
            };
            self.announce(
                &child,
                if existed {
                    &family.reasons.update
                } else {
                    &family.reasons.create
                },
                &result,
            );
        }
        result.map(drop)
    }

    /// Deletes what this side no longer wants. A child that has lost the stack's label is let go instead.
    pub async fn prune(&self) -> Result<()> {
        if self.owner.paused {
            return Ok(());
        }
        for family in self.builder.families_of(self.side) {
            let is_spare = |child: &Meta| {
                child.label(SIDE_LABEL) == Some(self.side.name())
                    && !child.is_deleting()
                    && !self
                        .wanted
                        .iter()
                        .any(|(kind, name)| *kind == family.children.kind() && *name == child.name)
            };
            for child in self
                .claimable(family)?
                .iter()
                .filter(|child| is_spare(&child.meta))
            {
                self.delete(family, &child.meta).await?;
            }
            for child in family.children.of(self.owner)? {
                if is_spare(&child.meta)
                    && child.meta.label(NAME_LABEL) != Some(&self.owner.key.name)
                {
                    family.children.orphan(&child.meta).await?;
                }
            }
        }
        Ok(())
    }

    async fn delete(&self, family: &Family, child: &Meta) -> Result<()> {
        let kind = family.children.kind();
        let result = family.children.discard(child).await;
        self.announce(&child.owner(kind), &family.reasons.delete, &result);
        result?;
        family.until_gone(child).await
    }

    fn announce<T>(&self, child: &Owner, [done, failed]: &[&'static str; 2], result: &Result<T>) {
        match result {
            Ok(_) => {
                self.builder.events.normal(
                    child,
                    *done,
                    &format!("for ScyllaDBMonitoring {}", self.owner.key.name),
                );
            }
            Err(error) => self.builder.events.failure(
                child,
                &Error {
                    reason: (*failed).into(),
                    ..error.clone()
                },
            ),
        }
    }
}

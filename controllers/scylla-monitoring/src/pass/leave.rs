//! The end of an adoption: when it has settled, when the resource is deleted, and when the controller is removed.

use std::time::Instant;

use quintet::{
    meta::{Meta, Owner},
    outcome::{Done, Error, Outcome, Result},
};

use super::{Builder, adoptions};

impl Builder {
    /// Lets a held resource go once its adoptions have settled, which ends the pass.
    pub(super) async fn let_go_if_settled(&self, meta: &Meta) -> Result<()> {
        if !self.adoptions.have_settled(&meta.key(), Instant::now()) {
            return Ok(());
        }
        self.cluster
            .merge(self.kind, &meta.key(), &adoptions::let_go(meta))
            .await?;
        Err(Error::requeue(
            "Adopted",
            "the resource no longer needs its finalizer",
        ))
    }

    /// Comes back for a held resource when its wait is over.
    pub(super) fn return_when_settled(&self, meta: &Meta) {
        if let Some(rest) = self.adoptions.settle_in(&meta.key(), Instant::now()) {
            self.queue.add_after(meta.key(), rest);
        }
    }

    /// Gives up a held resource that stays. Its stack needs nothing from us or from the chart.
    pub(super) async fn release(&self, meta: &Meta) -> Outcome {
        self.let_go_if_settled(meta).await?;
        self.return_when_settled(meta);
        Err(Error::requeue(
            "Adopting",
            "the garbage collector may not have seen the last adoption",
        ))
    }

    /// Does what the delete of a held resource asked for, where the garbage collector may not.
    pub(super) async fn finish_delete(&self, meta: &Meta) -> Outcome {
        let owner = meta.owner(self.kind);
        if adoptions::keeps_its_children(meta) {
            for family in self.families.values() {
                family.orphan(&self.cluster, &owner).await?;
            }
            self.events.normal(
                &owner,
                "StackKept",
                "it was deleted with --cascade=orphan, so we untied its children",
            );
        } else {
            self.delete_unadopted(&owner).await?;
        }
        Ok(Done::nothing())
    }

    /// Deletes the orphans that would have gone with `owner`, had its adoption ended.
    async fn delete_unadopted(&self, owner: &Owner) -> Result<()> {
        for family in self.families.values() {
            let objects = family.list_labelled(&self.cluster, &owner.key).await?;
            for orphan in objects
                .iter()
                .filter(|object| object.meta.controller().is_none())
            {
                match self
                    .cluster
                    .delete_unchanged(family.children.kind(), &orphan.meta)
                    .await
                {
                    // A policy protects it, which is no reason to hold the resource for good.
                    Err(refusal) if matches!(refusal.code, Some(400 | 403 | 422)) => {
                        self.events.warning(owner, "ChildKept", &refusal.message);
                    }
                    result => result?,
                }
            }
        }
        Ok(())
    }
}

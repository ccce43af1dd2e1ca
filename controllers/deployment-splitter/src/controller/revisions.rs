//! Stores the last good revision of each split that has a staged rollout, as a ControllerRevision
//! beside the split.

use std::sync::Arc;

use k8s_openapi::{api::apps::v1::ControllerRevision, apimachinery::pkg::runtime::RawExtension};
use quintet::{
    app::App,
    children::{Children, Ownership},
    meta::{Key, Owner, json, kinds},
    outcome::Result,
    queue::Queue,
};
use serde_json::{Value, json};

use super::context::Context;
use crate::{
    api::{names::NAME, rollout::RolloutState},
    model::{dependencies::OptIns, manifests::manifest, source::CopySource},
};

/// The stored revisions of all splits.
pub struct Revisions(Children);

impl Revisions {
    /// Starts the cache, whose changes add their splits to `splits`.
    pub fn start(app: &mut App, splits: &Queue) -> Self {
        let watch = app.watch(kinds::CONTROLLER_REVISION);
        Self(app.children(watch, Ownership::by_owner_reference(NAME), splits))
    }

    /// The last good revision in `state`, unless that is the `present` one or is not stored. It has
    /// the Secrets as they are now.
    pub async fn last_good(
        &self,
        context: &Context,
        split: &Owner,
        state: Option<&RolloutState>,
        present: &CopySource,
        opt_ins: OptIns,
    ) -> Result<Option<CopySource>> {
        let revision = state.and_then(|state| state.last_good_revision.as_ref());
        let Some(revision) = revision.filter(|revision| **revision != present.revision) else {
            return Ok(None);
        };
        let Some(stored) = self.0.cache().get(&key(split, revision))? else {
            return Ok(None);
        };
        let stored: Value = stored.decode()?;
        let text = stored["data"]["source"].as_str().unwrap_or_default();
        let Some(mut source) = present.earlier(revision, text) else {
            return Ok(None);
        };
        let dependencies = Arc::make_mut(&mut source.dependencies);
        dependencies.retain(|name, _| opt_ins.allow(name.kind));
        for (name, wanted) in dependencies
            .iter_mut()
            .filter(|(name, _)| !name.kind.is_staged())
        {
            let object = context
                .hub
                .get(name.kind.kind(), &split.key.sibling(&name.name))
                .await?;
            *wanted = object.and_then(|object| manifest(name.kind, &object));
        }
        Ok(Some(source))
    }

    /// Stores the `present` revision once `state` calls it good, and deletes those that are no longer
    /// needed.
    pub async fn keep(
        &self,
        split: &Owner,
        state: Option<&RolloutState>,
        present: &CopySource,
    ) -> Result<()> {
        let Some(revision) = state.and_then(|state| state.last_good_revision.as_ref()) else {
            return self.0.prune(split, &[]).await;
        };
        let key = key(split, revision);
        if *revision == present.revision {
            // As text, so that nothing reorders or drops what the revision is a hash of.
            let stored = ControllerRevision {
                data: Some(RawExtension(json!({"source": present.to_text()?}))),
                revision: 1,
                ..ControllerRevision::default()
            };
            self.0
                .apply(split, key.clone(), json::encode(&stored)?)
                .await?;
        }
        self.0.prune(split, &[&key.name]).await
    }
}

fn key(split: &Owner, revision: &str) -> Key {
    let prefix = format!("{:.200}", split.key.name);
    split
        .key
        .sibling(format!("{}-{revision}", prefix.trim_end_matches('.')))
}

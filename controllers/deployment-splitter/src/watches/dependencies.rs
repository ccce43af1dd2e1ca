//! The watches of the hub's ConfigMaps, Secrets and ServiceAccounts.

use std::collections::BTreeMap;

use quintet::{
    app::App,
    cache::{MetadataWatch, WatchEvent},
    meta::Key,
    outcome::{Error, Result},
};
use serde_json::Value;

use super::workloads::Queues;
use crate::model::{
    dependencies::{self, Dependencies, DependencyKind, DependencyName},
    template::Template,
};

/// Reads dependencies, and enqueues a workload when a dependency that it has read changes.
pub struct DependencyWatches {
    watches: BTreeMap<DependencyKind, MetadataWatch>,
    workloads: Queues,
}

impl DependencyWatches {
    /// Starts the watches. Secrets are watched only with `copy_secrets`.
    pub fn start(app: &mut App, workloads: &Queues, copy_secrets: bool) -> Self {
        let mut watches = BTreeMap::new();
        for kind in DependencyKind::copied(copy_secrets) {
            let watch = app.metadata_watch(app.watch(kind.kind()));
            let workloads = workloads.clone();
            watch.on_event(move |event| match event {
                WatchEvent::Changed(key) => {
                    let name = key.name.clone();
                    workloads.add_referrers(&key.namespace, &DependencyName { kind, name });
                }
                WatchEvent::Listed(namespace) => workloads.add_all(namespace),
            });
            watches.insert(kind, watch);
        }
        Self {
            watches,
            workloads: workloads.clone(),
        }
    }

    /// Reads the dependencies of the `template` of `workload` from the hub.
    pub async fn fetch(
        &self,
        workload: &Key,
        template: &Template,
        with_secrets: bool,
    ) -> Result<Dependencies> {
        if with_secrets && !self.watches.contains_key(&DependencyKind::Secret) {
            return Err(Error::invalid_spec(
                "spec.copySecrets needs a controller that runs with --copy-secrets",
            ));
        }
        let mut unread = dependencies::referenced(template.pod_spec());
        let mut found = Dependencies::new();
        while let Some(dependency) = unread.pop_first() {
            let kind = dependency.kind;
            if kind == DependencyKind::Secret && !with_secrets {
                continue;
            }
            // The reference is recorded first, so that a change during the read is not missed.
            self.workloads.edit_references(workload, |names| {
                names.insert(dependency.clone());
            });
            let object: Option<Value> = self.watches[&kind]
                .fetch(&workload.sibling(&dependency.name))
                .await?;
            if let Some(account) = &object
                && kind == DependencyKind::ServiceAccount
            {
                unread.extend(dependencies::pull_secrets(account));
            }
            let manifest = object.and_then(|object| dependencies::manifest(kind, &object));
            found.insert(dependency, manifest);
        }
        self.workloads.edit_references(workload, |names| {
            names.retain(|name| found.contains_key(name));
        });
        Ok(found)
    }
}

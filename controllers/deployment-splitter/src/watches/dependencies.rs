//! The watches of the hub's objects that may follow a template into the members.

use std::{
    collections::{BTreeMap, BTreeSet},
    time::Instant,
};

use quintet::{
    app::App,
    cache::{Cache, MetadataWatch, WatchEvent},
    client::Cluster,
    meta::{Key, Labels},
    outcome::{Error, Result},
    queue::Priority,
};
use serde_json::Value;

use super::workloads::Queues;
use crate::{
    model::{
        attachments::{ATTACHED_KINDS, Attachment, terms_of},
        dependencies::{self, Dependencies, DependencyKind, DependencyName, OptIn, OptIns},
        manifests,
        template::Template,
    },
    plan::lingering::LINGER,
};

/// Reads dependencies, and enqueues a workload when one that it has, or should have, changes.
pub struct DependencyWatches {
    hub: Cluster,
    opt_ins: OptIns,
    attachments: Vec<(DependencyKind, Cache<Attachment>)>,
    /// The watches of the other kinds, which run for as long as they are kept.
    _named: Vec<MetadataWatch>,
    workloads: Queues,
}

/// The result of [`DependencyWatches::fetch`].
pub struct Fetched {
    pub dependencies: Dependencies,
    /// See [`crate::model::source::CopySource::versions`].
    pub versions: BTreeMap<String, String>,
}

impl DependencyWatches {
    /// Starts the watches of the kinds that `opt_ins` allow.
    pub fn start(app: &mut App, workloads: &Queues, opt_ins: OptIns) -> Self {
        let mut attachments = Vec::new();
        let mut named = Vec::new();
        for kind in opt_ins.kinds() {
            if ATTACHED_KINDS.contains(&kind) {
                attachments.push((kind, watch_attachments(app, kind, workloads.clone())));
            } else {
                named.push(watch_named(app, kind, workloads.clone()));
            }
        }
        Self {
            hub: app.cluster.clone(),
            opt_ins,
            attachments,
            _named: named,
            workloads: workloads.clone(),
        }
    }

    /// Reads from the hub the dependencies that are `named`, the attachments of `template`, and
    /// whatever those lead to.
    pub async fn fetch(
        &self,
        workload: &Key,
        template: &Template,
        named: BTreeSet<DependencyName>,
        opt_ins: OptIns,
    ) -> Result<Fetched> {
        if let Some(OptIn { field, flag }) = opt_ins.beyond(self.opt_ins) {
            return Err(Error::invalid_spec(format!(
                "spec.{field} needs a controller that runs with {flag}, which is the chart's {field}"
            )));
        }
        let pod_labels = template.pod_labels();
        let mut terms = terms_of(template);
        let mut unread = named;
        for term in &terms {
            unread.extend(self.follow(workload, term, &pod_labels)?);
        }
        let mut found = Dependencies::new();
        let mut versions = BTreeMap::new();
        while let Some(name) = unread.pop_first() {
            let term = name.term();
            if !opt_ins.allow(name.kind) || found.contains_key(&name) {
                continue;
            }
            let attached = self.follow(workload, &term, &pod_labels)?;
            let key = workload.sibling(&name.name);
            let object: Option<Value> = self.hub.get(name.kind.kind(), &key).await?;
            terms.push(term);
            let Some(object) = object else {
                found.insert(name, None);
                continue;
            };
            if !manifests::is_hub_only(&object).map_err(|error| error.context(name.term()))? {
                unread.extend(attached);
                unread.extend(dependencies::named_by(name.kind, &object));
                if name.kind.is_staged()
                    && let Some(version) = object["metadata"]["resourceVersion"].as_str()
                {
                    versions.insert(name.term(), version.into());
                }
                let manifest = manifests::manifest(name.kind, &object);
                found.insert(name, manifest);
            }
        }
        self.workloads
            .edit_references(workload, |references| references.terms = terms);
        Ok(Fetched {
            dependencies: found,
            versions,
        })
    }

    /// The attachments that `workload` had until a moment ago, and that are not among those `present`.
    pub fn lingering(&self, workload: &Key, present: &Dependencies) -> Vec<DependencyName> {
        let mut lingering = Vec::new();
        self.workloads.edit_references(workload, |references| {
            lingering = references.attachments.update(present, Instant::now());
        });
        if !lingering.is_empty() {
            self.workloads.add_after(workload, LINGER);
        }
        lingering
    }

    /// Records that `workload` depends on `term`, and returns the attachments that are filed under
    /// it. The record comes before any read, so that a change during the read is not missed.
    fn follow(
        &self,
        workload: &Key,
        term: &str,
        pod_labels: &Labels,
    ) -> Result<Vec<DependencyName>> {
        self.workloads.edit_references(workload, |references| {
            if !references.terms.iter().any(|known| known == term) {
                references.terms.push(term.into());
            }
        });
        let term = workload.sibling(term).to_string();
        let mut names = Vec::new();
        for (kind, cache) in &self.attachments {
            for (key, attachment) in cache.find(&term)? {
                if attachment.belongs_to(pod_labels) {
                    names.push(kind.named(&key.name));
                }
            }
        }
        Ok(names)
    }
}

fn watch_named(app: &mut App, kind: DependencyKind, workloads: Queues) -> MetadataWatch {
    let watch = app.metadata_watch(app.watch(kind.kind()));
    watch.on_event(move |event| match event {
        WatchEvent::Changed(key) => {
            workloads.add_referrers(&key.namespace, &[kind.term(&key.name)]);
        }
        WatchEvent::Listed(namespace) => workloads.add_all(namespace),
    });
    watch
}

fn watch_attachments(app: &mut App, kind: DependencyKind, workloads: Queues) -> Cache<Attachment> {
    let watch = app.watch(kind.kind());
    app.check_rbac(&watch, &["get"]);
    let cache = match kind {
        DependencyKind::HttpRoute => app.optional_cache(watch),
        _ => app.cache(watch),
    };
    cache.on_change(move |change| {
        // The end of a first list enqueues every workload anyway.
        if change.priority == Priority::Change {
            let mut terms: Vec<String> = change.sides().flat_map(Attachment::terms).collect();
            terms.push(kind.term(&change.key.name));
            workloads.add_referrers(&change.key.namespace, &terms);
        }
    });
    cache
}

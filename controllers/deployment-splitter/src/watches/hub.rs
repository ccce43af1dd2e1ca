//! The watches of SyncTargets with their Secrets and ClusterProfiles, of templates, and of leaves.

use quintet::{
    app::App,
    cache::{Cache, MetadataWatch, Scope, WatchEvent},
    children::{Children, Ownership},
    meta::{Key, kinds},
    queue::{Priority, Queue},
};

use super::workloads::Queues;
use crate::{
    api::{
        names::{KUBECONFIG_SUFFIX, NAME},
        target::{CachedTarget, SYNC_TARGET},
    },
    model::profile::{CLUSTER_PROFILE, Profile},
};

/// The SyncTargets, with their queue and their kubeconfigs.
#[derive(Clone)]
pub struct TargetWatches {
    pub queue: Queue,
    pub cache: Cache<CachedTarget>,
    /// The Secrets in the controller's namespace.
    pub secrets: MetadataWatch,
    /// `None` without `--cluster-profile-namespace`.
    pub profiles: Option<Cache<Profile>>,
}

impl TargetWatches {
    /// Starts the watches. A change to a SyncTarget enqueues every workload.
    pub fn start(app: &mut App, workloads: &Queues, profile_namespace: Option<&str>) -> Self {
        let queue = Queue::new("sync-target");
        let cache: Cache<CachedTarget> = app.cache(app.watch(SYNC_TARGET).within(Scope::All));
        let secrets = app.metadata_watch(app.watch_own(kinds::SECRET));
        let profiles = profile_namespace.map(|namespace| {
            let profiles =
                app.optional_cache(app.watch(CLUSTER_PROFILE).within(Scope::only(namespace)));
            profiles.enqueue(&queue, |change| vec![Key::global(&change.key.name)]);
            profiles
        });
        secrets.on_event({
            let queue = queue.clone();
            let cache = cache.clone();
            let profiles = profiles.clone();
            move |event| match event {
                WatchEvent::Changed(secret) => {
                    if let Some(target) = secret.name.strip_suffix(KUBECONFIG_SUFFIX) {
                        queue.add(Key::global(target), Priority::Change);
                    }
                    // A profile may name any Secret.
                    for profile in profiles.iter().flat_map(|profiles| profiles.keys(None)) {
                        queue.add(Key::global(profile.name), Priority::Background);
                    }
                }
                WatchEvent::Listed(_) => queue.add_all(cache.keys(None), Priority::Background),
            }
        });
        let workloads = workloads.clone();
        cache.on_change(move |change| match (change.old, change.new) {
            // Heartbeats change only the status.
            (Some(old), Some(new)) if old.differs_only_in_status(new) => {}
            _ => workloads.add_all(None),
        });
        Self {
            queue,
            cache,
            secrets,
            profiles,
        }
    }
}

/// Watches Deployments, and enqueues the splits whose template changes.
pub fn watch_templates(app: &mut App, workloads: &Queues) -> MetadataWatch {
    let templates = app.metadata_watch(app.watch(kinds::DEPLOYMENT));
    templates.enqueue_referrers(&workloads.splits.queue, &workloads.splits.cache);
    templates
}

/// Starts the cache of leaves, whose changes add their roots to `roots`.
pub fn watch_leaves(app: &mut App, roots: &Queue) -> Children {
    let ownership = Ownership::by_instance_label(NAME, format!("{}-leaves", app.instance));
    app.children(app.watch(kinds::DEPLOYMENT), ownership, roots)
}

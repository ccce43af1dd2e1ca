//! The reconcile of a ClusterProfile, which keeps a SyncTarget of the same name for it. Everything
//! else, such as cordons, drains and status, then works as for any member.

use k8s_openapi::apimachinery::pkg::apis::meta::v1::ObjectMeta;
use quintet::{
    app::App,
    cache::{Cache, Scope, SyncState},
    children::{Children, Ownership},
    client::Cluster,
    controller::{Events, Reconciler},
    meta::{Key, Meta, Owner},
    outcome::{CommonReason, Done, Error, Outcome},
    queue::Queue,
};
use serde_json::json;

use crate::{
    api::{
        names::{NAME, NAMESPACES_ANNOTATION, PROFILE_ANNOTATION},
        target::SYNC_TARGET,
    },
    model::profile::{CLUSTER_PROFILE, Profile},
};

/// The reconciler of ClusterProfiles.
pub struct ProfileReconciler {
    hub: Cluster,
    events: Events,
    profiles: Cache<Profile>,
    targets: Children,
}

impl ProfileReconciler {
    /// Adds the reconciler of `profiles` to `app`.
    pub fn add_to(app: &mut App, profiles: &Cache<Profile>) {
        let queue = Queue::new("cluster-profile");
        profiles.enqueue_changed(&queue);
        let watch = app.watch(SYNC_TARGET).within(Scope::All);
        let reconciler = Self {
            hub: app.cluster.clone(),
            events: app.events.clone(),
            profiles: profiles.clone(),
            targets: app.children(
                watch,
                Ownership::by_instance_label(NAME, &app.instance),
                &queue,
            ),
        };
        app.add_reconciler(&queue, profiles, reconciler);
    }

    async fn keep_target(&self, profile: &Meta, namespaces: &str) -> Outcome {
        let annotations = [
            (NAMESPACES_ANNOTATION.into(), namespaces.into()),
            (PROFILE_ANNOTATION.into(), profile.key().to_string()),
        ];
        let metadata = ObjectMeta {
            labels: Some(profile.labels.to_map()),
            annotations: Some(annotations.into()),
            ..ObjectMeta::default()
        };
        let owner = profile.owner(CLUSTER_PROFILE);
        let target = json!({"metadata": metadata, "spec": {}});
        let applied = self
            .targets
            .apply(&owner, Key::global(&profile.name), target)
            .await;
        applied.inspect_err(|error| self.events.failure(&owner, error))?;
        Ok(Done::nothing())
    }

    /// Deletes the SyncTarget of a profile that is no member, which drains that cluster.
    async fn delete_target(&self, key: &Key) -> Outcome {
        let owner = Owner::named(CLUSTER_PROFILE, key.clone());
        if self.targets.of(&owner)?.is_empty() || self.profiles.sync_state() == SyncState::Absent {
            return Ok(Done::gone());
        }
        let live = self.hub.get_meta(CLUSTER_PROFILE, key).await?;
        if live.as_ref().and_then(granted_list).is_some() {
            return Err(Error::wait(
                CommonReason::CacheBehind,
                "the profile still exists",
            ));
        }
        self.targets.prune(&owner, &[]).await?;
        Ok(Done::gone())
    }
}

impl Reconciler for ProfileReconciler {
    async fn reconcile(&self, key: &Key) -> Outcome {
        if let Some(profile) = self.profiles.get(key)?
            && let Some(namespaces) = granted_list(&profile.meta)
        {
            return self.keep_target(&profile.meta, namespaces).await;
        }
        self.delete_target(key).await
    }
}

/// The namespaces that `profile` grants. A profile with no such list is no member.
fn granted_list(profile: &Meta) -> Option<&str> {
    if profile.is_deleting() {
        return None;
    }
    profile.annotation(NAMESPACES_ANNOTATION)
}

//! What the reconciles share.

use quintet::{
    app::App,
    client::Cluster,
    controller::{Events, Releasing},
    meta::{Key, Owner},
};

use crate::{
    api::Timing,
    member::{self, Connector, Registry, Tombstones, kubeconfig_store::KubeconfigStore},
    plan::status::WorkloadStatus,
    watches::{DependencyWatches, Queues, TargetWatches},
};

/// The clients, caches and settings of the controller.
pub struct Context {
    pub hub: Cluster,
    /// The controller's own namespace.
    pub namespace: String,
    pub events: Events,
    pub releasing: Releasing,
    pub timing: Timing,
    pub workloads: Queues,
    pub dependencies: DependencyWatches,
    pub members: Registry,
    pub connector: Connector,
    pub tombstones: Tombstones,
}

impl Context {
    /// Starts the watches that splits and roots have in common.
    pub fn start(
        app: &mut App,
        workloads: Queues,
        options: member::Options,
        timing: Timing,
    ) -> Self {
        let targets = TargetWatches::start(
            app,
            &workloads,
            options.cluster_profile_namespace.as_deref(),
        );
        let members = Registry::new(targets, workloads.clone(), timing.failover_after);
        Self {
            hub: app.cluster.clone(),
            namespace: app.namespace.clone(),
            events: app.events.clone(),
            releasing: app.releasing.clone(),
            timing,
            dependencies: DependencyWatches::start(app, &workloads, options.opt_ins()),
            workloads,
            connector: Connector {
                registry: members.clone(),
                kubeconfigs: KubeconfigStore {
                    targets: members.targets.clone(),
                    namespace: app.namespace.clone(),
                    is_trusted: options.trust_kubeconfigs,
                    plugins: options
                        .clusterprofile_provider_file
                        .clone()
                        .unwrap_or_default(),
                },
                options,
                hub: app.cluster.clone(),
            },
            tombstones: Tombstones::start(members.clone()),
            members,
        }
    }

    /// Has `workload` reconciled again when what was `found` calls for it.
    pub fn requeue(&self, workload: &Owner, found: &WorkloadStatus) {
        if let Some(delay) = found.requeue_after {
            self.workloads.add_after(&workload.key, delay);
        }
    }

    /// Drops what `workload` has requested of the members.
    pub fn forget(&self, workload: &Key) {
        for connection in self.members.connections() {
            for session in connection.sessions() {
                connection.writer.forget(&session, workload);
            }
        }
    }
}

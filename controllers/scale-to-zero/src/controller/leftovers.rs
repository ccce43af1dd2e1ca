//! Endpoints of the user's Service that nobody keeps current any more: KubeElasti's slice, and
//! what Kubernetes had published when the selector was removed.

use k8s_openapi::api::core::v1::Endpoints;
use quintet::{
    app::App,
    cache::Cache,
    client::Cluster,
    meta::{Key, Kind, Meta, MetaOnly, kinds},
    outcome::{Error, Result},
    queue::Queue,
};

use crate::{
    api::{
        CachedElastiService,
        names::{
            MANAGED_BY_CONTROLLER, MANAGED_BY_KUBERNETES, MANAGED_BY_LABEL, SERVICE_NAME_LABEL,
        },
    },
    model::route::Binding,
};

pub struct StaleEndpoints {
    kind: Kind,
    key: Key,
    uid: String,
}

impl StaleEndpoints {
    fn of_slice(slice: &Meta) -> Self {
        Self {
            kind: kinds::ENDPOINT_SLICE,
            key: slice.key(),
            uid: slice.uid.clone(),
        }
    }
}

pub struct Leftovers {
    cluster: Cluster,
    /// The few slices that name no manager, as KubeElasti's do not.
    unmanaged: Cache<MetaOnly>,
}

impl Leftovers {
    pub fn start(app: &mut App, queue: &Queue, objects: &Cache<CachedElastiService>) -> Self {
        app.check_rbac(&app.watch(kinds::ENDPOINTS), &["get", "delete"]);
        let selector = format!("{SERVICE_NAME_LABEL},!{MANAGED_BY_LABEL}");
        let unmanaged: Cache<MetaOnly> = app.cache(
            app.watch(kinds::ENDPOINT_SLICE)
                .labelled(selector)
                .metadata_only(),
        );
        let objects = objects.clone();
        unmanaged.enqueue(queue, move |change| {
            let services = change
                .sides()
                .filter_map(|slice| slice.metadata.label(SERVICE_NAME_LABEL));
            services
                .flat_map(|name| {
                    objects.keys_with(&kinds::SERVICE.reference(&change.key.sibling(name)))
                })
                .collect()
        });
        Self {
            cluster: app.cluster.clone(),
            unmanaged,
        }
    }

    pub fn of_kubeelasti(&self, owner: &Key, binding: &Binding) -> Result<Option<StaleEndpoints>> {
        Ok(self
            .unmanaged
            .get(&owner.sibling(binding.kubeelasti_slice()))?
            .map(|slice| StaleEndpoints::of_slice(&slice.metadata)))
    }

    /// In the order of deletion: Kubernetes would mirror the Endpoints into new slices. Fails if
    /// the Service, which has no selector, has endpoints that someone set by hand.
    pub async fn frozen(&self, owner: &Key, binding: &Binding) -> Result<Vec<StaleEndpoints>> {
        let service = owner.sibling(&binding.service);
        let mut frozen = Vec::new();
        let foreign = |kind: Kind, name: &str| {
            let message = format!(
                "{} {name} gives the Service endpoints of its own, which we cannot measure",
                kind.name
            );
            Error::wait("ForeignEndpoints", message)
        };
        if let Some(endpoints) = self
            .cluster
            .get::<Endpoints>(kinds::ENDPOINTS, &service)
            .await?
        {
            let subsets = endpoints.subsets.into_iter().flatten();
            let mut addresses = subsets
                .flat_map(|subset| [subset.addresses, subset.not_ready_addresses])
                .flatten()
                .flatten();
            if addresses.any(|address| address.target_ref.is_none()) {
                return Err(foreign(kinds::ENDPOINTS, &service.name));
            }
            let uid = endpoints.metadata.uid.unwrap_or_default();
            frozen.push(StaleEndpoints {
                kind: kinds::ENDPOINTS,
                key: service.clone(),
                uid,
            });
        }
        let selector = format!(
            "{SERVICE_NAME_LABEL}={},{MANAGED_BY_LABEL}!={MANAGED_BY_CONTROLLER}",
            service.name
        );
        for slice in self
            .cluster
            .list::<MetaOnly>(kinds::ENDPOINT_SLICE, &service.namespace, &selector)
            .await?
        {
            match slice.metadata.label(MANAGED_BY_LABEL) {
                Some(MANAGED_BY_KUBERNETES | "endpointslicemirroring-controller.k8s.io") => {
                    frozen.push(StaleEndpoints::of_slice(&slice.metadata));
                }
                _ if slice.metadata.name == binding.kubeelasti_slice() => {}
                _ => return Err(foreign(kinds::ENDPOINT_SLICE, &slice.metadata.name)),
            }
        }
        Ok(frozen)
    }

    pub async fn delete(&self, leftovers: impl IntoIterator<Item = &StaleEndpoints>) -> Result<()> {
        for StaleEndpoints { kind, key, uid } in leftovers {
            self.cluster.delete(*kind, key, uid).await?;
            tracing::info!("deleted the leftover {} {key}", kind.name);
        }
        Ok(())
    }
}

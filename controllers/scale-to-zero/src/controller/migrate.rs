//! Takes over a Service's endpoints from whoever kept them before: from KubeElasti, or from
//! Kubernetes when the Service's selector was removed for a `traffic` trigger.

use quintet::{
    meta::{Key, kinds},
    outcome::Result,
};

use super::context::{Context, State};
use crate::{
    api::names::{MANAGED_BY_CONTROLLER, MANAGED_BY_LABEL, SERVICE_NAME_LABEL},
    model::{objects::StaleEndpoints, route::Binding, service::Service},
    plan::stale_endpoints,
};

/// The slice with which KubeElasti diverted the Service, if that still exists.
pub fn kubeelasti_slice(
    context: &Context,
    owner: &Key,
    binding: &Binding,
) -> Result<Option<StaleEndpoints>> {
    let slice = context
        .watches
        .unmanaged_slices
        .get(&owner.sibling(binding.kubeelasti_slice()))?;
    Ok(slice.map(|slice| StaleEndpoints::of_slice(&slice.metadata)))
}

/// What Kubernetes had published for `service` when its selector was removed. Fails if the Service
/// has endpoints that someone set by hand.
///
/// The Endpoints object comes first and is deleted first, since Kubernetes would mirror it into new
/// slices.
pub async fn frozen_endpoints(
    context: &Context,
    state: &mut State<'_>,
    service: &Service,
    binding: &Binding,
) -> Result<Vec<StaleEndpoints>> {
    let meta = &service.metadata.meta;
    let clean_version = &mut state.memory.version_without_frozen_endpoints;
    if clean_version.as_ref() == Some(&meta.resource_version) {
        return Ok(Vec::new());
    }

    let key = meta.key();
    let mut frozen = Vec::new();
    if let Some(endpoints) = context.cluster.get(kinds::ENDPOINTS, &key).await? {
        frozen.push(stale_endpoints::frozen_endpoints(&key, endpoints)?);
    }
    let selector = format!(
        "{SERVICE_NAME_LABEL}={},{MANAGED_BY_LABEL}!={MANAGED_BY_CONTROLLER}",
        key.name
    );
    let slices = context
        .cluster
        .list(kinds::ENDPOINT_SLICE, &key.namespace, &selector)
        .await?;
    frozen.extend(stale_endpoints::frozen_slices(binding, &slices)?);

    *clean_version = if frozen.is_empty() {
        Some(meta.resource_version.clone())
    } else {
        None
    };
    Ok(frozen)
}

/// Deletes the `stale` objects, in order.
pub async fn delete(context: &Context, stale: &[StaleEndpoints]) -> Result<()> {
    for StaleEndpoints { kind, key, uid } in stale {
        context.cluster.delete(*kind, key, uid).await?;
        tracing::info!("deleted the leftover {} {key}", kind.name);
    }
    Ok(())
}

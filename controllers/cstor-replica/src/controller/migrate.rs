//! The takeover from OpenEBS's controller.

use quintet::{
    meta::Meta,
    outcome::{Done, Result},
};
use serde_json::json;

use super::{apply, context::Context};
use crate::api::names::NAME;

/// Fails while another controller is writing the pool's replicas. Returns how the reconcile ends, if
/// the replica had to be patched.
///
/// Only the managed fields tell this controller's writes from another's. The API server does not
/// keep them for a replica from before Kubernetes 1.18, until someone adds a first entry.
pub(super) async fn take_over(context: &Context, replica: &Meta) -> Result<Option<Done>> {
    context.pool.caches.check_uncontested()?;
    let cached = context.replicas.metas.get(&replica.key())?;
    if cached.is_none_or(|cached| cached.has_managed_fields) {
        return Ok(None);
    }
    let entry = json!({
        "manager": NAME,
        "operation": "Update",
        "apiVersion": context.replicas.api.kind.api_version,
        "fieldsType": "FieldsV1",
        "fieldsV1": {"f:metadata": {"f:finalizers": {}}},
    });
    let done = apply::patch(
        context,
        replica,
        json!({"metadata": {"managedFields": [entry]}}),
    )
    .await?;
    Ok(Some(done))
}

//! Tampering with CRDs.

use anyhow::Result;
use e2e::Api;
use quintet::meta::{Kind, kinds::CRD};
use serde_json::json;

pub async fn drop_schema(api: &Api, kind: Kind) -> Result<()> {
    let mut versions = api.get(CRD, &kind.resource()).await?["spec"]["versions"].take();
    for version in versions.as_array_mut().into_iter().flatten() {
        version["schema"] = json!({"openAPIV3Schema": {"type": "object", "x-kubernetes-preserve-unknown-fields": true}});
    }
    api.patch(
        CRD,
        &kind.resource(),
        json!({"spec": {"versions": versions}}),
    )
    .await
}

/// Begins the deletion of a CRD, and returns the manifest that puts the CRD back.
pub async fn remove(api: &Api, kind: Kind) -> Result<String> {
    let mut crd = api.get(CRD, &kind.resource()).await?;
    (crd["metadata"], crd["status"]) = (json!({"name": kind.resource()}), json!({}));
    api.kubectl(&format!("delete crd {} --wait=false", kind.resource()))
        .await?;
    Ok(crd.to_string())
}

//! A stand-in for a member cluster's kubelet: it reports every pod as running and ready.

use futures::StreamExt;
use k8s_openapi::api::core::v1::Pod;
use kube::{
    ResourceExt,
    runtime::{WatchStreamExt, watcher},
};
use quintet::kinds;
use serde_json::json;

use crate::Api;

pub(crate) async fn run(api: Api) -> anyhow::Result<()> {
    let pods = kube::Api::<Pod>::all(api.config.clone().try_into()?);
    let pending = watcher::Config::default().fields("status.phase=Pending");
    let mut pods = watcher(pods, pending).default_backoff().applied_objects().boxed();
    while let Some(pod) = pods.next().await {
        let Ok(pod) = pod else { continue };
        let ready = json!({"type": "Ready", "status": "True", "lastTransitionTime": pod.metadata.creation_timestamp});
        let key = format!("{}/{}", pod.namespace().unwrap_or_default(), pod.name_any());
        // It may have been deleted already.
        let _ = api.patch_status(kinds::POD, &key, json!({"phase": "Running", "conditions": [ready]})).await;
    }
    Ok(())
}

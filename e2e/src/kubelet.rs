//! A stand-in for a member cluster's nodes. It starts pods one at a time, except those with a
//! `broken` image, and those whose environment needs a Secret, until that exists. It calls those
//! that find no room unschedulable.

use std::{
    sync::{
        Arc,
        atomic::{AtomicUsize, Ordering},
    },
    time::Duration,
};

use futures::StreamExt;
use k8s_openapi::api::core::v1::Pod;
use kube::{
    ResourceExt,
    runtime::{WatchStreamExt, watcher},
};
use quintet::meta::{Key, MetaOnly, kinds};
use serde_json::{Value, json};
use tokio_util::task::AbortOnDropHandle;

use crate::Api;

/// How long a pod takes to start, which is long enough for a dip in availability to show.
const START_TIME: Duration = Duration::from_millis(100);
/// How often a pod whose Secret is missing is tried again.
const RETRY_PERIOD: Duration = Duration::from_secs(1);

/// The stand-in for one cluster, which runs until it is dropped.
pub struct Kubelet {
    room: Arc<AtomicUsize>,
    _task: AbortOnDropHandle<anyhow::Result<()>>,
}

impl Kubelet {
    pub fn start(api: &Api) -> Self {
        let room = Arc::new(AtomicUsize::new(usize::MAX));
        Self {
            _task: AbortOnDropHandle::new(tokio::spawn(run(api.clone(), room.clone()))),
            room,
        }
    }

    /// Says how many pods the nodes can run.
    pub fn set_room(&self, pods: usize) {
        self.room.store(pods, Ordering::Relaxed);
    }
}

async fn run(api: Api, room: Arc<AtomicUsize>) -> anyhow::Result<()> {
    let pods = kube::Api::<Pod>::all(api.config.clone().try_into()?);
    let pending = watcher::Config::default().fields("status.phase=Pending");
    let mut pods = watcher(pods, pending)
        .default_backoff()
        .applied_objects()
        .boxed();
    let mut retries = tokio::time::interval(RETRY_PERIOD);
    let mut awaiting_secrets: Vec<Pod> = Vec::new();
    loop {
        let due = tokio::select! {
            Some(pod) = pods.next() => Vec::from_iter(pod.ok().filter(is_new_and_sound)),
            _ = retries.tick() => std::mem::take(&mut awaiting_secrets),
        };
        for pod in due {
            tokio::time::sleep(START_TIME).await;
            let status = start(&api, &pod, room.load(Ordering::Relaxed)).await;
            let awaits_secret = status["containerStatuses"].is_array();
            // It may have been deleted already.
            let key = format!("{}/{}", pod.namespace().unwrap_or_default(), pod.name_any());
            if api.patch_status(kinds::POD, &key, status).await.is_ok() && awaits_secret {
                awaiting_secrets.push(pod);
            }
        }
    }
}

fn is_new_and_sound(pod: &Pod) -> bool {
    let has_been_tried = pod
        .status
        .as_ref()
        .is_some_and(|status| status.conditions.is_some() || status.container_statuses.is_some());
    !has_been_tried && !json!(pod.spec).to_string().contains("broken")
}

/// The patch of a pod's status after an attempt to start it.
async fn start(api: &Api, pod: &Pod, room: usize) -> Value {
    let running = api
        .list("/api/v1/pods?fieldSelector=status.phase=Running")
        .await
        .unwrap_or_default()
        .len();
    let since = &pod.metadata.creation_timestamp;
    if let Some(secret) = missing_secret(api, pod).await {
        let waiting = json!({"reason": "CreateContainerConfigError", "message": format!("secret \"{secret}\" not found")});
        json!({"containerStatuses": [{"name": "web", "state": {"waiting": waiting}}]})
    } else if running < room {
        json!({"phase": "Running", "startTime": since, "containerStatuses": null, "conditions": [{"type": "Ready", "status": "True", "lastTransitionTime": since}]})
    } else {
        json!({"containerStatuses": null, "conditions": [{"type": "PodScheduled", "status": "False", "reason": "Unschedulable", "lastTransitionTime": since}]})
    }
}

async fn missing_secret(api: &Api, pod: &Pod) -> Option<String> {
    let sources = pod
        .spec
        .iter()
        .flat_map(|spec| &spec.containers)
        .flat_map(|container| container.env_from.iter().flatten());
    let secrets: Vec<String> = sources
        .filter_map(|source| Some(source.secret_ref.as_ref()?.name.clone()))
        .collect();
    for name in secrets {
        let key = Key::new(pod.namespace()?, &name);
        if let Ok(None) = api.cluster.get::<MetaOnly>(kinds::SECRET, &key).await {
            return Some(name);
        }
    }
    None
}

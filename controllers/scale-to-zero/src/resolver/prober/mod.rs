//! Early release. The kubelet probes once a period, 10 seconds by default, and a pod that could
//! already answer waits for that. So while requests are held, the resolver runs the pod's probes
//! itself.

mod run;

use std::{collections::BTreeMap, net::SocketAddr, sync::Arc, time::Duration};

use jiff::Timestamp;
use quintet::{
    cache::{Cache, Scope, Watch},
    client::Cluster,
    meta::{elapsed, kinds},
};
use tokio::{
    sync::Notify,
    time::{Instant, sleep, timeout},
};
use tokio_util::task::AbortOnDropHandle;

use super::backend::Backend;
use crate::model::pod_probes::{PodProbes, Probe, StartingPod};

/// How long probing goes on with no request held. It covers the requests that follow the first,
/// until Kubernetes has published the pod.
const LINGER: Duration = Duration::from_secs(15);
/// How many pods are probed at once. A few ready pods are enough to start with.
const POD_LIMIT: usize = 8;
const SHORTEST_INTERVAL: Duration = Duration::from_millis(20);
const LONGEST_INTERVAL: Duration = Duration::from_secs(1);

/// Probes the backend's pods whenever requests wait for them. Pods are watched only meanwhile.
pub async fn run(cluster: Cluster, backend: Arc<Backend>) {
    let mut state = backend.state.subscribe();
    while state
        .wait_for(|state| state.waiting > 0 && backend.wants_early_release(state))
        .await
        .is_ok()
    {
        let needed = async {
            while state
                .wait_for(|state| state.waiting == 0 || !backend.wants_early_release(state))
                .await
                .is_ok()
            {
                let resumed = state
                    .wait_for(|state| state.waiting > 0 || !backend.wants_early_release(state));
                if !timeout(LINGER, resumed)
                    .await
                    .is_ok_and(|state| state.is_ok_and(|state| backend.wants_early_release(&state)))
                {
                    return;
                }
            }
        };
        tokio::select! {
            () = Box::pin(probe_pods(&cluster, &backend)) => {}
            () = needed => {}
        }
    }
}

/// Watches the backend's pods, and keeps a probing task for each.
async fn probe_pods(cluster: &Cluster, backend: &Arc<Backend>) {
    let route = backend.route();
    let watch = Watch::new(cluster, kinds::POD, Scope::only(&route.owner.namespace))
        .labelled(route.pod_selector());
    let pods = Cache::<StartingPod>::start(watch);
    let changed = Arc::new(Notify::new());
    let on_change = changed.clone();
    pods.on_any_change(move || on_change.notify_one());
    let mut probing: BTreeMap<SocketAddr, (PodProbes, AbortOnDropHandle<()>)> = BTreeMap::new();
    loop {
        let mut known = std::mem::take(&mut probing);
        let pods = pods.list(None).unwrap_or_default();
        let candidates = pods.iter().filter_map(|(_, pod)| pod.0.as_ref());
        for (address, probes) in candidates
            .filter_map(|probes| Some((probes.address(&route.port.target)?, probes)))
            .take(POD_LIMIT)
        {
            let start = || {
                let task =
                    tokio::spawn(offer_while_ready(backend.clone(), address, probes.clone()));
                (probes.clone(), AbortOnDropHandle::new(task))
            };
            probing.insert(
                address,
                known
                    .remove(&address)
                    .filter(|(old, _)| old == probes)
                    .unwrap_or_else(start),
            );
        }
        drop(known);
        changed.notified().await;
    }
}

/// Offers `address` to the backend for as long as its pod passes its probes.
async fn offer_while_ready(backend: Arc<Backend>, address: SocketAddr, probes: PodProbes) {
    struct Offer<'a>(&'a Backend, SocketAddr);
    impl Drop for Offer<'_> {
        fn drop(&mut self) {
            self.0
                .state
                .send_modify(|state| state.early.retain(|address| *address != self.1));
        }
    }
    until_passed(&probes.startup, address).await;
    loop {
        until_passed(&probes.readiness, address).await;
        let _offer = Offer(&backend, address);
        loop {
            backend
                .state
                .send_if_modified(|state| state.early.insert(address));
            sleep(LONGEST_INTERVAL).await;
            if !all_pass(&probes.readiness, address).await {
                break;
            }
        }
    }
}

async fn all_pass(probes: &[Probe], pod: SocketAddr) -> bool {
    for probe in probes {
        if !run::passes(probe, pod.ip()).await {
            return false;
        }
    }
    true
}

/// Runs each probe until it has passed often enough. The interval grows with the wait, so that a
/// pod that takes minutes to start is not flooded.
async fn until_passed(probes: &[Probe], pod: SocketAddr) {
    for probe in probes {
        sleep(elapsed(Timestamp::now(), probe.not_before)).await;
        let started = Instant::now();
        let mut in_a_row = 0;
        loop {
            in_a_row = if run::passes(probe, pod.ip()).await {
                in_a_row + 1
            } else {
                0
            };
            if in_a_row >= probe.successes {
                break;
            }
            sleep((started.elapsed() / 1000).clamp(SHORTEST_INTERVAL, LONGEST_INTERVAL)).await;
        }
    }
}

#[cfg(test)]
mod tests {
    use std::sync::atomic::{AtomicUsize, Ordering};

    use super::*;
    use crate::{
        model::pod_probes::Action,
        resolver::tests::{http_pod, text},
    };

    #[tokio::test]
    async fn the_initial_delay_and_the_success_threshold_are_honoured() {
        let probes = Arc::new(AtomicUsize::new(0));
        let not_before = Timestamp::now() + Duration::from_millis(200);
        let counter = probes.clone();
        let pod = http_pod(move |_| {
            let status = [200, 200, 503]
                .get(counter.fetch_add(1, Ordering::Relaxed))
                .copied()
                .unwrap_or(200);
            async move { text(status, "") }
        });
        let action = Action::Http {
            tls: false,
            path: "/".into(),
            headers: Vec::new(),
        };
        let probe = Probe {
            action,
            port: pod.port(),
            not_before,
            successes: 3,
            timeout: Duration::from_mins(1),
        };
        until_passed(&[probe], pod).await;
        assert_eq!(probes.load(Ordering::Relaxed), 6);
        assert!(Timestamp::now() > not_before);
    }
}

//! Early release. The kubelet probes once a period, 10 seconds by default, and a pod that could
//! already answer waits for that. While requests are held, we run its probes ourselves.

mod pod_probes;
mod probe;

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

use self::pod_probes::{Check, Checklist, Pod};
use super::backend::Lane;

/// Covers the requests that follow the first, until Kubernetes has caught up.
const LINGER: Duration = Duration::from_secs(15);
/// A few ready pods are enough to start with.
const POD_LIMIT: usize = 8;
const SHORTEST_INTERVAL: Duration = Duration::from_millis(20);
const LONGEST_INTERVAL: Duration = Duration::from_secs(1);

/// Pods are watched only while requests wait for them.
pub async fn run(cluster: Cluster, lane: Arc<Lane>) {
    let mut view = lane.view.subscribe();
    while view
        .wait_for(|view| view.waiting > 0 && lane.wants_scouting(view))
        .await
        .is_ok()
    {
        let needed = async {
            while view
                .wait_for(|view| view.waiting == 0 || !lane.wants_scouting(view))
                .await
                .is_ok()
            {
                let resumed = view.wait_for(|view| view.waiting > 0 || !lane.wants_scouting(view));
                if !timeout(LINGER, resumed)
                    .await
                    .is_ok_and(|view| view.is_ok_and(|view| lane.wants_scouting(&view)))
                {
                    return;
                }
            }
        };
        tokio::select! {
            () = Box::pin(scout(&cluster, &lane)) => {}
            () = needed => {}
        }
    }
}

async fn scout(cluster: &Cluster, lane: &Arc<Lane>) {
    let route = lane.route();
    let watch = Watch::new(cluster, kinds::POD, Scope::only(&route.owner.namespace))
        .labelled(route.pod_selector());
    let pods = Cache::<Pod>::start(watch);
    let changed = Arc::new(Notify::new());
    let on_change = changed.clone();
    pods.on_any_change(move || on_change.notify_one());
    let mut probing: BTreeMap<SocketAddr, (Checklist, AbortOnDropHandle<()>)> = BTreeMap::new();
    loop {
        let mut known = std::mem::take(&mut probing);
        let pods = pods.list(None).unwrap_or_default();
        let candidates = pods.iter().filter_map(|(_, pod)| pod.0.as_ref());
        for (address, checklist) in candidates
            .filter_map(|it| Some((it.address(&route.port.target)?, it)))
            .take(POD_LIMIT)
        {
            let start = || {
                let task = tokio::spawn(vouch(lane.clone(), address, checklist.clone()));
                (checklist.clone(), AbortOnDropHandle::new(task))
            };
            probing.insert(
                address,
                known
                    .remove(&address)
                    .filter(|(old, _)| old == checklist)
                    .unwrap_or_else(start),
            );
        }
        drop(known);
        changed.notified().await;
    }
}

/// Offers `address` to the lane for as long as its pod passes.
async fn vouch(lane: Arc<Lane>, address: SocketAddr, checklist: Checklist) {
    struct Offer<'a>(&'a Lane, SocketAddr);
    impl Drop for Offer<'_> {
        fn drop(&mut self) {
            self.0
                .view
                .send_modify(|view| view.early.retain(|address| *address != self.1));
        }
    }
    until_passed(&checklist.startup, address).await;
    loop {
        until_passed(&checklist.readiness, address).await;
        let _offer = Offer(&lane, address);
        loop {
            lane.view
                .send_if_modified(|view| view.early.insert(address));
            sleep(LONGEST_INTERVAL).await;
            if !all_pass(&checklist.readiness, address).await {
                break;
            }
        }
    }
}

async fn all_pass(checks: &[Check], pod: SocketAddr) -> bool {
    for check in checks {
        if !probe::passes(check, pod.ip()).await {
            return false;
        }
    }
    true
}

/// The interval grows with the wait, so a pod that takes minutes is not hammered for all of them.
async fn until_passed(checks: &[Check], pod: SocketAddr) {
    for check in checks {
        sleep(elapsed(Timestamp::now(), check.not_before)).await;
        let started = Instant::now();
        let mut in_a_row = 0;
        loop {
            in_a_row = if probe::passes(check, pod.ip()).await {
                in_a_row + 1
            } else {
                0
            };
            if in_a_row >= check.successes {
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
    use crate::resolver::{
        prober::pod_probes::Action,
        tests::{backend, text},
    };

    #[tokio::test]
    async fn the_initial_delay_and_the_success_threshold_are_honoured() {
        let probes = Arc::new(AtomicUsize::new(0));
        let not_before = Timestamp::now() + Duration::from_millis(200);
        let counter = probes.clone();
        let pod = backend(move |_| {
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
        let check = Check {
            action,
            port: pod.port(),
            not_before,
            successes: 3,
            timeout: Duration::from_mins(1),
        };
        until_passed(&[check], pod).await;
        assert_eq!(probes.load(Ordering::Relaxed), 6);
        assert!(Timestamp::now() > not_before);
    }
}

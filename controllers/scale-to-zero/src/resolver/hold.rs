//! Holds a request until one of its service's pods accepts a connection.

use std::{
    sync::{
        Arc,
        atomic::{AtomicUsize, Ordering},
    },
    time::Duration,
};

use quintet::Cache;
use tokio::{
    net::TcpStream,
    sync::{Semaphore, watch},
    time::timeout,
};

use super::activity::{Activity, Visit};
use crate::{endpoints::Slice, route::Route};

const CONNECT_LIMIT: Duration = Duration::from_secs(1);
const REDIAL_PAUSE: Duration = Duration::from_millis(100);

pub enum Refusal {
    Full,
    TimedOut,
}

pub struct Holder {
    pods: Cache<Slice>,
    pods_changed: watch::Receiver<()>,
    activity: Arc<Activity>,
    places: Semaphore,
    patience: Duration,
    turn: AtomicUsize,
}

impl Holder {
    pub fn new(pods: Cache<Slice>, activity: Arc<Activity>, places: usize, patience: Duration) -> Self {
        let (changed, pods_changed) = watch::channel(());
        let filled = changed.clone();
        pods.on_change(move |_| changed.send_replace(()));
        pods.on_filled(move || filled.send_replace(()));
        Self { pods, pods_changed, activity, places: Semaphore::new(places), patience, turn: AtomicUsize::new(0) }
    }

    /// Asks for a wake-up by being busy. The service stays busy until the visit is dropped.
    pub async fn connect(&self, route: &Route) -> Result<(TcpStream, Visit), Refusal> {
        let visit = self.activity.visit(&route.owner);
        let _place = self.places.try_acquire().map_err(|_| Refusal::Full)?;
        let pod = timeout(self.patience, self.dial(route)).await.map_err(|_| Refusal::TimedOut)?;
        Ok((pod, visit))
    }

    /// Dials pods, not the Service, whose routing lags their readiness. Nothing has been sent when
    /// a connection fails, so the request simply goes back to waiting.
    async fn dial(&self, route: &Route) -> TcpStream {
        let service = route.owner.sibling(&route.private_service).to_string();
        let mut changed = self.pods_changed.clone();
        loop {
            changed.mark_unchanged();
            let slices = self.pods.find(&service).unwrap_or_default();
            let pods: Vec<_> = slices.iter().flat_map(|(_, slice)| slice.addresses(&route.port_name)).collect();
            if pods.is_empty() {
                let _ = changed.changed().await;
                continue;
            }
            let pod = pods[self.turn.fetch_add(1, Ordering::Relaxed) % pods.len()];
            if let Ok(Ok(stream)) = timeout(CONNECT_LIMIT, TcpStream::connect(pod)).await {
                let _ = stream.set_nodelay(true);
                return stream;
            }
            tokio::time::sleep(REDIAL_PAUSE).await;
        }
    }
}

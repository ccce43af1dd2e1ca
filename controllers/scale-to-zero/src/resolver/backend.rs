//! One port of one service: where its pods are, and the queue of requests that wait for one.

use std::{
    borrow::Cow,
    collections::{BTreeSet, HashMap},
    net::{IpAddr, SocketAddr},
    sync::{
        Arc,
        atomic::{AtomicUsize, Ordering},
    },
    time::Duration,
};

use parking_lot::Mutex;
use tokio::{
    net::TcpStream,
    sync::{MutexGuard, watch},
    time::{Instant, sleep_until, timeout, timeout_at},
};

use super::{
    metrics::METRICS,
    quota::Permit,
    refusal::Refusal,
    service_state::{InFlight, ReleasePermit, ServiceState},
    shared::Shared,
};
use crate::{
    api::tuning::Dial,
    model::{
        endpoints::{Phase, Progress},
        probe_rules::ProbeRules,
        route::Route,
    },
};

const CONNECT_LIMIT: Duration = Duration::from_secs(1);
/// How long an address that failed is skipped, if there is another.
const FAILURE_PENALTY: Duration = Duration::from_secs(3);
const REDIAL_PAUSE: Duration = Duration::from_millis(25);

/// One TCP port of one Service, as this resolver serves it.
pub struct Backend {
    pub service: Arc<ServiceState>,
    pub state: watch::Sender<BackendState>,
    shared: Arc<Shared>,
    /// The queue of held requests: tokio's mutex is fair, so its waiters keep their order. Only the
    /// request that holds the lock dials a pod.
    queue: tokio::sync::Mutex<()>,
    /// When a connection to each address last failed.
    failures: Mutex<HashMap<SocketAddr, Instant>>,
    /// The round-robin counter.
    rotation: AtomicUsize,
    /// Since when requests have waited with no pod to go to.
    cold_since: Mutex<Option<Instant>>,
    /// When the port was retired, by this resolver's clock.
    retired_at: Mutex<Option<Instant>>,
}

/// The part of a backend whose changes tasks wait for.
pub struct BackendState {
    pub route: Arc<Route>,
    pub rules: Arc<ProbeRules>,
    /// The ready endpoints.
    pub published: Vec<SocketAddr>,
    /// Pods that have passed their own probes before Kubernetes has noticed.
    pub early: BTreeSet<SocketAddr>,
    /// How many requests are in the queue.
    pub waiting: usize,
    /// `None` while no slice of the Service leads to this port.
    pub phase: Option<Phase>,
    /// How far a wake-up has come, if the route has a waiting page.
    pub progress: Option<Box<Progress>>,
    /// How many of the published pods accept connections. Counted only in [`Phase::Starting`].
    pub listening: usize,
}

impl Backend {
    /// A backend with no pods, to which no slice leads yet.
    pub fn new(route: Route, service: Arc<ServiceState>, shared: Arc<Shared>) -> Self {
        let rules = compile(&route);
        let route = Arc::new(route);
        let state = watch::Sender::new(BackendState {
            route,
            rules,
            published: Vec::new(),
            early: BTreeSet::new(),
            waiting: 0,
            phase: None,
            progress: None,
            listening: 0,
        });
        Self {
            service,
            state,
            shared,
            queue: tokio::sync::Mutex::default(),
            failures: Mutex::default(),
            rotation: AtomicUsize::new(0),
            cold_since: Mutex::default(),
            retired_at: Mutex::default(),
        }
    }

    /// The current route.
    pub fn route(&self) -> Arc<Route> {
        self.state.borrow().route.clone()
    }

    /// Replaces the route, and compiles its probe rules, if it has changed.
    pub fn set_route(&self, route: &Route) {
        if *self.route() != *route {
            *self.retired_at.lock() = route.retired.map(|_| Instant::now());
            let rules = compile(route);
            self.state.send_modify(|state| {
                state.route = Arc::new(route.clone());
                state.rules = rules;
            });
        }
    }

    /// Replaces the ready endpoints.
    pub fn publish(&self, addresses: Vec<SocketAddr>) {
        self.state.send_modify(|state| state.published = addresses);
    }

    /// Whether there is a ready endpoint.
    pub fn has_pods(&self) -> bool {
        !self.state.borrow().published.is_empty()
    }

    /// Whether a new request could be sent to `address`.
    pub fn leads_to(&self, address: SocketAddr) -> bool {
        self.addresses(&self.state.borrow()).contains(&address)
    }

    /// Waits until the backend no longer leads to `address`.
    pub async fn until_gone(&self, address: SocketAddr) {
        let _ = self
            .state
            .subscribe()
            .wait_for(|state| !self.addresses(state).contains(&address))
            .await;
    }

    /// Whether this resolver is shutting down.
    pub fn is_shutting_down(&self) -> bool {
        self.shared.shutting_down.is_cancelled()
    }

    /// Records the phase that the controller has announced, and wakes the reporter if it is new.
    pub fn set_phase(&self, phase: Option<Phase>) {
        if self
            .state
            .send_if_modified(|state| std::mem::replace(&mut state.phase, phase) != phase)
        {
            self.shared.report_due.notify_one();
        }
    }

    pub fn set_progress(&self, progress: Option<Box<Progress>>) {
        // No task waits for this.
        self.state.send_if_modified(|state| {
            state.progress = progress;
            false
        });
    }

    /// Whether `client` is an ignored source, which must neither wake the workload nor call a sleep
    /// off.
    pub fn ignores(&self, client: IpAddr) -> bool {
        let route = &self.state.borrow().route;
        route.retired.is_none()
            && self
                .shared
                .source_pods
                .covers(&route.ignored_sources, client)
    }

    /// What is left of a request's count once the request has reached a pod. If idle connections
    /// may be closed, nothing is: the observer then tells whether the connection carries data.
    pub fn while_relayed(&self, in_flight: InFlight) -> Option<InFlight> {
        let observation = &self.state.borrow().route.observation;
        let is_left_to_observer = observation
            .as_ref()
            .is_some_and(|observation| observation.closes_idle_connections);
        (!is_left_to_observer).then_some(in_flight)
    }

    /// Whether there is a pod, and it is not about to stop.
    pub fn is_awake(&self) -> bool {
        let state = self.state.borrow();
        !state.published.is_empty() && state.phase != Some(Phase::FallingAsleep)
    }

    /// Whether the Service leads to this port. A node may act on a new slice before the resolver
    /// has seen it, so this waits for up to the settle time.
    pub async fn is_routed(&self) -> bool {
        self.until_settled(|state| state.phase.is_some()).await
    }

    /// Waits for `holds`, but no longer than the settle time.
    async fn until_settled(&self, holds: impl Fn(&BackendState) -> bool) -> bool {
        if holds(&self.state.borrow()) {
            return true;
        }
        let wait = async { self.state.subscribe().wait_for(holds).await.is_ok() };
        Box::pin(timeout(self.shared.limits.settle_time, wait))
            .await
            .unwrap_or(false)
    }

    /// Whether a new connection to the Service would find the pods without the resolver.
    pub fn can_be_bypassed(&self) -> bool {
        let state = self.state.borrow();
        state.route.retired.is_some() || (!state.route.in_path && !state.published.is_empty())
    }

    /// Whether the prober should look for pods that pass their probes before they are published.
    pub fn wants_early_release(&self, state: &BackendState) -> bool {
        let allowed = state
            .route
            .tuning
            .early_release
            .unwrap_or(self.shared.limits.early_release);
        // A client would lose its pod if Kubernetes published another one first.
        let allowed = allowed && !state.route.client_affinity;
        allowed
            && state.published.is_empty()
            && state.route.retired.is_none()
            && self.dial(&state.route) == Dial::Pods
    }

    /// Starts the hold timeout for a request of `client`.
    pub fn begin_request(&self, client: IpAddr) -> PendingRequest<'_> {
        let hold_timeout = self
            .route()
            .tuning
            .hold_timeout
            .unwrap_or(self.shared.limits.hold_timeout);
        PendingRequest {
            backend: self,
            client,
            deadline: Instant::now() + hold_timeout,
            at_deadline: Refusal::TimedOut,
            has_failed: false,
            queue_head: None,
            queued: None,
        }
    }

    fn dial(&self, route: &Route) -> Dial {
        route.tuning.dial.unwrap_or(self.shared.limits.dial)
    }

    /// The addresses to which a new request may go. Pods are preferred to their Service, whose
    /// routing lags behind their readiness.
    fn addresses<'a>(
        &self,
        BackendState {
            route,
            published,
            early,
            ..
        }: &'a BackendState,
    ) -> Cow<'a, [SocketAddr]> {
        let service = |ip: Option<_>| {
            ip.map(|ip| SocketAddr::new(ip, route.port.number))
                .into_iter()
                .collect()
        };
        match self.dial(route) {
            _ if route.retired.is_some() => service(route.public_ip),
            Dial::Service if published.is_empty() => Cow::Borrowed(&[]),
            Dial::Service => service(route.private_ip),
            Dial::Pods if published.is_empty() => early.iter().copied().collect(),
            Dial::Pods => published.into(),
        }
    }

    /// Chooses `preferred`, else the client's own pod under session affinity, else the next pod in
    /// turn. If all have failed lately, it chooses the one that failed longest ago, after a pause.
    fn pick(&self, client: IpAddr, preferred: Option<SocketAddr>) -> Option<SocketAddr> {
        let state = self.state.borrow();
        let addresses = self.addresses(&state);
        let mut failures = self.failures.lock();
        failures.retain(|_, at| at.elapsed() < FAILURE_PENALTY);
        let is_usable = |address: &SocketAddr| !failures.contains_key(address);
        let usable = if preferred
            .is_some_and(|address| addresses.contains(&address) && is_usable(&address))
        {
            preferred
        } else if state.route.client_affinity {
            self.service
                .affinity
                .lock()
                .choose(client, addresses.iter().copied().filter(is_usable))
        } else {
            let start = self
                .rotation
                .fetch_add(1, Ordering::Relaxed)
                .checked_rem(addresses.len())?;
            addresses[start..]
                .iter()
                .chain(&addresses[..start])
                .copied()
                .find(is_usable)
        };
        usable.or_else(|| {
            let longest_ago = addresses
                .iter()
                .copied()
                .min_by_key(|address| failures.get(address))?;
            failures
                .get(&longest_ago)
                .is_none_or(|at| at.elapsed() >= REDIAL_PAUSE)
                .then_some(longest_ago)
        })
    }

    /// Waits, at the head of the queue, for a pod and for room in the release window.
    async fn until_pick(
        &self,
        client: IpAddr,
        preferred: Option<SocketAddr>,
    ) -> Result<SocketAddr, Refusal> {
        let mut changes = self.state.subscribe();
        loop {
            if self.addresses(&self.state.borrow()).is_empty() {
                if self.state.borrow().phase == Some(Phase::StartFailed) {
                    return Err(Refusal::StartFailed);
                }
                self.cold_since.lock().get_or_insert_with(Instant::now);
                self.service.restart_pacing();
                let _ = changes.changed().await;
                continue;
            }
            // A retired port dials the Service, which on a node that lags still leads to a
            // resolver.
            let retired_at = *self.retired_at.lock();
            if let Some(retired_at) = retired_at {
                sleep_until(retired_at + self.shared.limits.settle_time).await;
            }
            self.service.pace(self.shared.limits.release_window).await;
            match self.pick(client, preferred) {
                Some(address) => return Ok(address),
                None => tokio::time::sleep(REDIAL_PAUSE).await,
            }
        }
    }
}

/// Compiles the route's probe rules. A retired port has none.
fn compile(route: &Route) -> Arc<ProbeRules> {
    if route.retired.is_some() {
        return Arc::default();
    }
    let (rules, _problems) = ProbeRules::compile(&route.probe_rules);
    Arc::new(rules)
}

/// A request that has not been given to a pod yet. It joins the queue only if it has to wait, and
/// stays at the head of the queue until it is [`Self::dispatched`].
pub struct PendingRequest<'a> {
    backend: &'a Backend,
    client: IpAddr,
    deadline: Instant,
    at_deadline: Refusal,
    has_failed: bool,
    queue_head: Option<MutexGuard<'a, ()>>,
    queued: Option<Queued<'a>>,
}

impl PendingRequest<'_> {
    /// Makes the request time out where it would have joined the queue.
    pub fn without_waiting(self) -> Self {
        self.refused_after(Duration::ZERO, Refusal::TimedOut)
    }

    /// Makes the request wait for `limit` in place of the hold timeout, and then end with `refusal`.
    pub fn refused_after(mut self, limit: Duration, refusal: Refusal) -> Self {
        self.deadline = Instant::now() + limit;
        self.at_deadline = refusal;
        self
    }

    /// Waits for an address to try, which is `preferred` if that is usable.
    pub async fn address(&mut self, preferred: Option<SocketAddr>) -> Result<SocketAddr, Refusal> {
        let backend = self.backend;
        let client = self.client;
        let pods_may_stop = |state: &BackendState| {
            state.phase == Some(Phase::FallingAsleep) && !state.published.is_empty()
        };
        if self.queued.is_none() && pods_may_stop(&backend.state.borrow()) {
            if Instant::now() >= self.deadline {
                return Err(self.at_deadline);
            }
            // Either the controller hears of this request and keeps or wakes the pods, or the
            // resolver sees them stop.
            backend.service.set_served(false);
            backend.until_settled(|state| !pods_may_stop(state)).await;
        }
        let may_skip_queue = !self.has_failed && backend.state.borrow().waiting == 0;
        if may_skip_queue && let Some(address) = backend.pick(client, preferred) {
            return Ok(address);
        }
        if Instant::now() >= self.deadline {
            return Err(self.at_deadline);
        }
        if self.queued.is_none() {
            self.queued = Some(Queued::join(backend).ok_or(Refusal::Full)?);
        }
        let deadline = self.deadline;
        // Unconstrained, because tokio would otherwise make a task that is over budget queue later.
        let wait = async {
            if self.queue_head.is_none() {
                self.queue_head = Some(tokio::task::unconstrained(backend.queue.lock()).await);
            }
            backend.until_pick(client, preferred).await
        };
        timeout_at(deadline, wait)
            .await
            .unwrap_or(Err(self.at_deadline))
    }

    /// Waits for a connection to any of the pods.
    pub async fn connect_any(&mut self) -> Result<TcpStream, Refusal> {
        loop {
            let address = self.address(None).await?;
            if let Some(socket) = self.connect(address).await {
                return Ok(socket);
            }
        }
    }

    /// Connects to `address`. Nothing has been sent if that fails, so the request can wait again.
    pub async fn connect(&mut self, address: SocketAddr) -> Option<TcpStream> {
        let Ok(Ok(socket)) = timeout(CONNECT_LIMIT, TcpStream::connect(address)).await else {
            self.failed(address);
            return None;
        };
        super::socket::tune(&socket);
        Some(socket)
    }

    /// Records that `address` could not be used.
    pub fn failed(&mut self, address: SocketAddr) {
        self.has_failed = true;
        self.backend.failures.lock().insert(address, Instant::now());
    }

    /// Leaves the queue, so that the next request goes on. A request that had to wait gets a
    /// permit, which counts against the release window.
    pub fn dispatched(&mut self) -> Option<ReleasePermit> {
        self.backend.service.set_served(true);
        let mut release_permit = None;
        if self.queued.is_some() {
            release_permit = Some(self.backend.service.released());
            let cold_since = self.backend.cold_since.lock().take();
            if let Some(since) = cold_since {
                METRICS.cold_start(&self.backend.route(), since.elapsed());
            }
        }
        self.queue_head = None;
        self.queued = None;
        release_permit
    }
}

/// A place in a backend's queue, which is counted until it is dropped.
struct Queued<'a> {
    backend: &'a Backend,
    permit: Option<Permit>,
}

impl<'a> Queued<'a> {
    fn join(backend: &'a Backend) -> Option<Self> {
        let route = backend.route();
        let permit = backend.service.held.take(
            route
                .tuning
                .max_held
                .unwrap_or(backend.shared.limits.max_held_per_service),
        )?;
        backend.state.send_modify(|state| state.waiting += 1);
        backend.service.set_served(false);
        METRICS.held(&route).inc();
        Some(Self {
            backend,
            permit: Some(permit),
        })
    }
}

impl Drop for Queued<'_> {
    fn drop(&mut self) {
        let backend = self.backend;
        self.permit = None;
        METRICS.held(&backend.route()).dec();
        backend.state.send_modify(|state| {
            state.waiting -= 1;
            if state.waiting == 0 {
                *backend.cold_since.lock() = None;
            }
        });
        if backend.service.held.used() == 0 {
            backend.service.restart_pacing();
        }
    }
}

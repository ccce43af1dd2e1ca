//! The resolver: the proxy that stands in for sleeping services.
//!
//! ```text
//! listeners -> admission -> relay -> lane (queue, pick a pod) -> pod
//!                                      ^ endpoints, and the scout's early ones
//! ```

mod admission;
mod affinity;
mod backend;
mod buffer_charge;
mod listeners;
mod listening;
mod metrics;
mod options;
mod prober;
mod quota;
mod relay;
mod reporter;
mod service_state;
mod socket;
mod table;
#[cfg(test)]
mod tests;

use std::{
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering},
    },
    time::Duration,
};

use quintet::{
    app::App,
    cache::Cache,
    children::Ownership,
    meta::{Key, kinds},
};
use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};
use tokio::{
    sync::{Notify, watch},
    time::{Instant, sleep, timeout},
};
use tokio_util::{sync::CancellationToken, task::TaskTracker};

use self::{
    admission::{Admission, SnapshotUpdater},
    listeners::Listeners,
    options::Limits,
    quota::Quota,
    reporter::Reporter,
    table::BackendTable,
};
use crate::{
    api::names::NAME,
    model::{
        endpoints::Slice,
        route::{PORTS, Route},
    },
};

pub use self::options::Options;

/// How long a shutdown with no clients waits for the controller to take us out of its slices. It may be down, or
/// have no other resolver to put there.
const UNROUTE_LIMIT: Duration = Duration::from_mins(5);
const DRAIN_POLL: Duration = Duration::from_millis(100);

/// What all of the process's connections share.
struct Shared {
    limits: Limits,
    admission: Admission,
    held: Arc<Quota>,
    connections: Arc<Quota>,
    pages: Arc<Quota>,
    /// Tells the reporter that there may be something to report.
    report_due: Arc<Notify>,
    /// From SIGTERM on, clients are asked to connect anew.
    shutting_down: CancellationToken,
    /// Once no new client can be sent here, the ports are closed.
    closing: CancellationToken,
    open: TaskTracker,
}

impl Shared {
    fn new(limits: Limits, shutting_down: CancellationToken) -> Arc<Self> {
        let held = Quota::new(limits.max_held);
        let connections = Quota::new(limits.max_connections);
        let pages = Quota::new(
            limits
                .max_buffered_mib
                .saturating_mul((1 << 20) / buffer_charge::PAGE),
        );
        let closing = CancellationToken::new();
        let open = TaskTracker::new();
        let admission = Admission::new(&limits);
        Arc::new(Self {
            limits,
            admission,
            held,
            connections,
            pages,
            report_due: Arc::default(),
            shutting_down,
            closing,
            open,
        })
    }

    /// Ends after SIGTERM, once `is_routed` has turned false and our requests are through.
    async fn drain(&self, is_routed: impl Fn() -> bool) {
        self.shutting_down.cancelled().await;
        let limit = Instant::now() + UNROUTE_LIMIT;
        let is_needed = || is_routed() && (Instant::now() < limit || !self.open.is_empty());
        loop {
            until(|| !is_needed()).await;
            if timeout(self.limits.settle_time, until(is_needed))
                .await
                .is_err()
            {
                break;
            }
        }
        self.closing.cancel();
        self.open.close();
        let Some(drain_timeout) = self.limits.drain_timeout else {
            return self.open.wait().await;
        };
        loop {
            until(|| self.held.used() == 0).await;
            if timeout(drain_timeout, self.open.wait()).await.is_ok() {
                return;
            }
            if self.held.used() == 0 {
                return tracing::warn!(
                    "closing {} connections that outlasted --drain-timeout",
                    self.connections.used()
                );
            }
        }
    }
}

async fn until(holds: impl Fn() -> bool) {
    while !holds() {
        sleep(DRAIN_POLL).await;
    }
}

pub async fn run(options: Options) -> anyhow::Result<()> {
    let admin_port = options.common.admin_address.port();
    anyhow::ensure!(
        !PORTS.contains(&admin_port),
        "--admin-address cannot have port {admin_port}: {} to {} are for services",
        PORTS.start,
        PORTS.end - 1
    );
    // The usual soft limit of 1,024 open files is far below our own limits.
    let most = getrlimit(Resource::Nofile).maximum;
    let _ = setrlimit(
        Resource::Nofile,
        Rlimit {
            current: most,
            maximum: most,
        },
    );

    let mut app = App::new(NAME, &options.common).await?;
    // The drain bounds itself, and the pod's grace period bounds it from outside.
    app.drain_timeout = Duration::MAX;
    let routes = app.cache(
        app.watch_own(kinds::CONFIG_MAP)
            .labelled(Route::ownership(&app.instance).selector()),
    );
    let slices: Cache<Slice> = app.cache(
        app.watch(kinds::ENDPOINT_SLICE)
            .labelled(Ownership::by_owner_reference(NAME).selector()),
    );
    app.check_rbac(&app.watch_own(kinds::LEASE), &["create", "patch"]);

    let shared = Shared::new(options.limits, app.shutdown.clone());
    let updater = SnapshotUpdater::new(&mut app, shared.admission.snapshot.clone(), routes.clone());
    let table = BackendTable::new(shared.clone());
    let ports = watch::Sender::new(None);
    let has_reported = Arc::new(AtomicBool::new(false));
    let reporter = Reporter {
        cluster: app.cluster.unfenced(),
        lease: Key::new(&app.namespace, options.pod_name),
        pod_uid: options.pod_uid,
        instance: app.instance.clone(),
        table: table.clone(),
        ports: ports.subscribe(),
        report_due: shared.report_due.clone(),
        has_reported: has_reported.clone(),
    };
    let listeners = Listeners {
        shared: shared.clone(),
        table,
        cluster: app.cluster.clone(),
        scope: app.scope.clone(),
        routes,
        slices: slices.clone(),
        address: options.listen_ip,
        route_header: options.route_header,
        ports,
    };
    app.unready_while(move || {
        (!has_reported.load(Ordering::Relaxed)).then(|| "has not reported yet".into())
    });
    app.serve(async move {
        // While the slices cannot be read, what they last said holds.
        let was_routed = AtomicBool::new(true);
        let is_routed = || {
            if let Ok(slices) = slices.list(None) {
                let mut ready = slices.iter().flat_map(|(_, slice)| &slice.ready);
                was_routed.store(
                    ready.any(|it| options.pod_ips.contains(&it.address)),
                    Ordering::Relaxed,
                );
            }
            was_routed.load(Ordering::Relaxed)
        };
        tokio::select! {
            () = shared.drain(is_routed) => {}
            () = listeners.run() => {}
            () = updater.run() => {}
            () = reporter.run() => {}
        }
        Ok(())
    });
    app.run().await
}

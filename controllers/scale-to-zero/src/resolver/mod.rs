//! The resolver: the proxy that stands in for sleeping services.
//!
//! ```text
//! listeners -> relay -> lane (queue, pick a pod) -> pod
//!                         ^ endpoints, and the scout's early ones
//! ```

mod lane;
mod listeners;
mod meter;
mod metrics;
mod quota;
mod relay;
mod reporter;
mod scout;
mod socket;
mod table;
mod tenant;
#[cfg(test)]
mod tests;

use std::{
    net::IpAddr,
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering},
    },
    time::Duration,
};

use clap::{ArgAction, builder::RangedU64ValueParser};
use quintet::{App, Cache, Flags, Key, Manager, kinds, parse_duration};
use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};
use tokio::{
    sync::{Notify, watch},
    time::{sleep, timeout},
};
use tokio_util::{sync::CancellationToken, task::TaskTracker};

use self::{listeners::Listeners, quota::Quota, reporter::Reporter, table::Table};
use crate::{
    NAME,
    api::tuning::Dial,
    endpoints::Slice,
    route::{PORTS, Route},
};

/// How long a shutdown waits for the controller to take us out of its slices. It may be down, or
/// have no other resolver to put there.
const UNROUTE_LIMIT: Duration = Duration::from_mins(5);
const DRAIN_POLL: Duration = Duration::from_millis(100);

#[derive(clap::Args)]
#[group(skip)]
pub struct Options {
    /// The name of this pod, under which it reports
    #[arg(long, env = "QUINTET_POD_NAME")]
    pod_name: String,
    /// The UID of this pod, with which its report is deleted
    #[arg(long, env = "QUINTET_POD_UID")]
    pod_uid: String,
    /// The addresses of this pod. A shutdown waits until no slice leads to them
    #[arg(long, env = "QUINTET_POD_IPS", value_delimiter = ',')]
    pod_ips: Vec<IpAddr>,
    /// The address on which the services' ports are opened [default: all]
    #[arg(long, env = "QUINTET_LISTEN_IP")]
    listen_ip: Option<IpAddr>,
    /// Opens port 8012, where this header, or else Host, names the Service
    #[arg(long, env = "QUINTET_ROUTE_HEADER", value_name = "NAME")]
    route_header: Option<http::HeaderName>,
    /// How many cores it may keep busy
    #[arg(long, env = "QUINTET_THREADS", default_value_t = 2, value_parser = RangedU64ValueParser::<usize>::new().range(1..=256))]
    pub threads: usize,
    #[command(flatten)]
    limits: Limits,
    #[command(flatten)]
    common: Flags,
}

#[derive(Clone, clap::Args)]
struct Limits {
    /// How long a request waits for a pod
    #[arg(long, env = "QUINTET_HOLD_TIMEOUT", default_value = "10m", value_parser = parse_duration)]
    hold_timeout: Duration,
    /// How many requests may wait at once. No service gets more than are still free
    #[arg(long, env = "QUINTET_MAX_HELD", default_value_t = 20_000, value_parser = positive())]
    max_held: usize,
    /// How many of them may be for one service
    #[arg(long, env = "QUINTET_MAX_HELD_PER_SERVICE", default_value_t = 10_000, value_parser = positive())]
    max_held_per_service: usize,
    /// How many clients may be connected at once. No service gets more than are still free
    #[arg(long, env = "QUINTET_MAX_CONNECTIONS", default_value_t = 50_000, value_parser = positive())]
    max_connections: usize,
    /// How many MiB of large headers and held bodies may be in memory. No service gets more than are still free
    #[arg(long, env = "QUINTET_MAX_BUFFERED_MIB", default_value_t = 128, value_parser = positive())]
    max_buffered_mib: usize,
    /// How long a new HTTP connection may take over its request line, and again over its headers
    #[arg(long, env = "QUINTET_HEADER_TIMEOUT", default_value = "10s", value_parser = parse_duration)]
    header_timeout: Duration,
    /// How many requests of a backlog may be unanswered at first. It doubles each second
    #[arg(long, env = "QUINTET_RELEASE_WINDOW", default_value_t = 32, value_parser = positive())]
    release_window: usize,
    /// Run a starting pod's own probes, and release requests as soon as they pass
    #[arg(long, env = "QUINTET_EARLY_RELEASE", default_value_t = true, action = ArgAction::Set)]
    early_release: bool,
    /// How workloads are reached
    #[arg(long, env = "QUINTET_DIAL", default_value = "pods")]
    dial: Dial,
    /// How long the nodes are given to act on a change of endpoints
    #[arg(long, env = "QUINTET_SETTLE_TIME", default_value = "2s", value_parser = parse_duration)]
    settle_time: Duration,
    /// How long a shutdown waits for open requests, once none is held
    #[arg(long, env = "QUINTET_DRAIN_TIMEOUT", default_value = "1m", value_parser = parse_duration)]
    drain_timeout: Duration,
}

fn positive() -> RangedU64ValueParser<usize> {
    RangedU64ValueParser::new().range(1..)
}

/// What all of the process's connections share.
struct Shared {
    limits: Limits,
    held: Arc<Quota>,
    connections: Arc<Quota>,
    pages: Arc<Quota>,
    /// Tells the reporter that there may be something to report.
    news: Arc<Notify>,
    /// From SIGTERM on, clients are asked to connect anew.
    leaving: CancellationToken,
    /// Once no new client can be sent here, the ports and the idle connections are closed.
    closing: CancellationToken,
    open: TaskTracker,
}

impl Shared {
    fn new(limits: Limits, leaving: CancellationToken) -> Arc<Self> {
        let (held, connections) = (Quota::new(limits.max_held), Quota::new(limits.max_connections));
        let pages = Quota::new(limits.max_buffered_mib.saturating_mul((1 << 20) / meter::PAGE));
        let (closing, open) = (CancellationToken::new(), TaskTracker::new());
        Arc::new(Self { limits, held, connections, pages, news: Arc::default(), leaving, closing, open })
    }

    /// Ends after SIGTERM, once `is_routed` has turned false and our requests are through.
    async fn drain(&self, is_routed: impl Fn() -> bool) {
        self.leaving.cancelled().await;
        let _ = timeout(UNROUTE_LIMIT, until(|| !is_routed())).await;
        sleep(self.limits.settle_time).await;
        self.closing.cancel();
        self.open.close();
        loop {
            until(|| self.held.used() == 0).await;
            if timeout(self.limits.drain_timeout, self.open.wait()).await.is_ok() {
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
    let _ = setrlimit(Resource::Nofile, Rlimit { current: most, maximum: most });

    let mut app = App::new(NAME, &options.common).await?;
    // The drain bounds itself, and the pod's grace period bounds it from outside.
    app.drain_limit = Duration::MAX;
    let routes = app.cache(app.watch_own(kinds::CONFIG_MAP).labelled(Route::manager(&app.instance).selector()));
    let slices: Cache<Slice> =
        app.cache(app.watch(kinds::ENDPOINT_SLICE).labelled(Manager::beside_owner(NAME).selector()));
    app.needs(&app.watch_own(kinds::LEASE), &["create", "patch"]);
    if options.limits.early_release {
        app.needs(&app.watch(kinds::POD), &["list", "watch"]);
    }

    let shared = Shared::new(options.limits, app.shutdown.clone());
    let (table, ports, has_reported) =
        (Table::new(shared.clone()), watch::Sender::new(None), Arc::new(AtomicBool::new(false)));
    let reporter = Reporter {
        cluster: app.cluster.unfenced(),
        lease: Key::new(&app.namespace, options.pod_name),
        pod_uid: options.pod_uid,
        instance: app.instance.clone(),
        table: table.clone(),
        ports: ports.subscribe(),
        news: shared.news.clone(),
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
    app.unready_while(move || (!has_reported.load(Ordering::Relaxed)).then(|| "has not reported yet".into()));
    app.serve(async move {
        let is_routed = || {
            let slices = slices.list(None).unwrap_or_default();
            slices
                .iter()
                .flat_map(|(_, slice)| &slice.ready)
                .any(|endpoint| options.pod_ips.contains(&endpoint.address))
        };
        tokio::select! {
            () = shared.drain(is_routed) => {}
            () = listeners.run() => {}
            () = reporter.run() => {}
        }
        Ok(())
    });
    app.run().await
}

//! The observer: one on each node, which tells from the pods' own sockets whether they are in use.
//! It only reads, and is in the path of no connection.
//!
//! ```text
//! routes, pods -> node -> namespaces -> sockets -> plan::metering -> report (a Lease)
//! ```

mod kubelet;
mod namespaces;
mod netlink;
mod node;
mod pod;
mod sockets;

use std::{
    path::PathBuf,
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering},
    },
    time::Duration,
};

use anyhow::Context;
use jiff::Timestamp;
use quintet::{
    app::App,
    cache::{Cache, Projection},
    client::Cluster,
    meta::{json, kinds},
    outcome::Result,
};
use tokio::{
    sync::watch,
    time::{Instant, MissedTickBehavior, interval, sleep, timeout},
};

use self::{kubelet::ProbeSources, node::Node};
use crate::model::{
    activity::NodeActivity,
    endpoints::FallingAsleep,
    lease::{Author, HEARTBEAT},
    observed_pod::ObservedPod,
    route::{ObservedRoute, Route},
};

/// How often closed connections are read.
const SAMPLE_INTERVAL: Duration = Duration::from_millis(250);
/// How long the start waits for the kubelet's first probe of the observer.
const FIRST_PROBE_LIMIT: Duration = Duration::from_secs(5);
const RETRY_PAUSE: Duration = Duration::from_millis(500);

/// How one observer is set up.
pub struct Config {
    pub author: Author,
    pub node_name: String,
    /// The folder in which the container runtime mounts the pods' network namespaces.
    pub namespaces_folder: PathBuf,
    pub admin_port: u16,
}

/// Starts the observer's caches, and has `app` run it until shutdown.
pub fn start(app: &mut App, config: Config) -> anyhow::Result<()> {
    let own = Route::ownership(&app.instance).selector();
    let on_node = format!("spec.nodeName={}", config.node_name);
    let caches = Caches {
        routes: Watched::new(app.cache(app.watch_own(kinds::CONFIG_MAP).labelled(&own))),
        pods: Watched::new(app.cache(app.watch(kinds::POD).with_fields(on_node).in_pages_of(10))),
        phases: Watched::new(
            app.cache(
                app.watch(kinds::ENDPOINT_SLICE)
                    .labelled(own)
                    .metadata_only(),
            ),
        ),
    };
    app.check_rbac(&app.watch_own(kinds::LEASE), &["create", "patch"]);

    let probes = ProbeSources::watch(config.admin_port).context("cannot read sockets")?;
    let node = Node::new(config.namespaces_folder, app.cluster.clone());
    let cluster = app.cluster.unfenced();
    let shutdown = app.shutdown.clone();
    app.serve(async move {
        let (reports, to_write) = watch::channel(None);
        tokio::select! {
            result = observe(node, probes, &caches, reports) => result,
            () = write_reports(&cluster, &config.author, to_write) => Ok(()),
            () = shutdown.cancelled() => Ok(()),
        }
    });
    Ok(())
}

struct Caches {
    routes: Watched<ObservedRoute>,
    pods: Watched<ObservedPod>,
    phases: Watched<FallingAsleep>,
}

/// A cache, and whether it has changed since that was last asked.
struct Watched<T> {
    cache: Cache<T>,
    has_changed: Arc<AtomicBool>,
}

impl<T: Projection> Watched<T> {
    fn new(cache: Cache<T>) -> Self {
        let has_changed = Arc::new(AtomicBool::new(true));
        let flag = has_changed.clone();
        cache.on_any_change(move || flag.store(true, Ordering::Relaxed));
        Self { cache, has_changed }
    }

    fn take_change(&self) -> bool {
        self.has_changed.swap(false, Ordering::Relaxed)
    }
}

/// Samples for ever, and keeps `reports` current. While a cache cannot be read, the pods that are
/// known are still watched. The controller misses any other pod in the report.
async fn observe(
    mut node: Node,
    mut probes: ProbeSources,
    caches: &Caches,
    reports: watch::Sender<Option<NodeActivity>>,
) -> anyhow::Result<()> {
    let started = Instant::now();
    let mut ticks = interval(SAMPLE_INTERVAL);
    ticks.set_missed_tick_behavior(MissedTickBehavior::Delay);
    loop {
        ticks.tick().await;
        probes.update().context("cannot read sockets")?;
        if probes.addresses.is_empty() && started.elapsed() < FIRST_PROBE_LIMIT {
            continue;
        }
        let Caches {
            routes,
            pods,
            phases,
        } = caches;
        let are_pods_due = routes.take_change() | pods.take_change();
        if are_pods_due
            && let (Ok(routes), Ok(pods)) = (routes.cache.list(None), pods.cache.list(None))
        {
            node.follow(&routes, &pods);
        }
        if phases.take_change() || are_pods_due {
            node.follow_phases(|service| !phases.cache.keys_with(&service.to_string()).is_empty());
        }

        let now = Timestamp::now();
        node.sample(&probes.addresses, now);
        let report = Some(node.report(now));
        if *reports.borrow() != report {
            reports.send_replace(report);
        }
    }
}

/// Writes each new report, and repeats it as a heartbeat. A node with nothing to report is silent.
async fn write_reports(
    cluster: &Cluster,
    author: &Author,
    mut reports: watch::Receiver<Option<NodeActivity>>,
) {
    loop {
        let report = reports.borrow_and_update().clone();
        if let Some(report) = &report
            && let Err(error) = write_report(cluster, author, report).await
        {
            tracing::warn!("{error}");
            sleep(RETRY_PAUSE).await;
            continue;
        }
        let pause = match report {
            Some(report) if !report.services.is_empty() => HEARTBEAT,
            _ => Duration::MAX,
        };
        let _ = timeout(pause, reports.changed()).await;
    }
}

async fn write_report(cluster: &Cluster, author: &Author, report: &NodeActivity) -> Result<()> {
    let lease = author.lease(&author.pod.name, report, Timestamp::now());
    cluster
        .apply(kinds::LEASE, &author.pod, &json::encode(&lease)?)
        .await?;
    Ok(())
}

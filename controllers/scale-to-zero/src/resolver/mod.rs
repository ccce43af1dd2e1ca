//! The resolver: the proxy that stands in for sleeping services.

mod activity;
mod hold;
mod listeners;
mod relay;

use std::{net::IpAddr, sync::Arc, time::Duration};

use jiff::Timestamp;
use quintet::{App, Cluster, Flags, Key, Manager, kinds, parse_duration};
use tokio::time::{sleep, timeout};
use tokio_util::task::TaskTracker;

use self::{activity::Activity, hold::Holder, relay::Relay};
use crate::{
    NAME,
    report::{HEARTBEAT, Report},
    route::Route,
};

/// The first request is reported at once. What follows within this time shares the next write.
const BATCH_WINDOW: Duration = Duration::from_millis(100);
/// After SIGTERM, the time for the controller and then the nodes to stop sending us connections.
const UNROUTE_TIME: Duration = Duration::from_secs(4);

#[derive(clap::Args)]
pub struct Options {
    /// The name of this pod, under which it reports
    #[arg(long, env = "QUINTET_POD_NAME")]
    pod_name: String,
    /// The UID of this pod, with which its report is deleted
    #[arg(long, env = "QUINTET_POD_UID")]
    pod_uid: String,
    /// The address on which the services' ports are opened
    #[arg(long, env = "QUINTET_LISTEN_IP", default_value = "0.0.0.0")]
    listen_ip: IpAddr,
    /// How long a request waits for a pod
    #[arg(long, env = "QUINTET_HOLD_TIMEOUT", default_value = "10m", value_parser = parse_duration)]
    hold_timeout: Duration,
    /// How many requests may wait at once
    #[arg(long, env = "QUINTET_MAX_HELD", default_value_t = 10_000, value_parser = clap::value_parser!(u32).range(1..1 << 28))]
    max_held: u32,
    #[command(flatten)]
    common: Flags,
}

pub async fn run(options: Options) -> anyhow::Result<()> {
    let mut app = App::new(NAME, &options.common).await?;
    let routes = app.cache(app.watch_own(kinds::CONFIG_MAP).labelled(Route::manager(&app.instance).selector()));
    let pods = app.cache(app.watch(kinds::ENDPOINT_SLICE).labelled(Manager::beside_owner(NAME).selector()));
    app.needs(&app.watch_own(kinds::LEASE), &["create", "patch"]);

    let activity = Arc::new(Activity::default());
    let holder = Holder::new(pods, activity.clone(), options.max_held as usize, options.hold_timeout);
    let relay = Relay { holder: Arc::new(holder), open: TaskTracker::new() };
    let reporter = Reporter {
        cluster: app.cluster.unfenced(),
        lease: Key::new(&app.namespace, options.pod_name),
        pod_uid: options.pod_uid,
        instance: app.instance.clone(),
    };
    let shutdown = app.shutdown.clone();
    app.serve(async move {
        let serve_and_drain = async {
            tokio::select! {
                () = listeners::listen(options.listen_ip, routes, relay.clone(), activity.clone()) => {}
                () = async { shutdown.cancelled().await; sleep(UNROUTE_TIME).await } => {}
            }
            relay.open.close();
            relay.open.wait().await;
        };
        tokio::select! {
            () = serve_and_drain => {}
            () = reporter.run(&activity) => {}
        }
        Ok(())
    });
    app.run().await
}

struct Reporter {
    cluster: Cluster,
    lease: Key,
    pod_uid: String,
    instance: String,
}

impl Reporter {
    async fn run(&self, activity: &Activity) {
        loop {
            let report = Report { written: Timestamp::now(), services: activity.usage() };
            let lease = report.lease(&self.instance, &self.lease.name, &self.pod_uid);
            if let Err(error) = self.cluster.apply(kinds::LEASE, &self.lease, &lease).await {
                tracing::warn!("{error}");
                sleep(Duration::from_secs(1)).await;
                continue;
            }
            sleep(BATCH_WINDOW).await;
            let _ = timeout(HEARTBEAT, activity.changed.notified()).await;
        }
    }
}

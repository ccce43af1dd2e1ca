//! The parts of a process that run from its start to its exit, whether or not it leads.

use std::time::Duration;

use anyhow::Context;
use tokio::{
    task::JoinHandle,
    time::{sleep, timeout},
};
use tokio_util::sync::CancellationToken;

use super::{
    admin::Admin,
    flags::Flags,
    readiness::Readiness,
    shutdown::{Stopped, on_signal},
};
use crate::{
    client::{CALL_TIMEOUT, Cluster},
    controller::Events,
    telemetry::Telemetry,
};

/// The pause between attempts to reach the API server at start-up.
const CONNECT_PAUSE: Duration = Duration::from_secs(1);
/// How long the exit waits for the last Events to be written.
const EVENT_FLUSH_TIMEOUT: Duration = Duration::from_secs(2);

/// Signals, logs, the admin server, the connection to the API server, and the writer of Events.
pub(super) struct Process {
    /// The controller's own namespace.
    pub namespace: String,
    /// A connection whose writes do not need the Lease.
    pub cluster: Cluster,
    pub events: Events,
    pub admin: Admin,
    /// Cancelled by SIGTERM and SIGINT.
    pub terminated: CancellationToken,
    event_writer: JoinHandle<()>,
    stop_events: CancellationToken,
    telemetry: Telemetry,
}

impl Process {
    /// Starts those parts. It makes no call to the API server yet.
    pub async fn start(name: &'static str, flags: &Flags) -> anyhow::Result<Self> {
        let terminated = on_signal()?;
        let telemetry = Telemetry::start(name, flags.log_format);
        let config = flags.cluster.client_config().await?;
        let namespace = flags
            .namespace
            .clone()
            .unwrap_or_else(|| config.default_namespace.clone());
        let admin = Admin::start(flags.admin_address)?;
        let cluster =
            Cluster::connect(config, name, CALL_TIMEOUT).context("cannot use the kubeconfig")?;
        let stop_events = CancellationToken::new();
        let (events, writer) = Events::new(cluster.clone(), name, stop_events.clone());
        Ok(Self {
            namespace,
            cluster,
            events,
            admin,
            terminated,
            event_writer: tokio::spawn(writer),
            stop_events,
            telemetry,
        })
    }

    /// Waits until the API server answers, and logs each new reason why it does not. To exit
    /// instead would leave the pod in backoff after an outage.
    pub async fn wait_for_api_server(&self) -> Result<(), Stopped> {
        let wait = async {
            let mut logged = String::new();
            while let Err(error) = self.cluster.check_reachable().await {
                if error.message != logged {
                    tracing::warn!("{error}; trying until it answers");
                    self.admin.report(Readiness::waiting_for(&error.message));
                    logged = error.message;
                }
                sleep(CONNECT_PAUSE).await;
            }
            self.admin.report(Readiness::waiting_for("starting"));
        };
        self.terminated
            .run_until_cancelled(wait)
            .await
            .ok_or(Stopped)
    }

    /// Runs `work`, and fails if a signal comes first.
    pub async fn unless_interrupted<T>(&self, work: impl Future<Output = T>) -> anyhow::Result<T> {
        self.terminated
            .run_until_cancelled(work)
            .await
            .context("interrupted")
    }

    /// Sends the last Events and traces.
    pub async fn stop(self) {
        self.stop_events.cancel();
        let _ = timeout(EVENT_FLUSH_TIMEOUT, self.event_writer).await;
        self.telemetry.stop().await;
    }
}

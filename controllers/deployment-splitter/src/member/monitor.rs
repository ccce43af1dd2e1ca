//! Probes one member, on a task of its own.

use std::{convert::Infallible, sync::Arc, time::Duration};

use quintet::outcome::Result;
use tokio::time::sleep;

use super::{
    claims, client::MemberClient, connection::Connection, health::Health, registry::Registry,
    session::Session,
};
use crate::plan::outages::ProbeFailure;

/// How often a new connection is asked whether its caches have synced.
const SYNC_POLL: Duration = Duration::from_millis(20);

/// Keeps the health of one member current in the registry.
pub struct Monitor {
    pub client: Arc<MemberClient>,
    pub registry: Registry,
    pub probe_period: Duration,
}

impl Monitor {
    /// Runs until its task is aborted.
    pub async fn run(self) {
        loop {
            let Err(error) = self.stay_connected().await;
            self.set_health(match ProbeFailure::of(&error) {
                ProbeFailure::Denied(error) => Health::Denied(error),
                ProbeFailure::Down(error) => Health::Down(error),
            });
            self.pause().await;
        }
    }

    /// Connects, and returns when a probe fails. Each connection has new caches, since the old
    /// caches would show replicas that may have died during the outage.
    async fn stay_connected(&self) -> Result<Infallible> {
        let cluster = &self.client.cluster;
        cluster.check_ready().await?;
        let version = cluster.version().await?;
        let targets = self.registry.targets.queue.clone();
        let connection = Arc::new(Connection::start(self.client.clone(), version, targets));
        if matches!(
            self.registry.health(&self.client.target),
            Health::Connecting
        ) {
            // Plans wait for a member that is listing. A plan without the member would be undone a
            // moment later.
            self.set_health(Health::Listing);
        }
        while self
            .granted_sessions(&connection)
            .iter()
            .any(|session| session.is_listing())
        {
            sleep(SYNC_POLL).await;
        }
        // The lists also end if the member goes down again.
        cluster.check_ready().await?;
        self.set_health(Health::Up(connection.clone()));
        tokio::select! {
            failure = self.probe(&connection) => failure,
            never = claims::run(&connection) => match never {},
        }
    }

    async fn probe(&self, connection: &Arc<Connection>) -> Result<Infallible> {
        let mut known_problems = self.count_problems(connection);
        loop {
            self.pause().await;
            self.client.cluster.check_ready().await?;
            // A cache does not announce that it has lost the permission to watch.
            let problems = self.count_problems(connection);
            if problems != known_problems {
                known_problems = problems;
                self.set_health(Health::Up(connection.clone()));
            }
        }
    }

    fn count_problems(&self, connection: &Connection) -> usize {
        let sessions = self.granted_sessions(connection);
        sessions
            .iter()
            .filter_map(|session| session.problem())
            .count()
    }

    /// The sessions of the granted namespaces. A list of namespaces that cannot be read opens and
    /// closes no session.
    fn granted_sessions(&self, connection: &Connection) -> Vec<Arc<Session>> {
        match self.registry.granted(&self.client.target) {
            Ok(granted) => connection.sync_sessions(&granted),
            Err(_) => Vec::new(),
        }
    }

    fn set_health(&self, health: Health) {
        self.registry.set_health(&self.client.target, health);
    }

    async fn pause(&self) {
        sleep(self.probe_period).await;
        self.registry.expire();
    }
}

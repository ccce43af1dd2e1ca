//! Probes one member, on a task of its own.

use std::{convert::Infallible, sync::Arc, time::Duration};

use quintet::{
    client::Cluster,
    outcome::{Error, Result},
};
use tokio::time::{Instant, sleep};

use super::{Members, Session, claims, connection::Connection, register::Health};

const FILL_POLL: Duration = Duration::from_millis(20);

pub(super) struct Monitor {
    pub name: String,
    pub cluster: Cluster,
    /// A hash of the member's address and CA, which a new token leaves as it is.
    pub server: String,
    /// The identity of our own cluster.
    pub hub: String,
    pub members: Members,
}

impl Monitor {
    pub async fn run(self) {
        loop {
            let Err(error) = self.stay_connected().await;
            self.members.announce(&self.name, diagnose(&error));
            self.pause().await;
        }
    }

    /// Each outage ends in new caches. Old ones would show replicas that may have died meanwhile.
    async fn stay_connected(&self) -> Result<Infallible> {
        self.cluster.check_ready().await?;
        let connection = Connection::start(self, self.cluster.version().await?);
        if matches!(self.members.health(&self.name), Health::Connecting) {
            // Plans wait for it. One made without it would be undone a moment later.
            self.members.announce(&self.name, Health::Listing);
        }
        while self
            .granted_sessions(&connection)
            .iter()
            .any(|session| session.is_listing())
        {
            sleep(FILL_POLL).await;
        }
        // Lists also end when the member goes down again.
        self.cluster.check_ready().await?;
        self.members
            .announce(&self.name, Health::Up(connection.clone()));
        tokio::select! {
            ended = self.probe(&connection) => ended,
            never = claims::settle(&connection, Instant::now()) => match never {},
        }
    }

    async fn probe(&self, connection: &Arc<Connection>) -> Result<Infallible> {
        let problems = || {
            self.granted_sessions(connection)
                .iter()
                .filter(|it| it.problem().is_some())
                .count()
        };
        let mut known = problems();
        loop {
            self.pause().await;
            self.cluster.check_ready().await?;
            // A cache does not tell when it loses the right to watch.
            let present = problems();
            if std::mem::replace(&mut known, present) != present {
                self.members
                    .announce(&self.name, Health::Up(connection.clone()));
            }
        }
    }

    /// A list of namespaces that cannot be read changes no session.
    fn granted_sessions(&self, connection: &Connection) -> Vec<Arc<Session>> {
        self.members
            .granted(&self.name)
            .map(|granted| connection.cover(&granted))
            .unwrap_or_default()
    }

    async fn pause(&self) {
        sleep(self.members.options.probe_period).await;
        self.members.expire();
    }
}

/// A server that refuses us is running, and so are its pods.
fn diagnose(error: &Error) -> Health {
    // `/readyz` lists its checks that pass too.
    let lines: Vec<&str> = error
        .message
        .lines()
        .filter(|line| !line.starts_with("[+]"))
        .collect();
    let message = lines.join("; ");
    match error.code {
        Some(401) => Health::Denied(Error::retry(
            "Unauthorized",
            "the member does not accept the kubeconfig's credentials; they may have expired",
        )),
        Some(403) => Health::Denied(Error::retry("Forbidden", message)),
        Some(429) => Health::Denied(Error::retry("Throttled", message)),
        None if error.reason == quintet::outcome::CommonReason::BadCredentials => {
            Health::Denied(Error::retry(error.reason, message))
        }
        _ => Health::Down(Error::retry("Unreachable", message)),
    }
}

//! The use of one service's pods on one node, summed up so that it seldom changes.

use std::time::Duration;

use jiff::Timestamp;
use quintet::meta::elapsed;

use crate::model::{
    activity::{Activity, Client, Origin},
    connection::Connection,
};

/// Two scans date the same data a little apart.
const DATING_ERROR: Duration = Duration::from_millis(100);

/// For how long after a use the pods count as busy. Shorter gaps are not reported.
pub fn linger(cooldown: Duration) -> Duration {
    (cooldown / 2).min(Duration::from_secs(30))
}

/// One use of a pod.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Use {
    pub at: Timestamp,
    /// `None` if connections closed faster than the observer could read of them.
    pub client: Option<Client>,
}

impl Use {
    /// The last time that `connection` carried data.
    pub fn of(connection: &Connection, origin: Origin, now: Timestamp) -> Self {
        Self {
            at: now.saturating_sub(connection.idle).unwrap_or(now),
            client: Some(Client {
                address: connection.peer,
                origin,
                port: connection.port,
                is_idle: false,
            }),
        }
    }
}

/// The uses that are worth remembering.
#[derive(Default)]
pub struct Usage {
    latest: Option<Use>,
    /// The use whose client is reported while the pods are busy. That stays the same client for as
    /// long as it keeps calling.
    named: Option<Use>,
}

impl Usage {
    pub fn record(&mut self, new: Use, cooldown: Duration) {
        let is_later = |old: Use, by: Duration| elapsed(old.at, new.at) >= by;
        if self.latest.is_none_or(|old| is_later(old, DATING_ERROR)) {
            self.latest = Some(new);
        }
        let replaces = |old: Use| {
            is_later(old, linger(cooldown)) || (old.client == new.client && old.at < new.at)
        };
        if self.named.is_none_or(replaces) {
            self.named = Some(new);
        }
    }

    /// What to report, without the pods. `connected` is a client that has a connection open.
    pub fn activity(
        &self,
        connected: Option<Client>,
        cooldown: Duration,
        now: Timestamp,
    ) -> Activity {
        let busy = |client| Activity {
            busy: true,
            client,
            ..Activity::default()
        };
        let is_within = |time| {
            self.latest
                .is_some_and(|latest| elapsed(latest.at, now) < time)
        };
        if is_within(linger(cooldown)) {
            return busy(self.named.and_then(|named| named.client));
        }
        if let Some(client) = connected {
            return busy(Some(Client {
                is_idle: true,
                ..client
            }));
        }
        match self.latest {
            Some(latest) if is_within(cooldown * 2) => Activity {
                last_use: Some(latest.at),
                client: latest.client,
                ..Activity::default()
            },
            _ => Activity::default(),
        }
    }
}

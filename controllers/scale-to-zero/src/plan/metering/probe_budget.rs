//! Tells the kubelet's probes from other short connections out of the same node.
//!
//! Nothing marks a probe: an ingress in the node's network has the same address, and so has a
//! client of a node port. But the pod's spec says how often probes come. The budget grows at just
//! that rate and each connection takes one from it, so the probes leave nothing over, and a single
//! further connection overdraws it within one period.

use std::{ops::RangeInclusive, time::Duration};

use jiff::Timestamp;
use quintet::meta::elapsed;

use crate::model::{connection::Connection, observed_pod::NetworkProbe};

/// How far the budget may be overdrawn, since probes are not quite punctual.
const TOLERANCE: f64 = 0.5;
/// The shortest time over which a surplus is measured, before it is taken away.
const SURPLUS_WINDOW: Duration = Duration::from_secs(30);
/// How many bytes a request gains when the kubelet follows a redirect. It adds `Referer`.
const REDIRECT_GROWTH: RangeInclusive<u64> = 15..=250;

/// The probes that one port of one pod is due.
pub struct ProbeBudget {
    /// Probes each second.
    rate: f64,
    longest_period: Duration,
    /// How soon after a probe its redirect is followed.
    redirect_time: Duration,
    /// Until then, the budget only learns when in their periods the probes come.
    learning_until: Timestamp,
    /// Until then, any debt is cancelled, so that the probes alone do not overdraw the budget later.
    forgiving_until: Timestamp,
    balance: f64,
    updated: Timestamp,
    /// When the present window began, and the lowest balance since then.
    window: (Timestamp, f64),
    /// When the last request that was charged arrived, and its size.
    last_request: Option<(Timestamp, u64)>,
}

impl ProbeBudget {
    /// The budget of `port`, if any of the `probes` sends requests to it.
    pub fn new(probes: &[NetworkProbe], port: u16, now: Timestamp) -> Option<Self> {
        let on_port = probes.iter().filter(|probe| probe.port == port);
        let periods: Vec<Duration> = on_port.filter_map(|probe| probe.period).collect();
        let mut budget = Self {
            rate: periods
                .iter()
                .map(|period| period.as_secs_f64().recip())
                .sum(),
            longest_period: *periods.iter().max()?,
            redirect_time: (*periods.iter().min()? / 5).min(Duration::from_secs(1)),
            learning_until: now,
            forgiving_until: now,
            balance: 0.0,
            updated: now,
            window: (now, f64::INFINITY),
            last_request: None,
        };
        budget.restart(now);
        Some(budget)
    }

    /// Begins to learn the probes' times afresh.
    pub fn restart(&mut self, now: Timestamp) {
        self.learning_until = self.one_period_after(now);
        self.forgiving_until = self.learning_until;
        self.balance = 0.0;
        self.updated = now;
    }

    /// Charges a connection that has closed, and returns whether the probes account for it.
    pub fn admits(&mut self, connection: &Connection, now: Timestamp) -> bool {
        let arrived = now.saturating_sub(connection.since_received).unwrap_or(now);
        if self.follows_redirect(arrived, connection.received) {
            return true;
        }
        self.last_request = Some((arrived, connection.received));
        self.balance += self.rate * elapsed(self.updated, now).as_secs_f64() - 1.0;
        self.updated = now;

        let is_overdrawn = self.balance < -TOLERANCE;
        if is_overdrawn {
            self.forgiving_until = self.one_period_after(now);
        }
        if now <= self.forgiving_until {
            self.balance = self.balance.max(0.0);
        }
        self.drop_surplus(now);
        now <= self.learning_until || !is_overdrawn
    }

    fn one_period_after(&self, time: Timestamp) -> Timestamp {
        time.saturating_add(self.longest_period * 5 / 4)
            .unwrap_or(time)
    }

    fn follows_redirect(&self, arrived: Timestamp, size: u64) -> bool {
        self.last_request.is_some_and(|(last_arrived, last_size)| {
            elapsed(last_arrived, arrived) <= self.redirect_time
                && REDIRECT_GROWTH.contains(&size.saturating_sub(last_size))
        })
    }

    /// Probes that were never made, as during an initial delay, must not cover later clients.
    fn drop_surplus(&mut self, now: Timestamp) {
        let (began, lowest) = &mut self.window;
        *lowest = lowest.min(self.balance);
        if elapsed(*began, now) >= SURPLUS_WINDOW.max(self.longest_period * 2) {
            self.balance -= lowest.max(0.0);
            self.window = (now, f64::INFINITY);
        }
    }
}

//! Probes one member, on a task of its own.

use std::{convert::Infallible, time::Duration};

use quintet::{Cluster, Error, Key, Priority, Queue, Result, Scope};
use tokio::time::{Instant, sleep, sleep_until};

use super::{CANNOT_WATCH, Health, Members, Options, Reach, Session};
use crate::workload::Queues;

const FILL_POLL: Duration = Duration::from_millis(20);
const LISTING_LIMIT: Duration = Duration::from_secs(30);

#[derive(Clone)]
pub struct Monitor {
    pub options: Options,
    pub members: Members,
    pub targets: Queue,
    pub workloads: Queues,
}

impl Monitor {
    pub async fn run(self, name: String, cluster: Cluster, scope: Scope) {
        loop {
            let Err(error) = self.stay_connected(&name, &cluster, &scope).await;
            self.announce(&name, Health::Down(error));
            sleep(self.options.probe_period).await;
        }
    }

    /// Each outage ends in new caches. Old ones would show replicas that may have died meanwhile.
    async fn stay_connected(&self, name: &str, cluster: &Cluster, scope: &Scope) -> Result<Infallible> {
        let unreachable = |error: Error| {
            // `/readyz` lists its checks that pass too.
            let lines: Vec<&str> = error.message.lines().filter(|line| !line.starts_with("[+]")).collect();
            Error::retry("Unreachable", lines.join("; "))
        };
        let probe = async || cluster.check_ready().await.map_err(unreachable);
        probe().await?;
        let session = Session::start(self, name, cluster, cluster.version().await.map_err(unreachable)?, scope);
        let (targets, key) = (self.targets.clone(), Key::global(name));
        session.on_capacity_change(move || targets.add(key.clone(), Priority::Background));
        if matches!(self.members.reach(name), Reach::Connecting) {
            // Plans wait for it. One made without it would be undone a moment later.
            self.announce(name, Health::Listing);
            let limit = Instant::now() + LISTING_LIMIT;
            while session.is_listing() && Instant::now() < limit {
                sleep(FILL_POLL).await;
            }
        }
        let mut is_up = false;
        loop {
            let next_probe = Instant::now() + self.options.probe_period;
            while !is_up && session.problem().is_some() && Instant::now() < next_probe {
                sleep(FILL_POLL).await;
            }
            match session.problem() {
                Some(why) => self.announce(name, Health::Down(Error::wait(CANNOT_WATCH, why))),
                None if is_up => {}
                None => self.announce(name, Health::Up(session.clone())),
            }
            is_up = matches!(self.members.reach(name), Reach::Up(..));
            sleep_until(next_probe).await;
            probe().await?;
        }
    }

    pub(super) fn announce(&self, name: &str, health: Health) {
        let is_verdict = matches!(health, Health::Up(_) | Health::Down(_));
        let is_news = self.members.register.lock().set(name, health);
        if is_news {
            self.workloads.add_all(None);
            if is_verdict {
                self.targets.add(Key::global(name), Priority::Change);
            }
        }
    }
}

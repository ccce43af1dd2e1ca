//! Removes what a delayed write creates in a member after its workload has been deleted.
//!
//! Only workloads that we have withdrawn ourselves are followed. Any other copy without a workload may have been
//! left on purpose, or belong to one that a rebuilt hub has yet to get.

use std::{collections::BTreeMap, sync::Arc, time::Duration};

use parking_lot::Mutex;
use quintet::meta::Key;
use tokio::time::{Instant, sleep};

use super::Queues;
use crate::member::{Members, Order};

/// Far longer than a network or a load balancer holds a request.
const MEMORY: Duration = Duration::from_hours(1);
const PERIOD: Duration = Duration::from_secs(2);

/// The workloads whose copies were removed lately.
#[derive(Clone, Default)]
pub(super) struct Withdrawals(Arc<Mutex<BTreeMap<Key, Withdrawal>>>);

struct Withdrawal {
    order: Order,
    /// The members that it emptied. An abandoned one is not among them.
    members: Vec<String>,
    ended: Instant,
}

impl Withdrawals {
    pub fn start(members: Members, workloads: Queues) -> Self {
        let withdrawals = Self::default();
        tokio::spawn(withdrawals.clone().enforce(members, workloads));
        withdrawals
    }

    pub fn add(&self, order: Order, members: Vec<String>) {
        self.0.lock().insert(
            order.owner.key.clone(),
            Withdrawal {
                order,
                members,
                ended: Instant::now(),
            },
        );
    }

    /// For a workload that has been made again.
    pub fn cancel(&self, workload: &Key) {
        self.0.lock().remove(workload);
    }

    async fn enforce(self, members: Members, workloads: Queues) {
        loop {
            sleep(PERIOD).await;
            let sessions = members.sessions();
            let mut all = self.0.lock();
            all.retain(|_, withdrawal| withdrawal.ended.elapsed() < MEMORY);
            for (_, Withdrawal { order, members, .. }) in all
                .iter()
                .filter(|(key, _)| workloads.find_owner(key).is_none())
            {
                let emptied = sessions
                    .iter()
                    .filter(|session| members.iter().any(|name| name == session.member()));
                for session in emptied.filter(|session| session.has_leftovers(&order.owner)) {
                    session.deliver(order, 0);
                }
            }
        }
    }
}

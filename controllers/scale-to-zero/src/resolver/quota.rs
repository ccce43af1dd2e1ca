//! A limit for the whole process, shared so that no service can use it up.

use std::sync::{
    Arc,
    atomic::{AtomicUsize, Ordering::Relaxed},
};

/// A limit for the whole process. A service gets a permit only while it has fewer than are still
/// free. So one service alone gets at most half, two get a third each, and there is room left for a
/// service that has none.
pub struct Quota {
    total: usize,
    used: AtomicUsize,
}

/// One service's part of a quota.
pub struct ServiceQuota {
    quota: Arc<Quota>,
    used: AtomicUsize,
}

/// One unit of a quota, which is given back when it is dropped.
pub struct Permit(Arc<ServiceQuota>);

impl Quota {
    /// A quota of `total` permits.
    pub fn new(total: usize) -> Arc<Self> {
        Arc::new(Self {
            total,
            used: AtomicUsize::new(0),
        })
    }

    /// A new share, for one service.
    pub fn share(self: &Arc<Self>) -> Arc<ServiceQuota> {
        Arc::new(ServiceQuota {
            quota: self.clone(),
            used: AtomicUsize::new(0),
        })
    }

    /// How many permits all services hold.
    pub fn used(&self) -> usize {
        self.used.load(Relaxed)
    }
}

impl ServiceQuota {
    /// Takes a permit, unless that would exceed the quota or the service's own `limit`.
    pub fn take(self: &Arc<Self>, limit: usize) -> Option<Permit> {
        let own = self.used.fetch_add(1, Relaxed);
        let all = self.quota.used.fetch_add(1, Relaxed);
        // The permit is made first, so that dropping it undoes the two additions.
        let permit = Permit(self.clone());
        let free = self.quota.total.saturating_sub(all);
        if own < limit.min(free) {
            Some(permit)
        } else {
            None
        }
    }

    /// How many permits this service holds.
    pub fn used(&self) -> usize {
        self.used.load(Relaxed)
    }
}

impl Drop for Permit {
    fn drop(&mut self) {
        self.0.used.fetch_sub(1, Relaxed);
        self.0.quota.used.fetch_sub(1, Relaxed);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn floods_leave_room_for_others_and_permits_come_back() {
        let quota = Quota::new(100);
        let flood = |limit| {
            let share = quota.share();
            std::iter::from_fn(|| share.take(limit)).collect::<Vec<_>>()
        };
        let floods = [flood(usize::MAX), flood(usize::MAX), flood(10)];
        assert_eq!(floods.each_ref().map(Vec::len), [50, 25, 10]);
        drop(floods);
        assert_eq!(quota.used(), 0);
    }
}

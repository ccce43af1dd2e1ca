//! A limit for the whole process, shared so that no service can use it up.

use std::sync::{
    Arc,
    atomic::{AtomicUsize, Ordering::Relaxed},
};

/// A service gets a place only while it has fewer than are still free. So one alone gets at most
/// half, two get a third each, and there is room left for one that has none.
pub struct Quota {
    total: usize,
    used: AtomicUsize,
}

/// One service's part of a quota.
pub struct Share {
    quota: Arc<Quota>,
    used: AtomicUsize,
}

/// Given back when dropped.
pub struct Permit(Arc<Share>);

impl Quota {
    pub fn new(total: usize) -> Arc<Self> {
        Arc::new(Self {
            total,
            used: AtomicUsize::new(0),
        })
    }

    pub fn share(self: &Arc<Self>) -> Arc<Share> {
        Arc::new(Share {
            quota: self.clone(),
            used: AtomicUsize::new(0),
        })
    }

    pub fn used(&self) -> usize {
        self.used.load(Relaxed)
    }
}

impl Share {
    /// `limit` is this service's own.
    pub fn take(self: &Arc<Self>, limit: usize) -> Option<Permit> {
        let own = self.used.fetch_add(1, Relaxed);
        let all = self.quota.used.fetch_add(1, Relaxed);
        Some(Permit(self.clone())).filter(|_| own < limit.min(self.quota.total.saturating_sub(all)))
    }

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
    fn floods_leave_room_for_others_and_places_come_back() {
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

//! A connection's flow-control window, which grows so that a stalled stream never stops the others.
//!
//! A fixed window that large would let one connection fill 62 MiB. Instead each stream may leave
//! a page unread, and one that leaves more has its whole window charged to its service and added
//! to the connection's.

use std::sync::{
    Arc,
    atomic::{AtomicU32, Ordering::Relaxed},
};

use tokio::sync::Notify;

use crate::resolver::{buffer_charge::BufferCharge, quota::ServiceQuota, refusal::Refusal};

/// How many streams a client may have open on one connection.
pub const STREAM_LIMIT: u32 = 250;
/// The receive window of each stream.
pub const STREAM_WINDOW: u32 = 256 << 10;
/// What a stream may leave unread without a [`Reservation`].
pub const ALLOWANCE: u32 = 16 << 10;

/// The receive window of one connection.
#[derive(Clone, Default)]
pub struct Window(Arc<Reservations>);

#[derive(Default)]
struct Reservations {
    count: AtomicU32,
    changed: Notify,
}

/// Room for one stalled stream, which is given back when dropped.
pub struct Reservation {
    window: Window,
    _charge: BufferCharge,
}

impl Window {
    /// The window that the connection needs now.
    pub fn size(&self) -> u32 {
        STREAM_LIMIT * ALLOWANCE + (self.0.count.load(Relaxed) + 1) * STREAM_WINDOW
    }

    /// Waits for the size to change, and returns it.
    pub async fn resized(&self) -> u32 {
        self.0.changed.notified().await;
        self.size()
    }

    /// Charges `pages` for one stalled stream, and widens the window by as much.
    pub fn reserve(&self, pages: &Arc<ServiceQuota>) -> Result<Reservation, Refusal> {
        let mut charge = BufferCharge::new(pages);
        charge.set(STREAM_WINDOW as usize)?;
        self.0.count.fetch_add(1, Relaxed);
        self.0.changed.notify_one();
        Ok(Reservation {
            window: self.clone(),
            _charge: charge,
        })
    }
}

impl Drop for Reservation {
    fn drop(&mut self) {
        self.window.0.count.fetch_sub(1, Relaxed);
        self.window.0.changed.notify_one();
    }
}

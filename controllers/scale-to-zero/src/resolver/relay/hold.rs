//! Watches a client whose request waits for a pod: what its socket has buffered, and whether it is
//! still there.
//!
//! The client is not read meanwhile, so TCP stops it once the receive buffer is full. That buffer
//! is counted and never resized, because setting its size would end the kernel's tuning for good.
//!
//! TCP does not show whether a client that has sent its FIN still listens, and a FIN behind unread
//! data does not arrive at all. But a closed socket answers any data with a reset. Every response
//! begins with [`RESPONSE_START`], so those bytes can be sent ahead, one for each check, and then
//! be left out of the response. A client that closes without having read them resets at once.

use std::time::Duration;

use tokio::time::{Instant, sleep};

use super::peer::Peer;
use crate::resolver::{
    backend::Backend,
    buffer_charge::{BufferCharge, PAGE},
    refusal::Refusal,
    socket::{self, Presence},
};

/// The bytes with which every HTTP/1 response begins.
pub const RESPONSE_START: &[u8] = b"HTTP/1.";
/// When each byte of [`RESPONSE_START`] is sent, in milliseconds from when the client's presence
/// came into doubt.
const CHECKS: [u128; RESPONSE_START.len()] = [250, 3_000, 8_000, 16_000, 32_000, 64_000, 128_000];

/// What kind of client waits.
pub enum HeldClient<'a> {
    Http1 {
        /// How much of the body has not been read, if that is known.
        unread_body: Option<u64>,
        /// How much of [`RESPONSE_START`] it has been sent.
        sent_ahead: &'a mut usize,
    },
    Opaque {
        may_half_close: bool,
    },
}

/// Watches `client` until it can be held no longer, and returns why.
pub async fn watch(
    client: &mut Peer,
    backend: &Backend,
    mut held_client: HeldClient<'_>,
) -> Refusal {
    let mut charge = BufferCharge::new(&backend.service.pages);
    let mut interval = CheckInterval::default();
    let mut in_doubt_since = None;
    loop {
        interval.next().await;
        client.release_spare_memory();
        let unread = socket::unread(&client.socket);
        match (socket::presence(&client.socket), &mut held_client) {
            (Presence::Gone, _)
            | (
                Presence::HalfClosed,
                HeldClient::Opaque {
                    may_half_close: false,
                },
            ) => {
                return Refusal::ClientLeft;
            }
            (
                presence,
                HeldClient::Http1 {
                    unread_body,
                    sent_ahead,
                },
            ) if is_in_doubt(presence, unread, *unread_body) => {
                let elapsed = in_doubt_since.get_or_insert_with(Instant::now).elapsed();
                if CHECKS
                    .get(**sent_ahead)
                    .is_some_and(|&due| elapsed.as_millis() >= due)
                {
                    **sent_ahead += client
                        .socket
                        .try_write(&RESPONSE_START[**sent_ahead..][..1])
                        .unwrap_or(0);
                }
            }
            _ => {}
        }
        if let Err(refusal) = charge.set(client.unscanned().len() + unread) {
            return refusal;
        }
    }
}

/// Whether the client could have closed without the resolver seeing it.
fn is_in_doubt(presence: Presence, unread: usize, unread_body: Option<u64>) -> bool {
    let may_be_stalled = unread >= PAGE && unread_body != Some(unread as u64);
    presence == Presence::HalfClosed || may_be_stalled
}

/// The times at which a waiting buffer is checked: often at first, while it fills, and then twice a
/// second.
pub struct CheckInterval(Duration);

impl Default for CheckInterval {
    fn default() -> Self {
        Self(Duration::from_millis(10))
    }
}

impl CheckInterval {
    /// Waits for the next check.
    pub async fn next(&mut self) {
        sleep(self.0).await;
        self.0 = (self.0 * 2).min(Duration::from_millis(500));
    }
}

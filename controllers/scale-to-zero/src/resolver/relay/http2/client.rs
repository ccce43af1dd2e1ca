//! What the streams of one client's connection share.

use tokio_util::sync::CancellationToken;

use super::{pods::PodConnections, window::Window};
use crate::resolver::relay::origin::ClientOrigin;

/// A client's HTTP/2 connection, as its streams see it.
pub struct ClientConnection {
    pub origin: ClientOrigin,
    pub window: Window,
    pub pods: PodConnections,
    /// Cancelled once the client should connect again, which sends GOAWAY.
    pub go_away: CancellationToken,
}

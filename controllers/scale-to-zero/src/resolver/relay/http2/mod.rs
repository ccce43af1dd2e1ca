//! One client's HTTP/2 connection.
//!
//! Header compression ties the bytes of all streams together, so some of them cannot be answered
//! here while the others go to a pod as they are. The connection therefore ends here, and each
//! stream is relayed on a second one.

mod body;
mod client;
mod pods;
mod stream;
mod window;

use std::{io::Cursor, pin::pin, sync::Arc};

use bytes::Bytes;
use tokio::{
    io::{AsyncReadExt, join},
    time::{Instant, sleep, timeout},
};

use self::{
    client::ClientConnection,
    pods::PodConnections,
    window::{STREAM_LIMIT, STREAM_WINDOW, Window},
};
use super::{
    origin::{ClientOrigin, IDLE_LIMIT},
    peer::Peer,
};

const HEAD_LIMIT: u32 = 64 << 10;

/// Serves streams until the connection ends. GOAWAY loses no request, so it is sent as soon as the
/// client is idle or should connect again.
pub async fn serve(origin: ClientOrigin, client: Peer) {
    let (socket, mut read) = client.into_parts();
    read.shrink_to_fit();
    let (reader, writer) = socket.into_split();
    let window = Window::default();
    let handshake = h2::server::Builder::new()
        .max_concurrent_streams(STREAM_LIMIT)
        .max_header_list_size(HEAD_LIMIT)
        .initial_window_size(STREAM_WINDOW)
        .initial_connection_window_size(window.size())
        .handshake::<_, Bytes>(join(Cursor::new(read).chain(reader), writer));
    let mut time_limit = origin.shared.limits.header_timeout;
    let Ok(Ok(mut connection)) = timeout(time_limit, handshake).await else {
        return;
    };

    let go_away = origin.shared.shutting_down.child_token();
    let client_connection = Arc::new(ClientConnection {
        origin,
        window,
        pods: PodConnections::default(),
        go_away,
    });
    let mut idle = pin!(sleep(time_limit));
    let mut is_going_away = false;
    loop {
        tokio::select! {
            accepted = connection.accept() => {
                let Some(Ok((request, respond))) = accepted else { return };
                tokio::spawn(stream::serve(client_connection.clone(), request, respond));
                time_limit = IDLE_LIMIT;
            }
            size = client_connection.window.resized() => connection.set_target_window_size(size),
            () = client_connection.go_away.cancelled(), if !is_going_away => {
                connection.graceful_shutdown();
                is_going_away = true;
            }
            () = &mut idle => match (connection.has_streams(), is_going_away) {
                (true, _) => {}
                (false, false) => client_connection.go_away.cancel(),
                (false, true) => return,
            },
        }
        idle.as_mut().reset(Instant::now() + time_limit);
    }
}

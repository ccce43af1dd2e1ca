//! Relays a zfs stream between the engine and a TCP server. The connection carries the stream and
//! nothing else, as with OpenEBS's `zfs send | nc` and `nc | zfs recv`.

use std::{io, time::Duration};

use backon::{ConstantBuilder, Retryable};
use quintet::outcome::{Error, Result};
use tokio::{
    io::{AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt},
    net::TcpStream,
    time::{sleep, timeout},
};

use crate::{
    api::{Direction, Reason},
    controller::context::PoolContext,
    engine::Engine,
    metrics::METRICS,
    model::{Flow, Name, RESTORING, Stream},
};

/// How long the server may take to listen. Velero's plugin asks for a restore first, and then listens.
const CONNECT_TIMEOUT: Duration = Duration::from_secs(50);
const CONNECT_PAUSE: Duration = Duration::from_millis(500);
/// How long a stream may stand still.
const IDLE_TIMEOUT: Duration = Duration::from_mins(5);
/// The pause between a backup's last byte and the end of its connection. Velero's plugin drops the
/// data that reaches it together with the end. OpenEBS's `nc` waits as long.
const CLOSE_DELAY: Duration = Duration::from_secs(3);
const BUFFER_SIZE: usize = 128 << 10;

/// Runs the `stream` of the transfer `name` to its end. Returns its length in bytes.
pub(super) async fn run(context: &PoolContext, stream: &Stream, name: &str) -> Result<u64> {
    let Stream {
        volume,
        server,
        flow,
    } = stream;
    let engine = &context.engine;
    match flow {
        Flow::Send { snapshot, base } => {
            let base = base.as_ref().map(|base| format!("{volume}@{base}"));
            send(
                engine,
                &format!("{volume}@{snapshot}"),
                base.as_deref(),
                server,
            )
            .await
        }
        Flow::Receive => {
            // The mark is on the volume, so that it outlasts the controller and the CStorRestore.
            context
                .inventory
                .refresh_after(engine.set(volume, RESTORING, name))
                .await?;
            let bytes = receive(engine, volume, server).await?;
            context
                .inventory
                .refresh_after(engine.set(volume, RESTORING, ""))
                .await?;
            Ok(bytes)
        }
    }
}

async fn send(engine: &Engine, snapshot: &str, base: Option<&str>, server: &str) -> Result<u64> {
    let mut socket = connect(server).await?;
    let (zfs, output) = engine.send(snapshot, base)?;
    let bytes = relay(output, &mut socket, Direction::Backup)
        .await
        .map_err(broken(server))?;
    zfs.finish().await?;

    // A server that closes with data unread resets the connection, so a clean end confirms the backup.
    sleep(CLOSE_DELAY).await;
    socket.shutdown().await.map_err(broken(server))?;
    unless_idle(tokio::io::copy(&mut socket, &mut tokio::io::sink()))
        .await
        .map_err(broken(server))?;
    Ok(bytes)
}

async fn receive(engine: &Engine, volume: &Name, server: &str) -> Result<u64> {
    let socket = connect(server).await?;
    let (zfs, input) = engine.receive(volume)?;
    let relayed = relay(socket, input, Direction::Restore).await;
    // Only zfs can tell a whole stream from one that was cut off.
    match (zfs.finish().await, relayed) {
        (Ok(_), relayed) => Ok(relayed.unwrap_or_default()),
        (Err(refusal), Err(error)) if error.kind() != io::ErrorKind::BrokenPipe => {
            Err(refusal.context(broken(server)(error)))
        }
        (Err(refusal), _) => Err(refusal),
    }
}

async fn connect(server: &str) -> Result<TcpStream> {
    let mut cause = io::Error::from(io::ErrorKind::TimedOut).to_string();
    let attempts = (|| TcpStream::connect(server))
        .retry(
            ConstantBuilder::new()
                .with_delay(CONNECT_PAUSE)
                .without_max_times(),
        )
        .notify(|error, _| cause = error.to_string());
    let Ok(Ok(socket)) = timeout(CONNECT_TIMEOUT, attempts).await else {
        return Err(Error::stall(
            Reason::TransferFailed,
            format!("cannot connect to {server}: {cause}"),
        ));
    };
    // The server then sees a reset, and not an orderly end, if the stream is given up.
    socket.set_zero_linger().map_err(broken(server))?;
    Ok(socket)
}

/// Copies until `from` ends, and returns the number of bytes.
async fn relay(
    mut from: impl AsyncRead + Unpin,
    mut to: impl AsyncWrite + Unpin,
    direction: Direction,
) -> io::Result<u64> {
    let counter = METRICS.transferred_bytes(direction);
    let mut buffer = Vec::with_capacity(BUFFER_SIZE);
    let mut total = 0;
    while unless_idle(from.read_buf(&mut buffer)).await? > 0 {
        unless_idle(to.write_all(&buffer)).await?;
        counter.inc_by(buffer.len() as u64);
        total += buffer.len() as u64;
        buffer.clear();
    }
    Ok(total)
}

async fn unless_idle<T>(io: impl Future<Output = io::Result<T>>) -> io::Result<T> {
    let idle = |_| {
        io::Error::new(
            io::ErrorKind::TimedOut,
            "no data has moved for five minutes",
        )
    };
    timeout(IDLE_TIMEOUT, io).await.map_err(idle)?
}

fn broken(server: &str) -> impl Fn(io::Error) -> Error {
    move |error| {
        Error::stall(
            Reason::TransferFailed,
            format!("the connection to {server} failed: {error}"),
        )
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test(start_paused = true)]
    async fn a_stream_that_stands_still_is_given_up() {
        let (silent, _open) = tokio::io::duplex(1);
        let (full, _unread) = tokio::io::duplex(1);
        for stalled in [
            relay(silent, tokio::io::sink(), Direction::Restore).await,
            relay(tokio::io::repeat(1), full, Direction::Backup).await,
        ] {
            assert_eq!(stalled.unwrap_err().kind(), io::ErrorKind::TimedOut);
        }
    }

    #[tokio::test(start_paused = true)]
    async fn a_server_that_never_listens_is_named() {
        let address = std::net::TcpListener::bind("127.0.0.1:0")
            .unwrap()
            .local_addr()
            .unwrap()
            .to_string();
        assert!(
            connect(&address)
                .await
                .unwrap_err()
                .message
                .starts_with(&format!("cannot connect to {address}"))
        );
    }
}

//! One end of a relayed connection, and how bytes, half-closes and resets get to the other.

use std::{
    future::poll_fn,
    io::{self, ErrorKind},
    task::{Context, Poll},
    time::Duration,
};

use rustix::net::{Shutdown, shutdown, sockopt};
use tokio::{io::Interest, net::TcpStream, time::timeout};

use crate::resolver::socket;

const READ_SIZE: usize = 16 << 10;
/// How long a peer is given to read the resolver's last bytes and close.
const LINGER: Duration = Duration::from_secs(5);

/// A client or a pod.
pub struct Peer {
    pub socket: TcpStream,
    buffer: ReadBuffer,
}

/// What a peer has sent and the other has not been given yet. It holds no memory while it is empty
/// and waits.
#[derive(Default)]
struct ReadBuffer {
    bytes: Vec<u8>,
    /// How many of them have been scanned, and may be passed on.
    scanned: usize,
    has_ended: bool,
    is_end_passed_on: bool,
    is_reset: bool,
}

/// How a connection ends.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Ending {
    Close,
    Reset,
}

impl Peer {
    /// A peer from which nothing has been read.
    pub fn new(socket: TcpStream) -> Self {
        Self {
            socket,
            buffer: ReadBuffer::default(),
        }
    }

    /// The socket, and what has been read from it.
    pub fn into_parts(self) -> (TcpStream, Vec<u8>) {
        (self.socket, self.buffer.bytes)
    }

    /// Waits for more bytes, or for their end. Cancelling it loses nothing.
    pub async fn receive(&mut self) {
        poll_fn(|context| self.buffer.poll_receive(&self.socket, context)).await;
    }

    /// The bytes that have arrived and may not be passed on yet.
    pub fn unscanned(&self) -> &[u8] {
        &self.buffer.bytes[self.buffer.scanned..]
    }

    /// Lets [`transfer`] pass on the first `length` unscanned bytes.
    pub fn mark_scanned(&mut self, length: usize) {
        self.buffer.scanned += length;
    }

    /// Lets [`transfer`] pass on all that has arrived.
    pub fn mark_all_scanned(&mut self) {
        self.buffer.scanned = self.buffer.bytes.len();
    }

    /// Puts `with` in the place of the first `length` unscanned bytes.
    pub fn replace(&mut self, length: usize, with: &[u8]) {
        let start = self.buffer.scanned;
        self.buffer
            .bytes
            .splice(start..start + length, with.iter().copied());
    }

    /// Drops the next bytes that would be passed on, as far as they match `sent`. Returns the part
    /// of `sent` that is still to come.
    pub fn skip<'a>(&mut self, sent: &'a [u8]) -> &'a [u8] {
        let length = sent.len().min(self.buffer.scanned);
        if self.buffer.bytes[..length] != sent[..length] {
            return &[];
        }
        self.buffer.consume(length);
        &sent[length..]
    }

    /// Shrinks the read buffer to what it holds.
    pub fn release_spare_memory(&mut self) {
        self.buffer.bytes.shrink_to_fit();
    }

    /// Whether all that was scanned has been passed on.
    pub fn is_flushed(&self) -> bool {
        self.buffer.scanned == 0
    }

    /// Whether the peer will send no more.
    pub fn has_ended(&self) -> bool {
        self.buffer.has_ended
    }

    /// How the peer's input ended, once all that came before has been passed on.
    pub fn ending(&self) -> Option<Ending> {
        let ending = if self.buffer.is_reset {
            Ending::Reset
        } else {
            Ending::Close
        };
        (self.buffer.has_ended && self.is_flushed()).then_some(ending)
    }

    /// Whether the peer is open and has sent nothing, at this instant.
    pub fn is_quiet(&self) -> bool {
        !self.buffer.has_ended && self.buffer.bytes.is_empty() && !socket::is_readable(&self.socket)
    }

    /// Ends the connection. Closing with unread input would reset it, which can destroy the last
    /// bytes on their way to the peer. So the input is read to its end first.
    pub async fn end(mut self, ending: Ending) {
        if ending == Ending::Reset {
            return self.reset();
        }
        let _ = shutdown(&self.socket, Shutdown::Write);
        let discard = async {
            while !self.buffer.has_ended {
                self.buffer = ReadBuffer::default();
                self.receive().await;
            }
        };
        let _ = timeout(LINGER, discard).await;
    }

    /// Closes the connection with a TCP reset.
    pub fn reset(self) {
        let _ = sockopt::set_socket_linger(&self.socket, Some(Duration::ZERO));
    }
}

/// Takes one step in either direction: a read, a write or a half-close. While `is_client_paused`,
/// the client is not read. Cancelling it loses nothing.
pub async fn transfer(client: &mut Peer, pod: &mut Peer, is_client_paused: bool) {
    tokio::select! {
        sent = client.buffer.step(&client.socket, &pod.socket, is_client_paused) => pod.buffer.is_reset |= sent.is_err(),
        sent = pod.buffer.step(&pod.socket, &client.socket, false) => client.buffer.is_reset |= sent.is_err(),
    }
}

impl ReadBuffer {
    /// Reads from `from`, or passes bytes or a half-close on to `to`. Fails if `to` takes no more.
    /// What `to` sent before that can still be read.
    async fn step(&mut self, from: &TcpStream, to: &TcpStream, is_paused: bool) -> io::Result<()> {
        if self.scanned > 0 {
            let sent = poll_fn(|context| poll_send(to, &self.bytes[..self.scanned], context)).await;
            self.consume(*sent.as_ref().unwrap_or(&self.scanned));
            return sent.map(drop);
        }
        if !self.has_ended && !is_paused {
            poll_fn(|context| self.poll_receive(from, context)).await;
        } else if self.is_reset {
            self.has_ended = true;
        } else if self.has_ended && self.bytes.is_empty() && !self.is_end_passed_on {
            self.is_end_passed_on = true;
            shutdown(to, Shutdown::Write)?;
        } else {
            self.bytes.shrink_to_fit();
            let _ = from.ready(Interest::ERROR).await;
            self.is_reset = true;
        }
        Ok(())
    }

    fn poll_receive(&mut self, from: &TcpStream, context: &mut Context<'_>) -> Poll<()> {
        while let Poll::Ready(ready) = from.poll_read_ready(context) {
            self.bytes.reserve_exact(READ_SIZE);
            match ready.and_then(|()| from.try_read_buf(&mut self.bytes)) {
                Ok(length) => self.has_ended = length == 0,
                Err(error) if error.kind() == ErrorKind::WouldBlock => continue,
                Err(_) => {
                    self.has_ended = true;
                    self.is_reset = true;
                }
            }
            return Poll::Ready(());
        }
        self.bytes.shrink_to_fit();
        Poll::Pending
    }

    fn consume(&mut self, length: usize) {
        self.bytes.drain(..length);
        self.scanned -= length;
    }
}

fn poll_send(to: &TcpStream, bytes: &[u8], context: &mut Context<'_>) -> Poll<io::Result<usize>> {
    loop {
        std::task::ready!(to.poll_write_ready(context))?;
        match to.try_write(bytes) {
            Err(error) if error.kind() == ErrorKind::WouldBlock => {}
            sent => return Poll::Ready(sent),
        }
    }
}

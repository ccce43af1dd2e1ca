//! Netlink's framing: requests, messages and their attributes. See netlink(7).

use std::{io, os::fd::OwnedFd};

use rustix::{
    io::Errno,
    net::{
        AddressFamily, Protocol, RecvFlags, SendFlags, SocketFlags, SocketType, bind,
        netlink::SocketAddrNetlink, recv, send, socket_with,
    },
};

const HEADER_LENGTH: usize = 16;
/// `NLM_F_REQUEST | NLM_F_DUMP`.
const DUMP_REQUEST: u16 = 0x301;
const ERROR: u16 = 2;
const DONE: u16 = 3;
/// The kernel's datagrams are at most this large, unless it is offered a larger buffer.
const DATAGRAM_LIMIT: usize = 8192;

/// A netlink socket. It stays in the network namespace in which it was opened.
pub struct Netlink(OwnedFd);

impl Netlink {
    /// Opens a socket that also receives the multicast `groups`, which are a bit mask. No
    /// `protocol` means routing.
    pub fn open(protocol: Option<Protocol>, groups: u32) -> io::Result<Self> {
        let socket = socket_with(
            AddressFamily::NETLINK,
            SocketType::RAW,
            SocketFlags::CLOEXEC | SocketFlags::NONBLOCK,
            protocol,
        )?;
        bind(&socket, &SocketAddrNetlink::new(0, groups))?;
        Ok(Self(socket))
    }

    /// Asks for a dump, and calls `visit` with the payload of each message. The kernel answers
    /// within the calls, so nothing is waited for.
    pub fn dump(&self, kind: u16, request: &[u8], mut visit: impl FnMut(&[u8])) -> io::Result<()> {
        let length = u32::try_from(HEADER_LENGTH + request.len()).map_err(io::Error::other)?;
        let message = [
            &length.to_ne_bytes()[..],
            &kind.to_ne_bytes(),
            &DUMP_REQUEST.to_ne_bytes(),
            // The sequence number and the sender.
            &[0; 8],
            request,
        ];
        send(&self.0, &message.concat(), SendFlags::empty())?;
        while self.receive(&mut visit)? == Received::More {}
        Ok(())
    }

    /// Calls `visit` with the payload of each multicast message that has arrived, up to `limit`
    /// datagrams. Returns whether the kernel has had to drop some.
    pub fn drain(&self, limit: usize, mut visit: impl FnMut(&[u8])) -> io::Result<bool> {
        let mut has_overflowed = false;
        for _ in 0..limit {
            match self.receive(&mut visit) {
                Ok(_) => {}
                Err(Errno::AGAIN) => break,
                Err(Errno::NOBUFS) => has_overflowed = true,
                Err(error) => return Err(error.into()),
            }
        }
        Ok(has_overflowed)
    }

    /// Reads one datagram.
    fn receive(&self, visit: &mut impl FnMut(&[u8])) -> Result<Received, Errno> {
        let mut buffer = [std::mem::MaybeUninit::uninit(); DATAGRAM_LIMIT];
        let ((datagram, _), _) = recv(&self.0, &mut buffer, RecvFlags::empty())?;
        let mut rest = &*datagram;
        while let Some((kind, payload)) = take_message(&mut rest) {
            if kind != ERROR && kind != DONE {
                visit(payload);
                continue;
            }
            return match field(payload, 0).map_or(0, i32::from_ne_bytes) {
                code if code < 0 => Err(Errno::from_raw_os_error(-code)),
                _ => Ok(Received::End),
            };
        }
        Ok(Received::More)
    }
}

#[derive(PartialEq)]
enum Received {
    More,
    End,
}

/// The `N` bytes at `offset`.
pub fn field<const N: usize>(bytes: &[u8], offset: usize) -> Option<[u8; N]> {
    bytes.get(offset..)?.first_chunk().copied()
}

/// The value of the attribute of the kind `wanted`.
pub fn attribute(mut attributes: &[u8], wanted: u16) -> Option<&[u8]> {
    loop {
        let length = u16::from_ne_bytes(field(attributes, 0)?).into();
        let value = attributes.get(4..length)?;
        if u16::from_ne_bytes(field(attributes, 2)?) == wanted {
            return Some(value);
        }
        attributes = attributes.get(length.next_multiple_of(4)..)?;
    }
}

/// Takes the first message off `datagram`, and returns its kind and its payload.
fn take_message<'a>(datagram: &mut &'a [u8]) -> Option<(u16, &'a [u8])> {
    let length = usize::try_from(u32::from_ne_bytes(field(datagram, 0)?)).ok()?;
    let kind = u16::from_ne_bytes(field(datagram, 4)?);
    let payload = datagram.get(HEADER_LENGTH..length)?;
    *datagram = datagram
        .get(length.next_multiple_of(4)..)
        .unwrap_or_default();
    Some((kind, payload))
}

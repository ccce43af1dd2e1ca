//! Finds pods' network namespaces, among those that the container runtime has mounted in a folder.
//!
//! This is the only code that needs a privilege: to enter a namespace takes `CAP_SYS_ADMIN`.

use std::{
    collections::HashSet,
    fs::{self, File},
    io,
    net::IpAddr,
    os::fd::AsFd,
    path::{Path, PathBuf},
    thread,
};

use rustix::{
    io::Errno,
    thread::{LinkNameSpaceType, move_into_link_name_space},
};

use super::{
    netlink::{Netlink, attribute, field},
    sockets::Sockets,
};

const RTM_GETADDR: u16 = 22;
/// The size of `struct ifaddrmsg`, which the attributes follow.
const MESSAGE_LENGTH: usize = 8;
const IFA_ADDRESS: u16 = 1;
/// On a point-to-point link, this is the link's own address and [`IFA_ADDRESS`] is its peer's.
const IFA_LOCAL: u16 = 2;

/// One pod's network namespace.
pub struct Namespace {
    /// Where it is mounted, for as long as the pod's sandbox lasts.
    pub path: PathBuf,
    pub addresses: Vec<IpAddr>,
    pub sockets: Sockets,
}

/// Opens the namespaces in `folder` that have one of the `wanted` addresses, and are not `known`.
pub fn find(
    folder: &Path,
    wanted: &[IpAddr],
    known: &HashSet<&Path>,
) -> io::Result<Vec<Namespace>> {
    let search = || {
        let mut found = Vec::new();
        for entry in fs::read_dir(folder)? {
            let path = entry?.path();
            if known.contains(path.as_path()) || !enter(&path)? {
                continue;
            }
            let addresses = addresses()?;
            if addresses.iter().any(|address| wanted.contains(address)) {
                found.push(Namespace {
                    path,
                    addresses,
                    sockets: Sockets::open()?,
                });
            }
        }
        Ok(found)
    };
    // The thread ends with the search, so nothing else ever runs in a pod's namespace.
    thread::scope(|scope| scope.spawn(search).join())
        .unwrap_or_else(|_| Err(io::Error::other("the search panicked")))
}

/// Moves the calling thread into the namespace at `path`. Returns false if there is none, as while
/// the runtime is mounting or removing it.
fn enter(path: &Path) -> io::Result<bool> {
    let file = match File::open(path) {
        Err(error) if error.kind() == io::ErrorKind::NotFound => return Ok(false),
        file => file?,
    };
    match move_into_link_name_space(file.as_fd(), Some(LinkNameSpaceType::Network)) {
        Ok(()) => Ok(true),
        Err(Errno::INVAL) => Ok(false),
        Err(error) => Err(error.into()),
    }
}

/// The addresses of the calling thread's namespace.
fn addresses() -> io::Result<Vec<IpAddr>> {
    let mut addresses = Vec::new();
    Netlink::open(None, 0)?.dump(RTM_GETADDR, &[0; MESSAGE_LENGTH], |message| {
        addresses.extend(address(message));
    })?;
    Ok(addresses)
}

fn address(message: &[u8]) -> Option<IpAddr> {
    let attributes = message.get(MESSAGE_LENGTH..)?;
    let bytes = attribute(attributes, IFA_LOCAL).or(attribute(attributes, IFA_ADDRESS))?;
    let ipv6 = field::<16>(bytes, 0).map(IpAddr::from);
    ipv6.or(field::<4>(bytes, 0).map(IpAddr::from))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_own_namespace_has_the_loopback_address() {
        assert!(addresses().unwrap().contains(&[127, 0, 0, 1].into()));
    }

    #[test]
    fn a_file_that_is_no_namespace_is_passed_over() {
        let folder = Path::new(env!("CARGO_MANIFEST_DIR"));
        let found = find(folder, &[[127, 0, 0, 1].into()], &HashSet::new());
        assert_eq!(found.unwrap().len(), 0);
    }
}

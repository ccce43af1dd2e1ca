//! Checks the spec of a transfer, and turns it into the stream to send or to receive.

use quintet::outcome::{Error, Result};

use super::name::Name;
use crate::api::{Direction, Transfer};

/// A zfs stream between a volume and a TCP server, which is usually Velero's plugin.
#[derive(Clone, Debug, PartialEq)]
pub struct Stream {
    pub volume: Name,
    /// The server's `host:port`.
    pub server: String,
    pub flow: Flow,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Flow {
    /// Sends `snapshot`: whole, or what has changed since `base`.
    Send {
        snapshot: Name,
        base: Option<Name>,
    },
    Receive,
}

impl Stream {
    pub fn new(direction: Direction, transfer: &Transfer) -> Result<Self> {
        let (server_field, flow) = match direction {
            Direction::Backup => {
                let is_incremental = !transfer.field("prevSnapName").is_empty();
                let base = is_incremental.then(|| name(transfer, "prevSnapName"));
                let flow = Flow::Send {
                    snapshot: name(transfer, "snapName")?,
                    base: base.transpose()?,
                };
                ("backupDest", flow)
            }
            Direction::Restore => ("restoreSrc", Flow::Receive),
        };
        Ok(Self {
            volume: name(transfer, "volumeName")?,
            server: server(transfer, server_field)?,
            flow,
        })
    }
}

fn name(transfer: &Transfer, field: &str) -> Result<Name> {
    Name::new(&transfer.field(field))
        .map_err(|why| Error::invalid_spec(format!("spec.{field}: {why}")))
}

fn server(transfer: &Transfer, field: &str) -> Result<String> {
    let address = transfer.field(field);
    match address.rsplit_once(':') {
        Some((host, port))
            if !host.is_empty() && !host.contains(['/', ' ']) && port.parse::<u16>().is_ok() =>
        {
            Ok(address)
        }
        _ => Err(Error::invalid_spec(format!(
            "spec.{field} must be HOST:PORT, not {address:.80?}"
        ))),
    }
}

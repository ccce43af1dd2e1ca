//! What one address may use of the log service, so that it cannot starve the others.

use std::{
    collections::HashMap,
    net::IpAddr,
    sync::{Arc, Weak},
};

use tokio::sync::{OwnedSemaphorePermit, Semaphore, SemaphorePermit};
use tonic::Status;

/// The most connections, and the most streams, of one address. Envoy opens one of each for every
/// worker thread and logger.
const STREAMS: usize = 128;
/// The most bytes in messages that have been begun or are being worked on.
const BYTES: usize = 4 << 20;

/// The quota of each address that has a connection.
#[derive(Default)]
pub struct Quotas(HashMap<IpAddr, Weak<Quota>>);

impl Quotas {
    pub fn of(&mut self, peer: IpAddr) -> Arc<Quota> {
        self.0
            .get(&peer)
            .and_then(Weak::upgrade)
            .unwrap_or_else(|| {
                let quota = Arc::default();
                self.0.retain(|_, quota| quota.strong_count() > 0);
                self.0.insert(peer, Arc::downgrade(&quota));
                quota
            })
    }
}

/// What is left to one address.
pub struct Quota {
    connections: Arc<Semaphore>,
    streams: Semaphore,
    bytes: Semaphore,
}

impl Default for Quota {
    fn default() -> Self {
        Self {
            connections: Semaphore::new(STREAMS).into(),
            streams: Semaphore::new(STREAMS),
            bytes: Semaphore::new(BYTES),
        }
    }
}

impl Quota {
    pub fn connection(&self) -> Option<OwnedSemaphorePermit> {
        self.connections.clone().try_acquire_owned().ok()
    }

    pub fn stream(&self) -> Result<SemaphorePermit<'_>, Status> {
        self.streams.try_acquire().map_err(|_| {
            Status::resource_exhausted(format!("an address may have {STREAMS} streams"))
        })
    }

    pub fn bytes(&self, count: u32) -> Result<SemaphorePermit<'_>, Status> {
        self.bytes
            .try_acquire_many(count)
            .map_err(|_| Status::resource_exhausted("too many unfinished messages"))
    }
}

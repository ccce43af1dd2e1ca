//! A client's HTTP/1 connection to a pod. Each client has its own, as it would without the
//! resolver.

use std::{net::SocketAddr, sync::Arc};

use crate::resolver::{
    backend::{Backend, PendingRequest},
    refusal::Refusal,
    relay::peer::Peer,
};

/// The connection to a pod, which is kept from one request to the next.
pub struct PodConnection {
    pub backend: Arc<Backend>,
    pub address: SocketAddr,
    pub peer: Peer,
}

impl PodConnection {
    /// Waits for a pod of `backend`, and keeps the `last` connection if it is still usable.
    pub async fn connect(
        backend: &Arc<Backend>,
        pending: &mut PendingRequest<'_>,
        mut last: Option<Self>,
    ) -> Result<Self, Refusal> {
        last = last.filter(|last| Arc::ptr_eq(&last.backend, backend) && last.is_in_service());
        loop {
            let address = pending
                .address(last.as_ref().map(|last| last.address))
                .await?;
            if let Some(last) = last.take()
                && last.address == address
                && last.peer.is_quiet()
            {
                return Ok(last);
            }
            if let Some(socket) = pending.connect(address).await {
                return Ok(Self {
                    backend: backend.clone(),
                    address,
                    peer: Peer::new(socket),
                });
            }
        }
    }

    /// Takes an idle connection out of `slot` once its pod closes it or sends something.
    pub async fn until_readable(slot: &mut Option<Self>) -> Option<Self> {
        let peer = &mut slot.as_mut()?.peer;
        if !peer.has_ended() {
            peer.receive().await;
        }
        slot.take()
    }

    /// Whether the pod may still get new requests.
    pub fn is_in_service(&self) -> bool {
        self.backend.leads_to(self.address)
    }
}

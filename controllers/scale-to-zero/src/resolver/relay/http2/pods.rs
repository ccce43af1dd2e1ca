//! A client's HTTP/2 connections to pods. Each client has its own, as it would without the
//! resolver.

use std::{collections::HashMap, net::SocketAddr, sync::Arc};

use bytes::Bytes;
use h2::client::SendRequest;
use tokio::{net::TcpStream, sync::Mutex};

use super::window::{STREAM_WINDOW, Window};
use crate::resolver::{
    backend::{Backend, PendingRequest},
    refusal::Refusal,
};

/// One connection for each backend that the client uses, by the backend's resolver port.
#[derive(Default)]
pub struct PodConnections(Mutex<HashMap<u16, Arc<PodConnection>>>);

/// A connection to a pod. It closes once it is dropped and its streams have ended.
pub struct PodConnection {
    pub address: SocketAddr,
    pub sender: SendRequest<Bytes>,
    pub window: Window,
}

impl PodConnections {
    /// Waits for a pod of `backend`, and reuses the other streams' connection if its pod is usable.
    pub async fn connect(
        &self,
        backend: &Backend,
        pending: &mut PendingRequest<'_>,
    ) -> Result<Arc<PodConnection>, Refusal> {
        let port = backend.route().resolver_port;
        loop {
            let address = pending.address(None).await?;
            let mut pods = self.0.lock().await;
            if let Some(pod) = pods.get(&port)
                && backend.leads_to(pod.address)
            {
                return Ok(pod.clone());
            }
            let Some(socket) = pending.connect(address).await else {
                continue;
            };
            match PodConnection::open(address, socket).await {
                Ok(pod) => return Ok(pods.entry(port).insert_entry(Arc::new(pod)).get().clone()),
                Err(_) => pending.failed(address),
            }
        }
    }

    /// Gives `pod` no further streams.
    pub async fn forget(&self, pod: &Arc<PodConnection>) {
        self.0
            .lock()
            .await
            .retain(|_, known| !Arc::ptr_eq(known, pod));
    }
}

impl PodConnection {
    async fn open(address: SocketAddr, socket: TcpStream) -> Result<Self, h2::Error> {
        let window = Window::default();
        let (sender, mut connection) = h2::client::Builder::new()
            .enable_push(false)
            .initial_window_size(STREAM_WINDOW)
            .initial_connection_window_size(window.size())
            .handshake(socket)
            .await?;
        let pod = Self {
            address,
            sender,
            window: window.clone(),
        };
        tokio::spawn(async move {
            loop {
                tokio::select! {
                    _ = &mut connection => return,
                    size = window.resized() => connection.set_target_window_size(size),
                }
            }
        });
        Ok(pod)
    }
}

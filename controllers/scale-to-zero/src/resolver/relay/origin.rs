//! Where a connection came in, and how its requests find their backend.

use std::{net::IpAddr, sync::Arc, time::Duration};

use crate::{
    model::probe_rules::RequestHead,
    resolver::{
        admission::gate::admits, backend::Backend, metrics::METRICS, quota::ServiceQuota,
        refusal::Refusal, shared::Shared, table::BackendTable,
    },
};

/// How long an HTTP connection may be idle. Proxies commonly keep an idle connection for 60
/// seconds, so they close it first.
pub const IDLE_LIMIT: Duration = Duration::from_secs(75);

/// How a listening port finds the backend.
#[derive(Clone)]
pub enum EntryPoint {
    /// The port belongs to one backend.
    Port(Arc<Backend>),
    /// The shared port, where this header of each request names the Service.
    Header(http::HeaderName, Arc<BackendTable>),
}

/// Where a connection came from, and where it came in.
pub struct ClientOrigin {
    pub shared: Arc<Shared>,
    pub entry: EntryPoint,
    pub peer: IpAddr,
}

impl ClientOrigin {
    /// The backend of the whole connection. A connection to the shared port has none.
    pub fn connection_backend(&self) -> Option<&Arc<Backend>> {
        match &self.entry {
            EntryPoint::Port(backend) => Some(backend),
            EntryPoint::Header(..) => None,
        }
    }

    /// The backend of one request. On the shared port, the request names it.
    pub fn request_backend(&self, request: &impl RequestHead) -> Result<Arc<Backend>, Refusal> {
        match &self.entry {
            EntryPoint::Port(backend) => Ok(backend.clone()),
            EntryPoint::Header(header, table) => {
                let name = request
                    .values(header.as_str())
                    .next()
                    .or_else(|| request.authority());
                let backend = name.and_then(|name| table.find(str::from_utf8(name).ok()?));
                METRICS.lookup(backend.is_some());
                backend.ok_or(Refusal::NoRoute)
            }
        }
    }

    /// Whether a request may use `backend`. On any but the shared port, its connection has already
    /// been admitted.
    pub async fn admits_request(&self, backend: &Backend) -> bool {
        self.connection_backend().is_some() || admits(&self.shared, backend, self.peer).await
    }

    /// The quota that the connection itself counts against.
    pub fn connections(&self) -> &Arc<ServiceQuota> {
        match &self.entry {
            EntryPoint::Port(backend) => &backend.service.connections,
            EntryPoint::Header(_, table) => &table.shared_port_connections,
        }
    }

    /// The quota for bytes that belong to no request yet.
    pub fn pages(&self) -> &Arc<ServiceQuota> {
        match &self.entry {
            EntryPoint::Port(backend) => &backend.service.pages,
            EntryPoint::Header(_, table) => &table.shared_port_pages,
        }
    }
}

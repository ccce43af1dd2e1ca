//! The hosts of the controller's ServiceEntries. No application calls them.

use super::host::Import;
use crate::api::Settings;

/// The end of every such host.
pub const DOMAIN: &str = ".quintet.invalid";

/// The hosts of one installation.
pub struct OwnHosts {
    namespace: String,
    domain: String,
}

impl OwnHosts {
    pub fn new(settings: &Settings) -> Self {
        let own = &settings.own_service;
        Self {
            namespace: own.namespace.clone(),
            domain: format!("{}.{}{DOMAIN}", own.name, own.namespace),
        }
    }

    /// Has every HTTP port, and the routes for first calls on them.
    pub fn ports(&self) -> String {
        format!("ports.{}", self.domain)
    }

    /// Its cluster sends an HTTP request to the dialled address, with mTLS.
    pub fn http(&self) -> String {
        format!("http.mtls.{}", self.domain)
    }

    /// Its cluster does the same for a connection to `port`.
    pub fn tcp(&self, port: u16) -> String {
        format!("{port}.mtls.{}", self.domain)
    }

    /// Covers [`Self::http`] and [`Self::tcp`].
    pub fn with_mtls(&self) -> String {
        format!("*.mtls.{}", self.domain)
    }

    /// Its cluster checks that a sidecar can reach the controller.
    pub fn probe(&self) -> String {
        format!("probe.{}", self.domain)
    }

    /// The inverse of [`Self::tcp`].
    pub fn port_of(&self, host: &str) -> Option<u16> {
        let port = host.split('.').next()?.parse().ok()?;
        (host == self.tcp(port)).then_some(port)
    }

    /// The import of one of these hosts.
    pub fn import(&self, host: String) -> Import {
        Import::new(&self.namespace, host)
    }
}

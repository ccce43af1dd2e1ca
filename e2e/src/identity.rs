//! TLS for the servers that tests run.

use std::{net::IpAddr, sync::Arc};

use anyhow::Result;
use rcgen::{CertifiedKey, KeyPair};
use rustls::ServerConfig;
use tokio_rustls::TlsAcceptor;

/// A self-signed certificate for one address, and its key.
pub struct Identity(CertifiedKey<KeyPair>);

impl Identity {
    pub fn new(address: IpAddr) -> Result<Self> {
        Ok(Self(rcgen::generate_simple_self_signed([
            address.to_string()
        ])?))
    }

    /// What a client must trust, as PEM.
    pub fn certificate(&self) -> String {
        self.0.cert.pem()
    }

    pub fn acceptor(&self) -> Result<TlsAcceptor> {
        let key = self
            .0
            .signing_key
            .serialize_der()
            .try_into()
            .map_err(anyhow::Error::msg)?;
        let builder = ServerConfig::builder_with_provider(quintet::net::tls::provider())
            .with_safe_default_protocol_versions()?;
        let config = builder
            .with_no_client_auth()
            .with_single_cert(vec![self.0.cert.der().clone()], key)?;
        Ok(Arc::new(config).into())
    }
}

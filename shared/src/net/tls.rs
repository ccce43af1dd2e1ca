//! TLS for what is not an API server.

use std::sync::Arc;

use rustls::{ClientConfig, ConfigBuilder, RootCertStore, WantsVerifier, crypto::CryptoProvider};

pub fn provider() -> Arc<CryptoProvider> {
    #[expect(
        deprecated,
        reason = "kube already links ring, and one provider is enough"
    )]
    Arc::new(rustls::crypto::ring::default_provider())
}

pub fn client_builder() -> Result<ConfigBuilder<ClientConfig, WantsVerifier>, rustls::Error> {
    ClientConfig::builder_with_provider(provider()).with_safe_default_protocol_versions()
}

pub(crate) fn system_roots() -> RootCertStore {
    let mut roots = RootCertStore::empty();
    roots.add_parsable_certificates(rustls_native_certs::load_native_certs().certs);
    roots
}

pub fn client_with_system_roots() -> Result<ClientConfig, rustls::Error> {
    Ok(client_builder()?
        .with_root_certificates(system_roots())
        .with_no_client_auth())
}

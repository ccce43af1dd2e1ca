//! TLS for servers other than the API server.

use std::{fs, path::Path, sync::Arc};

use rustls::{
    ClientConfig, ConfigBuilder, RootCertStore, WantsVerifier,
    crypto::CryptoProvider,
    pki_types::{CertificateDer, pem::PemObject},
};

/// The cryptography that every connection uses.
pub fn provider() -> Arc<CryptoProvider> {
    #[expect(
        deprecated,
        reason = "kube already links ring, and one provider is enough"
    )]
    Arc::new(rustls::crypto::ring::default_provider())
}

/// Makes [`provider`] the process's default, which is where reqwest looks for one.
pub(super) fn install_provider() {
    // It fails only if a provider is installed already.
    let _ = Arc::unwrap_or_clone(provider()).install_default();
}

/// Starts a client's configuration, which has yet to be told whom to trust.
pub fn client_builder() -> Result<ConfigBuilder<ClientConfig, WantsVerifier>, rustls::Error> {
    ClientConfig::builder_with_provider(provider()).with_safe_default_protocol_versions()
}

/// The CAs that the system trusts.
pub(crate) fn system_roots() -> RootCertStore {
    let mut roots = RootCertStore::empty();
    roots.add_parsable_certificates(rustls_native_certs::load_native_certs().certs);
    roots
}

/// The configuration of a client that trusts the system's CAs and has no certificate of its own.
pub fn client_with_system_roots() -> Result<ClientConfig, rustls::Error> {
    Ok(client_builder()?
        .with_root_certificates(system_roots())
        .with_no_client_auth())
}

/// The configuration of a client that trusts only the CAs in the PEM file at `path`.
pub fn client_with_ca_file(path: &Path) -> anyhow::Result<ClientConfig> {
    let text = fs::read_to_string(path)?;
    let mut roots = RootCertStore::empty();
    for certificate in
        CertificateDer::pem_slice_iter(text.trim_start_matches('\u{feff}').as_bytes())
    {
        roots.add(certificate?)?;
    }
    anyhow::ensure!(!roots.is_empty(), "the file has no PEM certificate");
    Ok(client_builder()?
        .with_root_certificates(roots)
        .with_no_client_auth())
}

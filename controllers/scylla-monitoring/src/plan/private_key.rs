//! A private key that others may have made. rcgen loads only PKCS#8, but scylla-operator writes
//! RSA keys in PKCS#1 and ECDSA keys in SEC1.

use rcgen::{PublicKeyData, SignatureAlgorithm};
use rustls::{
    SignatureScheme,
    pki_types::{PrivateKeyDer, SubjectPublicKeyInfoDer, pem::PemObject},
    sign::Signer,
};
use x509_parser::{prelude::FromDer, x509::SubjectPublicKeyInfo};

const ALGORITHMS: [(SignatureScheme, &SignatureAlgorithm); 3] = [
    (
        SignatureScheme::ECDSA_NISTP256_SHA256,
        &rcgen::PKCS_ECDSA_P256_SHA256,
    ),
    (
        SignatureScheme::ECDSA_NISTP384_SHA384,
        &rcgen::PKCS_ECDSA_P384_SHA384,
    ),
    (SignatureScheme::RSA_PKCS1_SHA256, &rcgen::PKCS_RSA_SHA256),
];

/// A key that rcgen can sign with.
pub struct PrivateKey {
    signer: Box<dyn Signer>,
    algorithm: &'static SignatureAlgorithm,
    info: SubjectPublicKeyInfoDer<'static>,
    public: Vec<u8>,
}

impl PrivateKey {
    /// Loads a key in PEM: P-256, P-384, and RSA of 2048 to 4096 bits.
    pub fn load(pem: &str) -> Option<Self> {
        let provider = quintet::net::tls::provider();
        let key = provider
            .key_provider
            .load_private_key(PrivateKeyDer::from_pem_slice(pem.as_bytes()).ok()?)
            .ok()?;
        let (signer, algorithm) = ALGORITHMS
            .iter()
            .find_map(|&(scheme, algorithm)| Some((key.choose_scheme(&[scheme])?, algorithm)))?;
        let info = SubjectPublicKeyInfoDer::from(key.public_key()?.to_vec());
        let public = SubjectPublicKeyInfo::from_der(&info)
            .ok()?
            .1
            .subject_public_key
            .data
            .to_vec();
        Some(Self {
            signer,
            algorithm,
            info,
            public,
        })
    }

    /// The public key, in the form that a certificate has it in.
    pub fn public_key_info(&self) -> &[u8] {
        &self.info
    }
}

impl PublicKeyData for PrivateKey {
    fn der_bytes(&self) -> &[u8] {
        &self.public
    }

    fn algorithm(&self) -> &'static SignatureAlgorithm {
        self.algorithm
    }
}

impl rcgen::SigningKey for PrivateKey {
    fn sign(&self, message: &[u8]) -> Result<Vec<u8>, rcgen::Error> {
        self.signer
            .sign(message)
            .map_err(|_| rcgen::Error::RemoteKeyError)
    }
}

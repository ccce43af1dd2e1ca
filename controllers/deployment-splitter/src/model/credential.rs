//! How long the credential in a member's kubeconfig lasts, and whose it is.

use base64::{
    Engine,
    prelude::{BASE64_STANDARD, BASE64_URL_SAFE_NO_PAD},
};
use jiff::Timestamp;
use kube::config::AuthInfo;
use quintet::meta::Key;
use secrecy::ExposeSecret;
use serde::Deserialize;
use x509_parser::pem::Pem;

/// A token or a client certificate that says when it ends.
#[derive(Clone, Debug, PartialEq)]
pub struct Credential {
    pub issued: Timestamp,
    pub expires: Timestamp,
    /// The ServiceAccount in the member, if this is the token of one.
    pub account: Option<Key>,
}

#[derive(Deserialize)]
struct Claims {
    #[serde(default)]
    iat: i64,
    exp: i64,
    #[serde(default)]
    sub: String,
}

impl Credential {
    /// The credential of `user` that ends first. `None` if none says when it ends.
    pub fn of(user: &AuthInfo) -> Option<Self> {
        let token = user.token.as_ref().map(ExposeSecret::expose_secret);
        let certificate = user.client_certificate_data.as_deref();
        let both = [
            token.and_then(Self::of_token),
            certificate.and_then(Self::of_certificate),
        ];
        both.into_iter().flatten().min_by_key(|found| found.expires)
    }

    /// Reads a JSON Web Token. Its signature is for the member to check.
    pub fn of_token(token: &str) -> Option<Self> {
        let claims = BASE64_URL_SAFE_NO_PAD
            .decode(token.split('.').nth(1)?)
            .ok()?;
        let Claims { iat, exp, sub } = serde_json::from_slice(&claims).ok()?;
        let account = sub
            .strip_prefix("system:serviceaccount:")
            .and_then(|account| account.split_once(':'))
            .map(|(namespace, name)| Key::new(namespace, name));
        Some(Self {
            issued: Timestamp::from_second(iat).ok()?,
            expires: Timestamp::from_second(exp).ok()?,
            account,
        })
    }

    fn of_certificate(data: &str) -> Option<Self> {
        let text = BASE64_STANDARD.decode(data).ok()?;
        let pem = Pem::iter_from_buffer(&text).next()?.ok()?;
        let certificate = pem.parse_x509().ok()?;
        let validity = certificate.validity();
        Some(Self {
            issued: Timestamp::from_second(validity.not_before.timestamp()).ok()?,
            expires: Timestamp::from_second(validity.not_after.timestamp()).ok()?,
            account: None,
        })
    }
}

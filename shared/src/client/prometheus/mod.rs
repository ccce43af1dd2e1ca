//! A client of Prometheus' query API, and of the servers that imitate it.
//!
//! The address may come from a user's spec. So each address, and each redirect, is checked against
//! an [`AddressPolicy`], and no error quotes a response that is not in Prometheus' own form.

mod address;
mod policy;
mod response;

use std::{sync::Arc, time::Duration};

use http::{HeaderMap, HeaderValue, header};
use http_body_util::{BodyExt, Limited};
use jiff::Timestamp;
use reqwest::{Body, RequestBuilder, Response};
use rustls::ClientConfig;
use serde_json::Value;
use tower::BoxError;
use url::{Url, form_urlencoded};

pub use address::Address;
pub use policy::AddressPolicy;
use policy::{RefuseLocal, Trust};

use crate::{
    net::{http_client_builder, tls},
    outcome::root_cause,
};

const MAX_REDIRECTS: usize = 5;

/// Runs instant queries.
pub struct Client {
    policy: AddressPolicy,
    timeout: Duration,
    max_response_bytes: usize,
    uses_post: bool,
    /// For the servers that the policy names.
    unrestricted: reqwest::Client,
    /// For all other servers. It refuses a name that resolves to a local address.
    remote_only: reqwest::Client,
}

impl Client {
    /// A client whose queries each end within `timeout`, redirects included.
    pub fn new(
        policy: AddressPolicy,
        timeout: Duration,
        max_response_bytes: usize,
    ) -> anyhow::Result<Self> {
        Self::with_tls(
            policy,
            timeout,
            max_response_bytes,
            &tls::client_with_system_roots()?,
        )
    }

    /// Like [`Self::new`], for servers whose CA the system does not trust.
    pub fn with_tls(
        policy: AddressPolicy,
        timeout: Duration,
        max_response_bytes: usize,
        tls: &ClientConfig,
    ) -> anyhow::Result<Self> {
        let builder = || http_client_builder().tls_backend_preconfigured(tls.clone());
        Ok(Self {
            policy,
            timeout,
            max_response_bytes,
            uses_post: false,
            unrestricted: builder().build()?,
            remote_only: builder().dns_resolver(Arc::new(RefuseLocal)).build()?,
        })
    }

    /// Sends queries by POST in place of GET, for those that may be too long for a URL.
    pub fn using_post(self) -> Self {
        Self {
            uses_post: true,
            ..self
        }
    }

    /// The address that the controller was installed with.
    pub fn default_address(&self) -> Option<&Address> {
        self.policy.default.as_ref()
    }

    /// Evaluates `promql` at the present time, and returns the `data` of a complete response.
    /// The request carries `headers` and, unless they have one, the credential for `address`.
    pub async fn query(
        &self,
        address: &Address,
        headers: HeaderMap,
        promql: &str,
    ) -> Result<Value, String> {
        let query = self.follow_redirects(address, headers, promql);
        match tokio::time::timeout(self.timeout, query).await {
            Ok(Ok(data)) => Ok(data),
            // The outer errors quote the URL.
            Ok(Err(error)) => Err(root_cause(&*error)),
            Err(_) => Err(format!("no answer within {:?}", self.timeout)),
        }
    }

    async fn follow_redirects(
        &self,
        address: &Address,
        mut headers: HeaderMap,
        promql: &str,
    ) -> Result<Value, BoxError> {
        if let Some(credential) = self.policy.credential_for(address) {
            let credential = HeaderValue::try_from(credential)
                .map_err(|_| "the header authorization is invalid")?;
            headers
                .try_entry(header::AUTHORIZATION)?
                .or_try_insert(credential)?;
        }
        let form = form_urlencoded::Serializer::new(String::new())
            .append_pair("query", promql)
            .append_pair("time", &format!("{:.0}", Timestamp::now()))
            .finish();
        let mut url = address.query_url();
        let mut body = None;
        if self.uses_post {
            body = Some(form);
        } else {
            url.set_query(Some(&form));
        }

        for _ in 0..=MAX_REDIRECTS {
            let request = self.request(&url, body.clone())?;
            let response = request.headers(headers.clone()).send().await?;
            let location = match response.headers().get(header::LOCATION) {
                Some(location) if response.status().is_redirection() => location.to_str()?,
                _ => return self.read(response).await,
            };
            let next = address::redirected(&url, location)?;
            if next.origin() != url.origin() {
                headers.clear();
            }
            url = next;
        }
        Err("too many redirects".into())
    }

    /// Starts a request for `url`, if the policy allows that address.
    fn request(&self, url: &Url, form: Option<String>) -> Result<RequestBuilder, String> {
        let client = match self.policy.check(url)? {
            Trust::Named => &self.unrestricted,
            Trust::UnlessLocal => &self.remote_only,
        };
        Ok(match form {
            None => client.get(url.clone()),
            Some(form) => client
                .post(url.clone())
                .header(header::CONTENT_TYPE, "application/x-www-form-urlencoded")
                .body(form),
        })
    }

    async fn read(&self, response: Response) -> Result<Value, BoxError> {
        let status = response.status();
        let body = Limited::new(Body::from(response), self.max_response_bytes)
            .collect()
            .await?;
        Ok(response::complete_data(status, &body.to_bytes())?)
    }
}

//! The HTTP layer under every API call. It adds a deadline and a metric, and never retries.

use std::{sync::Arc, time::Duration};

use http::{Request, Response, StatusCode};
use http_body_util::BodyExt;
use kube::{Client, Config, client::Body};
use tokio::sync::Notify;
use tower::BoxError;

use super::{credentials::RenewingClient, retry_after::RetryAfter};
use crate::{outcome::Result, telemetry::METRICS};

/// What all calls of one client share.
struct Transport {
    inner: Arc<RenewingClient>,
    host: String,
    timeout: Duration,
    retry_after: RetryAfter,
    forbidden: Arc<Notify>,
}

/// A client whose calls end within `timeout`, lists included. A watch only has to start by then.
/// `forbidden` is notified of every 403. The client comes with the holder of its credentials.
pub(super) fn client(
    mut config: Config,
    timeout: Duration,
    forbidden: Arc<Notify>,
) -> Result<(Client, Arc<RenewingClient>)> {
    // The queue retries. Retries in the client would outlast reconciles and Leases, uncounted.
    config.default_retry = false;
    let host = host(&config);
    // A password in the server's URL is never sent, but hyper would log it.
    let mut url = config.cluster_url.into_parts();
    url.authority = host.parse().ok();
    config.cluster_url = url
        .try_into()
        .map_err(|error| kube::Error::HttpError(http::Error::from(error)))?;

    let credentials = RenewingClient::new(config)?;
    let transport = Arc::new(Transport {
        inner: credentials.clone(),
        host,
        timeout,
        retry_after: RetryAfter::default(),
        forbidden,
    });
    let service = tower::service_fn(move |request| transport.clone().call(request));
    Ok((Client::new(service, ""), credentials))
}

impl Transport {
    async fn call(self: Arc<Self>, request: Request<Body>) -> Result<Response<Body>, BoxError> {
        let method = request.method().to_string();
        let call = format!("{method} {}", request.uri().path());
        if let Some(refusal) = self.retry_after.refusal(&call) {
            return Ok(refusal);
        }
        let client = self.inner.current();
        let response = match tokio::time::timeout(self.timeout, exchange(&client, request)).await {
            Ok(response) => response,
            Err(_) => Err(format!("{} did not answer within {:?}", self.host, self.timeout).into()),
        };
        let status = response.as_ref().ok().map(Response::status);
        self.count(method, status);
        match status {
            Some(StatusCode::UNAUTHORIZED) => self.inner.expire(),
            Some(StatusCode::FORBIDDEN) => self.forbidden.notify_one(),
            _ => {}
        }
        let response = response?;
        Ok(self
            .retry_after
            .record(&call, &response)
            .unwrap_or(response))
    }

    fn count(&self, method: String, status: Option<StatusCode>) {
        let code = status.as_ref().map_or("<error>", StatusCode::as_str);
        let labels = vec![
            ("code", code.into()),
            ("host", self.host.clone()),
            ("method", method),
        ];
        METRICS.requests.get_or_create(&labels).inc();
    }
}

/// The server's host and port, without the password that its URL may hold.
pub(super) fn host(config: &Config) -> String {
    let authority = config
        .cluster_url
        .authority()
        .map_or("", |authority| authority.as_str());
    authority
        .rsplit_once('@')
        .map_or(authority, |(_, host)| host)
        .into()
}

/// Sends `request` and, unless it starts a watch, reads the whole body, so that the deadline covers
/// the body too.
async fn exchange(client: &Client, request: Request<Body>) -> Result<Response<Body>, BoxError> {
    let is_watch = is_watch(&request);
    let response = client.send(request).await?;
    if is_watch && response.status().is_success() {
        return Ok(response);
    }
    let (head, body) = response.into_parts();
    Ok(Response::from_parts(
        head,
        body.collect().await?.to_bytes().into(),
    ))
}

/// A client that notifies `started` when the server accepts a watch. kube's watcher does not say.
pub(crate) fn reporting_watches(inner: Client, started: Arc<Notify>) -> Client {
    let service = tower::service_fn(move |request: Request<Body>| {
        let inner = inner.clone();
        let started = started.clone();
        async move {
            let is_watch = is_watch(&request);
            let response = inner.send(request).await?;
            if is_watch && response.status().is_success() {
                started.notify_one();
            }
            Ok::<_, kube::Error>(response)
        }
    });
    Client::new(service, "")
}

fn is_watch(request: &Request<Body>) -> bool {
    let query = request.uri().query().unwrap_or_default();
    query.split('&').any(|pair| pair == "watch=true")
}

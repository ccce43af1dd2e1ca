//! The HTTP layer under every API call: a deadline, a count, and no hidden retries.

use std::{sync::Arc, time::Duration};

use http::{Request, Response, StatusCode};
use http_body_util::BodyExt;
use kube::{Client, Config, client::Body};
use tokio::sync::Notify;
use tower::BoxError;

use crate::{
    client::{credentials::RenewingClient, retry_after::RetryAfter},
    outcome::Result,
    telemetry::metrics::METRICS,
};

/// A client whose calls end within `deadline`, lists included. A watch must only start by then.
/// `refused` is notified of every 403.
pub(crate) fn client(
    mut config: Config,
    deadline: Duration,
    refused: Arc<Notify>,
) -> Result<Client> {
    // The queue retries. Retries down here would outlast passes and leases, and go uncounted.
    config.default_retry = false;
    let host = host(&config);
    // A password in the server's URL is never sent, but hyper would log it.
    let mut url = config.cluster_url.into_parts();
    url.authority = host.parse().ok();
    config.cluster_url = url
        .try_into()
        .map_err(|error| kube::Error::HttpError(http::Error::from(error)))?;
    let inner = RenewingClient::new(config)?;
    let pauses = Arc::new(RetryAfter::default());
    let service = tower::service_fn(move |request: Request<Body>| {
        let inner = inner.clone();
        let host = host.clone();
        let refused = refused.clone();
        let pauses = pauses.clone();
        async move {
            let method = request.method().to_string();
            let call = format!("{} {}", request.method(), request.uri().path());
            if let Some(refusal) = pauses.refusal(&call) {
                return Ok(refusal);
            }
            let response = tokio::time::timeout(deadline, exchange(&inner.current(), request))
                .await
                .unwrap_or_else(|_| {
                    Err(format!("{host} did not answer within {deadline:?}").into())
                });
            let status = response.as_ref().ok().map(Response::status);
            match status {
                Some(StatusCode::UNAUTHORIZED) => inner.expire(),
                Some(StatusCode::FORBIDDEN) => refused.notify_one(),
                _ => {}
            }
            let code =
                status.map_or_else(|| "<error>".to_owned(), |status| status.as_str().to_owned());
            METRICS
                .requests
                .get_or_create(&vec![("code", code), ("host", host), ("method", method)])
                .inc();
            response.map(|response| pauses.heed(&call, &response).unwrap_or(response))
        }
    });
    Ok(Client::new(service, ""))
}

/// The server's host and port, without the password that its URL may hold.
pub(crate) fn host(config: &Config) -> String {
    config
        .cluster_url
        .authority()
        .and_then(|authority| authority.as_str().rsplit('@').next())
        .unwrap_or_default()
        .into()
}

async fn exchange(client: &Client, request: Request<Body>) -> Result<Response<Body>, BoxError> {
    let streams = is_watch(&request);
    let response = client.send(request).await?;
    if streams && response.status().is_success() {
        return Ok(response);
    }
    let (head, body) = response.into_parts();
    Ok(Response::from_parts(
        head,
        body.collect().await?.to_bytes().into(),
    ))
}

/// Tells `started` when the server accepts a watch, which kube's watcher keeps to itself.
pub(crate) fn reporting_watches(inner: Client, started: Arc<Notify>) -> Client {
    let service = tower::service_fn(move |request: Request<Body>| {
        let inner = inner.clone();
        let started = started.clone();
        async move {
            let watches = is_watch(&request);
            let response = inner.send(request).await?;
            if watches && response.status().is_success() {
                started.notify_one();
            }
            Ok::<_, kube::Error>(response)
        }
    });
    Client::new(service, "")
}

fn is_watch(request: &Request<Body>) -> bool {
    request
        .uri()
        .query()
        .is_some_and(|query| query.split('&').any(|pair| pair == "watch=true"))
}

//! The Prometheus trigger.

use std::{net::SocketAddr, sync::Arc, time::Duration};

use http::{HeaderMap, HeaderName, HeaderValue, Request, header};
use http_body_util::Empty;
use jiff::Timestamp;
use percent_encoding::{NON_ALPHANUMERIC, utf8_percent_encode};
use quintet::{
    client::prometheus::complete_data,
    net::tls,
    outcome::{Error, Result},
};
use rustls::ClientConfig;
use tokio::net::{TcpStream, lookup_host};

use super::address::{AddressPolicy, QUERY_PATH, Url};
use crate::{
    fetch::{Failure, Fetched, fetch},
    model::prometheus_trigger::{Metadata, is_below, sole_sample},
};

const QUERY_LIMIT: Duration = Duration::from_secs(5);
const RESPONSE_LIMIT: usize = 64 * 1024;
const REDIRECT_LIMIT: usize = 5;

pub struct Prometheus {
    policy: AddressPolicy,
    tls: Arc<ClientConfig>,
}

impl Prometheus {
    pub fn new(policy: AddressPolicy) -> Result<Self, rustls::Error> {
        Ok(Self {
            policy,
            tls: Arc::new(tls::client_with_system_roots()?),
        })
    }

    /// Whether the trigger's value is below its threshold.
    pub async fn is_idle(&self, metadata: &Metadata, cooldown: Duration) -> Result<bool> {
        let threshold = metadata.threshold()?;
        let address = match metadata.server_address() {
            Some(address) => Url::of_server(address),
            None => self
                .policy
                .default
                .clone()
                .ok_or("it is missing, and the controller has no --prometheus-address"),
        };
        let address =
            address.map_err(|why| Error::invalid_spec(why).context("metadata.serverAddress"))?;
        let headers = self.headers(&address, metadata)?;
        let ask = async |what: &str, query: &str| {
            let answer =
                tokio::time::timeout(QUERY_LIMIT, self.query(&address, headers.clone(), query))
                    .await;
            let answer =
                answer.unwrap_or_else(|_| Err(format!("no answer within {QUERY_LIMIT:?}").into()));
            answer.map_err(|why| {
                Error::wait(
                    "TriggerFailed",
                    format!("cannot ask Prometheus for {what}: {why}"),
                )
            })
        };

        // A Prometheus that was down saw no traffic, whether or not there was any.
        if ask(
            "its uptime, by metadata.uptimeFilter",
            &metadata.uptime_query(cooldown),
        )
        .await?
        .total_cmp(&1.0)
        .is_ne()
        {
            let message = format!(
                "{} has not been 1 for a whole cooldown, so no sleep starts; metadata.uptimeFilter must pick the series \
                 with which Prometheus scrapes itself",
                metadata.uptime_series()
            );
            return Err(Error::wait("PrometheusNotUp", message));
        }
        Ok(is_below(
            ask("metadata.query", &metadata.query).await?,
            threshold,
        ))
    }

    fn headers(&self, address: &Url, metadata: &Metadata) -> Result<HeaderMap> {
        let credential = self
            .policy
            .credential_for(address)
            .or(address.basic_auth.as_deref());
        let mut headers = HeaderMap::new();
        for (name, value) in credential
            .map(|value| ("authorization", value.into()))
            .into_iter()
            .chain(metadata.headers())
        {
            let header = HeaderName::try_from(name)
                .ok()
                .zip(HeaderValue::try_from(value).ok());
            header
                .and_then(|(name, value)| headers.try_insert(name, value).ok())
                .ok_or_else(|| Error::invalid_spec(format!("the header {name} is invalid")))?;
        }
        Ok(headers)
    }

    async fn query(
        &self,
        address: &Url,
        mut headers: HeaderMap,
        query: &str,
    ) -> Result<f64, Failure> {
        let query = utf8_percent_encode(query, NON_ALPHANUMERIC);
        let target = format!(
            "{}{QUERY_PATH}?query={query}&time={:.0}",
            address.target,
            Timestamp::now()
        );
        let mut url = Url {
            target,
            ..address.clone()
        };
        for _ in 0..=REDIRECT_LIMIT {
            let answer = self.get(&url, &headers).await?;
            let status = answer.response.status();
            let location = answer.response.headers().get(header::LOCATION);
            let next = match location {
                Some(location) if status.is_redirection() => url.redirected(location.to_str()?)?,
                _ => {
                    return Ok(sole_sample(&complete_data(
                        status,
                        &answer.body(RESPONSE_LIMIT).await?,
                    )?)?);
                }
            };
            if !next.is_same_server(&url) {
                headers.clear();
            }
            url = next;
        }
        Err("too many redirects".into())
    }

    /// Dials the very addresses that were checked, so a name cannot change its answer in between.
    async fn get(&self, url: &Url, headers: &HeaderMap) -> Result<Fetched, Failure> {
        // What the allowlist refuses is not even looked up.
        self.policy.check(url, &[])?;
        let resolved: Vec<SocketAddr> = lookup_host((url.host.as_str(), url.port)).await?.collect();
        self.policy.check(
            url,
            &resolved.iter().map(SocketAddr::ip).collect::<Vec<_>>(),
        )?;
        let mut request = Request::get(&url.target).body(Empty::new())?;
        request.headers_mut().clone_from(headers);
        request
            .headers_mut()
            .try_insert(header::HOST, url.authority.parse()?)?;
        let tls = if url.tls {
            Some((self.tls.clone(), url.host.clone().try_into()?))
        } else {
            None
        };
        fetch(TcpStream::connect(resolved.as_slice()).await?, tls, request).await
    }
}

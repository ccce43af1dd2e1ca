//! Asks Prometheus what a caller called before we were listening.

use std::{collections::BTreeSet, error::Error, time::Duration};

use bytes::Bytes;
use http::{Request, Uri, header::CONTENT_TYPE};
use http_body_util::{BodyExt, Full, Limited};
use hyper_rustls::{HttpsConnector, HttpsConnectorBuilder};
use hyper_util::{
    client::legacy::{Client, connect::HttpConnector},
    rt::TokioExecutor,
};
use parking_lot::Mutex;
use quintet::client::prometheus::complete_data;
use tokio::time::{Instant, timeout};

pub const RETRY_PAUSE: Duration = Duration::from_mins(1);
const QUERY_LIMIT: Duration = Duration::from_secs(20);
const ANSWER_LIMIT: usize = 4 << 20;

pub struct Prometheus {
    client: Client<HttpsConnector<HttpConnector>, Full<Bytes>>,
    query_url: Uri,
    window: Duration,
    /// A server that is down must not hold up one pass for each caller.
    last_failure: Mutex<Option<(Instant, String)>>,
}

/// Parses a server's address, and returns the URL of its query API.
pub fn parse_address(address: &str) -> Result<Uri, String> {
    if address.contains(['?', '#', '@']) {
        return Err("must be an http or https URL with no credentials and no query".into());
    }
    quintet::parse::parse_url(
        &format!("{}/api/v1/query", address.trim().trim_end_matches('/')),
        "http",
    )
}

impl Prometheus {
    pub fn new(query_url: Uri, window: Duration) -> anyhow::Result<Self> {
        let tls = quintet::net::tls::client_with_system_roots()?;
        let connector = HttpsConnectorBuilder::new()
            .with_tls_config(tls)
            .https_or_http()
            .enable_http1()
            .build();
        let client = Client::builder(TokioExecutor::new()).build(connector);
        Ok(Self {
            client,
            query_url,
            window,
            last_failure: Mutex::default(),
        })
    }

    /// Each `destination_service` of these workloads: a host after routing, or a miss's Host header.
    pub async fn destinations(
        &self,
        namespace: &str,
        workloads: &BTreeSet<Box<str>>,
    ) -> Result<Vec<String>, String> {
        if let Some((_, why)) = self
            .last_failure
            .lock()
            .as_ref()
            .filter(|(when, _)| when.elapsed() < RETRY_PAUSE)
        {
            return Err(why.clone());
        }
        // Names of objects and values of labels have no special character but the dot.
        let workloads = workloads
            .iter()
            .map(|name| name.replace('.', "[.]"))
            .collect::<Vec<_>>()
            .join("|");
        let series = format!(
            r#"{{__name__=~"istio_requests_total|istio_tcp_connections_opened_total",reporter="source",source_workload_namespace="{namespace}",source_workload=~"{workloads}"}}"#
        );
        let query = format!(
            "group by (destination_service) (last_over_time({series}[{}ms]))",
            self.window.as_millis()
        );
        let answer = timeout(QUERY_LIMIT, self.ask(&query))
            .await
            .unwrap_or_else(|elapsed| Err(elapsed.into()));
        answer.map_err(|error| {
            let why = format!(
                "cannot query {}: {}",
                self.query_url,
                quintet::outcome::Error::caused_by("", &*error)
            );
            self.last_failure
                .lock()
                .insert((Instant::now(), why))
                .1
                .clone()
        })
    }

    async fn ask(&self, query: &str) -> Result<Vec<String>, Box<dyn Error + Send + Sync>> {
        let form = form_urlencoded::Serializer::new(String::new())
            .append_pair("query", query)
            .finish();
        let request = Request::post(&self.query_url)
            .header(CONTENT_TYPE, "application/x-www-form-urlencoded");
        let (head, body) = self
            .client
            .request(request.body(form.into())?)
            .await?
            .into_parts();
        let data = complete_data(
            head.status,
            &Limited::new(body, ANSWER_LIMIT).collect().await?.to_bytes(),
        )?;
        let series = data["result"]
            .as_array()
            .ok_or("the answer is not a query's result")?;
        Ok(series
            .iter()
            .filter_map(|it| it["metric"]["destination_service"].as_str())
            .map(Into::into)
            .collect())
    }
}

#[cfg(test)]
mod tests {
    proptest::proptest! {
        #[test]
        fn any_address_is_refused_or_leads_to_the_query_api(address in "(https?://)?(a|::1|[\\[\\]:@/?#é]|[0-9]{1,6}){0,6}") {
            let is_sound = |url: http::Uri| url.path().ends_with("/api/v1/query") && !url.to_string().contains('@');
            assert!(super::parse_address(&address).ok().is_none_or(is_sound));
        }
    }
}

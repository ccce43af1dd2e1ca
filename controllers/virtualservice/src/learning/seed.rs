//! Asks Prometheus what a caller called before the controller received its logs.

use std::{collections::BTreeSet, time::Duration};

use http::HeaderMap;
use parking_lot::Mutex;
use quintet::{
    client::prometheus::{Address, AddressPolicy, Client},
    parse::parse_url,
};
use tokio::time::Instant;

/// How long Prometheus is left alone after a failure.
pub const RETRY_PAUSE: Duration = Duration::from_mins(1);
const QUERY_TIMEOUT: Duration = Duration::from_secs(20);
const MAX_RESPONSE_BYTES: usize = 4 << 20;

/// The Prometheus that has Istio's metrics.
pub struct Seeder {
    client: Client,
    address: Address,
    /// How far back a query looks.
    window: Duration,
    /// Remembered so that a server that is down does not hold up a reconcile of each caller.
    last_failure: Mutex<Option<Failure>>,
}

struct Failure {
    at: Instant,
    message: String,
}

/// Parses `--prometheus-address`. The scheme defaults to `http`, and credentials are refused.
pub fn parse_address(text: &str) -> Result<Address, String> {
    if text.contains(['?', '#', '@']) {
        return Err("must be an http or https URL with no credentials and no query".into());
    }
    Ok(parse_url(text, "http")?.to_string().parse()?)
}

impl Seeder {
    pub fn new(address: Address, window: Duration) -> anyhow::Result<Self> {
        let policy = AddressPolicy {
            default: Some(address.clone()),
            ..AddressPolicy::default()
        };
        Ok(Self {
            client: Client::new(policy, QUERY_TIMEOUT, MAX_RESPONSE_BYTES)?.using_post(),
            address,
            window,
            last_failure: Mutex::default(),
        })
    }

    /// Each `destination_service` of these workloads: a host after routing, or a first call's Host
    /// header.
    pub async fn destinations(
        &self,
        namespace: &str,
        workloads: &BTreeSet<Box<str>>,
    ) -> Result<Vec<String>, String> {
        if let Some(failure) = &*self.last_failure.lock()
            && failure.at.elapsed() < RETRY_PAUSE
        {
            return Err(failure.message.clone());
        }
        let query = query(namespace, workloads, self.window);
        self.ask(&query).await.map_err(|why| {
            let message = format!("cannot query {}: {why}", self.address);
            *self.last_failure.lock() = Some(Failure {
                at: Instant::now(),
                message: message.clone(),
            });
            message
        })
    }

    async fn ask(&self, query: &str) -> Result<Vec<String>, String> {
        let data = self
            .client
            .query(&self.address, HeaderMap::new(), query)
            .await?;
        let all_series = data["result"]
            .as_array()
            .ok_or("the answer is not a query's result")?;
        let destinations = all_series
            .iter()
            .filter_map(|series| series["metric"]["destination_service"].as_str());
        Ok(destinations.map(Into::into).collect())
    }
}

fn query(namespace: &str, workloads: &BTreeSet<Box<str>>, window: Duration) -> String {
    // Names of objects and values of labels have no special character but the dot.
    let patterns: Vec<String> = workloads
        .iter()
        .map(|name| name.replace('.', "[.]"))
        .collect();
    let workloads = patterns.join("|");
    let series = format!(
        r#"{{__name__=~"istio_requests_total|istio_tcp_connections_opened_total",reporter="source",source_workload_namespace="{namespace}",source_workload=~"{workloads}"}}"#
    );
    format!(
        "group by (destination_service) (last_over_time({series}[{}ms]))",
        window.as_millis()
    )
}

#[cfg(test)]
mod tests {
    use super::parse_address;

    #[test]
    fn an_address_defaults_to_http_and_takes_no_credentials() {
        let address = parse_address("prometheus:9090/base/").unwrap();
        assert_eq!(
            address.to_string(),
            "http://prometheus:9090/base/api/v1/query"
        );
        assert!(parse_address("https://user:secret@prometheus").is_err());
    }

    proptest::proptest! {
        #[test]
        fn any_address_is_refused_or_leads_to_the_query_api(address in "(https?://)?(a|::1|[\\[\\]:@/?#é]|[0-9]{1,6}){0,6}") {
            if let Ok(address) = parse_address(&address) {
                let url = address.to_string();
                assert!(url.ends_with("/api/v1/query") && !url.contains('@'));
            }
        }
    }
}

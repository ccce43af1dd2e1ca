//! Asks Prometheus what a caller called before the controller received its logs.

use std::{
    collections::BTreeSet,
    fs,
    path::{Path, PathBuf},
    time::Duration,
};

use anyhow::Context;

use http::{HeaderMap, HeaderValue, header::AUTHORIZATION};
use parking_lot::Mutex;
use quintet::{
    client::prometheus::{Address, AddressPolicy, Client},
    net::tls,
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
    /// Read for each query, since a token may be renewed.
    authorization_file: Option<PathBuf>,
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
    pub fn new(
        address: Address,
        window: Duration,
        authorization_file: Option<PathBuf>,
        ca_file: Option<&Path>,
    ) -> anyhow::Result<Self> {
        let policy = AddressPolicy {
            default: Some(address.clone()),
            ..AddressPolicy::default()
        };
        let tls = match ca_file {
            Some(path) => tls::client_with_ca_file(path)
                .with_context(|| format!("--prometheus-ca-file={}", path.display()))?,
            None => tls::client_with_system_roots()?,
        };
        Ok(Self {
            client: Client::with_tls(policy, QUERY_TIMEOUT, MAX_RESPONSE_BYTES, &tls)?.using_post(),
            address,
            authorization_file,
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
        let mut headers = HeaderMap::new();
        if let Some(path) = &self.authorization_file {
            let header = fs::read_to_string(path)
                .map_err(|error| error.to_string())
                .and_then(|text| authorization(&text));
            headers.insert(
                AUTHORIZATION,
                header.map_err(|why| format!("{}: {why}", path.display()))?,
            );
        }
        let data = self.client.query(&self.address, headers, query).await?;
        let all_series = data["result"]
            .as_array()
            .ok_or("the answer is not a query's result")?;
        let destinations = all_series
            .iter()
            .filter_map(|series| series["metric"]["destination_service"].as_str());
        Ok(destinations.map(Into::into).collect())
    }
}

/// Reads the value of an Authorization header, or a bearer token alone. The error never quotes it.
fn authorization(text: &str) -> Result<HeaderValue, String> {
    let words: Vec<&str> = text
        .trim_start_matches('\u{feff}')
        .split_whitespace()
        .collect();
    let value = match words[..] {
        [token] if !token.contains(':') => format!("Bearer {token}"),
        [scheme, credential] if !scheme.contains(':') => format!("{scheme} {credential}"),
        _ => {
            return Err(
                "must hold a token, or a scheme and a credential, as in `Basic dXNlcjpwYXNz`"
                    .into(),
            );
        }
    };
    let mut header = HeaderValue::try_from(value).map_err(|error| error.to_string())?;
    header.set_sensitive(true);
    Ok(header)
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
    use super::{authorization, parse_address};

    #[test]
    fn a_credential_is_read_as_editors_save_it_and_is_never_quoted() {
        for text in ["t0ken", "t0ken\n", "\u{feff}Bearer  t0ken\r\n"] {
            assert_eq!(authorization(text).unwrap(), "Bearer t0ken");
        }
        for text in ["", "user:t0ken", "Authorization: Bearer t0ken"] {
            assert!(!authorization(text).unwrap_err().contains("t0ken"));
        }
    }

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

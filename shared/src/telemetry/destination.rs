//! Where traces go, by OpenTelemetry's variables. Its SDK reads those for headers, compression and sampling itself.

use std::{num::NonZeroU64, time::Duration};

use anyhow::{anyhow, bail};
use http::Uri;

use crate::parse::{parse_bool, parse_list, parse_url};

const DEFAULT_TIMEOUT: Duration = Duration::from_secs(10);

/// An OTLP receiver, and how to reach it.
#[derive(Debug)]
pub(super) struct Destination {
    pub protocol: Protocol,
    pub url: Uri,
    pub timeout: Duration,
    /// The file of the CAs to trust, in place of the system's.
    pub certificate: Option<String>,
    /// The files of the client's certificate and key.
    pub identity: Option<(String, String)>,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Protocol {
    Grpc,
    HttpProtobuf,
}

impl Destination {
    /// `None` if traces are not wanted. `variable` gives the value of each one that is set and not empty.
    pub fn read(variable: impl Fn(&str) -> Option<String>) -> anyhow::Result<Option<Self>> {
        let for_traces = |name: &str| variable(&format!("OTEL_EXPORTER_OTLP_TRACES_{name}"));
        let setting = |name: &str| {
            for_traces(name).or_else(|| variable(&format!("OTEL_EXPORTER_OTLP_{name}")))
        };
        let is_true =
            |value: Option<String>| value.is_some_and(|value| parse_bool(&value) == Ok(true));

        let exporters = variable("OTEL_TRACES_EXPORTER")
            .unwrap_or_default()
            .to_ascii_lowercase();
        let exporters =
            parse_list(&exporters).map_err(|why| anyhow!("OTEL_TRACES_EXPORTER {why}"))?;
        let names = |wanted: &str| exporters.iter().any(|exporter| exporter == wanted);
        if is_true(variable("OTEL_SDK_DISABLED")) || names("none") {
            return Ok(None);
        }
        if !exporters.is_empty() && !names("otlp") {
            bail!("OTEL_TRACES_EXPORTER must be otlp or none");
        }
        let protocol = match setting("PROTOCOL")
            .map(|name| name.to_ascii_lowercase())
            .as_deref()
        {
            None | Some("grpc") => Protocol::Grpc,
            Some("http/protobuf") => Protocol::HttpProtobuf,
            Some(_) => bail!("OTEL_EXPORTER_OTLP_PROTOCOL must be grpc or http/protobuf"),
        };
        let mut endpoint = match (setting("ENDPOINT"), protocol) {
            (Some(endpoint), _) => endpoint,
            (None, _) if !names("otlp") => return Ok(None),
            (None, Protocol::Grpc) => "http://localhost:4317".into(),
            (None, Protocol::HttpProtobuf) => "http://localhost:4318".into(),
        };
        if protocol == Protocol::HttpProtobuf && for_traces("ENDPOINT").is_none() {
            endpoint = format!("{}/v1/traces", endpoint.trim_end_matches('/'));
        }
        let scheme = if is_true(setting("INSECURE")) {
            "http"
        } else {
            "https"
        };
        let millis: Option<NonZeroU64> = setting("TIMEOUT").and_then(|text| text.parse().ok());
        Ok(Some(Self {
            protocol,
            url: parse_url(&endpoint, scheme).map_err(|why| anyhow!("the OTLP endpoint {why}"))?,
            timeout: millis.map_or(DEFAULT_TIMEOUT, |millis| {
                Duration::from_millis(millis.get())
            }),
            certificate: setting("CERTIFICATE"),
            identity: setting("CLIENT_CERTIFICATE").zip(setting("CLIENT_KEY")),
        }))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// `variables` are `NAME=value` pairs, in which `~` stands for the exporter's prefix.
    fn url(variables: &str) -> anyhow::Result<Option<String>> {
        let variables = variables.replace('~', "OTEL_EXPORTER_OTLP_");
        let variable = |name: &str| {
            variables
                .split(' ')
                .find_map(|pair| pair.strip_prefix(name)?.strip_prefix('='))
        };
        Ok(Destination::read(|name| variable(name).map(Into::into))?
            .map(|destination| destination.url.to_string()))
    }

    #[test]
    fn the_variables_mean_what_the_specification_says() {
        for (variables, expected) in [
            ("", None),
            ("~ENDPOINT=https://a:4317", Some("https://a:4317/")),
            ("~ENDPOINT=a:4317", Some("https://a:4317/")),
            ("~ENDPOINT=a:4317 ~INSECURE=TRUE", Some("http://a:4317/")),
            ("~ENDPOINT=https://a ~INSECURE=true", Some("https://a/")),
            (
                "~ENDPOINT=http://a ~TRACES_ENDPOINT=http://b",
                Some("http://b/"),
            ),
            (
                "~ENDPOINT=http://a/base/ ~PROTOCOL=http/protobuf",
                Some("http://a/base/v1/traces"),
            ),
            (
                "~TRACES_ENDPOINT=http://a/own ~TRACES_PROTOCOL=http/protobuf",
                Some("http://a/own"),
            ),
            ("OTEL_TRACES_EXPORTER=otlp", Some("http://localhost:4317/")),
            ("~ENDPOINT=http://a OTEL_SDK_DISABLED=True", None),
            ("~ENDPOINT=http://a OTEL_TRACES_EXPORTER=none", None),
        ] {
            assert_eq!(url(variables).unwrap().as_deref(), expected, "{variables}");
        }
        for variables in [
            "~ENDPOINT=ftp://a",
            "~ENDPOINT=a ~PROTOCOL=smoke",
            "OTEL_TRACES_EXPORTER=zipkin",
        ] {
            assert!(url(variables).is_err(), "{variables}");
        }
    }
}

//! Rewrites the fields that people type in many ways into the one form that Prometheus, Grafana or
//! an Ingress accepts.

use std::{fmt::Display, num::NonZeroU16};

use k8s_openapi::apimachinery::pkg::util::intstr::IntOrString;
use quintet::{
    outcome::{Error, Result},
    parse::{parse_duration, parse_host, parse_name, parse_url},
};

use crate::api::spec::{Alertmanager, ExposeOptions, Grafana, Prometheus};

/// Rewrites Prometheus' fields, and fails on the first that cannot be read.
pub fn prometheus(prometheus: &mut Prometheus) -> Result<()> {
    domains("prometheus", prometheus.expose_options.as_mut())?;
    if let Some(retention) = &mut prometheus.retention {
        *retention = read("prometheus.retention", retention, parse_retention)?;
    }
    let Some(Alertmanager {
        name,
        namespace,
        port,
    }) = &mut prometheus.alertmanager
    else {
        return Ok(());
    };
    *name = read("prometheus.alertmanager.name", name, |name| {
        parse_name(name).map_err(
            |_| "must be the name of a Service alone; its namespace and port have their own fields",
        )
    })?;
    namespace.take_if(|namespace| namespace.is_empty());
    if let Some(namespace) = namespace {
        *namespace = read("prometheus.alertmanager.namespace", namespace, parse_name)?;
    }
    let given = match port {
        Some(IntOrString::Int(number)) => number.to_string(),
        Some(IntOrString::String(text)) => text.clone(),
        None => return Ok(()),
    };
    *port = Some(read("prometheus.alertmanager.port", &given, parse_port)?);
    Ok(())
}

/// Rewrites Grafana's fields, and fails on the first that cannot be read.
pub fn grafana(grafana: &mut Grafana) -> Result<()> {
    domains("grafana", grafana.expose_options.as_mut())?;
    for datasource in grafana.datasources.iter_mut().flatten() {
        // The error does not quote the URL, which may hold a password. Like Grafana, this reads a
        // missing scheme as http.
        parse_url(&datasource.url, "http").map_err(|why| {
            Error::invalid_spec(format!("spec.components.grafana.datasources[0].url {why}"))
        })?;
        datasource.url = datasource.url.trim().into();
    }
    Ok(())
}

fn domains(component: &str, options: Option<&mut ExposeOptions>) -> Result<()> {
    let ingress = options.and_then(|options| options.web_interface.as_mut()?.ingress.as_mut());
    let ingress = ingress.filter(|ingress| ingress.disabled != Some(true));
    let field = format!("{component}.exposeOptions.webInterface.ingress.dnsDomains");
    for domain in ingress
        .and_then(|ingress| ingress.dns_domains.as_mut())
        .into_iter()
        .flatten()
    {
        *domain = read(&field, domain, |domain| match domain.strip_prefix("*.") {
            Some(parent) => parse_host(parent).map(|parent| format!("*.{parent}")),
            None => parse_host(domain),
        })?;
    }
    Ok(())
}

/// Parses the `value` of a `field` of `spec.components`.
fn read<T, E: Display>(
    field: &str,
    value: &str,
    parse: impl Fn(&str) -> Result<T, E>,
) -> Result<T> {
    parse(value.trim()).map_err(|why| {
        let quoted: String = value.chars().take(80).collect();
        Error::invalid_spec(format!("spec.components.{field} has {quoted:?}, but {why}"))
    })
}

/// Reads a retention. Prometheus' own notation is kept as it is, since it can exceed a year.
fn parse_retention(text: &str) -> Result<String, String> {
    const UNITS: [char; 6] = ['y', 'w', 'd', 'h', 'm', 's'];
    let is_term = |term: &str| {
        term.strip_suffix(UNITS)
            .is_some_and(|count| count.parse::<u32>().is_ok())
    };
    if !text.is_empty() && text.split_inclusive(UNITS).all(is_term) {
        return Ok(text.into());
    }
    Ok(format!("{}s", parse_duration(text)?.as_secs().max(1)))
}

/// Reads a port. Digits become a number, since Prometheus Operator takes any string for a name.
fn parse_port(text: &str) -> Result<IntOrString, &'static str> {
    match text.parse::<NonZeroU16>() {
        Ok(number) => Ok(IntOrString::Int(number.get().into())),
        Err(_) if text.parse::<i64>().is_err() && parse_name(text).is_ok() => {
            Ok(IntOrString::String(text.into()))
        }
        Err(_) => Err("must be the name of a port, such as web, or a number from 1 to 65535"),
    }
}

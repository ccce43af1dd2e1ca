//! The `prometheus` trigger.

use std::time::Duration;

use http::{HeaderMap, HeaderName, HeaderValue};
use quintet::{
    client::prometheus::{Address, Client},
    outcome::{Error, Result},
};

use crate::{
    api::{Reason, Trigger},
    model::prometheus_trigger::{Metadata, check_reachable, is_below, sole_sample},
    plan::triggers::Reading,
};

/// Asks Prometheus whether the trigger's value is below its threshold.
pub async fn read(client: &Client, trigger: &Trigger, cooldown: Duration) -> Result<Reading> {
    let metadata = Metadata::read(&trigger.metadata)?;
    let threshold = metadata.threshold()?;
    let address = address(client, &metadata)?;
    let headers = headers(&metadata)?;
    let ask = async |what: &str, query: &str| {
        let data = client.query(&address, headers.clone(), query).await;
        data.and_then(|data| sole_sample(&data)).map_err(|why| {
            Error::wait(
                Reason::TriggerFailed,
                format!("cannot ask Prometheus for {what}: {why}"),
            )
        })
    };

    // A Prometheus that was down saw no traffic, whether or not there was any.
    let uptime = ask(
        "its uptime, by metadata.uptimeFilter",
        &metadata.uptime_query(cooldown),
    )
    .await?;
    if uptime.total_cmp(&1.0).is_ne() {
        let message = format!(
            "{} has not been 1 for a whole cooldown, so no sleep starts; metadata.uptimeFilter must pick the series \
             with which Prometheus scrapes itself",
            metadata.uptime_series()
        );
        return Err(Error::wait(Reason::PrometheusNotUp, message));
    }

    let value = ask("metadata.query", &metadata.query).await?;
    if is_below(value, threshold) {
        Ok(Reading::Idle)
    } else {
        Ok(Reading::Active(check_reachable(threshold).err()))
    }
}

fn address(client: &Client, metadata: &Metadata) -> Result<Address> {
    let address = match metadata.server_address() {
        Some(address) => address.parse(),
        None => client
            .default_address()
            .cloned()
            .ok_or("it is missing, and the controller has no --prometheus-address"),
    };
    address.map_err(|why| Error::invalid_spec(why).context("metadata.serverAddress"))
}

fn headers(metadata: &Metadata) -> Result<HeaderMap> {
    let mut headers = HeaderMap::new();
    for (name, value) in metadata.headers() {
        let invalid = || Error::invalid_spec(format!("the header {name} is invalid"));
        let name = HeaderName::try_from(name).map_err(|_| invalid())?;
        let value = HeaderValue::try_from(value).map_err(|_| invalid())?;
        headers.try_insert(name, value).map_err(|_| invalid())?;
    }
    Ok(headers)
}

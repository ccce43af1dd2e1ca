//! A stand-in for Envoy's matching: from a call, through listener, filter chain and route, to its clusters.

use std::net::Ipv4Addr;

use anyhow::{Context, Result};
use e2e::text;
use regex::Regex;
use serde_json::Value;

use super::config::{Config, items, members};

/// What an application sends.
#[derive(Clone, Debug)]
pub struct Call {
    pub address: String,
    pub port: u16,
    pub opening: Opening,
}

/// What a sidecar sees first on a connection.
#[derive(Clone, Debug)]
pub enum Opening {
    /// With its authority.
    Http(String),
    /// With its server name.
    Tls(String),
    Opaque,
}

/// What a sidecar does with a call.
#[derive(Debug, PartialEq)]
pub struct Handling<'a> {
    /// The route, unless the connection is proxied as a whole or no route matches.
    pub route: Option<&'a Value>,
    /// The names of the clusters that it may go to, each with its definition if there is one.
    pub clusters: Vec<(&'a str, Option<&'a Value>)>,
}

impl Config {
    pub fn handling(&self, call: &Call) -> Result<Handling<'_>> {
        let chain = self.filter_chain(call)?;
        let route = match (members(chain, "routeConfigName").pop(), &call.opening) {
            (Some(name), Opening::Http(authority)) => self.route(text(name), authority)?,
            _ => None,
        };
        let action = route.map_or_else(
            || items(&chain["filters"]).last().map(|it| &it["typedConfig"]),
            |it| it.get("route"),
        );
        let action = action.unwrap_or(&Value::Null);
        let shares = items(&action["weightedClusters"]["clusters"]).map(|share| &share["name"]);
        let names = action.get("cluster").into_iter().chain(shares).map(text);
        let clusters = names.map(|name| {
            (
                name,
                self.clusters.iter().find(|cluster| cluster["name"] == name),
            )
        });
        Ok(Handling {
            route,
            clusters: clusters.collect(),
        })
    }

    /// Each criterion in turn keeps the chains that fit it best. There is no going back.
    fn filter_chain(&self, call: &Call) -> Result<&Value> {
        let Call {
            address,
            port,
            opening,
        } = call;
        let names = [
            format!("{address}_{port}"),
            format!("0.0.0.0_{port}"),
            "virtualOutbound".into(),
        ];
        let listener = names
            .iter()
            .find_map(|name| self.listeners.iter().find(|it| it["name"] == **name));
        let listener = listener.context("no listener")?;
        let address: Ipv4Addr = address.parse()?;
        let (server_name, transport, protocol) = match opening {
            Opening::Http(_) => ("", "raw_buffer", "http/1.1"),
            Opening::Tls(name) => (name.as_str(), "tls", ""),
            Opening::Opaque => ("", "raw_buffer", ""),
        };
        let mut chains: Vec<&Value> = items(&listener["filterChains"]).collect();
        narrow(&mut chains, "destinationPort", |it| {
            (it == *port).then_some(1)
        });
        narrow(&mut chains, "prefixRanges", |it| {
            items(it)
                .filter_map(|range| prefix_fit(range, address))
                .max()
        });
        narrow(&mut chains, "serverNames", |it| {
            items(it)
                .filter_map(|name| name_fit(name, server_name))
                .max()
        });
        narrow(&mut chains, "transportProtocol", |it| {
            (it == transport).then_some(1)
        });
        narrow(&mut chains, "applicationProtocols", |it| {
            items(it).any(|it| it == protocol).then_some(1)
        });
        Ok(chains
            .first()
            .copied()
            .unwrap_or(&listener["defaultFilterChain"]))
    }

    fn route(&self, table: &str, authority: &str) -> Result<Option<&Value>> {
        let table = self
            .routes
            .iter()
            .find(|routes| routes["name"] == table)
            .context("no routes")?;
        let host = authority.split(':').next().unwrap_or_default();
        let fits = items(&table["virtualHosts"]).filter_map(|it| {
            Some((
                items(&it["domains"])
                    .filter_map(|domain| name_fit(domain, host))
                    .max()?,
                it,
            ))
        });
        let Some((_, best)) = fits.max_by_key(|(fit, _)| *fit) else {
            return Ok(None);
        };
        for route in items(&best["routes"]) {
            let Some(pattern) = members(&route["match"], "regex").pop() else {
                return Ok(Some(route));
            };
            if Regex::new(&format!("^(?:{})$", text(pattern)))?.is_match(authority) {
                return Ok(Some(route));
            }
        }
        Ok(None)
    }
}

/// `fit` says how closely a criterion matches, if it does. A chain that lacks the criterion fits least.
fn narrow(chains: &mut Vec<&Value>, criterion: &str, fit: impl Fn(&Value) -> Option<usize>) {
    let fit = |chain: &Value| {
        chain["filterChainMatch"]
            .get(criterion)
            .map_or(Some(0), &fit)
    };
    let best = chains.iter().filter_map(|chain| fit(chain)).max();
    chains.retain(|chain| best.is_some() && fit(chain) == best);
}

fn name_fit(pattern: &Value, name: &str) -> Option<usize> {
    match text(pattern).strip_prefix('*') {
        Some(suffix) => name.ends_with(suffix).then_some(2 * suffix.len() + 1),
        None => match text(pattern).strip_suffix('*') {
            // It ranks below every suffix, and above `*`.
            Some(prefix) => (name.starts_with(prefix) && name != prefix).then_some(2),
            None => (pattern == name).then_some(usize::MAX),
        },
    }
}

fn prefix_fit(range: &Value, address: Ipv4Addr) -> Option<usize> {
    let prefix: Ipv4Addr = text(&range["addressPrefix"]).parse().ok()?;
    let length = usize::try_from(range["prefixLen"].as_u64()?).ok()?;
    let common = usize::try_from((prefix.to_bits() ^ address.to_bits()).leading_zeros()).ok()?;
    (common >= length).then_some(length + 1)
}

/// Whether a cluster can present the sidecar's own certificate.
pub fn can_use_mtls(cluster: &Value) -> bool {
    members(cluster, "tlsCertificateSdsSecretConfigs")
        .iter()
        .any(|secrets| secrets[0]["name"] == "default")
}

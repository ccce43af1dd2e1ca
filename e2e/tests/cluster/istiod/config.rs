//! The configuration that istiod generates for the caller's sidecar, and where it would send a call.

use std::{collections::BTreeSet, fmt};

use anyhow::{Context, Result, ensure};
use e2e::{
    envoy::{Stream, nested},
    eventually, text,
};
use serde_json::Value;

use super::mesh::{POD, POD_IP};

pub const XDS_PORT: u16 = 15010;
pub const METADATA: [(&str, &str); 3] =
    [("NAMESPACE", "team-0"), ("ISTIO_VERSION", "1.30.0"), ("CLUSTER_ID", "Kubernetes")];

pub fn node_id() -> String {
    format!("sidecar~{POD_IP}~{POD}~team-0.svc.cluster.local")
}

#[derive(PartialEq)]
pub struct Config {
    clusters: Vec<Value>,
    listeners: Vec<Value>,
    routes: Vec<Value>,
}

impl Config {
    /// Subscribes as the sidecar would, and reads from istiod's debug page what it is sent.
    pub async fn when(holds: impl Fn(&Self) -> bool) -> Result<Self> {
        let (mut stream, mut subscribed) = (None::<Stream>, BTreeSet::new());
        eventually("istiod's configuration is as expected", async || {
            if !stream.as_ref().is_some_and(Stream::is_open) {
                let method = "envoy.service.discovery.v3.AggregatedDiscoveryService/StreamAggregatedResources";
                subscribed.clear();
                let opened = stream.insert(Stream::open(&format!("127.0.0.1:{XDS_PORT}"), method));
                opened
                    .send(&request("cluster.v3.Cluster", &subscribed))
                    .send(&request("listener.v3.Listener", &subscribed));
            }
            let config = Self::read().await?;
            let names = config.listeners.iter().flat_map(|listener| members(listener, "routeConfigName"));
            let names: BTreeSet<String> = names.map(|name| text(name).into()).collect();
            if names != subscribed {
                subscribed = names;
                stream.as_ref().context("no stream")?.send(&request("route.v3.RouteConfiguration", &subscribed));
            }
            ensure!(config.routes.iter().map(|routes| text(&routes["name"])).eq(&subscribed), "routes are missing");
            ensure!(!config.routes.is_empty() && holds(&config), "it has {config}");
            // The parts of a dump are generated one after another.
            ensure!(Self::read().await? == config, "it is changing");
            Ok(config)
        })
        .await
    }

    async fn read() -> Result<Self> {
        let (status, dump) = e2e::fetch(&format!("http://127.0.0.1:15014/debug/config_dump?proxyID={POD}")).await?;
        ensure!(status == 200, "{dump}");
        let dump: Value = serde_json::from_str(&dump)?;
        let all = |list: &str, path: &str| {
            let items = members(&dump, list).into_iter().filter_map(Value::as_array).flatten();
            let mut items: Vec<Value> = items.filter_map(|item| item.pointer(path)).cloned().collect();
            items.sort_by(|a, b| text(&a["name"]).cmp(text(&b["name"])));
            items
        };
        Ok(Self {
            clusters: all("dynamicActiveClusters", "/cluster"),
            listeners: all("dynamicListeners", "/activeState/listener"),
            routes: all("dynamicRouteConfigs", "/routeConfig"),
        })
    }

    pub fn clusters(&self) -> usize {
        self.clusters.len()
    }

    pub fn virtual_hosts(&self) -> usize {
        self.routes.iter().flat_map(|routes| items(&routes["virtualHosts"])).count()
    }

    pub fn has_cluster(&self, part: &str) -> bool {
        self.clusters.iter().any(|cluster| text(&cluster["name"]).contains(part))
    }

    pub fn has_route(&self, name: &str) -> bool {
        self.routes
            .iter()
            .flat_map(|routes| members(routes, "routes"))
            .flat_map(items)
            .any(|route| route["name"] == name)
    }

    /// The kinds of access logger on outbound calls.
    pub fn loggers(&self) -> Vec<&str> {
        let chains = self.listeners.iter().filter(|it| it["name"] == "0.0.0.0_80").map(|it| &it["filterChains"]);
        let loggers = chains.flat_map(|chains| members(chains, "accessLog")).flat_map(items);
        loggers.map(|logger| text(&logger["name"])).collect::<BTreeSet<_>>().into_iter().collect()
    }

    pub fn uses_mtls(&self, cluster: &str) -> bool {
        let cluster = self.clusters.iter().filter(|it| it["name"] == cluster);
        cluster
            .flat_map(|it| members(it, "tlsCertificateSdsSecretConfigs"))
            .any(|secrets| secrets[0]["name"] == "default")
    }

    /// The cluster that an HTTP request would go to, by Envoy's rules of matching.
    pub fn destination(&self, address: &str, port: u16, authority: &str) -> Result<&str> {
        let names = [format!("{address}_{port}"), format!("0.0.0.0_{port}"), "virtualOutbound".into()];
        let listener = names.iter().find_map(|name| self.listeners.iter().find(|it| it["name"] == **name));
        let chain = items(&listener.context("no listener")?["filterChains"]).last().context("no filter chain")?;
        let Some(name) = members(chain, "routeConfigName").pop() else {
            return Ok(text(members(chain, "cluster").pop().context("no cluster")?));
        };
        let routes = self.routes.iter().find(|routes| routes["name"] == *name).context("no routes")?;
        let host = authority.split(':').next().unwrap_or_default();
        let fit = |domain: &Value| match text(domain).strip_prefix('*') {
            Some(suffix) => host.ends_with(suffix).then_some(suffix.len()),
            None => (domain == host).then_some(usize::MAX),
        };
        let best = items(&routes["virtualHosts"]).max_by_key(|it| items(&it["domains"]).filter_map(fit).max());
        for route in items(&best.context("no virtual host")?["routes"]) {
            let pattern = members(&route["match"], "regex").pop().map_or(".*", text);
            if regex::Regex::new(&format!("^(?:{pattern})$"))?.is_match(authority) {
                return Ok(text(&route["route"]["cluster"]));
            }
        }
        anyhow::bail!("no route for {authority}")
    }
}

impl fmt::Display for Config {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let size: usize =
            self.clusters.iter().chain(&self.listeners).chain(&self.routes).map(|it| it.to_string().len()).sum();
        write!(f, "{} clusters, {} virtual hosts, {} kB of JSON", self.clusters(), self.virtual_hosts(), size / 1000)
    }
}

/// A DiscoveryRequest.
fn request(kind: &str, names: &BTreeSet<String>) -> Vec<u8> {
    let metadata = METADATA.map(|(name, value)| nested(&[1], [nested(&[1], name), nested(&[2, 3], value)].concat()));
    let node = [nested(&[1], node_id()), nested(&[3], metadata.concat())].concat();
    let head = [nested(&[2], node), nested(&[4], format!("type.googleapis.com/envoy.config.{kind}"))];
    head.into_iter().chain(names.iter().map(|name| nested(&[3], name))).flatten().collect()
}

fn items(list: &Value) -> impl Iterator<Item = &Value> {
    list.as_array().into_iter().flatten()
}

/// The members called `name`, at any depth.
fn members<'a>(value: &'a Value, name: &str) -> Vec<&'a Value> {
    match value {
        Value::Object(object) => (object.iter())
            .flat_map(|(key, inner)| if key == name { vec![inner] } else { members(inner, name) })
            .collect(),
        _ => items(value).flat_map(|item| members(item, name)).collect(),
    }
}

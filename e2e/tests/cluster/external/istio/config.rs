//! The configuration that istiod generates for a sidecar.

use std::{collections::BTreeSet, fmt};

use anyhow::{Context, Result, ensure};
use e2e::{
    envoy::{Stream, nested},
    eventually, text,
};
use serde_json::Value;

use super::{mesh::POD, process::VERSION};

pub const XDS_PORT: u16 = 15010;

/// A pod with a sidecar.
#[derive(Clone, Copy, PartialEq)]
pub struct Pod {
    pub namespace: &'static str,
    pub name: &'static str,
    pub ip: &'static str,
}

impl Pod {
    pub fn key(self) -> String {
        format!("{}/{}", self.namespace, self.name)
    }

    /// What its sidecar calls it.
    pub fn id(self) -> String {
        format!("{}.{}", self.name, self.namespace)
    }

    pub fn node_id(self) -> String {
        format!(
            "sidecar~{}~{}~{}.svc.cluster.local",
            self.ip,
            self.id(),
            self.namespace
        )
    }

    pub fn node_metadata(self) -> [(&'static str, &'static str); 3] {
        [
            ("NAMESPACE", self.namespace),
            ("ISTIO_VERSION", &VERSION),
            ("CLUSTER_ID", "Kubernetes"),
        ]
    }
}

#[derive(PartialEq)]
pub struct Config {
    pub clusters: Vec<Value>,
    pub listeners: Vec<Value>,
    pub routes: Vec<Value>,
}

impl Config {
    /// That of the caller in the mesh of 200 Services, once it is as expected.
    pub async fn when(holds: impl Fn(&Self) -> bool) -> Result<Self> {
        Self::of(POD, holds).await
    }

    /// Subscribes as the sidecar would, and reads from istiod's debug page what it is sent.
    pub async fn of(pod: Pod, holds: impl Fn(&Self) -> bool) -> Result<Self> {
        let mut stream = None::<Stream>;
        let mut subscribed = BTreeSet::new();
        eventually("istiod's configuration is as expected", async || {
            if !stream.as_ref().is_some_and(Stream::is_open) {
                let method = "envoy.service.discovery.v3.AggregatedDiscoveryService/StreamAggregatedResources";
                subscribed.clear();
                let opened = stream.insert(Stream::open(&format!("127.0.0.1:{XDS_PORT}"), method));
                opened.send(&request(pod, "cluster.v3.Cluster", &subscribed)).send(&request(
                    pod,
                    "listener.v3.Listener",
                    &subscribed,
                ));
            }
            let config = Self::read(pod).await?;
            let names = config.listeners.iter().flat_map(|listener| members(listener, "routeConfigName"));
            let names: BTreeSet<String> = names.map(|name| text(name).into()).collect();
            if names != subscribed {
                subscribed = names;
                stream.as_ref().context("no stream")?.send(&request(pod, "route.v3.RouteConfiguration", &subscribed));
            }
            ensure!(config.routes.iter().map(|routes| text(&routes["name"])).eq(&subscribed), "routes are missing");
            ensure!(!config.routes.is_empty() && holds(&config), "it has {config}");
            // The parts of a dump are generated one after another.
            ensure!(Self::read(pod).await? == config, "it is changing");
            Ok(config)
        })
        .await
    }

    async fn read(pod: Pod) -> Result<Self> {
        let (status, dump) = e2e::fetch(&format!(
            "http://127.0.0.1:15014/debug/config_dump?proxyID={}",
            pod.id()
        ))
        .await?;
        ensure!(status == 200, "{dump}");
        let dump: Value = serde_json::from_str(&dump)?;
        let all = |list: &str, path: &str| {
            let items = members(&dump, list)
                .into_iter()
                .filter_map(Value::as_array)
                .flatten();
            let mut items: Vec<Value> = items
                .filter_map(|item| item.pointer(path))
                .cloned()
                .collect();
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

    /// Its size as JSON.
    pub fn bytes(&self) -> usize {
        self.clusters
            .iter()
            .chain(&self.listeners)
            .chain(&self.routes)
            .map(|it| it.to_string().len())
            .sum()
    }

    fn virtual_hosts(&self) -> usize {
        self.routes
            .iter()
            .flat_map(|routes| items(&routes["virtualHosts"]))
            .count()
    }

    pub fn has_cluster(&self, part: &str) -> bool {
        self.clusters
            .iter()
            .any(|cluster| text(&cluster["name"]).contains(part))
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
        let chains = self
            .listeners
            .iter()
            .filter(|it| it["name"] == "0.0.0.0_80")
            .map(|it| &it["filterChains"]);
        let loggers = chains
            .flat_map(|chains| members(chains, "accessLog"))
            .flat_map(items);
        loggers
            .map(|logger| text(&logger["name"]))
            .collect::<BTreeSet<_>>()
            .into_iter()
            .collect()
    }
}

impl fmt::Display for Config {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let size = self.bytes();
        write!(
            f,
            "{} clusters, {} virtual hosts, {} kB of JSON",
            self.clusters(),
            self.virtual_hosts(),
            size / 1000
        )
    }
}

/// A DiscoveryRequest.
fn request(pod: Pod, kind: &str, names: &BTreeSet<String>) -> Vec<u8> {
    let metadata = pod
        .node_metadata()
        .map(|(name, value)| nested(&[1], [nested(&[1], name), nested(&[2, 3], value)].concat()));
    let node = [nested(&[1], pod.node_id()), nested(&[3], metadata.concat())].concat();
    let head = [
        nested(&[2], node),
        nested(&[4], format!("type.googleapis.com/envoy.config.{kind}")),
    ];
    head.into_iter()
        .chain(names.iter().map(|name| nested(&[3], name)))
        .flatten()
        .collect()
}

pub fn items(list: &Value) -> impl Iterator<Item = &Value> {
    list.as_array().into_iter().flatten()
}

/// The members called `name`, at any depth.
pub fn members<'a>(value: &'a Value, name: &str) -> Vec<&'a Value> {
    match value {
        Value::Object(object) => (object.iter())
            .flat_map(|(key, inner)| {
                if key == name {
                    vec![inner]
                } else {
                    members(inner, name)
                }
            })
            .collect(),
        _ => items(value).flat_map(|item| members(item, name)).collect(),
    }
}

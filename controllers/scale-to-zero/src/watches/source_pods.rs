//! The addresses of the pods that `quintet.dev/ignore-sources` names. Resolvers and observers
//! watch only the namespaces that are named.

use std::{
    collections::{HashMap, HashSet},
    net::IpAddr,
};

use parking_lot::RwLock;
use quintet::{
    cache::{Cache, Scope, Watch},
    client::Cluster,
    meta::kinds,
};

use crate::{api::ignored::Source, model::observed_pod::PodAddresses};

/// A cache of pods for each namespace that some source names.
#[derive(Default)]
pub struct SourcePods(RwLock<HashMap<String, Cache<PodAddresses>>>);

impl SourcePods {
    /// Watches the namespaces of `sources`, and no others.
    pub fn follow<'a>(&self, cluster: &Cluster, sources: impl Iterator<Item = &'a Source>) {
        let wanted: HashSet<&str> = sources.filter_map(Source::namespace).collect();
        let mut caches = self.0.write();
        caches.retain(|namespace, _| wanted.contains(namespace.as_str()));
        for namespace in wanted {
            let watch = Watch::new(cluster, kinds::POD, Scope::only(namespace)).in_pages_of(10);
            caches
                .entry(namespace.into())
                .or_insert_with(|| Cache::start(watch));
        }
    }

    /// Whether `address` is known to be among `sources`.
    pub fn covers(&self, sources: &[Source], address: IpAddr) -> bool {
        let pods_at = |namespace: &str| {
            let caches = self.0.read();
            let keys = caches
                .get(namespace)
                .map(|pods| pods.keys_with(&address.to_string()));
            keys.into_iter().flatten().map(|key| key.name).collect()
        };
        sources.iter().any(|source| source.covers(address, pods_at))
    }

    /// Why the pods of `source` are not known.
    pub fn problem(&self, source: &Source) -> Option<String> {
        let problem = self
            .0
            .read()
            .get(source.namespace()?)?
            .sync_state()
            .problem(kinds::POD)?;
        Some(format!(
            "the ignored source {source} cannot be told from others: {problem}"
        ))
    }
}

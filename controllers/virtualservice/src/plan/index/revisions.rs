//! Which mesh configuration each revision of istiod has.

use std::collections::BTreeMap;

use quintet::cache::Listing;

use crate::model::config::{Config, ConfigMap, DEFAULT_REVISION, Istiod, Layer};

/// The revisions of the control plane.
#[derive(Default)]
pub struct Revisions {
    pub configs: BTreeMap<String, Config>,
    /// The most careful reading of all revisions.
    pub combined: Config,
    /// Why some configuration cannot be read. Its istiod goes on with a configuration that the
    /// controller cannot see.
    pub unreadable: Option<String>,
}

impl Revisions {
    pub fn new(config_maps: &Listing<ConfigMap>, istiods: &Listing<Istiod>) -> Self {
        let mut layers: BTreeMap<&str, &Layer> = BTreeMap::new();
        let mut unreadable = None;
        let is_shared = |name: &str| {
            istiods
                .iter()
                .any(|(_, istiod)| istiod.shared_config.as_deref() == Some(name))
        };
        let may_share_any =
            istiods.is_empty() || istiods.iter().any(|(_, istiod)| istiod.may_share_any);
        for (key, map) in config_maps {
            match &map.0 {
                Some(Ok(layer)) => {
                    layers.insert(&key.name, layer);
                }
                Some(Err(why))
                    if may_share_any
                        || is_shared(&key.name)
                        || revision_of(&key.name).is_some() =>
                {
                    unreadable = Some(format!(
                        "the mesh configuration in ConfigMap {key} cannot be read: {why}"
                    ));
                }
                _ => {}
            }
        }

        let mut configs = BTreeMap::new();
        for (&name, &own) in &layers {
            let Some(revision) = revision_of(name) else {
                continue;
            };
            let shared: Vec<&Layer> = match istiods
                .iter()
                .find(|(_, istiod)| istiod.revision == revision)
            {
                Some((_, istiod)) if !istiod.may_share_any => istiod
                    .shared_config
                    .iter()
                    .filter_map(|name| layers.get(&**name).copied())
                    .collect(),
                None if is_shared(name) => continue,
                // An istiod that runs elsewhere may also share any of them.
                _ => layers
                    .iter()
                    .filter(|(name, _)| revision_of(name).is_none())
                    .map(|(_, layer)| *layer)
                    .collect(),
            };
            configs.insert(
                revision.to_owned(),
                Config::merged(shared.into_iter().chain([own])),
            );
        }

        let combined = configs
            .values()
            .cloned()
            .reduce(Config::with_revision)
            .unwrap_or_default();
        Self {
            configs,
            combined,
            unreadable,
        }
    }

    /// Whether all revisions have the same root namespace and default exports.
    pub fn export_alike(&self) -> bool {
        self.configs
            .values()
            .all(|config| agree_on_visibility(config, &self.combined))
    }

    /// Whether all revisions have the same `discoverySelectors`.
    pub fn discover_alike(&self) -> bool {
        let mut selectors = self
            .configs
            .values()
            .map(|config| &config.discovery_selectors);
        selectors
            .next()
            .is_none_or(|first| selectors.all(|other| other == first))
    }
}

/// The revision whose own ConfigMap would have this name.
fn revision_of(config_map: &str) -> Option<&str> {
    if config_map == "istio" {
        Some(DEFAULT_REVISION)
    } else {
        config_map.strip_prefix("istio-")
    }
}

fn agree_on_visibility(a: &Config, b: &Config) -> bool {
    let root = |config: &Config| {
        config
            .root_namespace
            .clone()
            .unwrap_or_else(|| "istio-system".into())
    };
    root(a) == root(b)
        && a.default_service_export_to == b.default_service_export_to
        && a.default_virtual_service_export_to == b.default_virtual_service_export_to
        && a.default_destination_rule_export_to == b.default_destination_rule_export_to
}

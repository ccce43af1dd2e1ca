//! Watches the clusters directly, and so sees every version of every object that a controller may write.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
};

use anyhow::{Result, ensure};
use e2e::{Api, text};
use parking_lot::Mutex;
use quintet::{
    cache::{Cache, Projection, Scope, Watch},
    meta::{Key, Kind, kinds},
};
use serde::Deserialize;
use serde_json::Value;

use super::{rules, scenario::Scenario, shape};

/// Objects by cluster, kind and name.
pub type Shapes = BTreeMap<String, Value>;

#[derive(PartialEq, Deserialize)]
struct Object(Value);

impl Projection for Object {}

/// A record of every version of every watched object.
#[derive(Default)]
pub struct Recorder {
    caches: Vec<(Api, Cache<Object>)>,
    record: Arc<Mutex<Record>>,
}

#[derive(Default)]
struct Record {
    shapes: Shapes,
    uids: BTreeSet<String>,
    /// Each object's owners.
    owners: BTreeMap<String, Vec<String>>,
    losses: BTreeSet<Loss>,
    violations: BTreeSet<String>,
    /// Every value that a Secret has had, in base64.
    secrets: BTreeSet<String>,
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Loss {
    pub object: String,
    pub what: String,
}

impl Recorder {
    pub fn watch<S: Scenario>(&mut self, cluster: &'static str, api: &Api, kinds: &[Kind]) {
        for &kind in kinds {
            let cache = Cache::<Object>::start(Watch::new(&api.cluster, kind, Scope::All));
            let record = self.record.clone();
            let random = S::RANDOM;
            cache.on_change(move |change| {
                let name = format!("{cluster} {} {}", kind.name, change.key);
                if !change.key.namespace.starts_with("kube-") {
                    record.lock().note(
                        name,
                        kind,
                        change.old.map(|object| &object.0),
                        change.new.map(|object| &object.0),
                        random,
                    );
                }
            });
            self.caches.push((api.clone(), cache));
        }
    }

    /// Fails while the record lags behind a server.
    pub async fn check_current(&self) -> Result<()> {
        #[derive(Deserialize)]
        struct Listed {
            metadata: quintet::meta::Meta,
        }
        for (api, cache) in &self.caches {
            let live = api.cluster.list::<Listed>(cache.kind(), "", "").await?;
            let live: BTreeMap<Key, String> = live
                .into_iter()
                .map(|object| (object.metadata.key(), object.metadata.resource_version))
                .collect();
            let seen = cache.list(None)?.into_iter().map(|(key, object)| {
                (
                    Key::clone(&key),
                    text(&object.0["metadata"]["resourceVersion"]).to_owned(),
                )
            });
            ensure!(seen.eq(live), "the witness lags on {}", cache.kind().plural);
        }
        Ok(())
    }

    pub fn shapes(&self) -> Shapes {
        let record = self.record.lock();
        let mut shapes = record.shapes.clone();
        for (name, shape) in &mut shapes {
            shape["hasLostAnOwner"] = record.owners[name]
                .iter()
                .any(|uid| !record.uids.contains(uid))
                .into();
        }
        shapes
    }

    /// What has been deleted, replaced or lowered since the last call.
    pub fn take_losses(&self) -> BTreeSet<Loss> {
        std::mem::take(&mut self.record.lock().losses)
    }

    /// Fails if a status has broken a rule at any moment.
    pub fn check_statuses(&self) -> Result<()> {
        let violations = std::mem::take(&mut self.record.lock().violations);
        ensure!(
            violations.is_empty(),
            "a status broke a rule: {violations:#?}"
        );
        Ok(())
    }

    pub fn secrets(&self) -> BTreeSet<String> {
        self.record.lock().secrets.clone()
    }

    /// Everything but the Secrets, as text.
    pub fn public(&self) -> Result<String> {
        let mut all = String::new();
        for (_, cache) in self
            .caches
            .iter()
            .filter(|(_, cache)| cache.kind() != kinds::SECRET)
        {
            all.extend(cache.list(None)?.iter().map(|(_, object)| {
                object.0["status"].to_string() + &object.0["metadata"].to_string()
            }));
        }
        Ok(all)
    }
}

impl Record {
    fn note(
        &mut self,
        name: String,
        kind: Kind,
        old: Option<&Value>,
        new: Option<&Value>,
        random: &[&str],
    ) {
        let uid = |object: &Value| text(&object["metadata"]["uid"]).to_owned();
        let successor = new.filter(|new| old.is_some_and(|old| uid(old) == uid(new)));
        if let Some(old) = old {
            let losses = successor.map_or_else(
                || vec!["was deleted".into()],
                |new| rules::losses(kind, old, new),
            );
            self.losses.extend(losses.into_iter().map(|what| Loss {
                object: name.clone(),
                what,
            }));
            let violations = successor
                .into_iter()
                .flat_map(|new| rules::violations(kind, old, new));
            self.violations
                .extend(violations.map(|rule| format!("{name}: {rule}")));
            self.uids.remove(&uid(old));
        }
        let Some(new) = new else {
            return drop(self.shapes.remove(&name));
        };
        if kind == kinds::SECRET {
            let private = new["data"]
                .as_object()
                .into_iter()
                .flatten()
                .filter(|(key, _)| *key != "tls.crt");
            self.secrets
                .extend(private.map(|(_, value)| text(value).into()));
        }
        let owners = new["metadata"]["ownerReferences"]
            .as_array()
            .into_iter()
            .flatten();
        self.owners.insert(
            name.clone(),
            owners.map(|owner| text(&owner["uid"]).into()).collect(),
        );
        self.uids.insert(uid(new));
        self.shapes.insert(name, shape::of(kind, new, random));
    }
}

//! The common crate's caches, against a real API server.

use std::{collections::BTreeMap, sync::Arc, time::Duration};

use anyhow::{Context, Result, ensure};
use e2e::{Api, ControlPlane, Link, ensure_eq, eventually};
use futures::{StreamExt, TryStreamExt};
use parking_lot::Mutex;
use quintet::{
    cache::{Cache, Projection, Scope, SyncState, Watch},
    client::Cluster,
    meta::kinds::CONFIG_MAP,
    queue::Priority,
};
use serde::Deserialize;
use serde_json::json;

use crate::runner::{Test, tests};

pub fn tests() -> Vec<Test> {
    tests![
        a_silent_connection_fails_calls_and_is_replaced,
        a_relist_announces_what_changed_or_vanished_once_it_is_stored.slow(),
        one_unreadable_object_costs_only_itself,
    ]
}

#[derive(PartialEq, Deserialize)]
struct Paint {
    data: Data,
}

#[derive(PartialEq, Deserialize)]
struct Data {
    colour: Colour,
}

#[derive(Clone, Copy, Debug, PartialEq, Deserialize)]
enum Colour {
    Red,
    Blue,
}

impl Projection for Paint {}

struct Rig {
    plane: ControlPlane,
    link: Link,
    cluster: Cluster,
}

impl Rig {
    async fn start() -> Result<Self> {
        let plane = ControlPlane::start().await?;
        let link = Link::to(plane.address).await?;
        let config = Api::new(&plane.kubeconfig(link.address, &plane.admin_token))
            .await?
            .config;
        Ok(Self {
            cluster: Cluster::connect(config, "test", Duration::from_secs(3))?,
            plane,
            link,
        })
    }

    async fn paint(&self, name: &str, colour: &str) -> Result<()> {
        self.plane
            .api
            .put(
                CONFIG_MAP,
                &format!("default/{name}"),
                json!({"data": {"colour": colour}}),
            )
            .await
    }

    async fn cache(&self) -> Result<Cache<Paint>> {
        let cache = Cache::start(Watch::new(
            &self.cluster,
            CONFIG_MAP,
            Scope::only("default"),
        ));
        ensure!(
            cache.list(None).is_err(),
            "a cache that is loading must not read as empty"
        );
        eventually("the cache is filled", async || {
            ensure_eq!(cache.sync_state(), SyncState::Synced);
            Ok(())
        })
        .await?;
        Ok(cache)
    }
}

fn colour(cache: &Cache<Paint>, name: &str) -> Result<Option<Colour>> {
    Ok(cache
        .get(&quintet::meta::Key::new("default", name))?
        .map(|paint| paint.data.colour))
}

async fn until_blue(cache: &Cache<Paint>, name: &str) -> Result<()> {
    eventually("the change arrives", async || {
        ensure_eq!(colour(cache, name)?, Some(Colour::Blue));
        Ok(())
    })
    .await
}

pub async fn a_relist_announces_what_changed_or_vanished_once_it_is_stored() -> Result<()> {
    let mut rig = Rig::start().await?;
    // More than two pages.
    let painting = futures::stream::iter(0..450)
        .map(async |number| rig.paint(&format!("n{number:03}"), "Red").await);
    painting.buffer_unordered(8).try_collect::<()>().await?;
    let cache = rig.cache().await?;
    let announced = Arc::new(Mutex::new(BTreeMap::new()));
    let notes = announced.clone();
    let reader = cache.clone();
    cache.on_change(move |change| {
        if change.priority == Priority::Change {
            notes.lock().insert(
                change.key.name.clone(),
                colour(&reader, &change.key.name).ok().flatten(),
            );
        }
    });

    rig.link.cut();
    rig.paint("n001", "Blue").await?;
    rig.paint("new", "Red").await?;
    rig.plane
        .api
        .annotate(
            CONFIG_MAP,
            "default/n002",
            "unread",
            Some("by the projection"),
        )
        .await?;
    rig.plane.api.delete(CONFIG_MAP, "default/n449").await?;
    rig.plane.restart().await?;
    ensure_eq!(colour(&cache, "n449")?, Some(Colour::Red));
    rig.link.restore();

    eventually("the sweep is announced", async || {
        announced.lock().get("n449").copied().context("it is not")
    })
    .await?;
    let expected = [
        ("n001", Some(Colour::Blue)),
        ("n449", None),
        ("new", Some(Colour::Red)),
    ];
    ensure_eq!(
        *announced.lock(),
        BTreeMap::from(expected.map(|(name, colour)| (name.to_owned(), colour)))
    );
    ensure_eq!(cache.list(None)?.len(), 450);
    Ok(())
}

pub async fn one_unreadable_object_costs_only_itself() -> Result<()> {
    let rig = Rig::start().await?;
    rig.paint("bad", "Plaid").await?;
    rig.paint("good", "Red").await?;
    let cache = rig.cache().await?;
    ensure_eq!(colour(&cache, "good")?, Some(Colour::Red));
    let error = colour(&cache, "bad")
        .err()
        .context("it was read")?
        .to_string();
    ensure!(
        error.starts_with("cannot read ConfigMap default/bad: data.colour"),
        "{error}"
    );
    rig.paint("bad", "Blue").await?;
    until_blue(&cache, "bad").await
}

pub async fn a_silent_connection_fails_calls_and_is_replaced() -> Result<()> {
    let rig = Rig::start().await?;
    let cache = rig.cache().await?;
    rig.link.silence();
    let error = rig.cluster.version().await.err().context("it answered")?;
    ensure!(
        error.message.contains("did not answer within 3s"),
        "{error}"
    );
    rig.link.restore();
    rig.paint("late", "Blue").await?;
    until_blue(&cache, "late").await
}

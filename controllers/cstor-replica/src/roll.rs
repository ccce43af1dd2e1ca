//! The pool's replicas, in each API that is installed.

use std::sync::Arc;

use jiff::{SignedDuration, Timestamp};
use quintet::{Authors, Cache, Error, Key, Meta, Projection, Result, Watch};
use serde::Deserialize;
use serde_json::Value;

use crate::{
    NAME,
    api::{Api, Managed, Status, VOLUME_LABEL},
    engine::{Inventory, Name},
    pool::Pool,
    version::VersionDetails,
};

/// OpenEBS's controller writes each replica every 30 seconds.
const RIVAL_AFTERLIFE: SignedDuration = SignedDuration::from_mins(2);
pub const CONTESTED: &str = "Contested";

#[derive(Clone)]
pub struct Roll {
    pub pool: Pool,
    pub parts: Vec<Part>,
}

#[derive(Clone)]
pub struct Part {
    pub api: &'static Api,
    pub replicas: Cache<Managed>,
    pub margins: Cache<Margins>,
}

/// What a replica has beside its spec and status.
#[derive(PartialEq, Deserialize)]
#[serde(from = "Source")]
pub struct Margins {
    pub version: VersionDetails,
    /// Who else wrote its heartbeat, and when.
    rival: Option<(String, Timestamp)>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Source {
    metadata: SignedMeta,
    #[serde(default)]
    status: Value,
    #[serde(default)]
    version_details: Value,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct SignedMeta {
    #[serde(default)]
    managed_fields: Authors,
    creation_timestamp: Timestamp,
}

impl From<Source> for Margins {
    fn from(Source { metadata, status, version_details }: Source) -> Self {
        let author = metadata.managed_fields.of(&["status", "lastUpdateTime"]).filter(|author| *author != NAME);
        // Whoever creates a replica may give it a time, once.
        let updated =
            Status::deserialize(status).unwrap_or_default().updated().filter(|it| *it > metadata.creation_timestamp);
        let version = VersionDetails::deserialize(version_details).unwrap_or_default();
        Self { version, rival: author.map(Into::into).zip(updated) }
    }
}

impl Projection for Margins {}

impl Roll {
    /// `watch` says where to look for a kind.
    pub fn start(pool: Pool, watch: impl Fn(&Api) -> Watch) -> Self {
        let parts = pool.apis.iter().map(|&api| {
            let watch = watch(api).labelled(pool.selector());
            Part { api, replicas: Cache::start(watch.clone()), margins: Cache::start(watch) }
        });
        Self { parts: parts.collect(), pool }
    }

    pub fn all(&self) -> Result<Vec<(&Part, Arc<Managed>)>> {
        let mut all = Vec::new();
        for part in &self.parts {
            let ours = part.replicas.list(None)?.into_iter().filter(|(_, it)| self.pool.has(part.api, &it.meta));
            all.extend(ours.map(|(_, replica)| (part, replica)));
        }
        Ok(all)
    }

    /// Fails while another controller is writing any replica of the pool.
    pub fn check_uncontested(&self, now: Timestamp) -> Result<()> {
        for part in &self.parts {
            let all = part.margins.list(None)?;
            let mut rivals = all.iter().filter_map(|(_, margins)| margins.rival.as_ref());
            if let Some((author, _)) = rivals.find(|(_, time)| now.duration_since(*time).abs() < RIVAL_AFTERLIFE) {
                let why = format!(
                    "{author} is writing this pool's replicas; nothing is done until it has been quiet for two minutes"
                );
                return Err(Error::wait(CONTESTED, why));
            }
        }
        Ok(())
    }

    /// Of the replicas that name one volume, it belongs to the one whose id is on disk, else to
    /// the oldest that has an id.
    pub fn other_holder(&self, meta: &Meta, pool: &Inventory) -> Result<Option<Key>> {
        let volume = meta.label(VOLUME_LABEL);
        let on_disk = volume.and_then(|volume| pool.get(volume)).map(|volume| &*volume.replica_id);
        let claimants = self.all()?.into_iter().map(|(_, it)| it).filter(|it| it.meta.label(VOLUME_LABEL) == volume);
        let holder = claimants.min_by_key(|replica| {
            let id = replica.spec.as_ref().map_or("", |spec| &spec.replicaid);
            (Some(id) != on_disk, id.is_empty(), replica.meta.creation_timestamp)
        });
        Ok(holder.filter(|holder| holder.meta.uid != meta.uid).map(|holder| holder.meta.key()))
    }

    /// The datasets that no replica names.
    pub fn unclaimed<'a>(&self, pool: &'a Inventory) -> Result<Vec<&'a String>> {
        let all = self.all()?;
        let claimed: std::collections::HashSet<&str> =
            all.iter().filter_map(|(_, it)| it.meta.label(VOLUME_LABEL)).collect();
        Ok(pool.keys().filter(|name| !claimed.contains(name.as_str())).collect())
    }
}

pub fn volume_of(meta: &Meta) -> Result<Name> {
    let name = Name::new(meta.label(VOLUME_LABEL).unwrap_or_default());
    name.map_err(|why| Error::stall("FailValidate", format!("the label {VOLUME_LABEL}: {why}")))
}

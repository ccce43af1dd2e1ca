//! The pool's own object, and its replicas in each API that is installed.

use std::sync::Arc;

use jiff::{SignedDuration, Timestamp};
use quintet::{
    cache::{Cache, Projection, Watch},
    client::Cluster,
    meta::{Key, Kind, Meta, MetaWithManagedFields},
    outcome::{Error, Result},
};
use serde::Deserialize;
use serde_json::Value;

use crate::{
    NAME,
    api::{Api, Managed, Status, VOLUME_LABEL},
    engine::Name,
    pool::{Pool, object::PoolObject},
    version::VersionDetails,
};

/// OpenEBS's controller writes each replica every 30 seconds.
const RIVAL_AFTERLIFE: SignedDuration = SignedDuration::from_mins(2);
const PEER_LABEL: &str = "openebs.io/persistent-volume";
const CONTESTED: &str = "Contested";

#[derive(Clone)]
pub struct Roll {
    pub pool: Pool,
    pub parts: Vec<Part>,
    /// Those of all pools.
    pub pool_objects: Cache<PoolObject>,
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
    /// Whether the API server records who writes it. It does not for one made before Kubernetes 1.18.
    pub is_tracked: bool,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Source {
    metadata: MetaWithManagedFields,
    #[serde(default)]
    status: Value,
    #[serde(default)]
    version_details: Value,
}

impl From<Source> for Margins {
    fn from(
        Source {
            metadata,
            status,
            version_details,
        }: Source,
    ) -> Self {
        let author = metadata
            .managed_fields
            .manager_of(&["status", "lastUpdateTime"])
            .unwrap_or("another controller");
        // Whoever creates a replica may give it a time, once.
        let updated = Status::deserialize(status)
            .unwrap_or_default()
            .updated()
            .filter(|it| *it > metadata.meta.creation_timestamp);
        let version = VersionDetails::deserialize(version_details).unwrap_or_default();
        let rival = updated
            .filter(|_| author != NAME)
            .map(|time| (author.into(), time));
        Self {
            version,
            rival,
            is_tracked: !metadata.managed_fields.is_empty(),
        }
    }
}

impl Projection for Margins {
    fn index(&self, _: &Key) -> Vec<String> {
        self.rival
            .iter()
            .map(|(_, time)| era(*time).to_string())
            .collect()
    }
}

/// A rival that still counts wrote in the present one or next to it, so a pass need not look at every replica.
fn era(time: Timestamp) -> i64 {
    time.as_second().div_euclid(RIVAL_AFTERLIFE.as_secs())
}

impl Part {
    /// The volume's replicas on other pools.
    pub async fn peers(&self, cluster: &Cluster, meta: &Meta) -> Result<Vec<Status>> {
        let Some(volume) = meta.label(PEER_LABEL) else {
            return Ok(Vec::new());
        };
        let all = cluster
            .list::<Managed>(
                self.api.kind,
                &meta.namespace,
                &format!("{PEER_LABEL}={volume}"),
            )
            .await?;
        Ok(all
            .into_iter()
            .filter(|peer| peer.meta.uid != meta.uid)
            .map(|peer| peer.status)
            .collect())
    }
}

impl Roll {
    /// `watch` says where to look for a kind.
    pub fn start(pool: Pool, watch: impl Fn(Kind) -> Watch) -> Self {
        let parts = pool.apis.iter().map(|&api| {
            let watch = watch(api.kind).labelled(pool.selector());
            Part {
                api,
                replicas: Cache::start(watch.clone()),
                margins: Cache::start(watch),
            }
        });
        Self {
            parts: parts.collect(),
            pool_objects: Cache::start(pool.watch_objects(&watch)),
            pool,
        }
    }

    /// The object of our pool, if it has one.
    pub fn pool_object(&self) -> Result<Option<Arc<PoolObject>>> {
        Ok(self
            .pool_objects
            .find(self.pool.uid.as_str())?
            .pop()
            .map(|(_, object)| object))
    }

    pub fn all(&self) -> Result<Vec<(&Part, Arc<Managed>)>> {
        let mut all = Vec::new();
        for part in &self.parts {
            let ours = part
                .replicas
                .list(None)?
                .into_iter()
                .filter(|(_, it)| self.pool.has(part.api, &it.meta));
            all.extend(ours.map(|(_, replica)| (part, replica)));
        }
        Ok(all)
    }

    /// Those that name the same volume as `replica`, itself included.
    pub fn namesakes(&self, replica: &Meta) -> Result<Vec<Arc<Managed>>> {
        let mut all = Vec::new();
        for part in &self.parts {
            let found = part
                .replicas
                .find(replica.label(VOLUME_LABEL).unwrap_or_default())?
                .into_iter();
            all.extend(
                found
                    .map(|(_, it)| it)
                    .filter(|it| self.pool.has(part.api, &it.meta)),
            );
        }
        Ok(all)
    }

    /// Fails while another controller is writing any replica of the pool.
    pub fn check_uncontested(&self, now: Timestamp) -> Result<()> {
        for part in &self.parts {
            let recent = (-1..=1).map(|step| part.margins.find(&(era(now) + step).to_string()));
            let recent = recent.collect::<Result<Vec<_>>>()?;
            let mut rivals = recent
                .iter()
                .flatten()
                .filter_map(|(_, margins)| margins.rival.as_ref());
            if let Some((author, _)) =
                rivals.find(|(_, time)| now.duration_since(*time).abs() < RIVAL_AFTERLIFE)
            {
                let why = format!(
                    "{author} is writing this pool's replicas; nothing is done until it has been quiet for two minutes"
                );
                return Err(Error::wait(CONTESTED, why));
            }
        }
        Ok(())
    }
}

pub fn volume_of(meta: &Meta) -> Result<Name> {
    let name = Name::new(meta.label(VOLUME_LABEL).unwrap_or_default());
    name.map_err(|why| Error::stall("FailValidate", format!("the label {VOLUME_LABEL}: {why}")))
}

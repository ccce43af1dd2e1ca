//! Whose each dataset is, when several replicas or none name it.

use std::collections::HashSet;

use quintet::{
    client::Cluster,
    meta::{Key, Meta, MetaOnly, kinds},
    outcome::{Error, Result},
};

use crate::{
    api::{Managed, SOURCE_VOLUME, VOLUME_LABEL},
    engine::{Inventory, Name, OnDisk},
    plan::{FOREIGN, Step, check_destroy, has_clones},
    pool::object::{HOSTNAME_LABEL, PoolApi},
    roll::{Part, Roll, volume_of},
    volume::is_clone,
};

pub const MISLABELLED: &str = "Mislabelled";
pub const WRONG_POOL: &str = "WrongPool";

pub fn id_of(replica: &Managed) -> &str {
    replica.spec.as_ref().map_or("", |spec| &spec.replicaid)
}

fn belongs_to(holder: &Key) -> Error {
    Error::wait(
        FOREIGN,
        format!("the volume belongs to replica {holder}; it is left alone"),
    )
}

fn wrong_pool(why: &str) -> Error {
    Error::wait(WRONG_POOL, format!("this is the wrong pool: {why}"))
}

impl Roll {
    /// Fails unless the replica may have the volume that it names.
    pub fn check_claim(&self, meta: &Meta, id: &str, pool: &Inventory) -> Result<()> {
        self.check_label(meta, id, pool)?;
        self.other_holder(meta, pool)?
            .map_or(Ok(()), |holder| Err(belongs_to(&holder)))
    }

    /// The volume that is to go with a deleted replica. Fails if it must not go yet.
    pub fn doomed(
        &self,
        meta: &Meta,
        id: &str,
        pool: &Inventory,
    ) -> Result<Option<(Name, OnDisk)>> {
        self.check_label(meta, id, pool)?;
        let is_holder = self.other_holder(meta, pool)?.is_none();
        let named = volume_of(meta)
            .ok()
            .filter(|_| is_holder)
            .and_then(|name| Some((pool.get(name.as_str())?, name)));
        let Some((volume, name)) = named else {
            return Ok(None);
        };
        check_destroy(meta, id, volume)?;
        let all = self.all()?;
        let clones = all
            .iter()
            .map(|(_, it)| it)
            .filter(|it| is_clone(&it.meta) && !it.meta.is_deleting());
        let unmade: Vec<String> = clones
            .filter(|it| {
                it.status.awaits_volume()
                    && it.meta.annotation(SOURCE_VOLUME) == Some(name.as_str())
            })
            .map(|it| it.meta.name.clone())
            .collect();
        if unmade.is_empty() {
            Ok(Some((name, volume.clone())))
        } else {
            Err(has_clones(&unmade))
        }
    }

    /// The datasets that no replica names.
    pub fn unclaimed<'a>(&self, pool: &'a Inventory) -> Result<Vec<&'a String>> {
        let all = self.all()?;
        let claimed: HashSet<&str> = all
            .iter()
            .filter_map(|(_, it)| it.meta.label(VOLUME_LABEL))
            .collect();
        Ok(pool
            .keys()
            .filter(|name| !claimed.contains(name.as_str()))
            .collect())
    }

    /// The pools of one cluster all have one name. On a sibling's, our volumes would seem to be lost.
    pub async fn check_pool(
        &self,
        cluster: &Cluster,
        namespace: &str,
        pool: &Inventory,
    ) -> Result<()> {
        // A legacy pool is named after its own object.
        if self.pool.api == PoolApi::Legacy {
            return Ok(());
        }
        // One of our ids on disk does not settle it: a replica that has moved leaves its dataset behind.
        self.check_place(cluster).await?;
        let on_disk: HashSet<&str> = pool
            .values()
            .map(|it| &*it.replica_id)
            .filter(|id| !id.is_empty())
            .collect();
        if on_disk.is_empty()
            || self
                .all()?
                .iter()
                .any(|(_, it)| on_disk.contains(id_of(it)))
        {
            return Ok(());
        }
        for (_, other) in self
            .list(cluster, namespace, &self.pool.selector_of_others())
            .await?
        {
            let id = id_of(&other);
            if let Some((dataset, _)) = pool
                .iter()
                .find(|(_, volume)| !id.is_empty() && volume.replica_id == id)
            {
                let other = other.meta.key();
                return Err(wrong_pool(&format!(
                    "its {dataset} is {other}'s, and it has none of our replicas"
                )));
            }
        }
        Ok(())
    }

    /// A cluster has one pool on each of its nodes.
    async fn check_place(&self, cluster: &Cluster) -> Result<()> {
        let Some(instance) = self.pool_object()? else {
            return Ok(());
        };
        let key = instance.meta.key();
        if let Some(uid) = instance.cluster_uid()
            && self.pool.name.as_str().strip_prefix("cstor-") != Some(uid)
        {
            return Err(wrong_pool(&format!(
                "the instance {key} belongs to the cluster {uid}; correct pool.name"
            )));
        }
        let Some(name) = &self.pool.node else {
            return Ok(());
        };
        let labels = match cluster
            .get::<MetaOnly>(kinds::NODE, &Key::global(name))
            .await?
        {
            Some(node) => node.metadata.labels.to_map(),
            None => [(HOSTNAME_LABEL.into(), name.clone())].into(),
        };
        if instance.may_be_on(&labels) {
            return Ok(());
        }
        Err(wrong_pool(&format!(
            "the instance {key} is not on the node {name}; correct pool.node"
        )))
    }

    /// What a plan cannot know from the caches. A replica with no id takes the one on disk, unless
    /// that is another's, on whichever pool.
    pub async fn check_step(
        &self,
        cluster: &Cluster,
        meta: &Meta,
        step: &Step,
        pool: &Inventory,
    ) -> Result<()> {
        self.check_pool(cluster, &meta.namespace, pool).await?;
        let Step::StoreId(id) = step else {
            return Ok(());
        };
        if !pool.contains_key(volume_of(meta)?.as_str()) {
            return Ok(());
        }
        let cached = self.all()?;
        let listed = self.list_namesakes(cluster, meta, "").await?;
        let mut others = cached
            .iter()
            .map(|(_, it)| &**it)
            .chain(listed.iter().map(|(_, it)| it));
        others
            .find(|it| id_of(it) == id && it.meta.uid != meta.uid)
            .map_or(Ok(()), |it| Err(belongs_to(&it.meta.key())))
    }

    /// Fails unless the caches show every replica of ours that names this one's volume. Those of an API
    /// that has just been installed may not.
    pub async fn check_claimants_are_known(&self, cluster: &Cluster, meta: &Meta) -> Result<()> {
        for (part, live) in self
            .list_namesakes(cluster, meta, &format!(",{}", self.pool.selector()))
            .await?
        {
            if !part
                .replicas
                .get(&live.meta.key())?
                .is_some_and(|cached| cached.differs_only_in_status(&live))
            {
                return Err(Error::requeue(
                    "CacheBehind",
                    format!("{} has not been seen yet", live.meta.key()),
                ));
            }
        }
        Ok(())
    }

    /// `more` is added to the selector.
    async fn list_namesakes(
        &self,
        cluster: &Cluster,
        meta: &Meta,
        more: &str,
    ) -> Result<Vec<(&Part, Managed)>> {
        self.list(
            cluster,
            &meta.namespace,
            &format!("{VOLUME_LABEL}={}{more}", volume_of(meta)?),
        )
        .await
    }

    /// From the server, in both APIs.
    async fn list(
        &self,
        cluster: &Cluster,
        namespace: &str,
        selector: &str,
    ) -> Result<Vec<(&Part, Managed)>> {
        let mut all = Vec::new();
        for part in &self.parts {
            match cluster.list(part.api.kind, namespace, selector).await {
                Err(error) if error.is_not_found() => {}
                listed => all.extend(listed?.into_iter().map(|replica| (part, replica))),
            }
        }
        Ok(all)
    }

    /// Of the replicas that name one volume, it belongs to one whose id is on disk, else to one whose
    /// id no other dataset has. Among those it goes to one that is not being deleted, then to one that
    /// has had a volume, and then to the oldest.
    fn other_holder(&self, meta: &Meta, pool: &Inventory) -> Result<Option<Key>> {
        let volume = meta.label(VOLUME_LABEL);
        let on_disk = volume
            .and_then(|volume| pool.get(volume))
            .map(|it| &*it.replica_id)
            .filter(|id| !id.is_empty());
        let claimants = self.namesakes(meta)?;
        if claimants.iter().all(|it| it.meta.uid == meta.uid) {
            return Ok(None);
        }
        let holder = claimants.into_iter().min_by_key(|it| {
            let id = id_of(it);
            let Meta {
                creation_timestamp, ..
            } = &it.meta;
            let is_elsewhere =
                !id.is_empty() && pool.values().any(|volume| volume.replica_id == id);
            (
                Some(id) != on_disk,
                is_elsewhere,
                it.meta.is_deleting(),
                it.status.awaits_volume(),
                *creation_timestamp,
            )
        });
        Ok(holder
            .filter(|holder| holder.meta.uid != meta.uid)
            .map(|holder| holder.meta.key()))
    }

    /// A label can be lost or changed, but the id stays on disk.
    fn check_label(&self, meta: &Meta, id: &str, pool: &Inventory) -> Result<()> {
        let named = meta.label(VOLUME_LABEL).and_then(|volume| pool.get(volume));
        if id.is_empty() || named.is_some_and(|volume| volume.replica_id == id) {
            return Ok(());
        }
        let all = self.all()?;
        // A replica without that id is no keeper for it, whatever its label says.
        let has_keeper = |name: &str| {
            all.iter()
                .any(|(_, it)| it.meta.label(VOLUME_LABEL) == Some(name) && id_of(it) == id)
        };
        pool.iter().find(|(name, volume)| volume.replica_id == id && !has_keeper(name)).map_or(Ok(()), |(name, _)| {
            let why =
                format!("the dataset {name} has this replica's id, but its label does not name it; correct the label");
            Err(Error::wait(MISLABELLED, why))
        })
    }
}

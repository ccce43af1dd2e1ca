//! The controller's plans, repeated from the cluster for `explain`, `report` and `recommend`.

use std::sync::Arc;

use anyhow::bail;
use quintet::{
    app::{ClusterFlags, once_synced},
    cache::{Cache, Listing, Projection, Scope, Watch},
    client::Cluster,
    meta::{Key, PartialObject},
    parse::parse_name,
};
use serde::Deserialize;
use serde_json::Value;

use crate::{
    api::{
        Reason, Settings,
        kinds::{CALL_RECORD, SIDECAR},
        names::{NAME, child_of},
    },
    model::{
        host::Import,
        proxy::{Sidecar, UsersSidecar},
        record::Record,
        snapshot::{find, within},
    },
    plan::{
        children, evidence,
        imports::{self, Imports},
        index::{CallerScope, MeshIndex, caller::Caller},
    },
    watches::MeshCaches,
};

/// The flags of a command that reads the callers of one namespace, or of all.
#[derive(clap::Args)]
pub struct CallerFlags {
    /// Only the callers in this namespace
    #[arg(short, long, value_parser = parse_name)]
    namespace: Option<String>,
    #[command(flatten)]
    cluster: ClusterFlags,
}

impl CallerFlags {
    pub async fn connect(self) -> anyhow::Result<(Cluster, Scope)> {
        let cluster = self.cluster.connect(NAME).await?;
        Ok((cluster, self.namespace.map_or(Scope::All, Scope::only)))
    }
}

/// A Sidecar's contents, whoever wrote it.
#[derive(PartialEq, Deserialize)]
#[serde(from = "PartialObject<Value>")]
struct LiveSidecar(UsersSidecar);

impl From<PartialObject<Value>> for LiveSidecar {
    fn from(PartialObject { metadata, spec, .. }: PartialObject<Value>) -> Self {
        Self(UsersSidecar::new(&metadata, spec))
    }
}

impl Projection for LiveSidecar {}

/// The callers of some namespaces, as the controllers that manage them see them.
pub struct Review {
    /// One for each installation of the controller.
    indexes: Vec<MeshIndex>,
    records: Listing<Record>,
    sidecars: Listing<Sidecar>,
    live: Listing<LiveSidecar>,
}

impl Review {
    /// Reads the callers in `scope`. `adjust` changes the controller's settings, for a preview.
    pub async fn read(
        cluster: &Cluster,
        scope: Scope,
        adjust: impl Fn(&mut Settings),
    ) -> anyhow::Result<Self> {
        let records = read_records(cluster, scope.clone()).await?;
        let mut review = Self {
            indexes: Vec::new(),
            records: records.clone(),
            sidecars: Listing::new(),
            live: Listing::new(),
        };
        let live = Cache::start(Watch::new(cluster, SIDECAR, scope.clone()));
        for status in records
            .iter()
            .filter_map(|(_, record)| record.status.as_ref())
        {
            if review.index_for(&status.settings).is_some() {
                continue;
            }
            let mut settings = status.settings.clone();
            adjust(&mut settings);
            let mesh = MeshCaches::start(cluster, scope.clone(), &settings);
            let snapshot = once_synced(|| mesh.snapshot()).await?;
            review.sidecars.clone_from(&snapshot.sidecars);
            let scope = CallerScope {
                watched: scope.clone(),
                kept: Scope::All,
            };
            review
                .indexes
                .push(MeshIndex::new(&settings, &scope, snapshot));
        }
        review.live = once_synced(|| live.list(None)).await?;
        Ok(review)
    }

    fn index_for(&self, settings: &Settings) -> Option<&MeshIndex> {
        self.indexes
            .iter()
            .find(|index| index.settings.own_service == settings.own_service)
    }

    /// The callers that a controller has reported on.
    pub fn callers(&self) -> impl Iterator<Item = CallerReview<'_>> {
        self.records.iter().filter_map(|(key, _)| self.caller(key))
    }

    pub fn caller<'a>(&'a self, key: &'a Key) -> Option<CallerReview<'a>> {
        let record = find(&self.records, key)?;
        let index = self.index_for(&record.status.as_ref()?.settings)?;
        let caller = index.callers.get(key)?;
        let group = caller
            .group
            .members
            .iter()
            .filter_map(|member| find(&self.records, member));
        let group: Vec<&Record> = group.collect();
        let sidecar = find(&self.sidecars, &child_of(key));
        let is_seed_missing = record.warns_of(Reason::SeedingFailed);
        Some(CallerReview {
            imports: imports::imports(index, key, caller, group.iter().map(|record| &record.calls)),
            obstacles: evidence::obstacles(caller, record, &group, sidecar, is_seed_missing),
            missing_evidence: evidence::obstacle(record, &group, sidecar, is_seed_missing),
            in_force: self.in_force(key, caller),
            index,
            key,
            caller,
            record,
        })
    }

    /// The Sidecar that istiod gives the caller's pods.
    fn in_force<'a>(
        &'a self,
        key: &Key,
        caller: &'a Caller,
    ) -> Option<(&'a Key, &'a UsersSidecar)> {
        let all = within(&self.live, &key.namespace).iter();
        let selecting = all.filter(|(_, live)| live.0.selector.selects(&caller.candidate.selector));
        let oldest = selecting.min_by_key(|(_, live)| live.0.created);
        let inherited = caller
            .inherited
            .as_deref()
            .map(|(key, sidecar)| (key, sidecar));
        oldest
            .map(|(key, live): &(Arc<Key>, Arc<LiveSidecar>)| (&**key, &live.0))
            .or(inherited)
    }
}

/// The CallRecords in `scope`. Fails if the CRD is missing, or a record cannot be read.
pub async fn read_records(cluster: &Cluster, scope: Scope) -> anyhow::Result<Listing<Record>> {
    let cache = Cache::<Record>::start(Watch::new(cluster, CALL_RECORD, scope));
    let records = once_synced(|| cache.list(None)).await?;
    if let Some(problem) = cache.sync_state().problem(CALL_RECORD) {
        bail!(problem);
    }
    Ok(records)
}

/// The plan for one caller, beside what is in the cluster.
pub struct CallerReview<'a> {
    pub index: &'a MeshIndex,
    pub key: &'a Key,
    pub caller: &'a Caller,
    pub record: &'a Record,
    /// What the caller's Sidecar imports, or would.
    pub imports: Imports,
    /// Why the controller writes no Sidecar.
    pub obstacles: Vec<String>,
    /// Why the records would not justify one, if nothing else stood in the way.
    pub missing_evidence: Option<String>,
    pub in_force: Option<(&'a Key, &'a UsersSidecar)>,
}

impl CallerReview<'_> {
    pub fn planned_sidecar(&self) -> Value {
        children::sidecar(self.caller, &self.imports)
    }

    /// How many of the mesh's hosts the caller could import.
    pub fn visible_hosts(&self) -> usize {
        self.index.hosts_for(&self.key.namespace).count()
    }

    /// How many hosts the caller holds now.
    pub fn held_hosts(&self) -> usize {
        let imports = match self.in_force {
            Some((_, sidecar)) => sidecar.catch_all(&self.key.namespace),
            None => vec![Import::all_of("*")],
        };
        imports::count_hosts(self.index, &self.key.namespace, &imports.iter())
    }

    /// How many hosts the caller would hold with these `imports`.
    pub fn hosts_with(&self, imports: &Imports) -> usize {
        imports::count_hosts(self.index, &self.key.namespace, &imports.keys())
    }
}

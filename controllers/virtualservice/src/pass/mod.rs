//! One pass over a caller.

mod archive;
mod common;
mod leave;
pub mod seed;
mod takeover;
mod wiring;

use std::{sync::Arc, time::Duration};

use jiff::Timestamp;
use quintet::{
    cache::Scope,
    children::Children,
    client::Cluster,
    controller::{Events, Reconciler, Releasing},
    meta::{Key, Owner},
    outcome::{Done, Next, Outcome, Result},
};
use serde_json::json;

pub use self::wiring::manage;
use self::{
    archive::Archive,
    common::CommonObjects,
    seed::Prometheus,
    takeover::{Leftovers, Takeover},
};
use crate::{
    api::{Callee, SIDECAR, SILENT, State, Status, TELEMETRY, child_of},
    evidence,
    mesh::Mesh,
    metrics::METRICS,
    plan::{self, Imports},
    record::{Record, Timing},
    survey::{
        Survey,
        caller::{Caller, Warnings},
        keeper::Surveys,
    },
};

pub struct Conduct {
    pub timing: Timing,
    pub log_misses_only: bool,
    pub prometheus: Option<Prometheus>,
}

struct Scoper {
    cluster: Cluster,
    events: Events,
    scope: Scope,
    releasing: Releasing,
    mesh: Mesh,
    surveys: Surveys,
    archive: Archive,
    takeover: Takeover,
    sidecars: Children,
    telemetries: Children,
    common: CommonObjects,
    conduct: Conduct,
    started: Timestamp,
}

impl Reconciler for Scoper {
    async fn reconcile(&self, key: &Key) -> Outcome {
        if !self.scope.contains(&key.namespace) {
            return Ok(Done::nothing());
        }
        let survey = self.surveys.current().await?;
        match survey.callers.get(key) {
            Some(caller) => {
                let owner = caller.service.owner(key);
                self.scope(&survey, &owner, caller)
                    .await
                    .inspect_err(|error| self.events.failure(&owner, error))
            }
            None => self.leave(&survey, key).await.map(|()| Done::nothing()),
        }
    }
}

impl Scoper {
    async fn scope(&self, survey: &Survey, owner: &Owner, caller: &Caller) -> Outcome {
        let key = &owner.key;
        let mut done = Done::nothing();
        let mut warnings = caller.warnings.clone();
        // What lazyxds knew is in its Sidecar alone, so that is saved before anything is touched.
        let leftovers = self.takeover.leftovers(key)?;
        let record = self.record(owner).await?;
        let mut record = self
            .archive
            .add(
                key,
                record,
                &leftovers.callees(survey, &key.namespace),
                false,
            )
            .await?;
        match self.earlier_calls(survey, key, caller, &record).await {
            Some(Ok(callees)) => record = self.archive.add(key, record, &callees, true).await?,
            Some(Err(why)) => {
                warnings.insert(
                    "SeedingFailed",
                    format!("earlier calls are not known: {why}"),
                );
                done = done.requeue_after(seed::RETRY_PAUSE);
            }
            None => {}
        }
        let expired = self
            .conduct
            .timing
            .expired(&record.calls)
            .filter(|callee| survey.is_logged_promptly(callee));
        let crowded_out = record
            .in_the_way(Timestamp::now())
            .filter(|callee| !survey.is_live(callee, &key.namespace));
        let expired: Vec<_> = expired.chain(crowded_out).collect();
        if !expired.is_empty() && !leftovers.has_sidecar() {
            record = self.archive.forget(key, &record, &expired).await?;
        }
        match self.until_silent(caller, &record) {
            Some(Duration::ZERO) => {
                warnings.insert(SILENT, self.silence());
            }
            Some(time) => done = done.requeue_after(time),
            None => {}
        }
        let group = self.archive.records_of(&caller.group)?;
        let obstacles = evidence::obstacles(caller, &record, &group, leftovers.sidecar());
        let imports = if obstacles.is_empty() {
            Some(plan::imports(
                survey,
                key,
                caller,
                group.iter().map(|record| &record.calls),
            ))
        } else {
            warnings.extend(
                caller
                    .log_cut_off
                    .clone()
                    .map(|message| ("LogsCutOff", message)),
            );
            None
        };
        let described = describe(survey, key, &obstacles, leftovers.has_sidecar());
        let written = match self.write(survey, owner, caller, imports, leftovers).await {
            Err(error) if error.next == Next::Requeue => return Err(error),
            written => written,
        };
        let has_sidecar = !self.sidecars.of(owner)?.is_empty();
        let actual = if has_sidecar {
            State::Restricted
        } else {
            State::Observing
        };
        let (state, message) = match (&written, owner.paused) {
            // An Event would not do: a namespace that is being deleted takes none.
            (Err(error), _) => (actual, error.message.clone()),
            (Ok(()), true) if has_sidecar => {
                (actual, "paused: its Sidecar is left as it is".into())
            }
            (Ok(()), true) => (actual, "paused: no Sidecar is written".into()),
            (Ok(()), false) => described,
        };
        let stored = warnings
            .iter()
            .map(|(&reason, message)| (reason.into(), message.clone()))
            .collect();
        let status = Status {
            state,
            message,
            warnings: stored,
            settings: survey.settings.clone(),
        };
        let old = record.status.as_ref();
        let pronounced = self.pronounce(owner, &record, &status, &warnings).await;
        written.and(pronounced)?;
        if old.is_none_or(|old| old.message != status.message) {
            let reason = if state == State::Restricted {
                "Restricted"
            } else {
                "Observing"
            };
            self.events.normal(owner, reason, &status.message);
        }
        Ok(done)
    }

    /// The caller's record. One that can have none, as when the CRD has gone, cannot learn, and loses its Sidecar.
    async fn record(&self, owner: &Owner) -> Result<Arc<Record>> {
        if let Some(record) = self.archive.records.get(&owner.key)? {
            return Ok(record);
        }
        let created = self.archive.create(&owner.key).await;
        if created
            .as_ref()
            .is_err_and(|error| error.next != Next::Requeue)
        {
            self.sidecars.prune(owner, &[]).await?;
        }
        created
    }

    /// `None` if Prometheus is not to be asked, or not yet.
    async fn earlier_calls(
        &self,
        survey: &Survey,
        key: &Key,
        caller: &Caller,
        record: &Record,
    ) -> Option<Result<Vec<Callee>, String>> {
        let is_due = record.calls.seeded.is_none() && !caller.workloads.is_empty();
        let hosts = self
            .conduct
            .prometheus
            .as_ref()
            .filter(|_| is_due)?
            .destinations(&key.namespace, &caller.workloads)
            .await;
        Some(hosts.map(|hosts| {
            hosts
                .iter()
                .flat_map(|host| survey.callees_of_metric(host, &key.namespace))
                .collect()
        }))
    }

    /// `imports` are those of its Sidecar, if it is to have one.
    async fn write(
        &self,
        survey: &Survey,
        owner: &Owner,
        caller: &Caller,
        imports: Option<Imports>,
        mut leftovers: Leftovers,
    ) -> Result<()> {
        let child = child_of(&owner.key);
        // Of the objects that the Sidecar relies on.
        let mut supported =
            match plan::telemetry(caller, self.conduct.log_misses_only && imports.is_some()) {
                Some(wanted) => {
                    let wrote = self.telemetries.apply(owner, child.clone(), wanted).await;
                    wrote.map(|wrote| METRICS.count_write(TELEMETRY, wrote))
                }
                // To remove it, and to add it again later, would each close the pods' connections.
                None if survey.is_config_unreadable => Ok(()),
                None => self.telemetries.prune(owner, &[]).await,
            };
        if let Some(imports) = imports {
            if supported.is_err() && self.sidecars.of(owner)?.is_empty() {
                // Without a log every call would stay a first call.
                return supported;
            }
            if caller.uses_wildcard {
                match self.common.ensure().await {
                    Err(error) if error.is_contested() => supported = supported.and(Err(error)),
                    ensured => ensured?,
                }
            }
            self.takeover.adopt(owner, &mut leftovers).await?;
            METRICS.count_write(
                SIDECAR,
                self.sidecars
                    .apply(owner, child, plan::sidecar(caller, &imports))
                    .await?,
            );
        } else {
            self.sidecars.prune(owner, &[]).await?;
        }
        // Until the user has chosen how a first call travels, lazyxds' way stays in place.
        if survey.settings.first_call.is_some() {
            self.takeover.remove(owner, &leftovers).await?;
        }
        supported
    }

    /// `None` if no log is to be expected.
    fn until_silent(&self, caller: &Caller, record: &Record) -> Option<Duration> {
        let pods = caller
            .has_pods_since
            .filter(|_| !self.conduct.log_misses_only)?;
        // Nobody can be heard while we are down. But a restart must not take back what has been said.
        let was_silent = record
            .status
            .as_ref()
            .is_some_and(|status| status.warnings.contains_key(SILENT));
        let expected = if was_silent {
            pods
        } else {
            pods.max(self.started)
        };
        Some(
            self.conduct
                .timing
                .until_silent(record, expected, Timestamp::now()),
        )
    }

    fn silence(&self) -> String {
        let time =
            jiff::SignedDuration::try_from(self.conduct.timing.silence_after).unwrap_or_default();
        format!(
            "no access log has come for {time:#}: the pods call nothing, have no sidecar, or cannot reach us"
        )
    }

    /// Stores a status that has changed, and announces its new warnings.
    async fn pronounce(
        &self,
        owner: &Owner,
        record: &Record,
        new: &Status,
        warnings: &Warnings,
    ) -> Result<()> {
        let old = record.status.as_ref();
        let Some(patch) = quintet::meta::json::merge_patch(&json!(old), &json!(new)) else {
            return Ok(());
        };
        self.archive.patch_status(&owner.key, record, patch).await?;
        for (reason, message) in warnings {
            if old.is_none_or(|old| old.warnings.get(*reason) != Some(message)) {
                self.events.warning(owner, *reason, message);
            }
        }
        Ok(())
    }
}

fn describe(
    survey: &Survey,
    key: &Key,
    obstacles: &[String],
    has_lazyxds: bool,
) -> (State, String) {
    let sidecar = child_of(key).name;
    let obstacles = obstacles.join("; ");
    if obstacles.is_empty() {
        (
            State::Restricted,
            format!("Sidecar {sidecar} imports what it calls"),
        )
    } else if has_lazyxds && survey.settings.first_call.is_none() {
        (
            State::Observing,
            format!("lazyxds' Sidecar stays in place: {obstacles}"),
        )
    } else {
        (State::Observing, format!("not restricted: {obstacles}"))
    }
}

//! One pass over a caller, and the changes that call for one.

mod common;
mod memory;
pub mod seed;
mod takeover;

use std::{sync::Arc, time::Duration};

use jiff::Timestamp;
use quintet::{
    App, Cache, Children, Cluster, Done, Error, Events, Key, Manager, Next, Outcome, Owner, Priority, Queue,
    Reconciler, Result, Scope, kinds,
};
use serde_json::json;

use self::{
    common::CommonObjects,
    memory::Memory,
    seed::Prometheus,
    takeover::{Leftovers, Takeover},
};
use crate::{
    NAME,
    api::{CALL_RECORD, Callee, ENVOY_FILTER, SIDECAR, SILENT, State, TELEMETRY, Verdict, caller_of, child_of},
    mesh::{
        Mesh,
        proxy::LAZYXDS,
        workloads::{Mode, Namespace, Service},
    },
    metrics::METRICS,
    plan,
    record::{Record, Timing},
    settings::Settings,
    survey::{
        Remit, Survey,
        caller::{Caller, Warnings},
        keeper::Surveys,
    },
};

pub struct Policy {
    pub timing: Timing,
    pub log_misses_only: bool,
    pub prometheus: Option<Prometheus>,
    pub releasing: bool,
}

/// Sets the leader to work, and returns the surveys that it works from.
pub fn manage(app: &mut App, mesh: &Mesh, records: &Cache<Record>, settings: &Settings, policy: Policy) -> Surveys {
    let (queue, common_queue) = (Queue::new(NAME), Queue::new("virtualservice-common"));
    let remit = Remit { scope: app.scope.clone(), releasing: policy.releasing };
    let surveys = Surveys::keep(app, mesh.clone(), settings.clone(), remit, {
        let (queue, common_queue, records) = (queue.clone(), common_queue.clone(), records.clone());
        move |old, new| {
            match old {
                Some(old) => {
                    queue.add_all(new.affected(old, |it| records.keys_with(&it.to_string())), Priority::Change);
                }
                None => queue.add_all(new.callers.keys().cloned().chain(records.keys(None)), Priority::Background),
            }
            if old.is_none_or(|old| old.common != new.common) {
                common_queue.add(new.settings.own_service.clone(), Priority::Change);
            }
        }
    });
    let (groups, changed) = (surveys.clone(), queue.clone());
    records.on_change(move |change| match change.old.zip(change.new) {
        Some((old, new)) if (&old.uid, &old.calls) == (&new.uid, &new.calls) => {
            changed.add_unless_failing(change.key.clone());
        }
        _ => {
            let group = groups.latest().map_or_else(|_| vec![change.key.clone()], |survey| survey.group_of(change.key));
            changed.add_all(group, change.priority);
        }
    });
    mesh.sidecars.enqueue(&queue, |change| caller_of(change.key).into_iter().collect());
    mesh.envoy_filters.enqueue(&queue, |change| caller_of(change.key).into_iter().collect());

    app.needs(&app.watch(CALL_RECORD), &["create", "patch", "patch/status", "delete"]);
    app.needs(&app.watch(ENVOY_FILTER), &["delete"]);
    app.needs(&app.watch(kinds::SERVICE), &["get"]);
    app.needs(&app.watch(kinds::NAMESPACE).within(Scope::All), &["get"]);
    let manager = Manager::beside_owner(NAME);
    let sidecars = app.optional_children(app.watch(SIDECAR), manager.clone().succeeding(LAZYXDS), &queue);
    let telemetries = app.optional_children(app.watch(TELEMETRY), manager, &queue);
    let common = CommonObjects::manage(app, &common_queue, surveys.clone(), settings);
    let written: Vec<Children> = [&sidecars, &telemetries].into_iter().chain(&common.children).cloned().collect();
    if !policy.releasing {
        for children in &written {
            app.require(children.cache());
        }
    }
    let kept = records.clone();
    app.release_until(move || {
        Some(written.iter().map(Children::cache).flat_map(remaining).chain(remaining(&kept)).collect())
    });

    let scoper = Scoper {
        memory: Memory { cluster: app.cluster.clone(), records: records.clone() },
        takeover: Takeover { cluster: app.cluster.clone(), mesh: mesh.clone(), sidecars: sidecars.clone() },
        cluster: app.cluster.clone(),
        events: app.events.clone(),
        scope: app.scope.clone(),
        mesh: mesh.clone(),
        surveys: surveys.clone(),
        started: Timestamp::now(),
        sidecars,
        telemetries,
        common,
        policy,
    };
    app.reconcile(&queue, records, scoper);
    surveys
}

fn remaining<T: quintet::Projection>(cache: &Cache<T>) -> Vec<String> {
    let describe = |key| format!("{} {key} is not removed", cache.kind().name);
    cache.list(None).map_or_else(|error| vec![error.message], |_| cache.keys(None).into_iter().map(describe).collect())
}

struct Scoper {
    cluster: Cluster,
    events: Events,
    scope: Scope,
    mesh: Mesh,
    surveys: Surveys,
    memory: Memory,
    takeover: Takeover,
    sidecars: Children,
    telemetries: Children,
    common: CommonObjects,
    policy: Policy,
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
                self.scope(&survey, &owner, caller).await.inspect_err(|error| self.events.failure(&owner, error))
            }
            None => self.clean_up(&survey, key).await.map(|()| Done::nothing()),
        }
    }
}

impl Scoper {
    async fn scope(&self, survey: &Survey, owner: &Owner, caller: &Caller) -> Outcome {
        let (key, mut done, mut warnings) = (&owner.key, Done::nothing(), caller.warnings.clone());
        // What lazyxds knew is in its Sidecar alone, so that is saved before anything is touched.
        let leftovers = self.takeover.leftovers(key)?;
        let record = self.memory.record(key).await?;
        let mut record = self.memory.add(key, record, &leftovers.callees(survey, &key.namespace), false).await?;
        match self.earlier_calls(survey, key, caller, &record).await {
            Some(Ok(callees)) => record = self.memory.add(key, record, &callees, true).await?,
            Some(Err(why)) => {
                warnings.insert("SeedingFailed", format!("earlier calls are not known: {why}"));
                done = done.again_after(seed::RETRY_PAUSE);
            }
            None => {}
        }
        let expired = self.policy.timing.expired(&record.calls).filter(|callee| survey.is_logged_promptly(callee));
        let crowded_out = record.in_the_way(Timestamp::now()).filter(|callee| !survey.offers(callee, &key.namespace));
        let expired: Vec<_> = expired.chain(crowded_out).collect();
        if !expired.is_empty() && !leftovers.has_sidecar() {
            record = self.memory.forget(key, &record, &expired).await?;
        }
        match self.until_silent(caller, &record) {
            Some(Duration::ZERO) => {
                warnings.insert(SILENT, self.silence());
            }
            Some(time) => done = done.again_after(time),
            None => {}
        }
        let described = describe(survey, key, caller, leftovers.has_sidecar());
        let written = match self.write(survey, owner, caller, leftovers).await {
            Err(error) if error.next == Next::Reread => return Err(error),
            written => written,
        };
        let has_sidecar = !self.sidecars.of(owner)?.is_empty();
        let actual = if has_sidecar { State::Restricted } else { State::Observing };
        let (state, message) = match (&written, owner.paused) {
            // An Event would not do: a namespace that is being deleted takes none.
            (Err(error), _) => (actual, error.message.clone()),
            (Ok(()), true) if has_sidecar => (actual, "paused: its Sidecar is left as it is".into()),
            (Ok(()), true) => (actual, "paused: no Sidecar is written".into()),
            (Ok(()), false) => described,
        };
        let stored = warnings.iter().map(|(&reason, message)| (reason.into(), message.clone())).collect();
        let verdict = Verdict { state, message, warnings: stored, settings: survey.settings.clone() };
        let old = record.verdict.as_ref();
        let pronounced = self.pronounce(owner, &record, &verdict, &warnings).await;
        written.and(pronounced)?;
        if old.is_none_or(|old| old.message != verdict.message) {
            let reason = if state == State::Restricted { "Restricted" } else { "Observing" };
            self.events.normal(owner, reason, &verdict.message);
        }
        Ok(done)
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
        let hosts =
            self.policy.prometheus.as_ref().filter(|_| is_due)?.destinations(&key.namespace, &caller.workloads).await;
        Some(hosts.map(|hosts| hosts.iter().flat_map(|host| survey.callees_of_metric(host, &key.namespace)).collect()))
    }

    async fn write(&self, survey: &Survey, owner: &Owner, caller: &Caller, mut leftovers: Leftovers) -> Result<()> {
        let child = child_of(&owner.key);
        let logged = match plan::telemetry(caller, self.policy.log_misses_only) {
            Some(wanted) => {
                let wrote = self.telemetries.apply(owner, child.clone(), wanted).await;
                wrote.map(|wrote| METRICS.count_write(TELEMETRY, wrote))
            }
            None => self.telemetries.prune(owner, &[]).await,
        };
        if !caller.is_restricted() {
            self.sidecars.prune(owner, &[]).await?;
        } else if logged.is_err() && self.sidecars.of(owner)?.is_empty() {
            // Without a log every call would stay a first call.
            return logged;
        } else {
            if caller.uses_wildcard {
                self.common.ensure().await?;
            }
            let records = caller.group.iter().filter_map(|member| self.memory.records.get(member).transpose());
            let records: Vec<Arc<Record>> = records.collect::<Result<_>>()?;
            let imports = plan::imports(survey, &owner.key, caller, records.iter().map(|record| &record.calls));
            self.takeover.adopt(owner, &mut leftovers).await?;
            METRICS.count_write(SIDECAR, self.sidecars.apply(owner, child, plan::sidecar(caller, &imports)).await?);
        }
        // Until the user has chosen how a first call travels, lazyxds' way stays in place.
        if survey.settings.first_call.is_some() {
            self.takeover.remove(owner, &leftovers).await?;
        }
        logged
    }

    /// `None` if no log is to be expected.
    fn until_silent(&self, caller: &Caller, record: &Record) -> Option<Duration> {
        let pods = caller.has_pods_since.filter(|_| !self.policy.log_misses_only)?;
        // Nobody can be heard while we are down. But a restart must not take back what has been said.
        let was_silent = record.verdict.as_ref().is_some_and(|verdict| verdict.warnings.contains_key(SILENT));
        let expected = if was_silent { pods } else { pods.max(self.started) };
        Some(self.policy.timing.until_silent(record, expected, Timestamp::now()))
    }

    fn silence(&self) -> String {
        let time = jiff::SignedDuration::try_from(self.policy.timing.silence_after).unwrap_or_default();
        format!("no access log has come for {time:#}: the pods call nothing, have no sidecar, or cannot reach us")
    }

    /// Stores a verdict that has changed, and announces its new warnings.
    async fn pronounce(&self, owner: &Owner, record: &Record, new: &Verdict, warnings: &Warnings) -> Result<()> {
        let old = record.verdict.as_ref();
        let Some(patch) = quintet::json::merge_patch(&json!(old), &json!(new)) else { return Ok(()) };
        self.memory.patch_status(&owner.key, record, patch).await?;
        for (reason, message) in warnings {
            if old.is_none_or(|old| old.warnings.get(*reason) != Some(message)) {
                self.events.warning(owner, reason, message);
            }
        }
        Ok(())
    }

    /// The Service has gone, or is no longer a caller.
    async fn clean_up(&self, survey: &Survey, key: &Key) -> Result<()> {
        let service = self.mesh.services.get(key)?;
        let absent = || Owner { kind: kinds::SERVICE, key: key.clone(), uid: String::new(), paused: false };
        let owner = service.as_ref().map_or_else(absent, |service| service.owner(key));
        let owner = if self.policy.releasing { owner.unpaused() } else { owner };
        let replaces_lazyxds = !self.policy.releasing && survey.settings.first_call.is_some();
        let leftovers = Some(self.takeover.leftovers(key)?).filter(|it| replaces_lazyxds && it.exist());
        let record = self.memory.records.get(key)?;
        if record.is_some() || leftovers.is_some() {
            // No survey tells of the end of a pause, as this is no caller.
            if owner.paused {
                return Err(Error::wait("Paused", "the Service is paused"));
            }
            // What was learned cannot be rebuilt, so a cache's word is not enough to delete it.
            if !self.policy.releasing && self.is_caller_now(key).await? {
                return Err(Error::reread("StaleSurvey", "the Service is a caller after all"));
            }
        }
        let removal = async {
            self.sidecars.prune(&owner, &[]).await?;
            self.telemetries.prune(&owner, &[]).await?;
            if let Some(leftovers) = leftovers {
                self.takeover.remove(&owner, &leftovers).await?;
            }
            let Some(record) = record else { return Ok(()) };
            self.cluster.delete(CALL_RECORD, key, &record.uid).await
        };
        removal.await.inspect_err(|error| self.events.failure(&owner, error))
    }

    async fn is_caller_now(&self, key: &Key) -> Result<bool> {
        let Some(service) = self.cluster.get::<Service>(kinds::SERVICE, key).await? else { return Ok(false) };
        let namespace = self.cluster.get::<Namespace>(kinds::NAMESPACE, &Key::global(&key.namespace)).await?;
        Ok(service.mode_in(namespace.as_ref()) != Mode::Off)
    }
}

fn describe(survey: &Survey, key: &Key, caller: &Caller, has_lazyxds: bool) -> (State, String) {
    let (sidecar, obstacles) = (child_of(key).name, caller.obstacles.join("; "));
    if caller.is_restricted() {
        (State::Restricted, format!("Sidecar {sidecar} imports what it calls"))
    } else if has_lazyxds && survey.settings.first_call.is_none() {
        (State::Observing, format!("lazyxds' Sidecar stays in place: {obstacles}"))
    } else {
        (State::Observing, format!("not restricted: {obstacles}"))
    }
}

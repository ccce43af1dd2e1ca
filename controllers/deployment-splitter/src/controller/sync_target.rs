//! The reconcile of a SyncTarget, which connects to the member, renews the controller's token there,
//! and reports on the member.

use std::{collections::BTreeSet, sync::Arc, time::Duration};

use jiff::Timestamp;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::Time;
use quintet::{
    cache::Scope,
    controller::{Controller, Report, conditions::ConditionUpdate},
    meta::{Key, Meta, elapsed},
    outcome::{Done, Error, Outcome, Result},
};

use super::context::Context;
use crate::{
    api::{
        Reason,
        names::TOKEN_ISSUED_ANNOTATION,
        target::{Spec, Status},
    },
    member::{Connection, Health, Login, Session},
    model::{credential::Credential, dependencies::OptIns, member::granted_namespaces},
    plan::member_conditions,
};

const HEARTBEAT_PERIOD: Duration = Duration::from_secs(20);
/// How often a member is looked at while it is being drained.
const DRAIN_RECHECK: Duration = Duration::from_secs(1);

/// The controller of SyncTargets.
pub struct SyncTargetController {
    pub context: Arc<Context>,
}

impl Controller for SyncTargetController {
    type Spec = Spec;
    type Status = Status;

    async fn reconcile(&self, meta: &Meta, spec: &Spec, status: &mut Status) -> Result<Report> {
        // The member is monitored even if its list of namespaces cannot be read.
        let login = self.context.connector.connect(&meta.name).await?;
        let connection = self.connection(&meta.name);
        let up = connection.as_deref().ok();
        self.recheck(meta, HEARTBEAT_PERIOD);

        let mut conditions = Vec::new();
        status.credential_expiry = None;
        if let Some(login) = &login
            && let Some(credential) = &login.credential
        {
            let renewed = self.renew_if_due(meta, login, credential, up).await;
            let credential = renewed.as_ref().unwrap_or(credential);
            status.credential_expiry = Some(Time(credential.expires));
            let failure = renewed.as_ref().err();
            conditions.push(member_conditions::credential_valid(
                credential,
                failure,
                Timestamp::now(),
            ));
        }
        if let Some(Time(evict_after)) = spec.evict_after {
            conditions.push(self.drained(meta, evict_after, up)?);
        }
        let outcome = granted_namespaces(meta).and_then(|granted| {
            let connection = connection?;
            let sessions = connection.sync_sessions(&granted);
            conditions.push(permitted(&sessions));
            describe(&connection, &sessions, status)
        });
        Ok(Report {
            outcome,
            conditions,
        })
    }

    fn forget(&self, key: &Key) {
        self.context.members.forget(&key.name);
    }
}

impl SyncTargetController {
    fn connection(&self, name: &str) -> Result<Arc<Connection>> {
        match self.context.members.health(name) {
            Health::Up(connection) => Ok(connection),
            Health::Down(error) | Health::Denied(error) | Health::NoKubeconfig(error) => Err(error),
            // After a restart, the status stays as it is until the monitor has a result.
            Health::Connecting | Health::Listing => {
                Err(Error::requeue(Reason::Connecting, "no answer yet"))
            }
        }
    }

    fn recheck(&self, target: &Meta, delay: Duration) {
        self.context
            .members
            .targets
            .queue
            .add_after(target.key(), delay);
    }

    /// Returns the credential that is in use afterwards.
    async fn renew_if_due(
        &self,
        target: &Meta,
        login: &Login,
        credential: &Credential,
        connection: Option<&Connection>,
    ) -> Result<Credential> {
        let connector = &self.context.connector;
        if let (Some(connection), Some(secret), Some(account)) =
            (connection, &login.secret, &credential.account)
            && let Some(issued) = secret.annotation(TOKEN_ISSUED_ANNOTATION)
        {
            // A time that cannot be read is taken to be long ago, and the renewal then replaces it.
            let issued = issued.parse().unwrap_or_default();
            let period = connector.options.token_renewal_period;
            let delay =
                member_conditions::renewal_delay(credential, issued, period, Timestamp::now());
            if !delay.is_zero() {
                self.recheck(target, delay);
            } else if let Some(renewed) =
                connector.renew(connection, login, account, secret).await?
            {
                return Ok(renewed);
            }
        }
        Ok(credential.clone())
    }

    fn drained(
        &self,
        target: &Meta,
        evict_after: Timestamp,
        connection: Option<&Connection>,
    ) -> Result<ConditionUpdate> {
        let workloads = &self.context.workloads;
        let mut remaining = BTreeSet::new();
        for (key, split) in workloads.splits.cache.list(None)? {
            let mut placements = split.status.placements.iter();
            if placements.any(|at| {
                at.target == target.name
                    && member_conditions::blocks_drain(at, connection.is_some())
            }) {
                remaining.insert(Key::clone(&key));
            }
        }
        let mut has_leftovers = false;
        for session in connection.map(Connection::sessions).unwrap_or_default() {
            // A copy whose workload has gone was left there on purpose.
            let with_copies = session.workloads().into_iter();
            remaining.extend(with_copies.filter(|workload| workloads.find(workload).is_some()));
            let mut with_unused = session.dependencies.namespaces_with_unused().into_iter();
            has_leftovers |= with_unused.any(|namespace| !workloads.keys(&namespace).is_empty());
        }
        let now = Timestamp::now();
        let remaining = Vec::from_iter(remaining);
        let condition = member_conditions::drained(evict_after, &remaining, has_leftovers, now);
        if condition.status != Some(true) {
            self.recheck(target, elapsed(now, evict_after).max(DRAIN_RECHECK));
        }
        Ok(condition)
    }
}

/// The kinds that are copied only on request are left out: a member need not allow them.
fn permitted(sessions: &[Arc<Session>]) -> ConditionUpdate {
    let forbidden = sessions.iter().map(|session| {
        let mut kinds = session.dependencies.forbidden_kinds();
        kinds.retain(|&kind| OptIns::default().allow(kind));
        let place = match &session.scope {
            Scope::All => "all namespaces".into(),
            Scope::Namespaces(names) => names.join(", "),
        };
        (place, kinds)
    });
    member_conditions::permitted(forbidden.collect())
}

/// Fills in the `status` of a member that is up.
fn describe(connection: &Connection, sessions: &[Arc<Session>], status: &mut Status) -> Outcome {
    renew_heartbeat(status, Timestamp::now());
    if let Some(totals) = connection.node_totals() {
        status.capacity = Some(totals.capacity);
        status.allocatable = Some(totals.allocatable);
    }
    if let Some(problem) = sessions.iter().find_map(|session| session.problem()) {
        return Err(problem);
    }
    Ok(Done::ready(
        Reason::Connected,
        format!("Kubernetes {}", connection.version),
    ))
}

/// Renews the heartbeat unless it is recent. Its write causes another reconcile, which must not
/// write again.
fn renew_heartbeat(status: &mut Status, now: Timestamp) {
    let is_recent =
        |Time(last): &Time| now.duration_since(*last).unsigned_abs() < HEARTBEAT_PERIOD / 2;
    if !status
        .last_syncer_heartbeat_time
        .as_ref()
        .is_some_and(is_recent)
    {
        status.last_syncer_heartbeat_time = Some(Time(now));
    }
}

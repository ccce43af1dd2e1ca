//! The reconcile of a SyncTarget, which connects to the member and reports the member's health.

use std::{sync::Arc, time::Duration};

use jiff::Timestamp;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::Time;
use quintet::{
    controller::{Controller, Report},
    meta::{Key, Meta},
    outcome::{Done, Error, Result},
};

use super::context::Context;
use crate::{
    api::{
        Reason,
        target::{Spec, Status},
    },
    member::Health,
    model::member::granted_namespaces,
};

const HEARTBEAT_PERIOD: Duration = Duration::from_secs(20);

/// The controller of SyncTargets.
pub struct SyncTargetController {
    pub context: Arc<Context>,
}

impl Controller for SyncTargetController {
    type Spec = Spec;
    type Status = Status;

    async fn reconcile(&self, meta: &Meta, _: &Spec, status: &mut Status) -> Result<Report> {
        let Context {
            members, connector, ..
        } = &*self.context;
        // The member is monitored even if its list of namespaces cannot be read.
        let connected = connector.connect(&meta.name).await;
        let granted = granted_namespaces(meta)?;
        connected?;
        let connection = match members.health(&meta.name) {
            Health::Up(connection) => connection,
            Health::Down(error) | Health::Denied(error) | Health::NoKubeconfig(error) => {
                return Err(error);
            }
            // After a restart, the status stays as it is until the monitor has a result.
            Health::Connecting | Health::Listing => {
                return Err(Error::requeue(Reason::Connecting, "no answer yet"));
            }
        };

        renew_heartbeat(status, Timestamp::now());
        members
            .targets
            .queue
            .add_after(meta.key(), HEARTBEAT_PERIOD);
        if let Some(totals) = connection.node_totals() {
            status.capacity = Some(totals.capacity);
            status.allocatable = Some(totals.allocatable);
        }
        let sessions = connection.sync_sessions(&granted);
        if let Some(problem) = sessions.iter().find_map(|session| session.problem()) {
            return Err(problem);
        }
        let message = format!("Kubernetes {}", connection.version);
        Ok(Done::ready(Reason::Connected, message).into())
    }

    fn forget(&self, key: &Key) {
        self.context.members.forget(&key.name);
    }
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

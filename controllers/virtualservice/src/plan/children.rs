//! Whether a caller's Sidecar and Telemetry are applied or deleted, and what they hold.

use std::sync::Arc;

use quintet::{
    meta::Key,
    outcome::{Error, Next},
};
use serde_json::{Value, json};

use super::{
    evidence,
    imports::{self, Imports},
    index::{MeshIndex, caller::Caller},
    leftovers::{Deletion, Leftovers},
};
use crate::{
    api::kinds::SIDECAR,
    model::{host::Import, record::Record},
};

/// The Telemetry filter that matches only first calls.
const IS_FIRST_CALL: &str =
    "xds.cluster_name == 'PassthroughCluster' || xds.cluster_name.endsWith('.quintet.invalid')";

/// All that the plan for one caller is made from.
pub struct PlanInput<'a> {
    pub index: &'a MeshIndex,
    pub key: &'a Key,
    pub caller: &'a Caller,
    pub record: &'a Record,
    /// The records of the caller's group, its own included.
    pub group: &'a [Arc<Record>],
    pub leftovers: &'a Leftovers,

    /// Why Prometheus did not give the earlier calls.
    pub seeding_error: Option<&'a str>,
}

/// The writes for one caller.
#[derive(Debug)]
pub struct Plan {
    /// Why the caller is only observed. Empty if the caller is to be restricted.
    pub obstacles: Vec<String>,
    pub telemetry: TelemetryAction,
    pub sidecar: SidecarAction,
    /// lazyxds' objects, to be deleted after the other writes.
    pub deletions: Vec<Deletion>,
}

/// What to do with a caller's Telemetry.
#[derive(Debug, PartialEq)]
pub enum TelemetryAction {
    Apply(Value),
    Keep,
    Delete,
}

/// What to do with a caller's Sidecar.
#[derive(Debug, PartialEq)]
pub enum SidecarAction {
    Apply {
        sidecar: Value,
        /// The UID of lazyxds' Sidecar, which is adopted first.
        adopt: Option<String>,
    },
    Delete,
}

/// Plans a caller's children.
pub fn plan(input: &PlanInput) -> Plan {
    let PlanInput {
        index,
        key,
        caller,
        leftovers,
        ..
    } = *input;
    let obstacles = evidence::obstacles(
        caller,
        input.record,
        input.group,
        leftovers.sidecar.as_deref(),
        input.seeding_error.is_some(),
    );
    let is_restricted = obstacles.is_empty();

    let telemetry = match telemetry(caller, index.settings.log_misses_only && is_restricted) {
        Some(telemetry) => TelemetryAction::Apply(telemetry),
        // To delete the Telemetry, and to add it again later, would each close the pods'
        // connections.
        None if index.is_config_unreadable => TelemetryAction::Keep,
        None => TelemetryAction::Delete,
    };

    let replaces_lazyxds = !index.settings.observe_only && !caller.candidate.paused;
    let mut deletions = if replaces_lazyxds {
        leftovers.deletions()
    } else {
        Vec::new()
    };

    let sidecar = if is_restricted {
        deletions.retain(|deletion| deletion.kind != SIDECAR);
        let calls = input.group.iter().map(|record| &record.calls);
        SidecarAction::Apply {
            sidecar: sidecar(caller, &imports::imports(index, key, caller, calls)),
            adopt: leftovers.sidecar_uid().map(Into::into),
        }
    } else {
        SidecarAction::Delete
    };
    Plan {
        obstacles,
        telemetry,
        sidecar,
        deletions,
    }
}

/// Whether a caller loses its Sidecar because its CallRecord could not be created, as when the CRD
/// has gone. Such a caller cannot learn. An `error` that comes from a stale read proves nothing.
pub fn loses_sidecar_without_record(error: &Error) -> bool {
    error.next != Next::Requeue
}

/// A caller's Sidecar. It keeps the settings and port listeners of the Sidecar that it shadows.
pub fn sidecar(caller: &Caller, imports: &Imports) -> Value {
    let mut spec = json!({});
    let mut listeners = Vec::new();
    if let Some((_, inherited)) = caller.inherited.as_deref() {
        if inherited.spec.is_object() {
            spec = inherited.spec.clone();
        }
        listeners.extend(inherited.ported_listeners().cloned());
    }
    let hosts: Vec<String> = imports.keys().map(Import::to_string).collect();
    listeners.push(json!({"hosts": hosts}));
    spec["egress"] = listeners.into();
    spec["workloadSelector"] = json!({"labels": caller.candidate.selector.to_map()});
    json!({"spec": spec})
}

/// A caller's Telemetry, if the caller is to have one. With `misses_only`, just first calls are
/// logged.
pub fn telemetry(caller: &Caller, misses_only: bool) -> Option<Value> {
    if caller.has_users_telemetry {
        return None;
    }
    let mut rules = caller.logs.as_ref()?.rules.clone().ok()?;
    if misses_only {
        rules.last_mut()?["filter"] = json!({"expression": IS_FIRST_CALL});
    }
    Some(
        json!({"spec": {"selector": {"matchLabels": caller.candidate.selector}, "accessLogging": rules}}),
    )
}

//! The workloads that an annotation must not put to sleep. The ElastiService's own checks come
//! after these.

use crate::{
    api::{
        ScaleTarget, TargetKind,
        annotations::SLEEP_AFTER,
        names::{APP_NAME_LABEL, NAME},
    },
    model::workload::Workload,
};

/// What is known of the workload behind a Service.
pub struct Facts<'a> {
    pub target: &'a ScaleTarget,
    pub workload: &'a Workload,
    /// The name of KEDA's ScaledObject for it.
    pub scaled_object: Option<&'a str>,
    /// The request is for this very workload, and not for its whole namespace.
    pub is_explicit: bool,
    /// It has an ElastiService already.
    pub is_managed: bool,
}

/// Why the workload is to be left alone.
pub fn objection(facts: &Facts) -> Option<String> {
    let &Facts {
        target, workload, ..
    } = facts;
    let app = workload
        .pod_labels()
        .and_then(|labels| labels.get(APP_NAME_LABEL));
    if app.is_some_and(|app| app == NAME) {
        return Some(format!(
            "{target} is a part of {NAME}, which wakes the others"
        ));
    }
    if workload.replicas() == 0 && !facts.is_managed {
        return Some(format!(
            "someone else has scaled {target} to zero, and a request would undo that"
        ));
    }
    if facts.is_explicit {
        return None;
    }
    let risk = risk(facts)?;
    Some(format!(
        "{risk}. To have it sleep all the same, put {SLEEP_AFTER} on the Service itself"
    ))
}

/// A harm that a sleep may do, and that only the workload's owner can rule out.
fn risk(facts: &Facts) -> Option<String> {
    let &Facts {
        target, workload, ..
    } = facts;
    if let Some(owner) = workload.metadata.meta.controller() {
        return Some(format!(
            "{target} belongs to {} {}, whose operator would scale it up again",
            owner.kind, owner.name
        ));
    }
    if let Some(name) = facts.scaled_object {
        return Some(format!(
            "the triggers of ScaledObject {name} could not wake {target}"
        ));
    }
    if target.kind == TargetKind::StatefulSet && !workload.has_lasting_volume() {
        return Some(format!(
            "{target} has no persistent volume, so each sleep would lose its data"
        ));
    }
    None
}

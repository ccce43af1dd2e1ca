//! The writes that bring a copy's dependencies in line, and what keeps one from being written.
//!
//! Several workloads may share a dependency, and want different versions of it: one is in the middle
//! of a staged rollout, or has an override. Such a workload *holds* the version that it wants, and
//! no other workload replaces a version that is held.

use quintet::outcome::{Error, Result};
use serde_json::Value;

use super::{
    adjust::is_adjusted,
    live::{Found, LiveDependency},
    object_steps::{Applier, ObjectKind, Step},
};
use crate::{
    api::{Reason, names::ADJUSTED_ANNOTATION},
    model::{
        dependencies::{DependencyKind, DependencyName},
        manifests::immutable_part,
    },
};

/// The steps for every dependency of one copy, which `is_new` if the member does not have it yet.
pub fn dependency_steps(applier: &Applier, is_new: bool) -> Vec<Step> {
    let mut steps = Vec::new();
    for (name, manifest) in applier.spec.source.dependencies.iter() {
        let Some(manifest) = manifest else { continue };
        match steps_for(applier, name, manifest, is_new) {
            Ok(more) => steps.extend(more),
            Err(error) => steps.push(Step::Fail {
                kind: ObjectKind::Dependency(name.kind),
                error,
            }),
        }
    }
    steps
}

fn steps_for(
    applier: &Applier,
    name: &DependencyName,
    manifest: &Value,
    is_new: bool,
) -> Result<Vec<Step>> {
    let kind = name.kind;
    let apply = |live| applier.object(ObjectKind::Dependency(kind), &name.name, manifest, live);
    let live = match applier.live.dependencies.get(name) {
        None => return Ok(Vec::from_iter(apply(None)?)),
        Some(Found::MembersOwn | Found::Forbidden) => return Ok(Vec::new()),
        Some(Found::Unreadable(error)) => return Err(error.clone()),
        Some(Found::Copied(live)) => live,
    };
    let object = &live.object;
    if let Some(holder) = &live.holder
        && object.applied_hash() != Some(&applier.version(name, manifest))
    {
        if can_do_with(live, kind, manifest, is_new) {
            return Ok(Vec::new());
        }
        let message = format!(
            "it shares {} with the split {holder}, whose rollout or overrides keep that at \
             another version; if this lasts, give both splits the same waves and overrides",
            name.term()
        );
        return Err(Error::wait(Reason::SharedDependency, message));
    }

    let mut steps = Vec::new();
    let meta = Box::new(object.meta.clone());
    if applier.live.ownership.is_from_another_cluster(&meta) {
        if !live.has_foreign_user {
            steps.push(Step::TakeOver { kind, object: meta });
        }
    } else if !object.is_adopted()
        && immutable_part(kind, &object.decode()?) != immutable_part(kind, manifest)
    {
        steps.push(Step::Discard { kind, object: meta });
    }
    steps.extend(apply(Some(object))?);
    Ok(steps)
}

/// Whether a copy that wants `manifest` may go ahead with the version that another workload holds.
/// A copy that is new must, or a failover would wait for that workload's rollout.
fn can_do_with(
    live: &LiveDependency,
    kind: DependencyKind,
    manifest: &Value,
    is_new: bool,
) -> bool {
    let is_overridden = live.object.meta.annotation(ADJUSTED_ANNOTATION).is_some();
    kind == DependencyKind::DisruptionBudget
        || (!is_adjusted(manifest) && (is_new || is_overridden))
}

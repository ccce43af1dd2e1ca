//! The writes that bring a member in line with a [`DesiredCopy`].

use std::sync::Arc;

use quintet::{
    children::Child,
    meta::Meta,
    outcome::{Error, Result},
};

use super::{
    dependency_refs::is_collectable,
    dependency_steps::dependency_steps,
    desired::{CopySpec, DesiredCopy, LiveCopy, Update},
    live::LiveObjects,
    object_steps::{Applier, ObjectKind, ScaleWhen, Step},
};
use crate::model::rollout_status::{RolloutStatus, count, is_newly_adopted, signed};

/// The steps that turn `live` into `desired`, in order.
pub fn steps(desired: &DesiredCopy, live: &LiveObjects) -> Result<Vec<Step>> {
    if let Some(copy) = live
        .copies
        .iter()
        .find(|copy| is_to_be_orphaned(desired, copy))
    {
        return Ok(vec![Step::Orphan(Box::new(copy.meta.clone()))]);
    }
    let mut steps = match &desired.spec {
        Some(spec) => update_copies(desired, spec, live)?,
        None => delete_copies(live),
    };
    for (name, object) in &live.unused {
        if is_collectable(name.kind, object, live.ownership) {
            steps.push(delete(ObjectKind::Dependency(name.kind), &object.meta));
        }
    }
    Ok(steps)
}

/// The steps that adopt the member's own Deployment `name`, if there is one.
pub fn adoption_steps(name: &str, template_uid: &str) -> Vec<Step> {
    vec![
        Step::CheckNotTemplate {
            name: name.into(),
            template_uid: template_uid.into(),
        },
        Step::Adopt { name: name.into() },
    ]
}

/// Whether `copy` must be neither changed nor deleted. That holds for the template. It also holds
/// in a deletion for an adoption that never got as far as an apply, so that the user can back out.
fn is_to_be_orphaned(desired: &DesiredCopy, copy: &Child) -> bool {
    copy.meta.uid == desired.template_uid || (desired.is_deletion && is_newly_adopted(copy))
}

fn delete_copies(live: &LiveObjects) -> Vec<Step> {
    if let Some(name) = &live.unseen_copy
        && live.copies.is_empty()
    {
        return vec![Step::Delete {
            kind: ObjectKind::Copy,
            name: name.clone(),
            version: None,
        }];
    }
    delete_each(live.copies.iter())
}

fn delete_each<'a>(copies: impl Iterator<Item = &'a Arc<Child>>) -> Vec<Step> {
    copies
        .filter(|copy| !copy.meta.is_deleting())
        .map(|copy| delete(ObjectKind::Copy, &copy.meta))
        .collect()
}

fn delete(kind: ObjectKind, object: &Meta) -> Step {
    Step::Delete {
        kind,
        name: object.name.clone(),
        version: Some(object.resource_version.clone()),
    }
}

fn update_copies(desired: &DesiredCopy, spec: &CopySpec, live: &LiveObjects) -> Result<Vec<Step>> {
    let Some(current) = live.copies.iter().find(|copy| copy.meta.name == spec.name) else {
        return create_copy(desired, spec, live);
    };
    let current = LiveCopy::new(current)?;
    let applier = Applier {
        workload: &desired.owner,
        spec,
        live,
    };
    let mut steps = match &spec.update {
        Update::Allowed => update_copy(&applier, &current)?,
        Update::Withheld => Vec::from_iter(rescale(spec, &current)),
        Update::Failed(error) => rescale(spec, &current)
            .into_iter()
            .chain([fail(error)])
            .collect(),
        Update::ShrinkOnly if current.progress.wanted > signed(spec.replicas) => {
            vec![scale(&current, signed(spec.replicas), ScaleWhen::Always)]
        }
        Update::ShrinkOnly => Vec::new(),
    };
    // The copy of an earlier template runs until the current copy can take over.
    if current.progress.has_rolled_out(&spec.source.revision) {
        steps.extend(delete_each(
            live.copies
                .iter()
                .filter(|copy| copy.meta.name != spec.name),
        ));
    }
    Ok(steps)
}

fn create_copy(desired: &DesiredCopy, spec: &CopySpec, live: &LiveObjects) -> Result<Vec<Step>> {
    match &spec.update {
        Update::Allowed => {}
        Update::Failed(error) => return Ok(vec![fail(error)]),
        Update::Withheld | Update::ShrinkOnly => return Ok(Vec::new()),
    }
    let mut spec = spec.clone();
    if spec.choices.member_autoscaling {
        // The new copy must be large enough to take over from the copies of earlier templates.
        let mut running = 0;
        for earlier in &live.copies {
            running += count(RolloutStatus::of(earlier)?.wanted);
        }
        spec.floor = spec.floor.max(running);
    }
    let mut steps = vec![Step::CheckNotTemplate {
        name: spec.name.clone(),
        template_uid: desired.template_uid.clone(),
    }];
    if let Some(labels) = spec.source.namespace_labels.clone() {
        steps.push(Step::CreateNamespace { labels });
    }
    let applier = Applier {
        workload: &desired.owner,
        spec: &spec,
        live,
    };
    steps.extend(dependency_steps(&applier, true));
    steps.extend(applier.copy(None)?);
    Ok(steps)
}

fn update_copy(applier: &Applier, current: &LiveCopy) -> Result<Vec<Step>> {
    let spec = applier.spec;
    let mut steps = dependency_steps(applier, false);
    let apply = applier.copy(Some(current))?;
    let present = current.progress.wanted;
    let replicas = signed(spec.replicas);
    if spec.choices.member_autoscaling {
        let floor = signed(spec.floor);
        if !current.is_handed_over() || present < floor {
            // This goes first, since it holds even if a dependency is refused.
            steps.insert(0, scale(current, present.max(floor), ScaleWhen::Always));
        }
        steps.extend(apply);
    } else if present == replicas {
        steps.extend(apply);
    } else if current.is_held_by_autoscaler() {
        steps.push(apply.unwrap_or(scale(current, replicas, ScaleWhen::NotAutoscaled)));
    } else if let Some(apply) = apply {
        steps.extend([apply, scale(current, replicas, ScaleWhen::Blocked)]);
    }
    Ok(steps)
}

/// The step that sets the replicas of a copy which is otherwise to stay as it is.
fn rescale(spec: &CopySpec, current: &LiveCopy) -> Option<Step> {
    let present = current.progress.wanted;
    let replicas = if spec.choices.member_autoscaling {
        present.max(signed(spec.floor))
    } else {
        signed(spec.replicas)
    };
    let when = if current.is_held_by_autoscaler() && !spec.choices.member_autoscaling {
        ScaleWhen::NotAutoscaled
    } else {
        ScaleWhen::Always
    };
    (replicas != present).then(|| scale(current, replicas, when))
}

fn fail(error: &Error) -> Step {
    Step::Fail {
        kind: ObjectKind::Copy,
        error: error.clone(),
    }
}

fn scale(copy: &LiveCopy, replicas: i32, when: ScaleWhen) -> Step {
    Step::Scale {
        copy: Box::new(copy.object.meta.clone()),
        replicas,
        when,
    }
}

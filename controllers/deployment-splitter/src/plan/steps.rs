//! The writes that bring a member in line with a [`DesiredCopy`].

use std::{collections::BTreeMap, sync::Arc};

use quintet::{
    children::{Child, Ownership},
    meta::{Kind, Labels, Meta, Owner, json, kinds},
    outcome::{Error, Result},
};
use serde_json::{Value, json};

use super::{
    dependency_refs::{dependency_owner, is_collectable},
    desired::{CopySpec, DesiredCopy, LiveCopy},
};
use crate::model::{
    dependencies::{DependencyKind, DependencyName},
    rollout_status::{RolloutStatus, count, is_newly_adopted, signed},
};

/// What a step writes to.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum ObjectKind {
    Copy,
    Dependency(DependencyKind),
}

impl ObjectKind {
    /// The owner in whose name `workload` writes such an object.
    pub fn owner(self, workload: &Owner) -> Owner {
        match self {
            Self::Copy => workload.clone(),
            Self::Dependency(_) => dependency_owner(&workload.key.namespace),
        }
    }

    fn kind(self) -> Kind {
        match self {
            Self::Copy => kinds::DEPLOYMENT,
            Self::Dependency(dependency) => dependency.kind(),
        }
    }
}

/// One write to a member, or one check before a write. A `version` is the resource version that the
/// cache shows. It makes the steps differ once the object has changed, so that they are sent again.
#[derive(Clone, PartialEq)]
pub enum Step {
    /// Creates the workload's namespace, unless it exists.
    CreateNamespace { labels: Labels },
    /// Fails if the Deployment of this name is the template.
    CheckNotTemplate { name: String, template_uid: String },
    /// Takes the controller's marks off a Deployment that is not to be a copy.
    Orphan(Box<Meta>),
    /// Stands for a dependency that cannot even be tried.
    Fail(Error),
    /// Takes over a dependency that another hub made and no longer uses.
    TakeOver {
        kind: DependencyKind,
        object: Box<Meta>,
    },
    /// Deletes a Secret whose type, which cannot be changed, is no longer the hub's.
    DiscardSecret(Box<Meta>),
    /// Marks the member's own Deployment as a copy, so that the plan can start from what it runs.
    Adopt { name: String },
    /// Creates or updates an object. With `adopt`, the member's own object of that name is adopted.
    Apply {
        kind: ObjectKind,
        name: String,
        manifest: Value,
        version: Option<String>,
        adopt: bool,
    },
    /// Removes what others have added to an object, which an apply would keep.
    Repair {
        kind: ObjectKind,
        object: Arc<Child>,
        patch: Value,
    },
    /// Sets `replicas` alone, under a second field manager. A later apply can then leave the field
    /// out without resetting it to 1.
    Scale {
        copy: Box<Meta>,
        replicas: i32,
        when: ScaleWhen,
    },
    Delete {
        kind: ObjectKind,
        name: String,
        version: Option<String>,
    },
}

/// The condition of a [`Step::Scale`].
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum ScaleWhen {
    Always,
    /// An earlier step has kept the copy from being applied.
    Blocked,
    /// No HorizontalPodAutoscaler targets the copy any more.
    NotAutoscaled,
}

/// What the caches of one member show, as far as one workload is concerned.
pub struct LiveObjects<'a> {
    /// The name of the member's SyncTarget.
    pub target: &'a str,
    pub ownership: &'a Ownership,
    /// The workload's copies, those of earlier templates included.
    pub copies: Vec<Arc<Child>>,
    /// The Deployment that has the desired copy's name, whichever workload it belongs to.
    pub deployment: Result<Option<Arc<Child>>>,
    /// The desired dependencies that exist, or that cannot be read.
    pub dependencies: BTreeMap<DependencyName, Result<LiveDependency>>,
    /// The dependencies in the namespace that nothing uses.
    pub unused: BTreeMap<DependencyName, Arc<Child>>,
    /// The name of a copy that may have been created, though the cache does not show it.
    pub unseen_copy: Option<String>,
}

/// A dependency that a member has now.
pub struct LiveDependency {
    pub object: Arc<Child>,
    /// Whether a copy that belongs to no workload of this hub uses the dependency.
    pub has_foreign_user: bool,
}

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
        if is_collectable(object, live.ownership) {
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
    let mut steps = Vec::new();
    if !spec.may_only_shrink {
        steps = update_copy(&desired.owner, spec, &current, live)?;
    } else if current.progress.wanted > signed(spec.replicas) {
        steps.push(scale(&current, signed(spec.replicas), ScaleWhen::Always));
    }
    // The copy of an earlier template runs until the current copy can take over.
    if current.progress.has_rolled_out(&spec.source.template.hash) {
        steps.extend(delete_each(
            live.copies
                .iter()
                .filter(|copy| copy.meta.name != spec.name),
        ));
    }
    Ok(steps)
}

fn create_copy(desired: &DesiredCopy, spec: &CopySpec, live: &LiveObjects) -> Result<Vec<Step>> {
    if spec.may_only_shrink {
        return Ok(Vec::new());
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
    let applier = Applier::new(&desired.owner, &spec, live);
    steps.extend(applier.dependencies());
    steps.extend(applier.copy(None)?);
    Ok(steps)
}

fn update_copy(
    owner: &Owner,
    spec: &CopySpec,
    current: &LiveCopy,
    live: &LiveObjects,
) -> Result<Vec<Step>> {
    let applier = Applier::new(owner, spec, live);
    let mut steps = applier.dependencies();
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

fn scale(copy: &LiveCopy, replicas: i32, when: ScaleWhen) -> Step {
    Step::Scale {
        copy: Box::new(copy.object.meta.clone()),
        replicas,
        when,
    }
}

/// Makes the steps that apply one copy and its dependencies.
struct Applier<'a> {
    workload: &'a Owner,
    spec: &'a CopySpec,
    live: &'a LiveObjects<'a>,
}

impl<'a> Applier<'a> {
    fn new(workload: &'a Owner, spec: &'a CopySpec, live: &'a LiveObjects) -> Self {
        Self {
            workload,
            spec,
            live,
        }
    }

    fn copy(&self, current: Option<&LiveCopy>) -> Result<Option<Step>> {
        let manifest = self.spec.manifest(self.live.target, current);
        let deployment = self.live.deployment.clone()?;
        self.object(
            ObjectKind::Copy,
            &self.spec.name,
            &manifest,
            deployment.as_ref(),
        )
    }

    fn dependencies(&self) -> Vec<Step> {
        let mut steps = Vec::new();
        for (name, manifest) in self.spec.source.dependencies.iter() {
            let Some(manifest) = manifest else { continue };
            match self.dependency(name, manifest) {
                Ok(more) => steps.extend(more),
                Err(error) => steps.push(Step::Fail(error)),
            }
        }
        steps
    }

    fn dependency(&self, name: &DependencyName, manifest: &Value) -> Result<Vec<Step>> {
        let kind = name.kind;
        let mut steps = Vec::new();
        let live = match self.live.dependencies.get(name) {
            Some(Ok(live)) => Some(live),
            Some(Err(error)) => return Err(error.clone()),
            None => None,
        };
        if let Some(LiveDependency {
            object,
            has_foreign_user,
        }) = live
        {
            let meta = Box::new(object.meta.clone());
            if self.live.ownership.is_from_another_cluster(&meta) {
                if !has_foreign_user {
                    steps.push(Step::TakeOver { kind, object: meta });
                }
            } else if kind == DependencyKind::Secret
                && !object.is_adopted()
                && object.decode::<Value>()?["type"] != manifest["type"]
            {
                steps.push(Step::DiscardSecret(meta));
            }
        }
        let object = live.map(|live| &live.object);
        steps.extend(self.object(ObjectKind::Dependency(kind), &name.name, manifest, object)?);
        Ok(steps)
    }

    /// The step that makes `live` as `manifest` wants it, if any is needed.
    fn object(
        &self,
        kind: ObjectKind,
        name: &str,
        manifest: &Value,
        live: Option<&Arc<Child>>,
    ) -> Result<Option<Step>> {
        let key = self.workload.key.sibling(name);
        let owner = kind.owner(self.workload);
        let stamped = self
            .live
            .ownership
            .stamp(kind.kind(), &key, &owner, manifest.clone());
        if let Some(live) = live
            && live.matches(&stamped)
        {
            return repair(kind, live, manifest);
        }
        let version = live.map(|live| live.meta.resource_version.clone());
        Ok(Some(Step::Apply {
            kind,
            name: name.into(),
            manifest: manifest.clone(),
            version,
            adopt: self.spec.choices.adopt,
        }))
    }
}

fn repair(kind: ObjectKind, live: &Arc<Child>, manifest: &Value) -> Result<Option<Step>> {
    // The member's own keys in an adopted dependency may have users too.
    if kind != ObjectKind::Copy && live.is_adopted() {
        return Ok(None);
    }
    let patch = removal_of_additions(kind, &live.expected(manifest)?, &live.decode()?);
    Ok(patch.map(|patch| Step::Repair {
        kind,
        object: live.clone(),
        patch,
    }))
}

/// The merge patch that removes what `live` has beyond `wanted`, where that changes what pods get.
fn removal_of_additions(kind: ObjectKind, wanted: &Value, live: &Value) -> Option<Value> {
    let wanted = guarded_fields(kind, wanted);
    let live = guarded_fields(kind, live);
    if json::is_subset(&live, &wanted) {
        None
    } else {
        json::merge_patch(&live, &wanted)
    }
}

/// The part of `object` to which nothing may be added. Pod annotations are not in it: they hold a
/// restart that was made in the member.
fn guarded_fields(kind: ObjectKind, object: &Value) -> Value {
    let mut spec = object["spec"].clone();
    if kind != ObjectKind::Copy || !spec.is_object() {
        return json!({"data": object["data"], "binaryData": object["binaryData"]});
    }
    spec["template"]["metadata"] = json!({"labels": spec["template"]["metadata"]["labels"]});
    spec["replicas"] = Value::Null;
    json!({"spec": spec})
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn additions_to_the_pods_are_drift_but_a_restart_in_the_member_is_not() {
        let wanted = json!({"spec": {"template": {"spec": {"containers": [{"name": "web"}]}}}});
        let mut live = wanted.clone();
        live["spec"]["replicas"] = 3.into();
        live["spec"]["template"]["metadata"] = json!({"annotations": {"restartedAt": "now"}});
        assert_eq!(removal_of_additions(ObjectKind::Copy, &wanted, &live), None);

        live["spec"]["minReadySeconds"] = 500.into();
        live["spec"]["template"]["spec"]["containers"][0]["env"] = json!([{"name": "A"}]);
        let patch =
            json!({"spec": {"minReadySeconds": null, "template": wanted["spec"]["template"]}});
        assert_eq!(
            removal_of_additions(ObjectKind::Copy, &wanted, &live),
            Some(patch)
        );

        let wanted = json!({"data": {"a": "1"}});
        let live = json!({"data": {"a": "1", "b": "2"}});
        let kind = ObjectKind::Dependency(DependencyKind::ConfigMap);
        assert_eq!(
            removal_of_additions(kind, &wanted, &live),
            Some(json!({"data": {"b": null}}))
        );
    }
}

//! The writes to a member, and which of them makes one object as it is wanted.

use std::sync::Arc;

use quintet::{
    children::Child,
    meta::{Kind, Labels, Meta, Owner, json, kinds},
    outcome::{Error, Result},
};
use serde_json::{Value, json};

use super::{
    dependency_refs::{dependency_owner, version},
    desired::{CopySpec, LiveCopy},
    live::LiveObjects,
};
use crate::model::dependencies::{DependencyKind, DependencyName};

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

    /// Whether `spec.adopt` takes over a member's own object of this kind.
    pub fn may_be_adopted(self) -> bool {
        !matches!(self, Self::Dependency(kind) if kind.holds_data())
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
    /// Stands for a write that cannot even be tried.
    Fail { kind: ObjectKind, error: Error },
    /// Takes over a dependency that another hub made and no longer uses.
    TakeOver {
        kind: DependencyKind,
        object: Box<Meta>,
    },
    /// Deletes a dependency in which a field that cannot be changed is no longer the hub's.
    Discard {
        kind: DependencyKind,
        object: Box<Meta>,
    },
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

impl Step {
    /// The kind of dependency that this brings up to date, if that is what it does.
    pub fn dependency_kind(&self) -> Option<DependencyKind> {
        match *self {
            Self::TakeOver { kind, .. }
            | Self::Discard { kind, .. }
            | Self::Apply {
                kind: ObjectKind::Dependency(kind),
                ..
            }
            | Self::Repair {
                kind: ObjectKind::Dependency(kind),
                ..
            }
            | Self::Fail {
                kind: ObjectKind::Dependency(kind),
                ..
            } => Some(kind),
            _ => None,
        }
    }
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

/// Makes the steps that apply one copy and its dependencies.
pub struct Applier<'a> {
    pub workload: &'a Owner,
    pub spec: &'a CopySpec,
    pub live: &'a LiveObjects<'a>,
}

impl Applier<'_> {
    /// The step that makes the copy as it is wanted, if any is needed.
    pub fn copy(&self, current: Option<&LiveCopy>) -> Result<Option<Step>> {
        let holds = self.spec.holds(&self.workload.key, self.live.ownership);
        let manifest = self.spec.manifest(self.live.target, &holds, current);
        let deployment = self.live.deployment.clone()?;
        self.object(
            ObjectKind::Copy,
            &self.spec.name,
            &manifest,
            deployment.as_ref(),
        )
    }

    /// The [`version`] of a dependency that has `manifest`.
    pub fn version(&self, name: &DependencyName, manifest: &Value) -> String {
        version(&self.workload.key, name, manifest, self.live.ownership)
    }

    /// The step that makes `live` as `manifest` wants it, if any is needed.
    pub fn object(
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
            adopt: self.spec.choices.adopt && kind.may_be_adopted(),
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
/// restart that was made in the member. Nor is the spec of a Service or a claim, in which the member
/// records what it has allocated.
fn guarded_fields(kind: ObjectKind, object: &Value) -> Value {
    use DependencyKind::{Claim, Service};

    let mut spec = object["spec"].clone();
    if matches!(kind, ObjectKind::Dependency(Claim | Service)) {
        return Value::Null;
    }
    if kind != ObjectKind::Copy || !spec.is_object() {
        let content = ["spec", "data", "binaryData", "rules"];
        return content
            .map(|field| (field, object[field].clone()))
            .into_iter()
            .collect();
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

    #[test]
    fn a_rule_that_is_added_to_a_policy_is_drift_but_a_services_address_is_not() {
        let wanted = json!({"spec": {}});
        let removal = |kind, added: Value| {
            removal_of_additions(
                ObjectKind::Dependency(kind),
                &wanted,
                &json!({"spec": added}),
            )
        };
        assert_eq!(
            removal(DependencyKind::NetworkPolicy, json!({"ingress": [{}]})),
            Some(json!({"spec": {"ingress": null}}))
        );
        assert_eq!(
            removal(DependencyKind::Service, json!({"clusterIP": "10.0.0.1"})),
            None
        );
    }
}

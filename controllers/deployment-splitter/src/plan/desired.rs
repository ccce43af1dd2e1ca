//! The copy that one member should have of one workload.

use std::collections::BTreeSet;

use k8s_openapi::apimachinery::pkg::apis::meta::v1::ObjectMeta;
use quintet::{
    children::{Child, Ownership, Scaler},
    meta::{Key, Labels, Owner},
    outcome::{Error, Result},
};
use serde_json::{Value, json};

use super::{
    adjust, assignment::Assignment, dependency_refs::version, member_view::Wanted,
    schedule::Schedule,
};
use crate::{
    api::{
        names::{
            AUTOSCALED_ANNOTATION, HOLDS_ANNOTATION, ORDERED_REPLICAS_ANNOTATION,
            TARGET_ANNOTATION, TEMPLATE_HASH_ANNOTATION, USES_ANNOTATION,
        },
        split::Mode,
    },
    model::{
        dependencies::DependencyName,
        leaves::Form,
        rollout_status::{RolloutStatus, listed_uses},
        source::CopySource,
        split::Choices,
        workload::Workload,
    },
};

/// What one member should run of one workload.
pub struct DesiredCopy {
    pub owner: Owner,
    /// If the member is the hub itself, the template has the copy's name there. This UID keeps the
    /// template from being taken for a copy.
    pub template_uid: String,
    /// `None` if the member should have no copy.
    pub spec: Option<CopySpec>,
    /// Without a `spec`: the terms of the dependencies that the member keeps all the same.
    pub kept: Vec<String>,
    /// Whether the workload is being deleted.
    pub is_deletion: bool,
}

/// A copy that should exist.
#[derive(Clone)]
pub struct CopySpec {
    pub name: String,
    /// The revision, adjusted for the member.
    pub source: CopySource,
    pub replicas: u32,
    /// What an autoscaled copy must run at least, to take over from another copy.
    pub floor: u32,
    pub update: Update,
    /// Whether the workload has a staged rollout.
    pub is_staged: bool,
    pub choices: Choices,
}

/// How much of a copy may be changed.
#[derive(Clone, Debug, PartialEq)]
pub enum Update {
    Allowed,
    /// Only the replicas. The revision that the copy is to keep is not known any more.
    Withheld,
    /// Only the replicas, because an override does not apply.
    Failed(Error),
    /// The member no longer grants the namespace, so nothing new may run there.
    ShrinkOnly,
}

/// A copy that a member has now.
pub struct LiveCopy<'a> {
    pub object: &'a Child,
    pub progress: RolloutStatus,
}

impl DesiredCopy {
    /// The copy that `assignment`, which is part of `schedule`, calls for.
    pub fn new(
        workload: &Workload,
        form: Form,
        schedule: &Schedule,
        assignment: &Assignment,
    ) -> Self {
        let has_share = assignment.share.now > 0;
        Self {
            owner: workload.owner.clone(),
            template_uid: workload.source.template.meta.uid.clone(),
            spec: has_share.then(|| CopySpec::new(workload, form, schedule, assignment)),
            kept: assignment.kept_services(workload.source),
            is_deletion: false,
        }
    }

    /// No copy, for a workload that is being deleted.
    pub fn deletion(owner: &Owner, template_uid: &str) -> Self {
        Self {
            owner: owner.clone(),
            template_uid: template_uid.into(),
            spec: None,
            kept: Vec::new(),
            is_deletion: true,
        }
    }
}

impl CopySpec {
    fn new(workload: &Workload, form: Form, schedule: &Schedule, assignment: &Assignment) -> Self {
        let member = assignment.observed();
        let wanted = assignment.member.wanted;
        let source = match workload
            .staging
            .as_ref()
            .and_then(|staging| staging.last_good)
        {
            Some(last_good) if wanted == Wanted::LastGood => last_good,
            _ => workload.source,
        };
        let (mut source, update) = match adjust::with_overrides(source, member) {
            _ if !member.is_granted() => (source.clone(), Update::ShrinkOnly),
            _ if wanted == Wanted::Unchanged => (source.clone(), Update::Withheld),
            Ok(adjusted) => (adjusted, Update::Allowed),
            Err(error) => (source.clone(), Update::Failed(error)),
        };
        let replicas = assignment.share.now;
        if workload.choices.mode == Mode::Divided {
            adjust::divide_budgets(&mut source, replicas, schedule.desired_replicas());
        }
        Self {
            name: form.copy_name(&source.template.meta.name, &member.name),
            source,
            replicas,
            floor: assignment.floor(),
            update,
            is_staged: workload.staging.is_some(),
            choices: workload.choices,
        }
    }

    /// The terms of the dependencies that the copy uses.
    pub fn uses(&self) -> impl Iterator<Item = String> {
        let names = self
            .source
            .dependencies
            .keys()
            .chain(&self.source.lingering);
        names.map(DependencyName::term)
    }

    /// The versions of dependencies that `workload` wants, and that no other workload may replace.
    pub fn holds(&self, workload: &Key, ownership: &Ownership) -> Vec<String> {
        let mut versions = Vec::new();
        for (name, manifest) in self.source.dependencies.iter() {
            if let Some(manifest) = manifest
                && (adjust::is_adjusted(manifest) || (self.is_staged && name.kind.is_staged()))
            {
                versions.push(version(workload, name, manifest, ownership));
            }
        }
        versions
    }

    /// The Deployment to apply in the member `target`.
    pub fn manifest(&self, target: &str, holds: &[String], live: Option<&LiveCopy>) -> Value {
        let CopySource {
            revision, template, ..
        } = &self.source;
        let mut uses: BTreeSet<String> = self.uses().collect();
        // Until the rollout is over, old pods may need what only the old template refers to.
        if let Some(live) = live
            && !live.progress.has_rolled_out(revision)
        {
            uses.extend(listed_uses(live.object));
        }
        let mut annotations: Labels = template.meta.annotations.to_map();
        for (name, value) in [
            (TEMPLATE_HASH_ANNOTATION, revision.clone()),
            (TARGET_ANNOTATION, target.into()),
            (USES_ANNOTATION, Vec::from_iter(uses).join(",")),
            (HOLDS_ANNOTATION, holds.join(",")),
        ] {
            if !value.is_empty() {
                annotations.insert(name.into(), value);
            }
        }

        let mut spec = template.spec.clone();
        if self.choices.member_autoscaling && live.is_some() {
            annotations.insert(AUTOSCALED_ANNOTATION.into(), "true".into());
        } else {
            annotations.insert(
                ORDERED_REPLICAS_ANNOTATION.into(),
                self.replicas.to_string(),
            );
            if !live.is_some_and(LiveCopy::is_held_by_autoscaler) {
                spec["replicas"] = self.replicas.max(self.floor).into();
            }
        }
        let metadata = ObjectMeta {
            labels: Some(template.meta.labels.to_map()),
            annotations: Some(annotations),
            ..ObjectMeta::default()
        };
        json!({"metadata": metadata, "spec": spec})
    }
}

impl<'a> LiveCopy<'a> {
    /// Fails if the copy does not decode.
    pub fn new(object: &'a Child) -> Result<Self> {
        Ok(Self {
            object,
            progress: RolloutStatus::of(object)?,
        })
    }

    /// Whether the controller has left `replicas` to the member's autoscaler.
    pub fn is_handed_over(&self) -> bool {
        self.object.meta.annotation(AUTOSCALED_ANNOTATION).is_some()
    }

    /// Whether an autoscaler has scaled a copy that was never handed over. To undo that would only
    /// start and stop pods.
    pub fn is_held_by_autoscaler(&self) -> bool {
        self.progress.scaler == Some(Scaler::Autoscaler) && !self.is_handed_over()
    }
}

//! The copy that one member should have of one workload.

use std::{collections::BTreeSet, sync::Arc};

use k8s_openapi::apimachinery::pkg::apis::meta::v1::ObjectMeta;
use quintet::{
    children::{Child, Scaler},
    meta::{Labels, Owner},
    outcome::{Error, Result},
};
use serde_json::{Value, json};

use super::assignment::Assignment;
use crate::{
    api::names::{
        AUTOSCALED_ANNOTATION, ORDERED_REPLICAS_ANNOTATION, TARGET_ANNOTATION,
        TEMPLATE_HASH_ANNOTATION, USES_ANNOTATION,
    },
    model::{
        dependencies::{Dependencies, DependencyName},
        leaves::Form,
        rollout_status::{RolloutStatus, listed_uses},
        template::Template,
        workload::{Choices, Workload},
    },
};

/// What every copy of a workload is made from.
#[derive(Clone)]
pub struct CopySource {
    pub template: Arc<Template>,
    pub dependencies: Arc<Dependencies>,
    /// The labels of the namespace, if a member that lacks the namespace is to get it.
    pub namespace_labels: Option<Labels>,
}

/// What one member should run of one workload.
pub struct DesiredCopy {
    pub owner: Owner,
    /// If the member is the hub itself, the template has the copy's name there. This UID keeps the
    /// template from being taken for a copy.
    pub template_uid: String,
    /// `None` if the member should have no copy.
    pub spec: Option<CopySpec>,
    /// Whether the workload is being deleted.
    pub is_deletion: bool,
}

/// A copy that should exist.
#[derive(Clone)]
pub struct CopySpec {
    pub name: String,
    pub source: CopySource,
    pub replicas: u32,
    /// What an autoscaled copy must run at least, to take over from another copy.
    pub floor: u32,
    /// Whether the member no longer grants the namespace, so that nothing new may run there.
    pub may_only_shrink: bool,
    pub choices: Choices,
}

/// How far a member is with a [`DesiredCopy`].
#[derive(Clone, Debug, PartialEq)]
pub enum ApplyStatus {
    Done,
    /// Writes are under way. The workload is reconciled again when they end.
    Pending,
    Failed(Error),
}

/// A copy that a member has now.
pub struct LiveCopy<'a> {
    pub object: &'a Child,
    pub progress: RolloutStatus,
}

impl DesiredCopy {
    /// The copy that `assignment` calls for.
    pub fn new(
        workload: &Workload,
        form: Form,
        source: &CopySource,
        assignment: &Assignment,
    ) -> Self {
        let member = assignment.observed();
        let spec = CopySpec {
            name: form.copy_name(&source.template.meta.name, &member.name),
            source: source.clone(),
            replicas: assignment.share.now,
            floor: assignment.floor(),
            may_only_shrink: !member.is_granted(),
            choices: workload.choices,
        };
        Self {
            owner: workload.owner.clone(),
            template_uid: source.template.meta.uid.clone(),
            spec: if spec.replicas > 0 { Some(spec) } else { None },
            is_deletion: false,
        }
    }

    /// No copy, for a workload that is being deleted.
    pub fn deletion(owner: &Owner, template_uid: &str) -> Self {
        Self {
            owner: owner.clone(),
            template_uid: template_uid.into(),
            spec: None,
            is_deletion: true,
        }
    }
}

impl CopySpec {
    /// The terms of the dependencies that the template uses.
    pub fn uses(&self) -> impl Iterator<Item = String> {
        self.source.dependencies.keys().map(DependencyName::term)
    }

    /// The Deployment to apply in the member `target`. The template's annotations stay on the hub:
    /// they hold the hub's revision number and GitOps tracking.
    pub fn manifest(&self, target: &str, live: Option<&LiveCopy>) -> Value {
        let Template {
            meta, spec, hash, ..
        } = &*self.source.template;
        let mut annotations = Labels::from([
            (TEMPLATE_HASH_ANNOTATION.into(), hash.clone()),
            (TARGET_ANNOTATION.into(), target.into()),
        ]);

        let mut uses: BTreeSet<String> = self.uses().collect();
        // Until the rollout is over, old pods may need what only the old template refers to.
        if let Some(live) = live
            && !live.progress.has_rolled_out(hash)
        {
            uses.extend(listed_uses(live.object));
        }
        let uses = Vec::from_iter(uses).join(",");
        if !uses.is_empty() {
            annotations.insert(USES_ANNOTATION.into(), uses);
        }

        let mut spec = spec.clone();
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
            labels: Some(meta.labels.to_map()),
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

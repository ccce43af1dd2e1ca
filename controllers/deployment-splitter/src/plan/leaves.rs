//! The leaves that a root should have. A leaf is the root, renamed and labelled for one member,
//! with that member's share.

use k8s_openapi::apimachinery::pkg::apis::meta::v1::{ObjectMeta, OwnerReference};
use quintet::meta::kinds;
use serde_json::{Value, json};

use super::schedule::Schedule;
use crate::{
    api::{
        leaf::LeafRecord,
        names::{
            OWNED_BY_LABEL, PLACEMENT_ANNOTATION, STATE_LABEL_PREFIX, TEMPLATE_HASH_ANNOTATION,
        },
        split::Placement,
    },
    model::{
        leaves::{Leaves, leaf_name},
        rollout_status::RolloutStatus,
        template::Template,
    },
};

/// A leaf that should exist.
pub struct DesiredLeaf {
    pub name: String,
    pub manifest: Value,
    /// The state of the copy, if the controller pushes the leaf and so writes the leaf's status.
    pub copy: Option<RolloutStatus>,
}

/// A leaf for each member that `root` may use or still has a placement in. All others are pruned.
/// `is_connected` says whether the controller itself reads and writes a member.
pub fn desired_leaves(
    root: &Template,
    existing: &Leaves,
    schedule: &Schedule,
    placements: &[Placement],
    is_connected: impl Fn(&str) -> bool,
) -> Vec<DesiredLeaf> {
    let mut leaves = Vec::new();
    for assignment in &schedule.assignments {
        let member = assignment.observed();
        let placement = placements
            .iter()
            .find(|placement| placement.target == member.name);
        if !member.is_granted() && placement.is_none() {
            continue;
        }
        let copy = if is_connected(&member.name) {
            Some(member.copy.clone().unwrap_or_default())
        } else {
            None
        };
        let record = LeafRecord {
            basis: schedule.basis.clone().unwrap_or_default(),
            placement: placement.map(without_progress),
            pushed: copy.is_some() || existing.is_pushed(&member.name),
        };
        leaves.push(DesiredLeaf {
            name: leaf_name(&root.meta.name, &member.name),
            manifest: manifest(root, &member.name, &record),
            copy,
        });
    }
    leaves
}

/// The part of `placement` that a leaf records. A changed annotation raises the leaf's generation,
/// so to record progress would undo that progress.
fn without_progress(placement: &Placement) -> Placement {
    let mut lasting = Placement {
        ready_replicas: 0,
        message: None,
        ..placement.clone()
    };
    let only_the_reason_records_a_copy = placement.replicas == 0 && placement.may_have_a_copy();
    if !only_the_reason_records_a_copy {
        lasting.reason = None;
    }
    lasting
}

fn manifest(root: &Template, member: &str, record: &LeafRecord) -> Value {
    let mut labels = root.meta.labels.to_map();
    labels.insert(OWNED_BY_LABEL.into(), root.meta.name.clone());
    labels.insert(format!("{STATE_LABEL_PREFIX}{member}"), "Sync".into());

    let mut annotations = root.meta.annotations.to_map();
    annotations.remove("kubectl.kubernetes.io/last-applied-configuration");
    annotations.insert(PLACEMENT_ANNOTATION.into(), json!(record).to_string());
    annotations.insert(TEMPLATE_HASH_ANNOTATION.into(), root.hash.clone());

    let owner = OwnerReference {
        api_version: kinds::DEPLOYMENT.api_version.into(),
        kind: kinds::DEPLOYMENT.name.into(),
        name: root.meta.name.clone(),
        uid: root.meta.uid.clone(),
        ..OwnerReference::default()
    };
    let metadata = ObjectMeta {
        labels: Some(labels),
        annotations: Some(annotations),
        owner_references: Some(vec![owner]),
        ..ObjectMeta::default()
    };
    let mut spec = root.spec.clone();
    let placement = record.placement.as_ref();
    spec["replicas"] = placement.map_or(0, |placement| placement.replicas).into();
    json!({"metadata": metadata, "spec": spec})
}

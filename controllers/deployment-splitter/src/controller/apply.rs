//! Carries out a schedule: in the members, and for a root also on the hub.

use quintet::{
    children::Children,
    client::Subresource,
    meta::{Meta, Owner, json},
    outcome::Result,
};
use serde_json::{Value, json};

use super::{
    context::Context,
    migrate,
    read::{ConnectedMember, ConnectedMembers},
};
use crate::{
    api::{names::DEFAULTED_REPLICAS_ANNOTATION, split::DEPLOYMENT_SPLIT},
    plan::{
        apply_status::ApplyStatus,
        assignment::Assignment,
        desired::DesiredCopy,
        guards::{self, WriterAction},
        leaves::DesiredLeaf,
        root_status,
        schedule::Schedule,
    },
};

/// Submits the `desired` copy of each assignment to its member's writer, and never waits. Returns a
/// status for each assignment.
pub fn copies(
    workload: &Owner,
    schedule: &Schedule,
    connected: &ConnectedMembers,
    desired: impl Fn(&Assignment) -> DesiredCopy,
) -> Vec<ApplyStatus> {
    let submit = |assignment: &Assignment| {
        let member = assignment.observed();
        let Some(ConnectedMember {
            connection,
            session,
        }) = connected.get(&member.name)
        else {
            return ApplyStatus::Done;
        };
        match guards::writer_action(assignment, workload.paused) {
            WriterAction::Submit => {
                connection
                    .writer
                    .submit(session, &desired(assignment), member.replicas())
            }
            WriterAction::Hold => ApplyStatus::Done,
            WriterAction::Forget => {
                connection.writer.forget(session, &workload.key);
                ApplyStatus::Done
            }
        }
    };
    schedule.assignments.iter().map(submit).collect()
}

/// Fills in a split's `spec.replicas`. The schema has no default, which would hide that the user
/// gave no total. But `/scale` needs a value.
pub async fn default_replicas(context: &Context, split: &Meta, replicas: u32) -> Result<()> {
    let patch = json!({
        "metadata": {"annotations": {DEFAULTED_REPLICAS_ANNOTATION: replicas.to_string()}},
        "spec": {"replicas": replicas},
    });
    context
        .hub
        .patch(DEPLOYMENT_SPLIT, &split.version(), patch)
        .await?;
    Ok(())
}

/// Writes one leaf of `root`, and the leaf's status if the controller pushes the leaf.
pub async fn leaf(leaves: &Children, root: &Owner, desired: &DesiredLeaf) -> Result<()> {
    let key = root.key.sibling(&desired.name);
    migrate::adopt_kcp_leaf(leaves, root, &key).await?;
    leaves
        .apply(root, key.clone(), desired.manifest.clone())
        .await?;

    let (Some(copy), Some(leaf)) = (&desired.copy, leaves.cache().get(&key)?) else {
        return Ok(());
    };
    let old = leaf.decode::<Value>()?["status"].take();
    let new = json::encode(&root_status::of_leaf(&leaf, copy)?)?;
    leaves
        .cache()
        .write_status(&leaf.meta.version(), Subresource::Status, &old, &new)
        .await?;
    Ok(())
}

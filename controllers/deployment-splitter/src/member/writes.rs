//! How each step is taken in a member.

use k8s_openapi::api::autoscaling::v1::HorizontalPodAutoscaler;
use quintet::{
    children::Child,
    meta::{Key, Kind, Meta, MetaOnly, Owner, json, kinds},
    outcome::{Error, Next, Result},
};
use serde::de::IgnoredAny;
use serde_json::json;

use super::{Session, steps::Step};
use crate::{
    plan::{MEMBER_AUTOSCALER, NAME_TAKEN},
    workload::Sort,
};

const AUTOSCALER: Kind = Kind::new(
    "autoscaling/v1",
    "HorizontalPodAutoscaler",
    "horizontalpodautoscalers",
);

/// What a failed step means for those after it.
enum Effect {
    /// The pods can run with the object as it is.
    None,
    /// New pods might not work, so the copy keeps its template. Its replicas may still change.
    BlocksTheCopy,
    EndsAll,
}

fn effect(step: &Step, error: &Error) -> Effect {
    match step {
        _ if error.next == Next::Requeue || error.reason == "ApiUnreachable" => Effect::EndsAll,
        _ if error.is_contested() => Effect::None,
        Step::Apply { of: Some(_), .. } if error.reason == NAME_TAKEN => Effect::None,
        Step::CheckNotTemplate(..) | Step::CreateNamespace(_) => Effect::EndsAll,
        _ => Effect::BlocksTheCopy,
    }
}

impl Session {
    /// Fails with the error that did most harm.
    pub(super) async fn take(&self, owner: &Owner, steps: &[Step]) -> Result<()> {
        let mut blocking = None;
        let mut harmless = None;
        for step in steps {
            let is_due = match step {
                Step::Apply { of: None, .. } | Step::Restore(None, ..) => blocking.is_none(),
                Step::ScaleIfBlocked(..) => blocking.is_some(),
                _ => true,
            };
            if is_due && let Err(error) = self.take_one(owner, step).await {
                match effect(step, &error) {
                    Effect::None => harmless = Some(error),
                    Effect::BlocksTheCopy => blocking = blocking.or(Some(error)),
                    Effect::EndsAll => return Err(blocking.unwrap_or(error)),
                }
            }
        }
        blocking.or(harmless).map_or(Ok(()), Err)
    }

    async fn take_one(&self, owner: &Owner, step: &Step) -> Result<()> {
        let cluster = &self.link.cluster;
        match step {
            Step::CreateNamespace(labels) => {
                let key = Key::global(&owner.key.namespace);
                if cluster
                    .get::<IgnoredAny>(kinds::NAMESPACE, &key)
                    .await?
                    .is_none()
                {
                    let namespace = json!({"metadata": {"name": key.name, "labels": labels}});
                    cluster
                        .create::<IgnoredAny>(kinds::NAMESPACE, &key, &namespace)
                        .await?;
                }
            }
            Step::CheckNotTemplate(name, uid) => {
                let found = cluster
                    .get::<MetaOnly>(kinds::DEPLOYMENT, &owner.key.sibling(name))
                    .await?;
                if found.is_some_and(|found| found.metadata.uid == *uid) {
                    let message = "it is the hub itself, where the template has the copy's name; leave it out of spec.targets";
                    return Err(Error::wait(NAME_TAKEN, message));
                }
            }
            Step::Disown(template) => self.copies.orphan(template).await?,
            Step::Fail(error) => return Err(error.clone()),
            Step::TakeOver(sort, dependency) => {
                let patch =
                    json!({"metadata": {"annotations": {Child::SOURCE_CLUSTER: self.link.hub}}});
                let patch = json::on_version(&dependency.resource_version, patch);
                let written = cluster
                    .merge(sort.kind(), &dependency.key(), &patch)
                    .await?;
                self.place(owner, Some(*sort))?
                    .0
                    .cache()
                    .catch_up(&written)
                    .await;
            }
            Step::Discard(secret) => {
                self.place(owner, Some(Sort::Secret))?
                    .0
                    .discard(secret)
                    .await?
            }
            Step::Apply {
                of,
                name,
                wanted,
                version,
                adopt,
            } => {
                let ((children, owner), key) = (self.place(owner, *of)?, owner.key.sibling(name));
                let adopted =
                    *adopt && version.is_none() && children.adopt(&owner, &key, |_| true).await?;
                // The plan did not know of the replicas of a Deployment that has only just appeared. The next will.
                if !adopted || of.is_some() {
                    children.apply(&owner, key, wanted.clone()).await?;
                }
            }
            Step::Adopt(name) => drop(
                self.copies
                    .adopt(owner, &owner.key.sibling(name), |_| true)
                    .await?,
            ),
            Step::Restore(of, object, patch) => {
                let (children, _) = self.place(owner, *of)?;
                children.repair(object, patch.clone()).await?;
            }
            Step::Scale(copy, replicas) | Step::ScaleIfBlocked(copy, replicas) => {
                self.scale(copy, *replicas).await?
            }
            Step::ScaleIfNotAutoscaled(copy, replicas) => {
                self.check_not_autoscaled(copy).await?;
                self.scale(copy, *replicas).await?;
            }
            Step::Delete { of, name, .. } => {
                let (children, owner) = self.place(owner, *of)?;
                children.remove(&owner, &owner.key.sibling(name)).await?;
            }
        }
        Ok(())
    }

    async fn scale(&self, copy: &Meta, replicas: i32) -> Result<()> {
        let metadata = json!({"name": copy.name, "resourceVersion": copy.resource_version});
        let scale = json!({"apiVersion": "apps/v1", "kind": "Deployment", "metadata": metadata, "spec": {"replicas": replicas}});
        let cluster = self.link.cluster.as_manager("deployment-splitter-handover");
        cluster
            .apply(kinds::DEPLOYMENT, &copy.key(), &scale)
            .await
            .map(drop)
    }

    async fn check_not_autoscaled(&self, copy: &Meta) -> Result<()> {
        let targets_it = |autoscaler: &HorizontalPodAutoscaler| {
            let target = autoscaler.spec.as_ref().map(|spec| &spec.scale_target_ref);
            target.is_some_and(|target| {
                target.kind == kinds::DEPLOYMENT.name && target.name == copy.name
            })
        };
        let remedy = match self
            .link
            .cluster
            .list(AUTOSCALER, &copy.namespace, "")
            .await
        {
            Ok(all) => match all.into_iter().find(targets_it) {
                Some(found) => format!(
                    "delete the autoscaler {}",
                    found.metadata.name.unwrap_or_default()
                ),
                None => return Ok(()),
            },
            Err(error) if error.code == Some(403) => {
                "delete the autoscaler and scale the copy once by hand".into()
            }
            Err(error) => return Err(error),
        };
        let message = format!(
            "a HorizontalPodAutoscaler sets the copy's replicas; set spec.memberAutoscaling, or {remedy}"
        );
        Err(Error::wait(MEMBER_AUTOSCALER, message))
    }
}

//! Runs steps against a member's API server.

use quintet::{
    app::once_synced,
    children::Child,
    client::Cluster,
    meta::{Key, Meta, Owner, kinds},
    outcome::{CommonReason, Result},
};
use serde::de::IgnoredAny;
use serde_json::json;

use super::session::Session;
use crate::{
    api::names::SCALE_MANAGER,
    plan::{
        guards,
        joining::{self, Manifest},
        object_steps::{ObjectKind, ScaleWhen, Step},
        step_results::StepResults,
    },
};

/// Runs the `steps` of `workload` in order. Fails with the error that did most harm.
pub async fn execute(session: &Session, workload: &Owner, steps: &[Step]) -> Result<()> {
    let mut results = StepResults::default();
    for step in steps {
        if results.allow(step)
            && let Err(error) = execute_step(session, workload, step).await
        {
            results.record(step, error)?;
        }
    }
    results.finish()
}

async fn execute_step(session: &Session, workload: &Owner, step: &Step) -> Result<()> {
    let cluster = &session.client.cluster;
    let key = |name: &str| workload.key.sibling(name);
    match step {
        Step::CreateNamespace { labels } => {
            create_if_absent(
                cluster,
                &joining::namespace(&workload.key.namespace, labels.clone())?,
            )
            .await
        }
        Step::CheckNotTemplate { name, template_uid } => {
            let found = cluster.get_meta(kinds::DEPLOYMENT, &key(name)).await?;
            guards::check_not_template(found.as_ref(), template_uid)
        }
        Step::Orphan(deployment) => session.copies.orphan(deployment).await,
        Step::Fail { error, .. } => Err(error.clone()),
        Step::TakeOver { kind, object } => {
            let children = session.dependencies.children(*kind)?;
            let annotations = json!({Child::SOURCE_CLUSTER: session.client.hub});
            let patch = json!({"metadata": {"annotations": annotations}});
            children.cache().patch(&object.version(), patch).await?;
            Ok(())
        }
        Step::Discard { kind, object } => {
            session.dependencies.children(*kind)?.discard(object).await
        }
        Step::Adopt { name } => {
            session.copies.adopt(workload, &key(name), |_| true).await?;
            Ok(())
        }
        Step::Apply {
            kind,
            name,
            manifest,
            version,
            adopt,
        } => {
            let children = session.children(*kind)?;
            let owner = kind.owner(workload);
            if *adopt && version.is_none() {
                let is_adopted = children.adopt(&owner, &key(name), |_| true).await?;
                // The plan did not know the replicas of a Deployment that has only just appeared.
                // The next plan will.
                if is_adopted && *kind == ObjectKind::Copy {
                    return Ok(());
                }
            }
            match children.apply(&owner, key(name), manifest.clone()).await {
                Err(error) if error.reason == CommonReason::NameTaken => {
                    if is_members_own(session, *kind, &key(name)).await {
                        Ok(())
                    } else {
                        Err(error)
                    }
                }
                result => result.map(drop),
            }
        }
        Step::Repair {
            kind,
            object,
            patch,
        } => session.children(*kind)?.repair(object, patch.clone()).await,
        Step::Scale {
            copy,
            replicas,
            when,
        } => {
            if *when == ScaleWhen::NotAutoscaled {
                let autoscalers = cluster.list(kinds::AUTOSCALER, &copy.namespace, "").await;
                guards::check_not_autoscaled(&copy.name, autoscalers)?;
            }
            scale(cluster, copy, *replicas).await
        }
        Step::Delete { kind, name, .. } => {
            session
                .children(*kind)?
                .remove(&kind.owner(workload), &key(name))
                .await
        }
    }
}

/// Whether the object that has taken the name of a dependency is the member's own, which counts as
/// present. From now on the session knows that without a call.
async fn is_members_own(session: &Session, kind: ObjectKind, key: &Key) -> bool {
    let ObjectKind::Dependency(kind) = kind else {
        return false;
    };
    let own = session.dependencies.own_objects(kind);
    let found = once_synced(|| own.get(key)).await;
    found
        .ok()
        .flatten()
        .is_some_and(|object| object.stays_the_members(false))
}

/// Creates the object of `manifest`, unless one of that name exists.
pub async fn create_if_absent(cluster: &Cluster, manifest: &Manifest) -> Result<()> {
    let Manifest { kind, key, object } = manifest;
    if !cluster.exists(*kind, key).await? {
        cluster.create::<IgnoredAny>(*kind, key, object).await?;
    }
    Ok(())
}

/// Applies `spec.replicas` and no other field. A typed Deployment would also send a selector and a
/// pod template.
async fn scale(cluster: &Cluster, copy: &Meta, replicas: i32) -> Result<()> {
    let deployment = json!({
        "apiVersion": kinds::DEPLOYMENT.api_version,
        "kind": kinds::DEPLOYMENT.name,
        "metadata": {"name": copy.name, "resourceVersion": copy.resource_version},
        "spec": {"replicas": replicas},
    });
    cluster
        .as_manager(SCALE_MANAGER)
        .apply(kinds::DEPLOYMENT, &copy.key(), &deployment)
        .await?;
    Ok(())
}

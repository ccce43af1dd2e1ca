//! Runs steps against a member's API server.

use k8s_openapi::{
    api::{autoscaling::v1::HorizontalPodAutoscaler, core::v1::Namespace},
    apimachinery::pkg::apis::meta::v1::ObjectMeta,
};
use quintet::{
    children::Child,
    client::Cluster,
    meta::{Key, Kind, Labels, Meta, Owner, kinds},
    outcome::Result,
};
use serde::de::IgnoredAny;
use serde_json::json;

use super::session::Session;
use crate::{
    api::names::SCALE_MANAGER,
    model::dependencies::DependencyKind,
    plan::{
        guards,
        step_results::StepResults,
        steps::{ObjectKind, ScaleWhen, Step},
    },
};

const AUTOSCALER: Kind = Kind::of::<HorizontalPodAutoscaler>();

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
            create_namespace(cluster, &workload.key.namespace, labels).await
        }
        Step::CheckNotTemplate { name, template_uid } => {
            let found = cluster.get_meta(kinds::DEPLOYMENT, &key(name)).await?;
            guards::check_not_template(found.as_ref(), template_uid)
        }
        Step::Orphan(deployment) => session.copies.orphan(deployment).await,
        Step::Fail(error) => Err(error.clone()),
        Step::TakeOver { kind, object } => {
            let children = session.children(ObjectKind::Dependency(*kind))?;
            let annotations = json!({Child::SOURCE_CLUSTER: session.client.hub});
            let patch = json!({"metadata": {"annotations": annotations}});
            children.cache().patch(&object.version(), patch).await?;
            Ok(())
        }
        Step::DiscardSecret(secret) => {
            let secrets = session.children(ObjectKind::Dependency(DependencyKind::Secret))?;
            secrets.discard(secret).await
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
            children.apply(&owner, key(name), manifest.clone()).await?;
            Ok(())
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
                let autoscalers = cluster.list(AUTOSCALER, &copy.namespace, "").await;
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

async fn create_namespace(cluster: &Cluster, name: &str, labels: &Labels) -> Result<()> {
    let key = Key::global(name);
    if cluster.exists(kinds::NAMESPACE, &key).await? {
        return Ok(());
    }
    let metadata = ObjectMeta {
        name: Some(name.into()),
        labels: Some(labels.clone()),
        ..ObjectMeta::default()
    };
    let namespace = Namespace {
        metadata,
        ..Namespace::default()
    };
    cluster
        .create::<IgnoredAny>(kinds::NAMESPACE, &key, &namespace)
        .await?;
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

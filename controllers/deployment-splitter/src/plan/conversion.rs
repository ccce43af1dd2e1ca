//! Turns a Deployment that runs on the hub into the template of a split.

use serde::Deserialize;
use serde_json::Value;

use super::{
    guards::autoscaler_of,
    progress::{self, Progress},
};
use crate::{
    api::{
        Reason,
        autoscaling::Autoscaling,
        split::{CachedSplit, Spec, TemplateRef},
    },
    model::{
        dependencies::{DependencyKind, named_by_pod},
        template::Template,
    },
};

/// The split among `splits` whose template is `deployment`, with its spec.
pub fn split_of<'a>(
    deployment: &Template,
    splits: &'a [CachedSplit],
) -> Option<(&'a CachedSplit, &'a Spec)> {
    splits.iter().find_map(|split| {
        let spec = split.spec.as_ref().ok()?;
        (spec.template_ref.name == deployment.meta.name).then_some((split, spec))
    })
}

/// The spec of a new split for `deployment`, beyond the fields that are `given`. The hub's
/// `autoscalers` are those of its namespace.
pub fn split_spec(
    deployment: &Template,
    autoscalers: &[Value],
    given: &Spec,
    allows_empty_volumes: bool,
) -> Result<Spec, String> {
    if let Some(owner) = deployment.meta.controller() {
        let kind = &owner.kind;
        return Err(format!(
            "it belongs to the {kind} {}, which would scale it up again",
            owner.name
        ));
    }
    if let Some(claim) = first_named(deployment, DependencyKind::Claim)
        && !allows_empty_volumes
    {
        return Err(format!(
            "the data in its claim {claim} would stay on the hub, and each member would get an \
             empty volume; give --empty-volumes if that is right"
        ));
    }
    Ok(Spec {
        template_ref: TemplateRef {
            name: deployment.meta.name.clone(),
        },
        replicas: Some(deployment.replicas),
        autoscaling: autoscaling(&deployment.meta.name, autoscalers)?,

        ..given.clone()
    })
}

/// The first object of this `kind` that the pods of `deployment` name.
pub fn first_named(deployment: &Template, kind: DependencyKind) -> Option<String> {
    let mut named = named_by_pod(deployment.pod_spec()).into_iter();
    Some(named.find(|name| name.kind == kind)?.name)
}

/// The rules of the HPA that scales the Deployment `name`. That HPA rests once the Deployment is at
/// zero replicas.
fn autoscaling(name: &str, autoscalers: &[Value]) -> Result<Option<Box<Autoscaling>>, String> {
    let Some(autoscaler) = autoscaler_of(name, autoscalers) else {
        return Ok(None);
    };
    Deserialize::deserialize(&autoscaler["spec"]).map_err(|_| {
        format!(
            "its HorizontalPodAutoscaler {} uses a metric other than CPU and memory; delete that, \
             convert, and then point it at the DeploymentSplit",
            autoscaler["metadata"]["name"]
        )
    })
}

/// Whether the members can take over from `deployment`, so that it may be scaled to zero.
pub fn handover(split: &CachedSplit, deployment: &Template) -> Progress {
    let progress = progress::of_split(split, deployment.meta.generation);
    if !matches!(progress, Progress::Done) {
        return progress;
    }
    let status = &split.status;
    let mut placements = status.placements.iter();
    if let Some(lacking) = placements.find(|placement| placement.has_reason(Reason::MissingRights))
    {
        let why = lacking.message.as_deref().unwrap_or_default();
        return Progress::Failed(format!("{}: {why}", lacking.target));
    }
    let available = status.available_replicas.unwrap_or(0);
    if available < deployment.replicas {
        return Progress::Failed(format!(
            "the members run {available} replicas and the hub {}; scale the split up",
            deployment.replicas
        ));
    }
    progress
}

#[cfg(test)]
mod tests {
    use serde_json::{from_value, json};

    use super::*;

    fn deployment(metadata: &Value, pod: &Value) -> Template {
        let spec = json!({"replicas": 3, "template": {"spec": pod}});
        let mut deployment = json!({"metadata": metadata, "spec": spec});
        deployment["metadata"]["name"] = "web".into();
        from_value(deployment).unwrap()
    }

    #[test]
    fn a_deployment_with_an_owner_with_data_or_with_an_external_metric_is_refused() {
        let convert = |metadata, pod, autoscalers: &[Value], allows| {
            split_spec(
                &deployment(&metadata, &pod),
                autoscalers,
                &Spec::default(),
                allows,
            )
        };
        let owned = json!({"ownerReferences": [{"apiVersion": "v1", "kind": "App", "name": "a", "uid": "1", "controller": true}]});
        assert!(convert(owned, json!({}), &[], false).is_err());
        let with_data = json!({"volumes": [{"persistentVolumeClaim": {"claimName": "data"}}]});
        assert!(convert(json!({}), with_data.clone(), &[], false).is_err());
        assert_eq!(
            convert(json!({}), with_data, &[], true).unwrap().replicas,
            Some(3)
        );

        let autoscaled = |name: &str, metrics| {
            let target = json!({"kind": "Deployment", "name": name});
            let spec = json!({"scaleTargetRef": target, "maxReplicas": 7, "metrics": metrics});
            let spec = convert(json!({}), json!({}), &[json!({"spec": spec})], false)?;
            Ok::<_, String>(spec.autoscaling.map(|autoscaling| autoscaling.max_replicas))
        };
        assert_eq!(autoscaled("web", json!([])), Ok(Some(7)));
        assert_eq!(autoscaled("other", json!([{"type": "External"}])), Ok(None));
        assert!(autoscaled("web", json!([{"type": "External"}])).is_err());
    }

    #[test]
    fn the_hub_is_scaled_down_only_when_the_members_run_as_many_with_their_services() {
        let handover_with = |available: i32, reason: Option<&str>| {
            let ready = json!({"type": "Ready", "status": "True", "reason": "Available", "message": "", "lastTransitionTime": "2026-01-01T00:00:00Z"});
            let placement = json!({"target": "east", "replicas": available, "readyReplicas": available, "reason": reason});
            let status = json!({
                "observedGeneration": 0, "templateGeneration": 0, "availableReplicas": available,
                "conditions": [ready], "placements": [placement],
            });
            let split = json!({"metadata": {}, "status": status}).to_string();
            handover(
                &serde_json::from_str(&split).unwrap(),
                &deployment(&json!({}), &json!({})),
            )
        };
        assert!(matches!(handover_with(3, None), Progress::Done));
        assert!(matches!(handover_with(2, None), Progress::Failed(_)));
        assert!(matches!(
            handover_with(3, Some("MissingRights")),
            Progress::Failed(_)
        ));
    }
}

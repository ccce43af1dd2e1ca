//! What the members get of a dependency on the hub, and what stays on the hub.

use quintet::{
    meta::{ManagedFields, Meta},
    outcome::Result,
};
use serde::Deserialize;
use serde_json::{Map, Value, json};

use super::{attachments::refers_locally, dependencies::DependencyKind};
use crate::api::names::HUB_ONLY_ANNOTATION;

/// The prefixes of the annotations that describe an object's life on the hub: the tracking of GitOps
/// tools, and what the hub's storage and load balancers have recorded.
const HUB_ANNOTATIONS: [&str; 23] = [
    "quintet.dev/",
    "kubectl.kubernetes.io/",
    "argocd.argoproj.io/",
    "meta.helm.sh/",
    "pv.kubernetes.io/",
    "volume.kubernetes.io/",
    "volume.beta.kubernetes.io/storage-provisioner",
    "cloud.google.com/neg-status",
    "field.cattle.io/publicEndpoints",
    "ingress.kubernetes.io/backends",
    "ingress.kubernetes.io/forwarding-rule",
    "ingress.kubernetes.io/https-",
    "ingress.kubernetes.io/ssl-cert",
    "ingress.kubernetes.io/static-ip",
    "ingress.kubernetes.io/target-proxy",
    "ingress.kubernetes.io/url-map",
    "kubernetes.digitalocean.com/load-balancer-id",
    "metallb.io/ip-allocated-from-pool",
    "metallb.universe.tf/ip-allocated-from-pool",
    "service.kubernetes.io/backend-service",
    "service.kubernetes.io/firewall-rule",
    "service.kubernetes.io/healthcheck",
    "service.kubernetes.io/tcp-forwarding-rule",
];

/// The fields of a Service that hold a cluster's own addresses and ports.
const ALLOCATED_FIELDS: [&str; 5] = [
    "clusterIPs",
    "externalIPs",
    "healthCheckNodePort",
    "ipFamilies",
    "loadBalancerIP",
];

/// The fields that the hub's admission fills in with the hub's default class.
const CLASS_FIELDS: [&str; 3] = ["ingressClassName", "loadBalancerClass", "storageClassName"];

/// Whether the user keeps `object` out of the members.
pub fn is_hub_only(object: &Value) -> Result<bool> {
    let meta = Meta::deserialize(&object["metadata"]).unwrap_or_default();
    meta.bool_annotation(HUB_ONLY_ANNOTATION)
}

/// The manifest that the members get of the hub's `object`, or `None` if it must stay on the hub.
pub fn manifest(kind: DependencyKind, object: &Value) -> Option<Value> {
    let fields = |names: &[&str]| {
        names
            .iter()
            .map(|&name| (name, object[name].clone()))
            .collect()
    };
    let mut manifest: Value = match kind {
        DependencyKind::ServiceAccount => {
            fields(&["automountServiceAccountToken", "imagePullSecrets"])
        }
        DependencyKind::ConfigMap => fields(&["data", "binaryData"]),
        // Such a token is the hub's.
        DependencyKind::Secret if object["type"] == "kubernetes.io/service-account-token" => {
            return None;
        }
        DependencyKind::Secret => fields(&["type", "data"]),
        DependencyKind::Role => fields(&["rules"]),
        DependencyKind::RoleBinding => {
            json!({"roleRef": object["roleRef"], "subjects": local_accounts(object)})
        }
        _ => json!({"spec": portable_spec(kind, object)}),
    };
    manifest["metadata"] = json!({
        "labels": object["metadata"]["labels"],
        "annotations": copied_annotations(kind, object),
    });
    Some(manifest)
}

/// The subjects of a binding that are accounts of its own namespace. The hub's users and groups get
/// no rights in a member.
fn local_accounts(binding: &Value) -> Vec<&Value> {
    let namespace = &binding["metadata"]["namespace"];
    let subjects = binding["subjects"].as_array().into_iter().flatten();
    subjects
        .filter(|subject| refers_locally(subject, DependencyKind::ServiceAccount, namespace))
        .collect()
}

/// The spec of `object`, without what each cluster allocates or chooses for itself.
fn portable_spec(kind: DependencyKind, object: &Value) -> Map<String, Value> {
    let mut spec = object["spec"].as_object().cloned().unwrap_or_default();
    let managers = ManagedFields::deserialize(&object["metadata"]["managedFields"]);
    let managers = managers.unwrap_or_default();
    for field in CLASS_FIELDS {
        let manager = managers.manager_of(&["spec", field]);
        if !managers.is_empty() && manager.is_none_or(|name| name == "kube-controller-manager") {
            spec.remove(field);
        }
    }
    match kind {
        DependencyKind::Service => remove_allocations(&mut spec),
        // The volume is the hub's, and so is what it was filled from.
        DependencyKind::Claim => spec.retain(|field, _| {
            !matches!(
                field.as_str(),
                "volumeName" | "dataSource" | "dataSourceRef"
            )
        }),
        _ => {}
    }
    spec
}

fn remove_allocations(service: &mut Map<String, Value>) {
    service.retain(|field, value| match field.as_str() {
        "clusterIP" => value == "None",
        field => !ALLOCATED_FIELDS.contains(&field),
    });
    let ports = service.get_mut("ports").and_then(Value::as_array_mut);
    for port in ports.into_iter().flatten().filter_map(Value::as_object_mut) {
        port.remove("nodePort");
    }
}

/// The annotations that the members get. Those of a ConfigMap or a Secret mean nothing to pods, but
/// the other kinds' configure cloud identities, load balancers and ingress controllers.
fn copied_annotations(kind: DependencyKind, object: &Value) -> Map<String, Value> {
    if matches!(kind, DependencyKind::ConfigMap | DependencyKind::Secret) {
        return Map::new();
    }
    let annotations = object["metadata"]["annotations"].as_object();
    let mut annotations = annotations.cloned().unwrap_or_default();
    annotations.retain(|name, _| {
        !HUB_ANNOTATIONS
            .iter()
            .any(|prefix| name.starts_with(prefix))
    });
    annotations
}

/// The part of an object that the API server refuses to change. For another value, the object must
/// be deleted and created again.
pub fn immutable_part(kind: DependencyKind, object: &Value) -> Value {
    match kind {
        DependencyKind::Secret => object["type"].clone(),
        DependencyKind::RoleBinding => object["roleRef"].clone(),
        DependencyKind::Service => (object["spec"]["clusterIP"] == "None").into(),
        _ => Value::Null,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_hubs_tokens_and_tracking_stay_behind() {
        assert_eq!(
            manifest(
                DependencyKind::Secret,
                &json!({"type": "kubernetes.io/service-account-token"})
            ),
            None
        );
        let annotations =
            json!({"argocd.argoproj.io/tracking-id": "x", "eks.amazonaws.com/role-arn": "y"});
        let account = manifest(
            DependencyKind::ServiceAccount,
            &json!({"metadata": {"annotations": annotations}, "secrets": [{}]}),
        )
        .unwrap();
        assert_eq!(
            [&account["metadata"]["annotations"], &account["secrets"]],
            [&json!({"eks.amazonaws.com/role-arn": "y"}), &Value::Null]
        );
    }

    #[test]
    fn a_service_leaves_its_addresses_and_node_ports_behind_and_stays_headless() {
        let copied = |spec| manifest(DependencyKind::Service, &json!({"spec": spec})).unwrap();
        let allocated = json!({
            "type": "LoadBalancer",
            "clusterIP": "10.0.0.1", "clusterIPs": ["10.0.0.1"], "ipFamilies": ["IPv4"],
            "loadBalancerIP": "192.0.2.1", "externalIPs": ["192.0.2.2"], "healthCheckNodePort": 30001,
            "ports": [{"port": 80, "nodePort": 30000}],
        });
        assert_eq!(
            copied(allocated)["spec"],
            json!({"type": "LoadBalancer", "ports": [{"port": 80}]})
        );
        let headless = json!({"clusterIP": "None"});
        assert_eq!(copied(headless.clone())["spec"], headless);
    }

    #[test]
    fn a_claim_keeps_the_class_that_the_user_chose_and_not_the_hubs_default_or_volume() {
        let copied = |fields| {
            let managers = json!([{"manager": "kubectl", "fieldsV1": {"f:spec": fields}}]);
            let spec = json!({"storageClassName": "fast", "volumeName": "pv-1"});
            let claim = json!({"metadata": {"managedFields": managers}, "spec": spec});
            manifest(DependencyKind::Claim, &claim).unwrap()["spec"].take()
        };
        assert_eq!(
            copied(json!({"f:storageClassName": {}})),
            json!({"storageClassName": "fast"})
        );
        assert_eq!(copied(json!({})), json!({}));
    }

    #[test]
    fn a_binding_grants_nothing_to_the_hubs_users_or_to_other_namespaces() {
        let account =
            |namespace| json!({"kind": "ServiceAccount", "name": "web", "namespace": namespace});
        let subjects =
            json!([account("apps"), account("other"), {"kind": "Group", "name": "admins"}]);
        let binding = json!({"metadata": {"namespace": "apps"}, "subjects": subjects});
        assert_eq!(
            manifest(DependencyKind::RoleBinding, &binding).unwrap()["subjects"],
            json!([account("apps")])
        );
    }
}

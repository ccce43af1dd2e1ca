//! What the controller reads of a Deployment, StatefulSet or Rollout.

use k8s_openapi::{
    api::{
        apps::v1::{StatefulSetOrdinals, StatefulSetPersistentVolumeClaimRetentionPolicy},
        core::v1::{Container, Pod, PodTemplateSpec, Volume},
    },
    apimachinery::pkg::{apis::meta::v1::LabelSelector, util::intstr::IntOrString},
};
use quintet::meta::{Labels, MetaWithManagedFields};
use serde::{Deserialize, de::IgnoredAny};
use serde_json::json;
use xxhash_rust::xxh64::xxh64;

use super::{network_policy::Destination, ports::ContainerPorts, requests::Requests};
use crate::api::names::NAME;

/// Labels that a workload's controller adds to the template's, with values that differ between
/// pods.
pub const GENERATED_LABELS: [&str; 5] = [
    "pod-template-hash",
    "rollouts-pod-template-hash",
    "controller-revision-hash",
    POD_NAME_LABEL,
    "apps.kubernetes.io/pod-index",
];
pub const POD_NAME_LABEL: &str = "statefulset.kubernetes.io/pod-name";

/// A workload, as a reconcile reads it.
#[derive(Default, Deserialize)]
#[serde(default)]
pub struct Workload {
    pub metadata: MetaWithManagedFields,
    spec: Spec,
    status: Status,
}

#[derive(Default, Deserialize)]
#[serde(rename_all = "camelCase", default)]
struct Spec {
    replicas: Option<i32>,
    selector: LabelSelector,
    template: PodTemplateSpec,
    // The rest is a StatefulSet's.
    service_name: String,
    ordinals: StatefulSetOrdinals,
    volume_claim_templates: Vec<IgnoredAny>,
    persistent_volume_claim_retention_policy: StatefulSetPersistentVolumeClaimRetentionPolicy,
}

#[derive(Default, Deserialize)]
#[serde(rename_all = "camelCase", default)]
struct Status {
    replicas: i32,
    ready_replicas: i32,
    conditions: Vec<Condition>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Condition {
    r#type: String,
    status: String,
    message: String,
}

impl Workload {
    pub fn replicas(&self) -> i32 {
        self.spec.replicas.unwrap_or(1)
    }

    pub fn has_pods(&self) -> bool {
        self.status.replicas > 0
    }

    pub fn has_ready_pods(&self) -> bool {
        self.replicas() > 0 && self.status.ready_replicas > 0
    }

    /// Whether the workload has been scaled to zero, and still has pods.
    pub fn is_stopping(&self) -> bool {
        self.replicas() == 0 && self.has_pods()
    }

    /// Whether `pod` is one of the workload's own. Other pods may have the same labels, as a
    /// chart's tests do.
    pub fn owns(&self, pod: &Pod) -> bool {
        let name = &self.metadata.meta.name;
        pod.metadata
            .owner_references
            .iter()
            .flatten()
            .any(|owner| match owner.kind.as_str() {
                "StatefulSet" => owner.name == *name,
                "ReplicaSet" => owner
                    .name
                    .rsplit_once('-')
                    .is_some_and(|(prefix, _hash)| prefix == name),
                _ => false,
            })
    }

    pub fn is_fully_ready(&self) -> bool {
        self.status.ready_replicas >= self.replicas()
    }

    /// Why the pods cannot be created, as under a quota.
    pub fn refusal(&self) -> Option<&str> {
        let failure =
            self.status.conditions.iter().find(|condition| {
                condition.r#type == "ReplicaFailure" && condition.status == "True"
            });
        failure.map(|condition| condition.message.as_str())
    }

    /// The workload's selector, if a Service can say the same.
    pub fn match_labels(&self) -> Option<&Labels> {
        let LabelSelector {
            match_labels,
            match_expressions,
        } = &self.spec.selector;
        match_labels.as_ref().filter(|labels| {
            !labels.is_empty() && match_expressions.as_ref().is_none_or(Vec::is_empty)
        })
    }

    /// The labels of the pod template. A Rollout that borrows its template has only its selector.
    pub fn pod_labels(&self) -> Option<&Labels> {
        let of_template = self
            .spec
            .template
            .metadata
            .as_ref()
            .and_then(|metadata| metadata.labels.as_ref());
        of_template.or(self.spec.selector.match_labels.as_ref())
    }

    /// What a NetworkPolicy can tell about the workload's next pod.
    pub fn template(&self) -> Destination {
        Destination::new(
            self.pod_labels().cloned().unwrap_or_default(),
            self.spec.template.spec.as_ref(),
        )
    }

    /// Whether a Service with `selector` picks some of the workload's pods.
    pub fn is_picked_by<'a>(&self, selector: impl Iterator<Item = (&'a str, &'a str)>) -> bool {
        let is_matched = |(name, value): (&str, &str)| {
            if name == POD_NAME_LABEL {
                let set = value.rsplit_once('-').map(|(set, _ordinal)| set);
                return set == Some(&self.metadata.meta.name);
            }
            let label = self.pod_labels().and_then(|labels| labels.get(name));
            label.is_some_and(|label| label == value)
        };
        let mut pairs = selector
            .filter(|(name, _)| *name == POD_NAME_LABEL || !GENERATED_LABELS.contains(name))
            .peekable();
        pairs.peek().is_some() && pairs.all(is_matched)
    }

    /// A number that changes with the pod template.
    pub fn template_hash(&self) -> u64 {
        xxh64(json!(self.spec.template).to_string().as_bytes(), 0)
    }

    pub fn ports(&self) -> ContainerPorts {
        let pod = self.spec.template.spec.as_ref();
        pod.map(ContainerPorts::of).unwrap_or_default()
    }

    /// What one pod requests.
    pub fn requests(&self) -> Requests {
        let pod = self.spec.template.spec.as_ref();
        pod.map(Requests::of).unwrap_or_default()
    }

    /// The name that the first pod has in DNS, under the headless Service `service`.
    pub fn hostname_under(&self, service: &str) -> Option<String> {
        if self.spec.service_name == service {
            let ordinal = self.spec.ordinals.start.unwrap_or_default();
            return Some(format!("{}-{ordinal}", self.metadata.meta.name));
        }
        let pod = self.spec.template.spec.as_ref()?;
        if pod.subdomain.as_deref() != Some(service) {
            return None;
        }
        pod.hostname.clone()
    }

    /// Whether Kubernetes deletes the pods' volume claims when the workload is scaled down.
    pub fn deletes_claims_when_scaled(&self) -> bool {
        let policy = &self.spec.persistent_volume_claim_retention_policy;
        !self.spec.volume_claim_templates.is_empty()
            && policy.when_scaled.as_deref() == Some("Delete")
    }

    /// Whether the pods have a volume that they can write to, and that outlasts them.
    pub fn has_lasting_volume(&self) -> bool {
        let goes_with_pod = |volume: &Volume| {
            volume.empty_dir.is_some()
                || volume.ephemeral.is_some()
                || volume.config_map.is_some()
                || volume.secret.is_some()
                || volume.projected.is_some()
                || volume.downward_api.is_some()
                || volume.image.is_some()
                || volume.csi.is_some()
        };
        !self.spec.volume_claim_templates.is_empty() || !self.volumes().all(goes_with_pod)
    }

    /// Whether the pods have an `emptyDir` volume.
    pub fn has_empty_dir(&self) -> bool {
        self.volumes().any(|volume| volume.empty_dir.is_some())
    }

    fn volumes(&self) -> impl Iterator<Item = &Volume> {
        let pod = self.spec.template.spec.iter();
        pod.flat_map(|pod| pod.volumes.iter().flatten())
    }

    /// The ports of the pods' startup and readiness probes.
    pub fn probe_ports(&self) -> Vec<IntOrString> {
        let Some(pod) = &self.spec.template.spec else {
            return Vec::new();
        };
        let containers = pod
            .containers
            .iter()
            .chain(pod.init_containers.iter().flatten());
        let probes = containers.flat_map(|container| {
            container
                .startup_probe
                .iter()
                .chain(&container.readiness_probe)
        });
        let ports = probes.filter_map(|probe| {
            let http = probe.http_get.as_ref().map(|http| http.port.clone());
            let tcp = probe.tcp_socket.as_ref().map(|tcp| tcp.port.clone());
            http.or(tcp)
                .or(probe.grpc.as_ref().map(|grpc| IntOrString::Int(grpc.port)))
        });
        ports.collect()
    }

    /// A port on the node that leads to the pods.
    pub fn host_port(&self) -> Option<i32> {
        let pod = self.spec.template.spec.as_ref()?;
        let mut ports = pod
            .containers
            .iter()
            .flat_map(|container| container.ports.iter().flatten());
        ports.find_map(|port| {
            if pod.host_network == Some(true) {
                Some(port.container_port)
            } else {
                port.host_port
            }
        })
    }

    /// When the pods must be withheld, which depends on the probes and hooks that the serving
    /// containers lack. If no container declares a port, any of them may serve.
    pub fn withholding(&self) -> Withholding {
        let all: Vec<&Container> = self
            .spec
            .template
            .spec
            .iter()
            .flat_map(|pod| &pod.containers)
            .collect();
        let has_ports = |container: &&Container| {
            container
                .ports
                .as_ref()
                .is_some_and(|ports| !ports.is_empty())
        };
        let declared: Vec<&Container> = all.iter().copied().filter(has_ports).collect();
        let serving = if declared.is_empty() { all } else { declared };
        if serving.is_empty()
            || serving.iter().any(|container| {
                container.readiness_probe.is_none() && container.startup_probe.is_none()
            })
        {
            Withholding::Always
        } else if serving.into_iter().all(sleeps_before_stopping) {
            Withholding::Never
        } else {
            Withholding::BeforeSleep
        }
    }

    /// The field manager that last set the replicas. A zero that was set through `/scale`, as the
    /// controller's are, has no manager. Nor has the next change.
    pub fn scaled_by(&self) -> Option<&str> {
        let manager = self
            .metadata
            .managed_fields
            .manager_of(&["spec", "replicas"]);
        if self.replicas() == 0 {
            manager.or(Some(NAME))
        } else {
            manager
        }
    }

    /// Whether the replicas were last set along with the rest of a manifest, and not by someone who
    /// set out to scale the workload.
    pub fn has_applied_replicas(&self) -> bool {
        let fields = &self.metadata.managed_fields;
        fields
            .main_manager_of(&["spec", "replicas"])
            .is_some_and(|manager| !EDITORS.contains(&manager))
    }
}

/// The field managers through which people change one field of an object.
const EDITORS: [&str; 2] = ["kubectl-edit", "kubectl-patch"];

/// Whether the `preStop` hook begins with a long enough sleep. A hook that does anything else may
/// well stop the server at once.
fn sleeps_before_stopping(container: &Container) -> bool {
    let Some(hook) = container
        .lifecycle
        .as_ref()
        .and_then(|lifecycle| lifecycle.pre_stop.as_ref())
    else {
        return false;
    };
    let command = hook
        .exec
        .iter()
        .flat_map(|exec| exec.command.iter().flatten());
    let mut words = command
        .flat_map(|part| part.split([' ', ';']))
        .map(|word| word.rsplit('/').next().unwrap_or(word));
    let by_command = match words.find(|word| !["sh", "bash", "-c"].contains(word)) {
        Some("sleep") => words
            .next()
            .and_then(|seconds| seconds.trim_end_matches('s').parse().ok()),
        _ => None,
    };
    let seconds = hook
        .sleep
        .as_ref()
        .map(|sleep| sleep.seconds)
        .or(by_command);
    seconds.is_some_and(|seconds| seconds >= SUFFICIENT_SLEEP)
}

/// The shortest `preStop` sleep that is enough, in seconds. Traefik takes up to two seconds to
/// follow a change, and kube-proxy one.
const SUFFICIENT_SLEEP: i64 = 3;

/// When the pods are taken out of the Service, because Kubernetes would publish a pod that cannot
/// answer.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Withholding {
    Never,
    /// The pods stop as soon as they are told to, before the nodes have heard of it.
    BeforeSleep,
    /// The pods are also published before they listen.
    Always,
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;

    fn withholding(containers: &Value) -> Withholding {
        let workload = json!({"spec": {"template": {"spec": {"containers": containers}}}});
        serde_json::from_value::<Workload>(workload)
            .unwrap()
            .withholding()
    }

    #[test]
    fn only_the_pods_of_its_own_sets_are_its_own() {
        let workload: Workload =
            serde_json::from_value(json!({"metadata": {"name": "web"}})).unwrap();
        let owns = |(kind, name)| {
            let owner = json!({"apiVersion": "apps/v1", "kind": kind, "name": name, "uid": "1"});
            workload.owns(
                &serde_json::from_value(json!({"metadata": {"ownerReferences": [owner]}})).unwrap(),
            )
        };
        let owners = [
            ("ReplicaSet", "web-5d8f"),
            ("StatefulSet", "web"),
            ("ReplicaSet", "web-canary-5d8f"),
            ("Job", "web"),
        ];
        assert_eq!(owners.map(owns), [true, true, false, false]);
    }

    #[test]
    fn pods_are_withheld_unless_they_have_a_probe_and_a_hook_that_waits() {
        let app = |hook: Value| json!({"name": "app", "ports": [{"containerPort": 80}], "readinessProbe": {}, "lifecycle": {"preStop": hook}});
        let command = |words: &[&str]| json!({"exec": {"command": words}});
        for (hook, expected) in [
            (json!({"sleep": {"seconds": 3}}), Withholding::Never),
            (command(&["/bin/sleep", "10"]), Withholding::Never),
            (
                command(&["/bin/sh", "-c", "sleep 5; nginx -s quit"]),
                Withholding::Never,
            ),
            (
                command(&["/bin/sh", "-c", "nginx -s quit; sleep 5"]),
                Withholding::BeforeSleep,
            ),
            (json!({"sleep": {"seconds": 1}}), Withholding::BeforeSleep),
            (Value::Null, Withholding::BeforeSleep),
        ] {
            assert_eq!(
                withholding(&json!([app(hook.clone()), {"name": "logger"}])),
                expected,
                "{hook}"
            );
        }
        let unprobed = json!({"name": "other", "ports": [{"containerPort": 81}]});
        for containers in [
            json!([app(json!({"sleep": {"seconds": 3}})), unprobed]),
            json!([{"name": "app"}]),
            json!([]),
        ] {
            assert_eq!(
                withholding(&containers),
                Withholding::Always,
                "{containers}"
            );
        }
    }
}

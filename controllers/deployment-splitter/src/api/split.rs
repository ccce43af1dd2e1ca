//! The DeploymentSplit API.

use std::collections::BTreeMap;

use jiff::Timestamp;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::LabelSelector;
use kube::CustomResource;
use quintet::{
    controller::conditions::{Conclusion, Condition},
    meta::{Key, Kind, kinds},
    outcome::ReasonEnum,
};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{
    autoscaling::{Autoscaling, AutoscalingState},
    overrides::{ObjectRef, Override},
    reason::Reason,
    rollout::{Rollout, RolloutState},
};

pub const DEPLOYMENT_SPLIT: Kind = Kind::new(
    "quintet.dev/v1alpha1",
    "DeploymentSplit",
    "deploymentsplits",
);

/// A DeploymentSplit as it is cached.
pub type CachedSplit = quintet::controller::Object<Spec, Status>;

/// What to run, how much of it, and where.
#[derive(CustomResource, Clone, Debug, Default, PartialEq, Deserialize, Serialize, JsonSchema)]
#[kube(
    group = "quintet.dev",
    version = "v1alpha1",
    kind = "DeploymentSplit",
    namespaced,
    status = "Status"
)]
#[kube(
    doc = "Divides the replicas of one Deployment over member clusters.",
    shortname = "split"
)]
#[kube(scale(
    spec_replicas_path = ".spec.replicas",
    status_replicas_path = ".status.replicas",
    label_selector_path = ".status.selector"
))]
#[kube(
    printcolumn = r#"{"name": "Replicas", "type": "integer", "jsonPath": ".spec.replicas"}"#,
    printcolumn = r#"{"name": "Desired", "type": "integer", "jsonPath": ".status.desiredReplicas"}"#,
    printcolumn = r#"{"name": "Available", "type": "integer", "jsonPath": ".status.availableReplicas"}"#,
    printcolumn = r#"{"name": "Split", "type": "string", "jsonPath": ".status.summary"}"#,
    printcolumn = r#"{"name": "Ready", "type": "string", "jsonPath": ".status.conditions[?(@.type==\"Ready\")].status"}"#,
    printcolumn = r#"{"name": "Age", "type": "date", "jsonPath": ".metadata.creationTimestamp"}"#
)]
#[serde(rename_all = "camelCase")]
pub struct Spec {
    /// A Deployment in this namespace, held at `replicas: 0`. Each member gets a copy of it.
    pub template_ref: TemplateRef,
    /// The total over all members. Omitted: the controller sets it to what already runs, or else to 1.
    #[schemars(range(min = 0))]
    pub replicas: Option<i32>,
    /// Where replicas may go. A SyncTarget takes the first entry that matches it. Omitted: all, equally.
    pub targets: Option<Vec<Target>>,
    /// Whether `replicas` is divided over the members, or runs in each of them. Defaults to Divided.
    pub mode: Option<Mode>,
    /// The splits of a namespace that have the same group run in the same members, each with at least one replica
    /// there, and move together.
    pub group: Option<String>,
    /// Patches for the copy and its dependencies in some members, which are applied in order.
    pub overrides: Option<Vec<Override>>,
    /// Takes each change through the members in waves. Omitted: a change reaches all members at once.
    pub rollout: Option<Rollout>,
    /// Scales the total by the CPU or memory that the pods use. `replicas` is then only where it starts.
    pub autoscaling: Option<Box<Autoscaling>>,
    /// More objects to copy, which neither select the template nor are named in it.
    pub include: Option<Vec<ObjectRef>>,
    /// Places the replicas even while the template runs pods on the hub, as it does during a conversion.
    pub allow_hub_replicas: Option<bool>,
    /// Whether replicas move back to a member that has failed or been full, once it has recovered. Defaults to true.
    pub failback: Option<bool>,
    /// Leaves each copy's `replicas` to the member's own autoscaler. A share then only says where a copy runs,
    /// and with how many replicas it starts.
    pub member_autoscaling: Option<bool>,
    /// Also copies the Secrets that the template refers to. The controller must allow it.
    pub copy_secrets: Option<bool>,
    /// Also copies the RoleBindings of the template's ServiceAccount, and their Roles. The controller must allow it.
    pub copy_roles: Option<bool>,
    /// Creates the namespace in members that lack it, with this one's Pod Security labels.
    pub create_namespace: Option<bool>,
    /// Takes over objects of the same name that are already in a member.
    pub adopt: Option<bool>,
    /// What becomes of the copies when this is deleted. Defaults to Delete.
    pub deletion_policy: Option<DeletionPolicy>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Deserialize, Serialize, JsonSchema)]
pub enum Mode {
    #[default]
    Divided,
    Duplicated,
}

#[derive(Clone, Copy, Debug, PartialEq, Deserialize, Serialize, JsonSchema)]
pub enum DeletionPolicy {
    Delete,
    Orphan,
}

#[derive(Clone, Debug, Default, PartialEq, Deserialize, Serialize, JsonSchema)]
pub struct TemplateRef {
    /// The name of the Deployment.
    pub name: String,
}

#[derive(Clone, Debug, Default, PartialEq, Deserialize, Serialize, JsonSchema)]
pub struct Target {
    /// One SyncTarget. Give either this or `selector`.
    pub name: Option<String>,
    /// The SyncTargets with these labels.
    pub selector: Option<LabelSelector>,
    /// Each matching member's share, relative to the others'. Defaults to 1.
    #[schemars(range(min = 0))]
    pub weight: Option<i32>,
    /// The fewest replicas for each matching member.
    #[schemars(range(min = 0))]
    pub min: Option<i32>,
    /// The most replicas for each matching member.
    #[schemars(range(min = 0))]
    pub max: Option<i32>,
}

impl quintet::controller::Spec for Spec {
    fn references(&self, own: &Key) -> Vec<String> {
        let mut terms = vec![kinds::DEPLOYMENT.reference(&own.sibling(&self.template_ref.name))];
        terms.extend(self.group().map(|group| group_term(&own.namespace, group)));
        terms
    }
}

impl Spec {
    /// The name of the group. A chart that has no value for it writes an empty string.
    pub fn group(&self) -> Option<&str> {
        self.group.as_deref().filter(|group| !group.is_empty())
    }
}

/// The index term of the splits in one group.
pub fn group_term(namespace: &str, group: &str) -> String {
    format!("group/{namespace}/{group}")
}

/// The counters are sums over the members that can be reached.
#[derive(Clone, Debug, Default, PartialEq, Deserialize, Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Status {
    /// The generation that this status describes.
    pub observed_generation: Option<i64>,
    /// The generation of the template that this status describes.
    pub template_generation: Option<i64>,
    /// A hash of the present template and overrides, and with `spec.rollout` of the dependencies too.
    pub revision: Option<String>,
    /// With `spec.rollout`: the resource version of each dependency that this status describes.
    pub dependency_versions: Option<BTreeMap<String, String>>,
    /// The sum of the members' shares.
    pub desired_replicas: Option<i32>,
    /// The pods that the copies have.
    pub replicas: Option<i32>,
    /// Those of the present template.
    pub updated_replicas: Option<i32>,
    /// Those that are ready.
    pub ready_replicas: Option<i32>,
    /// Those that have been ready for the template's `minReadySeconds`.
    pub available_replicas: Option<i32>,
    /// The template's pod selector, for autoscalers.
    pub selector: Option<String>,
    /// The placements on one line.
    pub summary: Option<String>,
    /// A hash of the members and their weights and bounds. Replicas are rebalanced when it changes.
    pub basis: Option<String>,
    /// Where the replicas are, and what holds a member back.
    #[serde(default)]
    pub placements: Vec<Placement>,
    /// What the other splits of the group go by.
    pub group: Option<Box<GroupState>>,
    /// With `spec.rollout`: how far the present revision has come.
    pub rollout: Option<Box<RolloutState>>,
    /// With `spec.autoscaling`: what the autoscaler has decided.
    pub autoscaling: Option<Box<AutoscalingState>>,
    /// Ready, and Reconciling or Stalled while one of them holds.
    #[serde(default)]
    pub conditions: Vec<Condition>,
}

/// What one split tells the other splits of its group.
#[derive(Clone, Debug, Default, PartialEq, Deserialize, Serialize, JsonSchema)]
#[serde(default)]
pub struct GroupState {
    /// The name of the group.
    pub name: String,
    /// The members that this split's targets allow.
    pub allowed: Vec<String>,
    /// The members that have not been able to run this split, though another member could.
    pub unfit: Vec<String>,
    /// The members in which this split runs, and which it is not ready to leave.
    pub needed: Vec<String>,
}

#[derive(Clone, Debug, Default, PartialEq, Deserialize, Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Placement {
    /// The name of the member's SyncTarget.
    pub target: String,
    /// What its copy asks for now.
    pub replicas: i32,
    /// What it will ask for once a move is over.
    pub share: Option<i32>,
    /// How many of its copy's pods are ready.
    pub ready_replicas: i32,
    /// The revision that its copy has.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub revision: Option<String>,
    /// When its copy got that revision. Given until the revision is rolled out there.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub revised_at: Option<Timestamp>,
    /// Whether the member keeps the split's Services and routes, though it has no share for now.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub keeps_services: bool,
    /// The dependencies for which the member has an object of its own, such as `Service/web`.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub members_own: Vec<String>,
    /// Why this member falls short, if it does.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub reason: Option<String>,
    /// The same in words.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub message: Option<String>,
    /// With `memberAutoscaling`: what its copy is raised to, to take over from a member that is leaving.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub raised_to: Option<i32>,
    /// Identifies the cluster that has the copy: the UID of the account `default` in this namespace there.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub cluster_id: Option<String>,
    /// A hash of the address and the CA through which that cluster was reached.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub server: Option<String>,
    /// Given while its copy has fewer available pods than it asks for, other than in a rolling update.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub shortfall: Option<Shortfall>,
    /// Why its share may be less than its due.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub held_back: Option<HeldBack>,
    /// When it was first held back.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub held_back_since: Option<Timestamp>,
}

impl Placement {
    /// Whether the member may still have a copy.
    pub fn may_have_a_copy(&self) -> bool {
        self.replicas > 0
            || self.was_down()
            || self.has_reason(Reason::Stranded)
            || self.has_reason(Reason::Unverified)
            || self.has_reason(Reason::Removing)
    }

    /// Whether the member gave no answer when this was recorded.
    pub fn was_down(&self) -> bool {
        self.has_reason(Reason::Unreachable)
            || self.has_reason(Reason::CleanupPending)
            || self.has_reason(Reason::MemberUnreachable)
    }

    /// Whether `reason` is the recorded reason.
    pub fn has_reason(&self, reason: Reason) -> bool {
        self.reason.as_deref() == Some(reason.name())
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Deserialize, Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Shortfall {
    /// What the copy asks for.
    pub wanted: i32,
    /// The most pods that have been available meanwhile.
    pub most_available: i32,
    /// When either of those last changed. The template's `progressDeadlineSeconds` runs from here.
    pub since: Timestamp,
}

#[derive(Clone, Copy, Debug, PartialEq, Deserialize, Serialize, JsonSchema)]
pub enum HeldBack {
    Cordoned,
    Unreachable,
    Failed,
    Full,
    Refusing,
}

impl quintet::controller::Status for Status {
    fn conclude(&mut self, conclusion: &Conclusion) {
        self.observed_generation = Some(conclusion.generation);
        conclusion.set_kstatus(&mut self.conditions);
    }
}

//! Kubernetes' own kinds.

use k8s_openapi::api::{
    apps, authorization, autoscaling, coordination, core, discovery, networking, policy, rbac,
};

use super::kind::Kind;

pub(crate) const ACCESS_REVIEW: Kind = Kind::of::<authorization::v1::SelfSubjectAccessReview>();
pub const AUTOSCALER: Kind = Kind::of::<autoscaling::v2::HorizontalPodAutoscaler>();
pub const CLUSTER_ROLE: Kind = Kind::of::<rbac::v1::ClusterRole>();
pub const CLUSTER_ROLE_BINDING: Kind = Kind::of::<rbac::v1::ClusterRoleBinding>();
pub const CONFIG_MAP: Kind = Kind::of::<core::v1::ConfigMap>();
pub const CONTROLLER_REVISION: Kind = Kind::of::<apps::v1::ControllerRevision>();
pub const CRD: Kind = Kind::new(
    "apiextensions.k8s.io/v1",
    "CustomResourceDefinition",
    "customresourcedefinitions",
);
pub const DEPLOYMENT: Kind = Kind::of::<apps::v1::Deployment>();
pub const DISRUPTION_BUDGET: Kind = Kind::of::<policy::v1::PodDisruptionBudget>();
pub const ENDPOINTS: Kind = Kind::of::<core::v1::Endpoints>();
pub const ENDPOINT_SLICE: Kind = Kind::of::<discovery::v1::EndpointSlice>();
pub const EVENT: Kind = Kind::of::<core::v1::Event>();
pub const INGRESS: Kind = Kind::of::<networking::v1::Ingress>();
pub const LEASE: Kind = Kind::of::<coordination::v1::Lease>();
pub const NAMESPACE: Kind = Kind::of::<core::v1::Namespace>();
pub const NETWORK_POLICY: Kind = Kind::of::<networking::v1::NetworkPolicy>();
pub const NODE: Kind = Kind::of::<core::v1::Node>();
pub const PERSISTENT_VOLUME_CLAIM: Kind = Kind::of::<core::v1::PersistentVolumeClaim>();
pub const POD: Kind = Kind::of::<core::v1::Pod>();
pub const REPLICA_SET: Kind = Kind::of::<apps::v1::ReplicaSet>();
pub const ROLE: Kind = Kind::of::<rbac::v1::Role>();
pub const ROLE_BINDING: Kind = Kind::of::<rbac::v1::RoleBinding>();
pub const SECRET: Kind = Kind::of::<core::v1::Secret>();
pub const SERVICE: Kind = Kind::of::<core::v1::Service>();
pub const SERVICE_ACCOUNT: Kind = Kind::of::<core::v1::ServiceAccount>();
pub const STATEFUL_SET: Kind = Kind::of::<apps::v1::StatefulSet>();

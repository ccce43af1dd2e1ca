//! Kubernetes' own kinds.

use k8s_openapi::api::{
    apps, authorization, coordination, core, discovery, networking, policy, rbac,
};

use crate::meta::Kind;

const fn of<K: k8s_openapi::Resource>() -> Kind {
    Kind::new(K::API_VERSION, K::KIND, K::URL_PATH_SEGMENT)
}

pub(crate) const ACCESS_REVIEW: Kind = of::<authorization::v1::SelfSubjectAccessReview>();
pub const CLUSTER_ROLE: Kind = of::<rbac::v1::ClusterRole>();
pub const CLUSTER_ROLE_BINDING: Kind = of::<rbac::v1::ClusterRoleBinding>();
pub const CONFIG_MAP: Kind = of::<core::v1::ConfigMap>();
pub const CRD: Kind = Kind::new(
    "apiextensions.k8s.io/v1",
    "CustomResourceDefinition",
    "customresourcedefinitions",
);
pub const DEPLOYMENT: Kind = of::<apps::v1::Deployment>();
pub const DISRUPTION_BUDGET: Kind = of::<policy::v1::PodDisruptionBudget>();
pub const ENDPOINTS: Kind = of::<core::v1::Endpoints>();
pub const ENDPOINT_SLICE: Kind = of::<discovery::v1::EndpointSlice>();
pub const EVENT: Kind = of::<core::v1::Event>();
pub const INGRESS: Kind = of::<networking::v1::Ingress>();
pub const LEASE: Kind = of::<coordination::v1::Lease>();
pub const NAMESPACE: Kind = of::<core::v1::Namespace>();
pub const NODE: Kind = of::<core::v1::Node>();
pub const POD: Kind = of::<core::v1::Pod>();
pub const REPLICA_SET: Kind = of::<apps::v1::ReplicaSet>();
pub const ROLE: Kind = of::<rbac::v1::Role>();
pub const ROLE_BINDING: Kind = of::<rbac::v1::RoleBinding>();
pub const SECRET: Kind = of::<core::v1::Secret>();
pub const SERVICE: Kind = of::<core::v1::Service>();
pub const SERVICE_ACCOUNT: Kind = of::<core::v1::ServiceAccount>();
pub const STATEFUL_SET: Kind = of::<apps::v1::StatefulSet>();

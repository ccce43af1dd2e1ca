//! KEDA's ScaledObject: whether it is paused, and by whom.

use quintet::{
    cache::Projection,
    meta::{Key, MetaWithManagedFields, kinds},
    parse::parse_bool,
};
use serde::Deserialize;

use crate::api::names::{
    KUBEELASTI, NAME,
    keda::{ACTIVATED_FOR, FORCE_ACTIVATION, PAUSED, PAUSED_FOR, PAUSED_REPLICAS},
};

/// What is cached of a ScaledObject. It is indexed by the ElastiServices that have marked it.
#[derive(PartialEq, Deserialize)]
#[serde(from = "Raw")]
pub struct ScaledObject {
    pub resource_version: String,
    /// The kind and the name of the workload that it scales.
    pub target: (String, String),
    pub pause: Pause,
    /// The ElastiService for which the controller has paused KEDA.
    pub paused_for: Option<String>,
    /// The ElastiService for which the controller has forced KEDA's activation.
    pub activated_for: Option<String>,
    /// Left to itself, KEDA would scale the workload to zero while its own triggers are inactive.
    pub scales_to_zero: bool,
    /// The controller is among the object's field managers.
    pub has_own_fields: bool,
}

/// Who has paused a ScaledObject, and how.
#[derive(Clone, Copy, PartialEq)]
pub enum Pause {
    None,
    /// The controller or KubeElasti has paused it at zero replicas, for a sleep.
    AtZero,
    /// The controller has paused it at whatever replicas the workload has.
    WhileStarting,
    /// The user has paused it. It is pinned if the user also gave a number of replicas.
    ByUser {
        is_pinned: bool,
    },
}

impl ScaledObject {
    /// Whether the user has paused KEDA at a number, so that KEDA would undo any other scaling.
    pub fn is_pinned(&self) -> bool {
        self.pause == Pause::ByUser { is_pinned: true }
    }
}

impl Projection for ScaledObject {
    fn index(&self, key: &Key) -> Vec<String> {
        self.paused_for
            .iter()
            .chain(&self.activated_for)
            .map(|name| key.sibling(name).to_string())
            .collect()
    }
}

#[derive(Deserialize)]
struct Raw {
    metadata: MetaWithManagedFields,
    #[serde(default)]
    spec: Spec,
}

#[derive(Default, Deserialize)]
#[serde(rename_all = "camelCase")]
struct Spec {
    min_replica_count: Option<i32>,
    idle_replica_count: Option<i32>,
    #[serde(default)]
    scale_target_ref: Target,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Target {
    kind: Option<String>,
    name: String,
}

impl From<Raw> for ScaledObject {
    fn from(Raw { metadata, spec }: Raw) -> Self {
        let MetaWithManagedFields {
            managed_fields,
            meta,
        } = metadata;
        let is_set = |name| {
            meta.annotation(name)
                .is_some_and(|value| parse_bool(value).unwrap_or(true))
        };
        let paused_for = meta.annotation(PAUSED_FOR);
        let activated_for = meta.annotation(ACTIVATED_FOR);
        let paused_by = managed_fields.manager_of(&["metadata", "annotations", PAUSED_REPLICAS]);
        let pause = match meta.annotation(PAUSED_REPLICAS) {
            Some("0") if paused_for.is_some() || paused_by == Some(KUBEELASTI) => Pause::AtZero,
            Some(_) => Pause::ByUser { is_pinned: true },
            None if !is_set(PAUSED) => Pause::None,
            None if paused_for.is_some() && activated_for.is_some() => Pause::WhileStarting,
            None => Pause::ByUser { is_pinned: false },
        };
        let is_forced_by_user = is_set(FORCE_ACTIVATION) && activated_for.is_none();
        let least_replicas = spec
            .idle_replica_count
            .or(spec.min_replica_count)
            .unwrap_or_default();
        let Target { kind, name } = spec.scale_target_ref;
        Self {
            target: (kind.unwrap_or_else(|| kinds::DEPLOYMENT.name.into()), name),
            pause,
            paused_for: paused_for.map(Into::into),
            activated_for: activated_for.map(Into::into),
            scales_to_zero: least_replicas == 0 && !is_forced_by_user,
            has_own_fields: managed_fields.has_manager(NAME),
            resource_version: meta.resource_version,
        }
    }
}

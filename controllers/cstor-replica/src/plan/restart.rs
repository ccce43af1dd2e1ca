//! Whether a pool's pod can restart, or go back to OpenEBS's sidecar, without harm to its volumes.

use crate::{
    api::{Phase, Replica, names::PEER_LABEL},
    model::volume,
};

/// Whether `replica` is marked as restored and still has no target, as when its restore did not
/// finish. OpenEBS's sidecar would put it into service.
pub fn is_held_back(replica: &Replica) -> bool {
    volume::is_restore(&replica.meta)
        && !volume::is_being_restored(&replica.meta)
        && replica.status.phase() == Phase::Error
}

/// The volumes that would lose their quorum without the pool's replicas, which `is_on_pool` picks
/// from `all`.
pub fn volumes_at_risk(all: &[Replica], is_on_pool: impl Fn(&Replica) -> bool) -> Vec<&str> {
    let has_vote = |replica: &Replica| {
        matches!(
            replica.status.phase(),
            Phase::Healthy | Phase::Degraded | Phase::Rebuilding
        )
    };
    let loses_quorum = |volume: &&str| {
        let replicas: Vec<_> = all
            .iter()
            .filter(|replica| replica.meta.label(PEER_LABEL) == Some(volume))
            .collect();
        let healthy_elsewhere = replicas
            .iter()
            .filter(|replica| !is_on_pool(replica) && replica.status.phase() == Phase::Healthy);
        healthy_elsewhere.count() * 2 <= replicas.len()
    };
    all.iter()
        .filter(|replica| is_on_pool(replica) && has_vote(replica))
        .filter_map(|replica| replica.meta.label(PEER_LABEL))
        .filter(loses_quorum)
        .collect()
}

#[cfg(test)]
mod tests {
    use std::sync::Arc;

    use serde_json::json;

    use super::*;
    use crate::plan::fixtures::replica_with;

    #[test]
    fn a_majority_of_a_volume_must_be_healthy_elsewhere() {
        for (phases, is_at_risk) in [
            (&["Healthy", "Healthy", "Healthy"][..], false),
            (&["Healthy", "Healthy", "Rebuilding"], true),
            (&["Degraded", "Healthy", "Offline"], true),
            (&["Healthy", "Healthy"], true),
            (&["Healthy"], true),
            (&["Offline"], false),
        ] {
            let replica = |(index, phase): (usize, &&str)| {
                let labels = json!({"labels": {PEER_LABEL: "v"}});
                Arc::into_inner(replica_with(&index.to_string(), "v", "", &labels, phase)).unwrap()
            };
            let all: Vec<_> = phases.iter().enumerate().map(replica).collect();
            let at_risk = volumes_at_risk(&all, |replica| replica.meta.name == "0");
            assert_eq!(at_risk == ["v"], is_at_risk, "{phases:?}");
        }
    }
}

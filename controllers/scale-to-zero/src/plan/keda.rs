//! The annotations that pause KEDA during sleep, and keep it from scaling an awake workload to
//! zero. What the user has set is never changed.

use quintet::outcome::{Error, Result};
use serde_json::{Map, Value, json};

use super::lifecycle::Autoscaling;
use crate::{
    api::{
        Reason,
        names::keda::{ACTIVATED_FOR, FORCE_ACTIVATION, PAUSED, PAUSED_FOR, PAUSED_REPLICAS},
    },
    model::scaled_object::{Pause, ScaledObject},
};

/// Fails if the ScaledObject `name` stands in the way of a sleep.
pub fn check(name: &str, object: Option<&ScaledObject>) -> Result<()> {
    let refusal = |reason, why| Err(Error::wait(reason, format!("ScaledObject {name} {why}")));
    match object {
        None => refusal(
            Reason::AutoscalerNotFound,
            "does not exist, so no sleep starts",
        ),
        Some(object) if object.is_pinned() => refusal(
            Reason::AutoscalerPinned,
            "has paused-replicas, so nothing is scaled",
        ),
        Some(_) => Ok(()),
    }
}

/// The merge patch of annotations that brings `object` into the state that the ElastiService
/// `owner` wants.
pub fn annotation_patch(
    object: &ScaledObject,
    owner: &str,
    wanted: Autoscaling,
) -> Map<String, Value> {
    let patches = [
        pause_patch(object, owner, wanted),
        activation_patch(object, owner, wanted),
    ];
    patches
        .iter()
        .flatten()
        .filter_map(Value::as_object)
        .flat_map(Map::clone)
        .collect()
}

fn pause_patch(object: &ScaledObject, owner: &str, wanted: Autoscaling) -> Option<Value> {
    let is_paused_for_sibling = object.paused_for.as_deref() != Some(owner);
    match (object.pause, wanted) {
        (Pause::AtZero, Autoscaling::PausedAtZero | Autoscaling::Asleep) => None,
        (Pause::WhileStarting, Autoscaling::Awake | Autoscaling::Released)
            if is_paused_for_sibling =>
        {
            None
        }
        (Pause::WhileStarting, Autoscaling::Starting) if object.scales_to_zero => None,
        (Pause::None | Pause::WhileStarting, Autoscaling::PausedAtZero) => {
            Some(json!({PAUSED: "true", PAUSED_REPLICAS: "0", PAUSED_FOR: owner}))
        }
        (Pause::None | Pause::AtZero, Autoscaling::Starting) if object.scales_to_zero => {
            Some(json!({PAUSED: "true", PAUSED_REPLICAS: null, PAUSED_FOR: owner}))
        }
        (Pause::AtZero | Pause::WhileStarting, _) => {
            Some(json!({PAUSED: null, PAUSED_REPLICAS: null, PAUSED_FOR: null}))
        }
        // The user has taken the pause over, or ended it.
        (Pause::None | Pause::ByUser { .. }, _) if object.paused_for.is_some() => {
            Some(json!({PAUSED_FOR: null}))
        }
        (Pause::None | Pause::ByUser { .. }, _) => None,
    }
}

fn activation_patch(object: &ScaledObject, owner: &str, wanted: Autoscaling) -> Option<Value> {
    let is_wanted =
        object.scales_to_zero && matches!(wanted, Autoscaling::Starting | Autoscaling::Awake);
    match object.activated_for.as_deref() {
        None if is_wanted => Some(json!({FORCE_ACTIVATION: "true", ACTIVATED_FOR: owner})),
        Some(sibling) if sibling != owner && wanted == Autoscaling::Released => None,
        Some(_) if !is_wanted => Some(json!({FORCE_ACTIVATION: null, ACTIVATED_FOR: null})),
        _ => None,
    }
}

#[cfg(test)]
mod tests {
    use quintet::meta::json::drop_nulls;

    use super::*;
    use crate::api::names::KUBEELASTI;
    use Autoscaling::{Asleep, Awake, PausedAtZero, Released, Starting};

    /// The annotations after each of `steps`, when `manager` wrote the first ones.
    fn after(
        mut annotations: Value,
        manager: &str,
        spec: &Value,
        steps: &[(&str, Autoscaling)],
    ) -> Vec<Value> {
        let fields = json!({"f:metadata": {"f:annotations": {format!("f:{PAUSED_REPLICAS}"): {}}}});
        let read = |annotations: &Value| -> ScaledObject {
            let metadata = json!({"annotations": annotations, "managedFields": [{"manager": manager, "fieldsV1": fields}]});
            serde_json::from_value(json!({"metadata": metadata, "spec": spec})).unwrap()
        };
        let step = |&(owner, wanted): &(&str, Autoscaling)| {
            let mut change = annotation_patch(&read(&annotations), owner, wanted);
            annotations.as_object_mut().unwrap().append(&mut change);
            drop_nulls(&mut annotations);
            assert_eq!(
                annotation_patch(&read(&annotations), owner, wanted),
                Map::new(),
                "{wanted:?} does not come to rest"
            );
            annotations.clone()
        };
        steps.iter().map(step).collect()
    }

    const CYCLE: [(&str, Autoscaling); 5] = [
        ("web", PausedAtZero),
        ("web", Asleep),
        ("web", Starting),
        ("web", Awake),
        ("web", Released),
    ];

    #[test]
    fn the_controllers_pause_and_kubeelastis_are_resumed() {
        let spec = json!({"minReplicaCount": 1});
        let resumed = json!({});
        let paused = json!({PAUSED: "true", PAUSED_REPLICAS: "0", PAUSED_FOR: "web"});
        let expected = [&paused, &paused, &resumed, &resumed, &resumed].map(Value::clone);
        assert_eq!(
            after(json!({}), "restored-from-backup", &spec, &CYCLE),
            expected
        );
        let inherited = json!({PAUSED: "true", PAUSED_REPLICAS: "0"});
        assert_eq!(
            after(inherited.clone(), KUBEELASTI, &spec, &CYCLE[1..3]),
            [inherited, resumed]
        );
    }

    #[test]
    fn a_scaled_object_that_would_scale_to_zero_stops_no_pod_of_an_awake_workload() {
        for spec in [
            json!({}),
            json!({"minReplicaCount": 2, "idleReplicaCount": 0}),
        ] {
            let states = after(json!({}), "helm", &spec, &CYCLE);
            let starting = json!({PAUSED: "true", PAUSED_FOR: "web", FORCE_ACTIVATION: "true", ACTIVATED_FOR: "web"});
            let awake = json!({FORCE_ACTIVATION: "true", ACTIVATED_FOR: "web"});
            assert_eq!(states[2..], [starting, awake, json!({})]);
        }
    }

    #[test]
    fn a_missing_or_pinned_scaled_object_prevents_a_sleep() {
        let with = |annotations: Value| -> ScaledObject {
            serde_json::from_value(json!({"metadata": {"annotations": annotations}})).unwrap()
        };
        assert_eq!(
            check("web", None).unwrap_err().reason,
            Reason::AutoscalerNotFound
        );
        assert_eq!(
            check("web", Some(&with(json!({PAUSED_REPLICAS: "2"}))))
                .unwrap_err()
                .reason,
            Reason::AutoscalerPinned
        );
        assert_eq!(check("web", Some(&with(json!({PAUSED: "true"})))), Ok(()));
    }

    #[test]
    fn siblings_do_not_undo_each_other() {
        let steps = [("web", Starting), ("admin", Awake), ("admin", Released)];
        let states = after(json!({}), "helm", &json!({}), &steps);
        assert!(states.iter().all(|state| *state == states[0]), "{states:?}");
    }

    #[test]
    fn what_the_user_has_set_stays() {
        let spec = json!({"minReplicaCount": 1});
        for annotations in [
            json!({PAUSED: "true"}),
            json!({PAUSED_REPLICAS: "0"}),
            json!({PAUSED_REPLICAS: "2"}),
        ] {
            assert_eq!(
                after(annotations.clone(), "kubectl", &spec, &CYCLE),
                vec![annotations; 5]
            );
        }
        let forced = json!({FORCE_ACTIVATION: "true"});
        assert_eq!(
            after(forced.clone(), "kubectl", &json!({}), &CYCLE[2..]),
            vec![forced; 3]
        );
        let taken_over = json!({PAUSED: "true", PAUSED_REPLICAS: "2", PAUSED_FOR: "web"});
        assert_eq!(
            after(taken_over, "kubectl", &spec, &CYCLE[3..4]),
            [json!({PAUSED: "true", PAUSED_REPLICAS: "2"})]
        );
    }
}

//! Pauses KEDA during sleep, and keeps it from scaling an awake workload to zero. What the user
//! has set is never touched.

use quintet::{
    app::App,
    cache::{Cache, Projection},
    client::Cluster,
    meta::{Key, MetaWithManagedFields, json},
    outcome::{Error, Result},
    parse::parse_bool,
    queue::Queue,
};
use serde::Deserialize;
use serde_json::{Map, Value, json};

use super::ownership::relinquish;
use crate::{
    api::{
        CachedElastiService,
        kinds::SCALED_OBJECT,
        names::{KUBEELASTI, NAME},
    },
    plan::lifecycle::Autoscaling,
};

const PAUSED: &str = "autoscaling.keda.sh/paused";
const PAUSED_REPLICAS: &str = "autoscaling.keda.sh/paused-replicas";
/// KEDA then scales between one replica and its maximum. Versions before 2.18 ignore it.
const FORCE_ACTIVATION: &str = "autoscaling.keda.sh/force-activation";
/// Marks a pause as ours, and names the ElastiService.
const PAUSED_FOR: &str = "quintet.dev/paused-for";
/// The same for a forced activation.
const ACTIVATED_FOR: &str = "quintet.dev/activated-for";

pub struct Keda {
    cluster: Cluster,
    scaled_objects: Cache<ScaledObject>,
}

impl Keda {
    pub fn start(app: &mut App, queue: &Queue, objects: &Cache<CachedElastiService>) -> Self {
        let watch = app.watch(SCALED_OBJECT);
        app.check_rbac(&watch, &["get", "patch"]);
        let scaled_objects: Cache<ScaledObject> = app.optional_cache(watch);
        scaled_objects.enqueue_referrers(queue, objects);
        Self {
            cluster: app.cluster.clone(),
            scaled_objects,
        }
    }

    /// Fails if the ScaledObject at `key` stands in the way of a sleep.
    pub fn check(&self, key: &Key) -> Result<()> {
        let refusal = |reason, why| {
            Err(Error::wait(
                reason,
                format!("ScaledObject {} {why}", key.name),
            ))
        };
        match self.scaled_objects.get(key)? {
            None => refusal("AutoscalerNotFound", "does not exist, so no sleep starts"),
            Some(object) if object.is_pinned() => refusal(
                "AutoscalerPinned",
                "has paused-replicas, so nothing is scaled",
            ),
            Some(_) => Ok(()),
        }
    }

    pub fn is_pinned(&self, key: &Key) -> bool {
        matches!(self.scaled_objects.get(key), Ok(Some(object)) if object.is_pinned())
    }

    /// Brings the ScaledObject `name` into the `wanted` state, and releases any other that `owner` has marked.
    pub async fn steer(&self, owner: &Key, name: Option<&str>, wanted: Autoscaling) -> Result<()> {
        for key in self.scaled_objects.keys_with(&owner.to_string()) {
            if Some(key.name.as_str()) != name {
                self.set(&key, &owner.name, Autoscaling::Released).await?;
            }
        }
        match name {
            Some(name) => self.set(&owner.sibling(name), &owner.name, wanted).await,
            None => Ok(()),
        }
    }

    async fn set(&self, key: &Key, owner: &str, wanted: Autoscaling) -> Result<()> {
        let object = match wanted {
            // No later pass would notice if the cache had not shown our last write yet.
            Autoscaling::Released => self.cluster.get(SCALED_OBJECT, key).await?,
            _ => self.scaled_objects.get(key)?,
        };
        let Some(object) = object else { return Ok(()) };
        let annotations = object.change(owner, wanted);
        if !annotations.is_empty() {
            let patch = json::on_version(
                &object.version,
                json!({"metadata": {"annotations": annotations}}),
            );
            self.scaled_objects
                .catch_up(&self.cluster.merge(SCALED_OBJECT, key, &patch).await?)
                .await;
        }
        if !annotations.is_empty() || object.has_own_fields {
            relinquish(&self.cluster, SCALED_OBJECT, key).await?;
        }
        Ok(())
    }
}

#[derive(PartialEq, Deserialize)]
#[serde(from = "Raw")]
struct ScaledObject {
    version: String,
    pause: Pause,
    paused_for: Option<String>,
    activated_for: Option<String>,
    /// Left to itself, it would scale the workload to zero while its own triggers are inactive.
    scales_to_zero: bool,
    has_own_fields: bool,
}

#[derive(Clone, Copy, PartialEq)]
enum Pause {
    None,
    /// By us, or by KubeElasti, for a sleep.
    AtZero,
    /// By us, at whatever replicas the workload has.
    WhileStarting,
    ByUser {
        is_pinned: bool,
    },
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
}

impl From<Raw> for ScaledObject {
    fn from(
        Raw {
            metadata:
                MetaWithManagedFields {
                    managed_fields,
                    meta,
                },
            spec,
        }: Raw,
    ) -> Self {
        let is_set = |name| {
            meta.annotation(name)
                .is_some_and(|value| parse_bool(value).unwrap_or(true))
        };
        let paused_for = meta.annotation(PAUSED_FOR);
        let activated_for = meta.annotation(ACTIVATED_FOR);
        let by_kubeelasti =
            managed_fields.manager_of(&["metadata", "annotations", PAUSED_REPLICAS])
                == Some(KUBEELASTI);
        let pause = match meta.annotation(PAUSED_REPLICAS) {
            Some("0") if paused_for.is_some() || by_kubeelasti => Pause::AtZero,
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
        Self {
            pause,
            paused_for: paused_for.map(Into::into),
            activated_for: activated_for.map(Into::into),
            scales_to_zero: least_replicas == 0 && !is_forced_by_user,
            has_own_fields: managed_fields.has_manager(NAME),
            version: meta.resource_version,
        }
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

impl ScaledObject {
    /// The user has paused it at a number, and KEDA would undo any scaling of ours.
    fn is_pinned(&self) -> bool {
        self.pause == Pause::ByUser { is_pinned: true }
    }

    /// The annotations that bring it into the state that the ElastiService `owner` wants.
    fn change(&self, owner: &str, wanted: Autoscaling) -> Map<String, Value> {
        let changes = [
            self.change_of_pause(owner, wanted),
            self.change_of_activation(owner, wanted),
        ];
        changes
            .iter()
            .flatten()
            .filter_map(Value::as_object)
            .flat_map(Map::clone)
            .collect()
    }

    fn change_of_pause(&self, owner: &str, wanted: Autoscaling) -> Option<Value> {
        let is_a_siblings = self.paused_for.as_deref() != Some(owner);
        match (self.pause, wanted) {
            (Pause::AtZero, Autoscaling::PausedAtZero | Autoscaling::Asleep) => None,
            (Pause::WhileStarting, Autoscaling::Awake | Autoscaling::Released) if is_a_siblings => {
                None
            }
            (Pause::WhileStarting, Autoscaling::Starting) if self.scales_to_zero => None,
            (Pause::None | Pause::WhileStarting, Autoscaling::PausedAtZero) => {
                Some(json!({PAUSED: "true", PAUSED_REPLICAS: "0", PAUSED_FOR: owner}))
            }
            (Pause::None | Pause::AtZero, Autoscaling::Starting) if self.scales_to_zero => {
                Some(json!({PAUSED: "true", PAUSED_REPLICAS: null, PAUSED_FOR: owner}))
            }
            (Pause::AtZero | Pause::WhileStarting, _) => {
                Some(json!({PAUSED: "false", PAUSED_REPLICAS: null, PAUSED_FOR: null}))
            }
            // The user has taken the pause over, or ended it.
            (Pause::None | Pause::ByUser { .. }, _) => {
                self.paused_for.as_ref().map(|_| json!({PAUSED_FOR: null}))
            }
        }
    }

    fn change_of_activation(&self, owner: &str, wanted: Autoscaling) -> Option<Value> {
        let is_wanted =
            self.scales_to_zero && matches!(wanted, Autoscaling::Starting | Autoscaling::Awake);
        match self.activated_for.as_deref() {
            None => is_wanted.then(|| json!({FORCE_ACTIVATION: "true", ACTIVATED_FOR: owner})),
            Some(sibling) if sibling != owner && wanted == Autoscaling::Released => None,
            Some(_) => (!is_wanted).then(|| json!({FORCE_ACTIVATION: null, ACTIVATED_FOR: null})),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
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
            let mut change = read(&annotations).change(owner, wanted);
            annotations.as_object_mut().unwrap().append(&mut change);
            json::drop_nulls(&mut annotations);
            assert_eq!(
                read(&annotations).change(owner, wanted),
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
    fn our_pause_and_kubeelastis_are_resumed() {
        let spec = json!({"minReplicaCount": 1});
        let resumed = json!({PAUSED: "false"});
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
    fn one_that_would_scale_to_zero_stops_no_pod_of_an_awake_workload() {
        for spec in [
            json!({}),
            json!({"minReplicaCount": 2, "idleReplicaCount": 0}),
        ] {
            let states = after(json!({}), "helm", &spec, &CYCLE);
            let starting = json!({PAUSED: "true", PAUSED_FOR: "web", FORCE_ACTIVATION: "true", ACTIVATED_FOR: "web"});
            let awake = json!({PAUSED: "false", FORCE_ACTIVATION: "true", ACTIVATED_FOR: "web"});
            assert_eq!(states[2..], [starting, awake, json!({PAUSED: "false"})]);
        }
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

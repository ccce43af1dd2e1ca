//! Pauses KEDA during sleep. A pause that the user set is never touched.

use quintet::{App, Cache, Cluster, Error, Key, Projection, Queue, Result, SignedMeta};
use serde::Deserialize;
use serde_json::{Value, json};

use crate::api::{KUBEELASTI, Managed, SCALED_OBJECT};

const PAUSED: &str = "autoscaling.keda.sh/paused";
const PAUSED_REPLICAS: &str = "autoscaling.keda.sh/paused-replicas";
/// Marks a pause as ours, and names the ElastiService.
const PAUSED_FOR: &str = "quintet.dev/paused-for";

pub struct Keda {
    cluster: Cluster,
    scaled_objects: Cache<ScaledObject>,
}

impl Keda {
    pub fn start(app: &mut App, queue: &Queue, objects: &Cache<Managed>) -> Self {
        let watch = app.watch(SCALED_OBJECT).metadata_only();
        app.needs(&watch, &["patch"]);
        let scaled_objects: Cache<ScaledObject> = app.optional_cache(watch);
        scaled_objects.enqueue_referrers(queue, objects);
        Self { cluster: app.cluster.clone(), scaled_objects }
    }

    /// Fails if the ScaledObject at `key` stands in the way of a sleep.
    pub fn check(&self, key: &Key) -> Result<()> {
        let refusal = |reason, why| Err(Error::wait(reason, format!("ScaledObject {} {why}", key.name)));
        match self.scaled_objects.get(key)? {
            None => refusal("AutoscalerNotFound", "does not exist, so no sleep starts"),
            Some(object) if object.is_pinned() => {
                refusal("AutoscalerPinned", "has paused-replicas, so nothing is scaled")
            }
            Some(_) => Ok(()),
        }
    }

    pub fn is_pinned(&self, key: &Key) -> bool {
        matches!(self.scaled_objects.get(key), Ok(Some(object)) if object.is_pinned())
    }

    /// Pauses or resumes the ScaledObject `name`, and resumes any other that `owner` has paused.
    pub async fn steer(&self, owner: &Key, name: Option<&str>, pause: Option<bool>) -> Result<()> {
        for key in self.scaled_objects.keys_with(&owner.to_string()) {
            if Some(key.name.as_str()) != name {
                self.set(&key, None).await?;
            }
        }
        match name.zip(pause) {
            Some((name, pause)) => self.set(&owner.sibling(name), pause.then_some(&owner.name)).await,
            None => Ok(()),
        }
    }

    async fn set(&self, key: &Key, pause_for: Option<&str>) -> Result<()> {
        let Some(object) = self.scaled_objects.get(key)? else { return Ok(()) };
        if let Some(annotations) = object.change(pause_for) {
            let patch = quintet::json::on_version(&object.version, json!({"metadata": {"annotations": annotations}}));
            self.scaled_objects.catch_up(&self.cluster.merge(SCALED_OBJECT, key, &patch).await?).await;
        }
        Ok(())
    }
}

#[derive(PartialEq, Deserialize)]
#[serde(from = "Raw")]
struct ScaledObject {
    version: String,
    paused: bool,
    paused_replicas: Option<String>,
    paused_for: Option<String>,
    paused_by_kubeelasti: bool,
}

#[derive(Deserialize)]
struct Raw {
    metadata: SignedMeta,
}

impl From<Raw> for ScaledObject {
    fn from(Raw { metadata: SignedMeta { authors, meta } }: Raw) -> Self {
        let is_false = |value: &str| ["0", "f", "false"].contains(&value.to_ascii_lowercase().as_str());
        Self {
            paused: meta.annotation(PAUSED).is_some_and(|value| !is_false(value)),
            paused_replicas: meta.annotation(PAUSED_REPLICAS).map(Into::into),
            paused_for: meta.annotation(PAUSED_FOR).map(Into::into),
            paused_by_kubeelasti: authors.of(&["metadata", "annotations", PAUSED_REPLICAS]) == Some(KUBEELASTI),
            version: meta.resource_version,
        }
    }
}

impl Projection for ScaledObject {
    fn index(&self, key: &Key) -> Vec<String> {
        self.paused_for.iter().map(|name| key.sibling(name).to_string()).collect()
    }
}

impl ScaledObject {
    fn is_paused_by_us(&self) -> bool {
        self.paused_replicas.as_deref() == Some("0") && (self.paused_for.is_some() || self.paused_by_kubeelasti)
    }

    /// The user has paused it at a number, and KEDA would undo any scaling of ours.
    fn is_pinned(&self) -> bool {
        self.paused_replicas.is_some() && !self.is_paused_by_us()
    }

    /// The annotations that pause it for the named ElastiService, or with `None` resume it.
    fn change(&self, pause_for: Option<&str>) -> Option<Value> {
        let is_paused = self.paused || self.paused_replicas.is_some();
        match (pause_for, self.is_paused_by_us()) {
            (Some(name), _) if !is_paused => Some(json!({PAUSED: "true", PAUSED_REPLICAS: "0", PAUSED_FOR: name})),
            (Some(_), true) => None,
            (None, true) => Some(json!({PAUSED: "false", PAUSED_REPLICAS: null, PAUSED_FOR: null})),
            // The user has taken the pause over, or ended it.
            (_, false) => self.paused_for.as_ref().map(|_| json!({PAUSED_FOR: null})),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn annotated(annotations: &Value, manager: &str) -> ScaledObject {
        let fields = json!({"f:metadata": {"f:annotations": {format!("f:{PAUSED_REPLICAS}"): {}}}});
        let metadata = json!({"annotations": annotations, "managedFields": [{"manager": manager, "fieldsV1": fields}]});
        serde_json::from_value(json!({"metadata": metadata})).unwrap()
    }

    #[test]
    fn our_pause_and_kubeelastis_are_resumed() {
        let paused = annotated(&json!({PAUSED: "false"}), "kubectl").change(Some("web")).unwrap();
        assert_eq!(paused, json!({PAUSED: "true", PAUSED_REPLICAS: "0", PAUSED_FOR: "web"}));
        let inherited = annotated(&json!({PAUSED: "true", PAUSED_REPLICAS: "0"}), KUBEELASTI);
        for object in [annotated(&paused, "restored-from-backup"), inherited] {
            assert_eq!(object.change(Some("web")), None);
            assert_eq!(object.change(None), Some(json!({PAUSED: "false", PAUSED_REPLICAS: null, PAUSED_FOR: null})));
        }
    }

    #[test]
    fn a_users_pause_stays() {
        for annotations in [json!({PAUSED: "true"}), json!({PAUSED_REPLICAS: "0"}), json!({PAUSED_REPLICAS: "2"})] {
            let object = annotated(&annotations, "kubectl");
            assert_eq!([object.change(Some("web")), object.change(None)], [None, None], "{annotations}");
            assert_eq!(object.is_pinned(), annotations[PAUSED].is_null());
        }
        let taken_over = annotated(&json!({PAUSED: "true", PAUSED_REPLICAS: "2", PAUSED_FOR: "web"}), "kubectl");
        assert_eq!((taken_over.change(None), taken_over.is_pinned()), (Some(json!({PAUSED_FOR: null})), true));
    }
}

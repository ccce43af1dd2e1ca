use std::{collections::BTreeMap, sync::Arc};

use quintet::meta::Key;
use serde::de::DeserializeOwned;
use serde_json::{Value, json};

use super::*;
use crate::api::{
    TargetKind,
    annotations::{AWAKE_HOURS, IGNORE_TRAFFIC, SLEEP_AFTER},
};

fn decode<T: DeserializeOwned>(value: &Value) -> T {
    serde_json::from_str(&value.to_string()).unwrap()
}

fn listing<T: DeserializeOwned>(objects: &[Value]) -> Listing<T> {
    let key = |object: &Value| Key::new("shop", object["metadata"]["name"].as_str().unwrap());
    objects
        .iter()
        .map(|object| (Arc::new(key(object)), Arc::new(decode(object))))
        .collect()
}

/// A namespace with the Deployment and the Service `web`, and the StatefulSet `db` with the
/// Services `db` and `db-hl`.
struct Shop {
    annotations: Value,
    services: BTreeMap<&'static str, Value>,
    workloads: BTreeMap<&'static str, (TargetKind, Value)>,
    elasti_services: Vec<Value>,
    scaled_objects: Vec<Value>,
}

impl Shop {
    fn new(annotations: Value) -> Self {
        let service = |name, app| {
            let spec = json!({"selector": {"app": app}, "ports": [{"port": 80}]});
            (name, json!({"metadata": {"name": name}, "spec": spec}))
        };
        let workload = |name, kind| {
            let spec = json!({"template": {"metadata": {"labels": {"app": name}}}, "volumeClaimTemplates": [{}]});
            (
                name,
                (kind, json!({"metadata": {"name": name}, "spec": spec})),
            )
        };
        Self {
            annotations,
            services: [
                service("web", "web"),
                service("db", "db"),
                service("db-hl", "db"),
            ]
            .into(),
            workloads: [
                workload("web", TargetKind::Deployment),
                workload("db", TargetKind::StatefulSet),
            ]
            .into(),
            elasti_services: Vec::new(),
            scaled_objects: Vec::new(),
        }
    }

    fn annotated() -> Self {
        Self::new(json!({SLEEP_AFTER: "15m"}))
    }

    fn service(&mut self, name: &str) -> &mut Value {
        self.services.get_mut(name).unwrap()
    }

    fn workload(&mut self, name: &str) -> &mut Value {
        &mut self.workloads.get_mut(name).unwrap().1
    }

    fn annotate(&mut self, service: &str, name: &str, value: &str) {
        self.service(service)["metadata"]["annotations"][name] = value.into();
    }

    fn plan(&self) -> BTreeMap<String, Adoption> {
        let workload = |(name, (kind, object)): (&&str, &(TargetKind, Value))| {
            (ScaleTarget::new(*kind, name), decode(object))
        };
        let objects = NamespaceObjects {
            namespace: decode(&json!({"annotations": self.annotations})),
            services: self.services.values().map(decode).collect(),
            workloads: self.workloads.iter().map(workload).collect(),
            elasti_services: listing(&self.elasti_services),
            scaled_objects: listing(&self.scaled_objects),
        };
        let planned = plan(&objects).into_iter();
        planned
            .map(|(service, adoption)| (service.name.clone(), adoption))
            .collect()
    }

    /// For `db`, `db-hl` and `web`: the cooldown, or a word for there being none.
    fn outcomes(&self) -> Vec<String> {
        let outcome = |adoption| match adoption {
            Adoption::Wanted(spec, _) => spec.cooldown().as_secs().to_string(),
            Adoption::Unwanted => "unwanted".into(),
            Adoption::LeftAlone(_) => "left alone".into(),
            Adoption::Undecided(_) => "undecided".into(),
        };
        self.plan().into_values().map(outcome).collect()
    }

    fn wanted(&self, service: &str) -> (Spec, Labels) {
        match self.plan().remove(service) {
            Some(Adoption::Wanted(spec, annotations)) => (*spec, annotations),
            other => panic!("{other:?}"),
        }
    }

    fn why(&self, service: &str) -> String {
        match self.plan().remove(service) {
            Some(Adoption::LeftAlone(error) | Adoption::Undecided(error)) => error.message,
            other => panic!("{other:?}"),
        }
    }
}

fn elasti_service(service: &str, kind: &str, trigger: &str) -> Value {
    let target = json!({"apiVersion": "apps/v1", "kind": kind, "name": service});
    let spec = json!({"service": service, "scaleTargetRef": target, "cooldownPeriod": 60, "triggers": [{"type": trigger}]});
    json!({"metadata": {"name": "mine"}, "spec": spec})
}

#[test]
fn a_namespaces_annotation_covers_each_service_unless_that_has_its_own() {
    assert_eq!(Shop::new(json!({})).outcomes(), ["unwanted"; 3]);
    let mut shop = Shop::annotated();
    let (spec, _) = shop.wanted("db-hl");
    assert_eq!(
        (spec.scale_target_ref.to_string(), spec.measures_traffic()),
        ("StatefulSet db".into(), true)
    );
    assert_eq!(shop.outcomes(), ["900"; 3]);
    shop.annotate("db", SLEEP_AFTER, "1h");
    shop.annotate("web", SLEEP_AFTER, "never");
    assert_eq!(shop.outcomes(), ["3600", "3600", "unwanted"]);
    shop.annotations = json!({SLEEP_AFTER: "never"});
    assert_eq!(shop.outcomes(), ["3600", "3600", "unwanted"]);
}

#[test]
fn a_schedule_alone_gives_no_trigger() {
    let mut shop = Shop::new(json!({AWAKE_HOURS: "Mon-Fri 8-19"}));
    shop.annotate("web", SLEEP_AFTER, "5m");
    for (service, has_trigger) in [("db", false), ("web", true)] {
        let (spec, _) = shop.wanted(service);
        assert_eq!(
            (spec.measures_traffic(), spec.awake_hours.unwrap()),
            (has_trigger, "Mon-Fri 8-19".into())
        );
    }
}

#[test]
fn settings_come_from_the_service_its_siblings_and_the_namespace() {
    let mut shop = Shop::new(
        json!({SLEEP_AFTER: "15m", WAKE_WITH: "web, db", "quintet.dev/max-held": "1", "other": "x"}),
    );
    shop.annotate("db", "quintet.dev/max-held", "2");
    assert_eq!(
        json!(shop.wanted("web").1),
        json!({WAKE_WITH: "web, db", "quintet.dev/max-held": "1"})
    );
    assert_eq!(
        json!(shop.wanted("db-hl").1),
        json!({"quintet.dev/max-held": "2"})
    );
}

#[test]
fn an_annotation_that_cannot_be_read_changes_nothing_and_stops_no_other_workload() {
    let mut shop = Shop::annotated();
    shop.annotate("db", SLEEP_AFTER, "15");
    assert_eq!(shop.outcomes(), ["undecided", "undecided", "900"]);
    assert!(
        shop.why("db-hl")
            .starts_with("in Service db: the annotation")
    );

    let mut shop = Shop::new(json!({AWAKE_HOURS: "daytime"}));
    shop.annotate("web", SLEEP_AFTER, "1m");
    assert_eq!(shop.outcomes(), ["undecided", "undecided", "60"]);
}

#[test]
fn the_users_own_elasti_service_is_kept_and_followed_by_the_workloads_other_services() {
    let mut shop = Shop::new(json!({}));
    shop.elasti_services = vec![elasti_service("db", "StatefulSet", "prometheus")];
    assert_eq!(shop.outcomes(), ["unwanted"; 3]);
    shop.elasti_services = vec![elasti_service("db", "StatefulSet", "traffic")];
    assert_eq!(shop.outcomes(), ["unwanted", "60", "unwanted"]);
    shop.elasti_services[0]["metadata"]["annotations"] = json!({IGNORE_TRAFFIC: "db-hl"});
    assert_eq!(shop.outcomes(), ["unwanted"; 3]);
}

#[test]
fn a_service_for_scrapes_gets_none() {
    let mut shop = Shop::annotated();
    shop.service("db-hl")["spec"]["ports"] = json!([{"name": "http-metrics", "port": 9187}]);
    assert_eq!(shop.outcomes(), ["900", "unwanted", "900"]);
}

#[test]
fn a_service_without_exactly_one_workload_says_so() {
    let mut shop = Shop::annotated();
    shop.service("db-hl")["spec"]["selector"] = json!({"app": "other"});
    shop.service("db")["spec"]["selector"] = Value::Null;
    let canary = shop.workloads["web"].clone();
    shop.workloads.insert("canary", canary);
    assert_eq!(shop.outcomes(), ["left alone", "undecided", "left alone"]);
    assert!(
        shop.why("web")
            .ends_with("both Deployment canary and Deployment web")
    );
}

#[test]
fn a_risky_workload_sleeps_only_if_its_own_service_asks() {
    type Change = fn(&mut Shop);
    let risks: [(Change, &str); 3] = [
        (
            |shop| shop.workload("db")["spec"]["volumeClaimTemplates"] = json!([]),
            "would lose its data",
        ),
        (
            |shop| {
                let owner = json!({"apiVersion": "x/v1", "kind": "Cluster", "name": "main", "uid": "1", "controller": true});
                shop.workload("db")["metadata"]["ownerReferences"] = json!([owner]);
            },
            "Cluster main",
        ),
        (
            |shop| {
                let spec = json!({"scaleTargetRef": {"kind": "StatefulSet", "name": "db"}});
                shop.scaled_objects = vec![json!({"metadata": {"name": "queue"}, "spec": spec})];
            },
            "ScaledObject queue",
        ),
    ];
    for (change, why) in risks {
        let mut shop = Shop::annotated();
        change(&mut shop);
        assert_eq!(
            shop.outcomes(),
            ["left alone", "left alone", "900"],
            "{why}"
        );
        assert!(shop.why("db").contains(why));
        shop.annotate("db", SLEEP_AFTER, "1m");
        assert_eq!(shop.outcomes(), ["60", "60", "900"], "{why}");
        assert_eq!(
            shop.wanted("db-hl").0.scaled_object().is_some(),
            why.starts_with("ScaledObject")
        );
    }
}

#[test]
fn a_deployment_that_looks_like_a_data_store_needs_a_persistent_volume() {
    let claim = json!([{"name": "data", "persistentVolumeClaim": {"claimName": "data"}}]);
    let empty_dir = json!([{"name": "data", "emptyDir": {}}]);
    for (port, volumes, outcome) in [
        (5432, &json!([]), "left alone"),
        (5432, &claim, "900"),
        (6379, &empty_dir, "left alone"),
        (6379, &json!([]), "900"),
        (80, &empty_dir, "900"),
    ] {
        let mut shop = Shop::annotated();
        shop.service("web")["spec"]["ports"][0]["port"] = port.into();
        let spec = &mut shop.workload("web")["spec"];
        spec["volumeClaimTemplates"] = json!([]);
        spec["template"]["spec"] = json!({"containers": [], "volumes": volumes});
        assert_eq!(shop.outcomes()[2], outcome, "{port} {volumes}");
    }
}

#[test]
fn the_annotation_on_a_workload_is_not_overruled_by_its_namespace() {
    for (value, with_own_request) in [("never", "left alone"), ("8h", "60")] {
        let mut shop = Shop::annotated();
        shop.workload("web")["metadata"]["annotations"] = json!({SLEEP_AFTER: value});
        assert!(shop.why("web").contains(SLEEP_AFTER));
        shop.annotate("web", SLEEP_AFTER, "1m");
        assert_eq!(shop.outcomes()[2], with_own_request);
    }
}

#[test]
fn neither_a_workload_that_someone_stopped_nor_the_resolver_is_ever_taken_on() {
    let mut shop = Shop::annotated();
    shop.annotate("web", SLEEP_AFTER, "1m");
    shop.workload("web")["spec"]["replicas"] = 0.into();
    assert!(shop.why("web").contains("someone else has scaled"));

    let mut own = elasti_service("web", "Deployment", "traffic");
    own["metadata"]["labels"] = json!({"quintet.dev/managed-by": NAME});
    shop.elasti_services = vec![own];
    assert_eq!(shop.outcomes()[2], "60");

    shop.workload("web")["spec"]["template"]["metadata"]["labels"]["app.kubernetes.io/name"] =
        NAME.into();
    assert!(shop.why("web").contains("wakes the others"));
}

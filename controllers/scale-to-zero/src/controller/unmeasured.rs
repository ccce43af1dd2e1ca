//! Ways to a workload's pods that a `traffic` trigger cannot see. While there is one, the workload
//! may be busy when it looks idle.

use k8s_openapi::api::core::v1::ServiceSpec;
use quintet::{
    app::App,
    cache::{Cache, Listing, Projection},
    children::Ownership,
    meta::{Key, Meta, PackedLabels, kinds},
    outcome::{Error, Result},
    queue::Queue,
};
use serde::Deserialize;

use crate::{
    api::{
        CachedElastiService, Spec,
        names::{NAME, WITHHELD},
        tuning::IGNORE,
    },
    model::workload::{GENERATED_LABELS, POD_NAME_LABEL, Workload},
};

/// The word for a port on the node in the annotation [`IGNORE`].
const HOST_PORT: &str = "hostPort";

/// Any Service of a managed namespace.
#[derive(PartialEq, Deserialize)]
#[serde(from = "Raw")]
pub struct ServiceSelector {
    /// So that every change is announced.
    version: Box<str>,
    /// Empty for a private Service, and for one that serves nothing but metrics.
    selector: PackedLabels,
}

#[derive(Deserialize)]
struct Raw {
    metadata: Meta,
    #[serde(default)]
    spec: ServiceSpec,
}

impl From<Raw> for ServiceSelector {
    fn from(Raw { metadata, spec }: Raw) -> Self {
        let is_metrics = |name: &str| name.split('-').any(|word| word == "metrics");
        let ports = spec.ports.unwrap_or_default();
        let is_for_scrapes = !ports.is_empty()
            && ports
                .iter()
                .all(|port| port.name.as_deref().is_some_and(is_metrics));
        let mut selector = spec.selector.unwrap_or_default();
        selector.remove(WITHHELD);
        if is_for_scrapes || Ownership::by_owner_reference(NAME).has_marked(&metadata) {
            selector.clear();
        }
        Self {
            version: metadata.resource_version.into(),
            selector: selector.into(),
        }
    }
}

impl Projection for ServiceSelector {}

pub fn watch_services(
    app: &mut App,
    queue: &Queue,
    objects: &Cache<CachedElastiService>,
) -> Cache<ServiceSelector> {
    let services: Cache<ServiceSelector> = app.cache(app.watch(kinds::SERVICE));
    services.enqueue_referrers(queue, objects);
    let objects = objects.clone();
    services.enqueue(queue, move |change| {
        let [old, new] = [change.old, change.new]
            .map(|side| side.map(|it| &it.selector).filter(|it| !it.is_empty()));
        if old == new {
            Vec::new()
        } else {
            objects.keys_with(&Spec::measured_in(&change.key.namespace))
        }
    });
    services
}

/// Fails if the workload's pods can be reached in a way that is not among those `accounted_for`.
pub fn check(
    workload: &Workload,
    services: &Listing<ServiceSelector>,
    accounted_for: &[String],
) -> Result<()> {
    let is_open = |name: &str| accounted_for.iter().all(|known| known != name);
    let leads_here = |key: &Key, service: &ServiceSelector| {
        is_open(&key.name) && picks_pods_of(&service.selector, workload)
    };
    let (way, name) = if let Some((key, _)) = services
        .iter()
        .find(|(key, service)| leads_here(key, service))
    {
        (format!("Service {}", key.name), key.name.as_str())
    } else if let Some(port) = workload.host_port().filter(|_| is_open(HOST_PORT)) {
        (format!("port {port} of their node"), HOST_PORT)
    } else {
        return Ok(());
    };
    let message = format!(
        "no sleep starts: {way} also leads to the pods, and a trigger of type traffic cannot see its clients. Use a \
         prometheus trigger, or if it has none that matter, add {name} to the annotation {IGNORE}"
    );
    Err(Error::wait("UnmeasuredTraffic", message))
}

fn picks_pods_of(selector: &PackedLabels, workload: &Workload) -> bool {
    let mut pairs = selector
        .pairs()
        .filter(|(name, _)| *name == POD_NAME_LABEL || !GENERATED_LABELS.contains(name))
        .peekable();
    pairs.peek().is_some()
        && pairs.all(|(name, value)| match name {
            POD_NAME_LABEL => value
                .rsplit_once('-')
                .is_some_and(|(set, _)| set == workload.metadata.meta.name),
            _ => workload
                .pod_labels()
                .and_then(|labels| labels.get(name))
                .is_some_and(|found| found == value),
        })
}

#[cfg(test)]
mod tests {
    use std::sync::Arc;

    use serde_json::{Value, json};

    use super::*;

    fn refusal(service: &Value, port: &Value, accounted_for: &str) -> Option<String> {
        let pod = json!({"containers": [{"name": "db", "ports": [port]}]});
        let template = json!({"metadata": {"labels": {"app": "db", "tier": "data"}}, "spec": pod});
        let workload = serde_json::from_value(
            json!({"metadata": {"name": "db"}, "spec": {"template": template}}),
        );
        let service = serde_json::from_value(json!({"metadata": {}, "spec": service})).unwrap();
        let services = vec![(Arc::new(Key::new("shop", "db-hl")), service)];
        check(&workload.unwrap(), &services, &[accounted_for.into()])
            .err()
            .map(|error| error.message)
    }

    #[test]
    fn another_way_to_the_pods_prevents_a_sleep_until_it_is_accounted_for() {
        let port = json!({"containerPort": 5432});
        for selector in [
            json!({"app": "db"}),
            json!({POD_NAME_LABEL: "db-0"}),
            json!({"app": "db", "apps.kubernetes.io/pod-index": "0"}),
        ] {
            let service = json!({"clusterIP": "None", "selector": selector});
            assert!(
                refusal(&service, &port, "db")
                    .unwrap()
                    .contains("Service db-hl"),
                "{selector}"
            );
            assert_eq!(refusal(&service, &port, "db-hl"), None);
        }
        let on_node = json!({"containerPort": 5432, "hostPort": 5433});
        assert!(
            refusal(&json!({}), &on_node, "db")
                .unwrap()
                .contains("port 5433")
        );
        assert_eq!(refusal(&json!({}), &on_node, HOST_PORT), None);
    }

    #[test]
    fn other_pods_services_and_scrapes_do_not() {
        for service in [
            json!({"selector": {"app": "db", "tier": "web"}}),
            json!({"selector": {POD_NAME_LABEL: "db-read-0"}}),
            json!({"selector": {"app": "db"}, "ports": [{"name": "http-metrics", "port": 9187}]}),
        ] {
            assert_eq!(
                refusal(&service, &json!({"containerPort": 5432}), "db"),
                None,
                "{service}"
            );
        }
    }
}

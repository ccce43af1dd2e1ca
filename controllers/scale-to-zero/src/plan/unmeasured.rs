//! Ways to a workload's pods that lead past the resolver. Their clients could not wake the
//! workload, and without an observer they are not even seen.

use quintet::{
    cache::Listing,
    outcome::{Error, Result},
};

use crate::{
    api::{Reason, annotations::IGNORE_TRAFFIC},
    model::{service_selector::ServiceSelector, workload::Workload},
};

/// The word for a port on the node in the annotation [`IGNORE_TRAFFIC`].
const HOST_PORT: &str = "hostPort";

/// Fails if the workload's pods can be reached in a way that is not among those `accounted_for`.
pub fn check(
    workload: &Workload,
    services: &Listing<ServiceSelector>,
    accounted_for: &[String],
) -> Result<()> {
    let is_accounted_for = |name: &str| accounted_for.iter().any(|known| known == name);
    for (key, service) in services {
        if let Some(selector) = service.labels()
            && !is_accounted_for(&key.name)
            && workload.is_picked_by(selector.pairs())
        {
            return Err(unmeasured(&format!("Service {}", key.name), &key.name));
        }
    }
    if let Some(port) = workload.host_port()
        && !is_accounted_for(HOST_PORT)
    {
        return Err(unmeasured(&format!("port {port} of their node"), HOST_PORT));
    }
    Ok(())
}

/// The error about a `way` to the pods, which the annotation [`IGNORE_TRAFFIC`] would list as `name`.
fn unmeasured(way: &str, name: &str) -> Error {
    let message = format!(
        "no sleep starts: {way} also leads to the pods, and has no ElastiService through which its clients could wake \
         them. If it has no clients that matter, add {name} to the annotation {IGNORE_TRAFFIC}"
    );
    Error::wait(Reason::UnmeasuredTraffic, message)
}

#[cfg(test)]
mod tests {
    use std::sync::Arc;

    use quintet::meta::Key;
    use serde_json::{Value, json};

    use super::*;
    use crate::model::workload::POD_NAME_LABEL;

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

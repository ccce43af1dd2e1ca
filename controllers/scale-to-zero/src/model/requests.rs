//! The CPU and the memory that the scheduler sets aside for a pod.

use k8s_openapi::api::core::v1::{PodSpec, ResourceRequirements};
use quintet::parse::parse_quantity;

use super::ports::running_containers;

/// What a running pod requests.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Requests {
    pub cpu_cores: f64,
    pub memory_bytes: f64,
}

impl Requests {
    pub fn of(pod: &PodSpec) -> Self {
        let total = |resource| {
            let of_containers = running_containers(pod)
                .filter_map(|container| requested(container.resources.as_ref()?, resource));
            let of_pod = pod.resources.as_ref();
            of_pod
                .and_then(|resources| resources.requests.as_ref()?.get(resource))
                .and_then(|amount| parse_quantity(&amount.0).ok())
                .unwrap_or_else(|| of_containers.sum())
        };
        Self {
            cpu_cores: total("cpu"),
            memory_bytes: total("memory"),
        }
    }
}

/// Kubernetes takes a limit for the request that is left out.
fn requested(resources: &ResourceRequirements, resource: &str) -> Option<f64> {
    let mut given = resources.requests.iter().chain(&resources.limits);
    parse_quantity(&given.find_map(|amounts| amounts.get(resource))?.0).ok()
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn containers_and_sidecars_add_up_unless_the_pod_has_its_own_request() {
        let init = json!({"requests": {"cpu": "4"}});
        let mut pod = json!({
            "containers": [
                {"name": "app", "resources": {"requests": {"cpu": "250m"}, "limits": {"cpu": "2", "memory": "1Ki"}}},
                {"name": "bare"},
            ],
            "initContainers": [
                {"name": "setup", "resources": init},
                {"name": "proxy", "restartPolicy": "Always", "resources": {"requests": {"cpu": "0.25"}}},
            ],
        });
        let requests =
            |pod: &serde_json::Value| Requests::of(&serde_json::from_value(pod.clone()).unwrap());
        let expected = Requests {
            cpu_cores: 0.5,
            memory_bytes: 1024.0,
        };
        assert_eq!(requests(&pod), expected);
        pod["resources"] = json!({"requests": {"cpu": "1"}});
        assert_eq!(
            requests(&pod),
            Requests {
                cpu_cores: 1.0,
                ..expected
            }
        );
    }
}

//! What a controller's own Deployment says about the controller's future.

use serde::Deserialize;

use crate::{cache::Scope, meta::PartialObject};

/// The Deployment that runs this process.
#[derive(Deserialize)]
#[serde(from = "PartialObject<Spec>")]
pub(super) struct OwnDeployment {
    pub is_deleting: bool,
    replicas: Option<i32>,
    /// The arguments of all containers.
    arguments: Vec<String>,
}

#[derive(Default, Deserialize)]
struct Spec {
    replicas: Option<i32>,
    template: PodTemplate,
}

#[derive(Default, Deserialize)]
struct PodTemplate {
    spec: PodSpec,
}

#[derive(Default, Deserialize)]
struct PodSpec {
    containers: Vec<Container>,
}

#[derive(Deserialize)]
struct Container {
    #[serde(default)]
    args: Vec<String>,
}

impl From<PartialObject<Spec>> for OwnDeployment {
    fn from(deployment: PartialObject<Spec>) -> Self {
        let containers = deployment.spec.template.spec.containers;
        Self {
            is_deleting: deployment.metadata.is_deleting(),
            replicas: deployment.spec.replicas,
            arguments: containers
                .into_iter()
                .flat_map(|container| container.args)
                .collect(),
        }
    }
}

impl OwnDeployment {
    /// Whether the Deployment will run another pod that releases in place. It will not if it is
    /// scaled to zero, or rolled back to a version without that flag.
    pub fn has_successor(&self) -> bool {
        !self.is_deleting
            && self.replicas != Some(0)
            && self
                .arguments
                .iter()
                .any(|argument| argument == "--release-in-place")
    }

    /// The namespaces that must not be released by a process that watches `watched`. That is all
    /// namespaces, unless the Deployment has dropped one of `watched`.
    pub fn kept(&self, watched: &Scope) -> Scope {
        if self.is_deleting {
            return Scope::NONE;
        }
        let wanted = self.watch_namespaces();
        match watched {
            Scope::Namespaces(names) if names.iter().all(|name| wanted.contains(name)) => {
                Scope::All
            }
            _ => wanted,
        }
    }

    /// The value of `--watch-namespaces`. A list that cannot be read counts as all namespaces, and
    /// so releases nothing.
    fn watch_namespaces(&self) -> Scope {
        let joined = self
            .arguments
            .iter()
            .filter_map(|argument| argument.strip_prefix("--watch-namespaces="));
        let separate = self
            .arguments
            .windows(2)
            .filter(|pair| pair[0] == "--watch-namespaces")
            .map(|pair| pair[1].as_str());
        let lists: Vec<Scope> = joined
            .chain(separate)
            .map(|list| Scope::parse(list).unwrap_or(Scope::All))
            .collect();
        Scope::union(&lists)
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn scope(list: &str) -> Scope {
        Scope::parse(list).unwrap()
    }

    fn deployment(arguments: &str) -> OwnDeployment {
        let container =
            json!({"name": "controller", "args": arguments.split(' ').collect::<Vec<_>>()});
        let template =
            json!({"metadata": {"creationTimestamp": null}, "spec": {"containers": [container]}});
        serde_json::from_value(json!({"spec": {"template": template}})).unwrap()
    }

    #[test]
    fn only_a_namespace_that_leaves_the_list_is_released() {
        for (watched, arguments, expected) in [
            ("a,b", "run --watch-namespaces=a", "a"),
            ("*", "run --watch-namespaces=a", "a"),
            ("a,b", "run --watch-namespaces=b,a,c", "*"),
            ("a,b", "run --watch-namespaces=", "*"),
            ("a,b", "run --watch-namespaces=a --watch-namespaces b", "*"),
            ("a,b", "run --watch-namespaces=no_name", "*"),
            ("*", "run", "*"),
        ] {
            let kept = deployment(arguments).kept(&scope(watched));
            assert_eq!(kept, scope(expected), "{watched}: {arguments}");
        }
    }

    #[test]
    fn no_successor_follows_a_scale_to_zero_or_a_rollback_to_an_older_version() {
        let mut current = deployment("run --release-in-place");
        assert!(current.has_successor());
        current.replicas = Some(0);
        assert!(!current.has_successor());
        assert!(!deployment("run").has_successor());
    }

    #[test]
    fn a_deployment_that_is_being_deleted_keeps_nothing() {
        let deleting = OwnDeployment {
            is_deleting: true,
            ..deployment("run --release-in-place")
        };
        assert_eq!(deleting.kept(&Scope::All), Scope::NONE);
        assert!(!deleting.has_successor());
    }
}

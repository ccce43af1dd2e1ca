//! What we read of a Deployment, StatefulSet or Rollout, and who else scales it.

use k8s_openapi::apimachinery::pkg::apis::meta::v1::LabelSelector;
use quintet::{Authors, Labels};
use serde::Deserialize;
use serde_json::Value;

use crate::{NAME, api::Caution};

#[derive(Default, Deserialize)]
#[serde(default)]
pub struct Workload {
    metadata: Metadata,
    spec: Spec,
    status: Status,
}

#[derive(Default, Deserialize)]
#[serde(rename_all = "camelCase", default)]
struct Metadata {
    resource_version: String,
    managed_fields: Authors,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Spec {
    replicas: Option<i32>,
    selector: LabelSelector,
    template: Value,
}

#[derive(Default, Deserialize)]
#[serde(rename_all = "camelCase", default)]
struct Status {
    ready_replicas: i32,
}

impl Workload {
    pub fn version(&self) -> &str {
        &self.metadata.resource_version
    }

    pub fn replicas(&self) -> i32 {
        self.spec.replicas.unwrap_or(1)
    }

    pub fn has_ready_pods(&self) -> bool {
        self.replicas() > 0 && self.status.ready_replicas > 0
    }

    /// Its selector, if a Service can say the same.
    pub fn match_labels(&self) -> Option<&Labels> {
        let LabelSelector { match_labels, match_expressions } = &self.spec.selector;
        match_labels
            .as_ref()
            .filter(|labels| !labels.is_empty() && match_expressions.as_ref().is_none_or(Vec::is_empty))
    }

    /// A Rollout that borrows its template has no containers to judge.
    pub fn pre_stop_caution(&self) -> Option<Caution> {
        let containers = self.spec.template["spec"]["containers"].as_array()?;
        let message = "no container has a preStop hook, so Kubernetes may drop requests when a pod stops; \
                       add lifecycle.preStop.sleep.seconds: 3";
        let lacks_hook = containers.iter().all(|container| container["lifecycle"]["preStop"].is_null());
        lacks_hook.then(|| Caution { reason: "NoPreStopHook", message: message.into() })
    }

    /// A zero that was set through `/scale`, as ours are, has no author.
    pub fn scaled_by(&self) -> &str {
        let unknown = if self.replicas() == 0 { NAME } else { "another writer" };
        self.metadata.managed_fields.of(&["spec", "replicas"]).unwrap_or(unknown)
    }
}

/// Notices when someone else, usually a GitOps tool, keeps undoing our scaling.
#[derive(Clone, Default)]
pub struct Contest {
    at_zero: Option<bool>,
    last_move_was_ours: bool,
    reversals: u32,
    rival: String,
}

impl Contest {
    pub fn we_scaled(&mut self, replicas: i32) {
        if self.last_move_was_ours {
            self.reversals = 0;
        }
        (self.at_zero, self.last_move_was_ours) = (Some(replicas == 0), true);
    }

    /// Says whether the workload has been woken since we last looked, and not by this ElastiService.
    pub fn observe(&mut self, replicas: i32, scaled_by: &str, busy: bool) -> bool {
        let at_zero = replicas == 0;
        let moved = self.at_zero.replace(at_zero) == Some(!at_zero);
        // An autoscaler that puts an idle workload to sleep agrees with us.
        if moved && scaled_by != NAME && (busy || !at_zero) && std::mem::take(&mut self.last_move_was_ours) {
            (self.reversals, self.rival) = (self.reversals.saturating_add(1), scaled_by.into());
        }
        moved && !at_zero
    }

    /// Once may be a person with kubectl.
    pub fn caution(&self) -> Option<Caution> {
        let message =
            format!("{} keeps undoing our scaling; omit replicas from its manifest, or have it ignored", self.rival);
        (self.reversals > 1).then_some(Caution { reason: "ReplicasContested", message })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn case_17_a_second_reversal_in_a_row_is_a_fight_until_a_sleep_is_left_alone() {
        let mut contest = Contest::default();
        for is_fight in [false, true] {
            contest.we_scaled(0);
            assert!(contest.observe(1, "argocd", false) && !contest.observe(1, "argocd", false));
            assert_eq!(contest.caution().is_some_and(|caution| caution.message.starts_with("argocd")), is_fight);
        }
        contest.we_scaled(0);
        contest.we_scaled(1);
        assert_eq!(contest.caution(), None);
    }

    #[test]
    fn neither_a_sibling_nor_an_agreeing_autoscaler_is_a_rival() {
        let mut contest = Contest::default();
        for (ours, theirs, scaled_by) in [(0, 1, NAME), (0, 1, NAME), (1, 0, "keda"), (1, 0, "keda")] {
            contest.we_scaled(ours);
            contest.observe(theirs, scaled_by, false);
            assert_eq!(contest.reversals, 0);
        }
    }
}

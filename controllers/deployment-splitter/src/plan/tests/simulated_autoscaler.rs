//! The real autoscaler, with a stand-in for the members' metrics API: a load that is spread evenly
//! over the pods that run.

use jiff::Timestamp;
use quintet::outcome::Error;
use serde_json::{Value, from_value, json};

use super::simulated_member::{Cluster, Link};
use crate::{
    api::{Reason, autoscaling::AutoscalingState, split::Placement},
    model::{
        autoscaler::Autoscaler,
        rollout_status::count,
        usage::{MemberUsage, PodUsage},
        workload::Total,
    },
    plan::autoscaling::{self, History},
};

const PERIOD: u64 = 15;

pub struct SimulatedAutoscaler {
    pub rules: Autoscaler,
    pub state: AutoscalingState,
    /// The millicores that all pods use together. Each requests 100.
    pub load: u32,
    history: History,
}

/// The rules of a split that has this `spec.autoscaling`.
pub fn rules(autoscaling: &Value) -> Autoscaler {
    let spec = json!({"templateRef": {"name": "web"}, "autoscaling": autoscaling});
    Autoscaler::of(&from_value(spec).unwrap()).unwrap().unwrap()
}

/// A pod that requests 100 millicores and 100 MiB, and has been ready for long. It has no metrics if
/// `millicores` is `None`.
pub fn pod(millicores: Option<u32>) -> PodUsage {
    edited_pod(millicores, |_| {})
}

pub fn edited_pod(millicores: Option<u32>, edit: impl FnOnce(&mut Value)) -> PodUsage {
    let long_ago = "1960-01-01T00:00:00Z";
    let container =
        json!({"name": "web", "resources": {"requests": {"cpu": "100m", "memory": "100Mi"}}});
    let ready = json!({"type": "Ready", "status": "True", "lastTransitionTime": long_ago});
    let status = json!({"phase": "Running", "startTime": long_ago, "conditions": [ready]});
    let mut pod = json!({"spec": {"containers": [container]}, "status": status});
    edit(&mut pod);
    let metrics = millicores.map(|millicores| {
        let usage = json!({"cpu": format!("{millicores}000000n"), "memory": "50Mi"});
        from_value(json!({"window": "15s", "containers": [{"name": "web", "usage": usage}]}))
            .unwrap()
    });
    PodUsage::join(vec![from_value(pod).unwrap()], Vec::from_iter(metrics)).remove(0)
}

impl SimulatedAutoscaler {
    pub fn new(autoscaling: &Value, replicas: i32, load: u32) -> Self {
        Self {
            rules: rules(autoscaling),
            state: AutoscalingState {
                replicas,
                ..AutoscalingState::default()
            },
            load,
            history: History::default(),
        }
    }

    pub fn restart(&mut self) {
        self.history = History::default();
    }

    pub fn total(&self) -> Total {
        autoscaling::total(&self.rules, &self.state)
    }

    /// Takes a reading if one is due, and says whether that has changed the total.
    pub fn tick(&mut self, clusters: &[Cluster], placements: &[Placement], second: u64) -> bool {
        if !second.is_multiple_of(PERIOD) {
            return false;
        }
        let running: u32 = clusters.iter().map(|cluster| cluster.running).sum();
        let each = self.load / running.max(1);
        let mut reading = Vec::new();
        for placement in placements.iter().filter(|placement| placement.replicas > 0) {
            let cluster = clusters
                .iter()
                .find(|cluster| cluster.name == placement.target)
                .unwrap();
            let pods = if cluster.link == Link::Up && !cluster.lacks_metrics {
                Ok((0..cluster.running).map(|_| pod(Some(each))).collect())
            } else {
                Err(Error::wait(Reason::Unreachable, "no metrics"))
            };
            reading.push(MemberUsage {
                member: cluster.name.clone(),
                replicas: count(placement.replicas),
                pods,
            });
        }
        let before = self.state.replicas;
        let now: Timestamp = Cluster::time(second);
        autoscaling::scale(
            &self.rules,
            &mut self.state,
            &mut self.history,
            &reading,
            now,
        );
        self.state.replicas != before
    }
}
